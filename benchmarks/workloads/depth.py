"""Depth on real sensor frames, at several sizes and in several formats."""

import contextlib
import functools
import json
import os
import runpy

import imagecodecs
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from benchmarks.depth_data import MODEL, TIERS, originals
from benchmarks.harness import on_all_cores, png_pixels
from benchmarks.workloads import Job, Workload

HALF_SIZE_INVERSE = """
import numpy as np

def predict(rgb):
    return np.float32(200) / (rgb[::2, ::2, 1] + np.float32(90))
"""
DECODERS = {
    ".png": png_pixels,
    ".jpg": imagecodecs.jpeg8_decode,
    ".webp": imagecodecs.webp_decode,
}


def _converted(path, size, suffix, resampling):
    if (size, suffix) == ((640, 480), ".png"):
        return path
    target = path.with_name(f"converted-{path.stem}{suffix}")
    Image.open(path).resize(size, resampling).save(target, quality=90, compress_level=3, method=0)
    return target


@contextlib.contextmanager
def frames(folder, count, size=(640, 480), suffix=".png", per_cell=100, model=MODEL, **options):
    """A hand-held camera's frames, with poses."""
    pictures, depths = originals(folder)
    pictures = [_converted(path, size, suffix, Image.Resampling.BICUBIC) for path in pictures[:5]]
    depths = [_converted(path, size, ".png", Image.Resampling.NEAREST) for path in depths[:5]]
    (folder / "model.py").write_text(model)
    samples = []
    for index, step in enumerate(np.cumsum(np.random.default_rng(0).normal(0, 0.004, (count, 6)), axis=0)):
        files = {"rgb": f"{index}{suffix}", "depth": f"{index}.depth.png", "pose": f"{index}.npy"}
        os.link(pictures[index % len(pictures)], folder / files["rgb"])
        os.link(depths[index % len(depths)], folder / files["depth"])
        np.save(folder / files["pose"], [*step[:3], *Rotation.from_rotvec(step[3:]).as_quat()])
        scene, phase = divmod(index // per_cell, 3)
        cell = {"scene_id": f"scene{scene:03}", "phase": phase, "difficulty": TIERS[scene % 3]}
        samples.append({"id": str(index), **cell, **files})
    camera = [0.8 * size[0], 0.8 * size[0], size[0] / 2, size[1] / 2]
    (folder / "frames.json").write_text(json.dumps({"intrinsics": camera, "samples": samples}))
    predict = runpy.run_path(folder / "model.py")["predict"]

    def decode_and_predict(sample):
        png_pixels((folder / sample["depth"]).read_bytes())
        predict(DECODERS[suffix]((folder / sample["rgb"]).read_bytes()))

    options = {"data": "frames.json", "model": "model.py:predict", **options}
    yield Job(options, lambda: on_all_cores(decode_and_predict, samples))


def _variant(task, inputs, usual, **settings):
    return Workload(task, inputs, "frames", usual, functools.partial(frames, **settings), variant=True)


_INVERSE = {"model": HALF_SIZE_INVERSE, "model_option": {"output": "inverse"}}
WORKLOADS = [
    *(Workload(f"{kind}_depth", "640x480 PNG", "frames", 100, frames) for kind in ("monocular", "video", "sparse")),
    _variant("monocular_depth", "1920x1080 JPEG", 40, size=(1920, 1080), suffix=".jpg"),
    _variant("monocular_depth", "320x240 WebP", 500, size=(320, 240), suffix=".webp"),
    _variant("monocular_depth", "inverse depth at half size", 100, **_INVERSE),
    _variant("monocular_depth", "the same under rpx-paper", 100, protocol="rpx-paper", **_INVERSE),
    _variant("video_depth", "the same in one long clip", 100, per_cell=10**6, **_INVERSE),
]
