"""Pictures and depth maps as users have them."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from harness import save_png
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plumbench import DataError, DepthFile, ImageFile, MaskFile
from plumbench.fixtures import files

RGB = np.random.default_rng(0).integers(0, 256, (12, 16, 3), dtype=np.uint8)
DEPTH_MM = np.arange(1000, 1192, dtype=np.uint16).reshape(12, 16)
DEPTH_M = DEPTH_MM.astype(np.float32) / np.float32(1000)


def pfm(depth, byte_order="<"):
    header = f"Pf\n{depth.shape[1]} {depth.shape[0]}\n{-1.0 if byte_order == '<' else 1.0}\n"
    return header.encode() + depth[::-1].astype(f"{byte_order}f4").tobytes()


DEPTH_WRITERS = {
    "a.png": lambda path: save_png(path, DEPTH_MM),
    "upper.PNG": lambda path: save_png(path, DEPTH_MM),
    "a.npy": lambda path: np.save(path, DEPTH_M.astype(np.float64)),
    "counts.npy": lambda path: np.save(path, DEPTH_MM[..., None]),
    "columns_first.npy": lambda path: np.save(path, np.asfortranarray(DEPTH_M)),
    "a.tiff": lambda path: tifffile.imwrite(path, DEPTH_M),
    "double.tif": lambda path: tifffile.imwrite(path, DEPTH_M.astype(np.float64), compression="lzw"),
    "little.pfm": lambda path: path.write_bytes(pfm(DEPTH_M)),
    "big.pfm": lambda path: path.write_bytes(pfm(DEPTH_M, ">")),
}


@pytest.mark.parametrize("name", DEPTH_WRITERS)
def test_every_depth_format_gives_the_same_metres(tmp_path, name):
    DEPTH_WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(DepthFile(name, 1000).load(), DEPTH_M, strict=True)


@pytest.mark.parametrize(
    ("array", "scale", "cause"),
    [(RGB[..., 0], 1000, "8 bits"), (RGB, 1000, "one channel"), (DEPTH_MM, None, "--depth-scale")],
)
def test_depth_is_never_guessed(array, scale, cause):
    save_png("d.png", array)
    with pytest.raises(DataError, match=f"(?s)d.png.*{cause}"):
        DepthFile("d.png", scale).load()


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp"])
def test_a_truncated_picture_is_named(tmp_path, kind):
    buffer = io.BytesIO()
    Image.fromarray(np.tile(RGB, (8, 8, 1))).save(buffer, kind)
    (tmp_path / f"cut.{kind}").write_bytes(buffer.getvalue()[: buffer.tell() * 3 // 4])
    with pytest.raises(DataError, match=f"cut.{kind}"):
        ImageFile(f"cut.{kind}").load()


GREY = RGB[..., :1].repeat(3, axis=2)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.dstack([RGB, RGB[..., 0]]), RGB),
        (RGB[..., 0], GREY),
        (RGB[..., :2], GREY),
        (RGB[..., 0].astype(np.uint16) * 257, GREY),
        (RGB.astype(np.uint16) * 257, RGB),
    ],
    ids=["rgba", "grey", "grey and alpha", "16-bit grey", "16-bit colour"],
)
def test_pictures_become_rgb_without_saturating(tmp_path, stored, expected):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(stored)))
    np.testing.assert_array_equal(ImageFile("a.png").load(), expected, strict=True)


def test_a_palette_is_colours_in_a_picture_and_labels_in_a_mask():
    image = Image.fromarray(RGB).quantize(4)
    image.save("p.png")
    np.testing.assert_array_equal(ImageFile("p.png").load(), image.convert("RGB"))
    np.testing.assert_array_equal(MaskFile("p.png").load(), np.array(image))


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp", "tiff"])
def test_exif_rotation_is_ignored_so_that_labels_stay_aligned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(f"turned.{kind}", exif=exif)
    if kind == "tiff":
        with pytest.raises(DataError, match="orientation tag"):
            ImageFile("turned.tiff").load()
    else:
        assert ImageFile(f"turned.{kind}").load().shape == RGB.shape


def test_a_picture_past_the_limit_is_refused_before_it_is_decoded(tmp_path):
    (tmp_path / "huge.pfm").write_bytes(b"Pf\n9000 9000\n-1.0\n")
    with pytest.raises(DataError, match=f"limit of {files.MAX_PIXELS:,}"):
        DepthFile("huge.pfm").load()


@given(st.sampled_from(["a.png", "a.npy", "a.tiff", "little.pfm"]), st.integers(0, 10_000), st.binary(max_size=4))
def test_a_damaged_file_gives_a_map_or_our_error(tmp_path, name, place, junk):
    DEPTH_WRITERS[name](tmp_path / name)
    data = (tmp_path / name).read_bytes()
    place %= min(len(data), 200)
    (tmp_path / name).write_bytes(data[:place] + junk + data[place + 1 :])
    try:
        assert DepthFile(name, 1000).load().ndim == 2
    except DataError as error:
        assert name in str(error)  # noqa: PT017
