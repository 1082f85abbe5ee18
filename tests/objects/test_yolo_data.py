from pathlib import Path

import numpy as np
import pytest
from harness import run, write
from object_data import by_colour, draw_pictures, perfect_results, small_coco, values, write_json
from PIL import Image

from plumbench import DataError

NAMES = "names:\n  0: coffee cup\n  1: bowl\n"


def yolo_folder(pictures="set/images/val", settings=NAMES, outlines=False):
    """`small_coco` again. The empty picture has no label file."""
    draw_pictures(small_coco(), pictures)
    lines = {1: "", 2: ""}
    for row in small_coco()["annotations"]:
        x, y, width, height = row["bbox"]
        pixels = row["segmentation"] if outlines else [x + width / 2, y + height / 2, width, height]
        shares = (np.reshape(pixels, (-1, 2)) / (60, 40)).ravel()
        lines[row["image_id"]] += f"{int(row['category_id'] == 9)} {' '.join(f'{share:.6f}' for share in shares)}\n"
    for id_, text in lines.items():
        write(f"{pictures.replace('images', 'labels')}/{id_}.txt", text)
    if settings:
        write("set/data.yaml", settings)


def detect(data="set", **options):
    return run("object_detection", data=data, **{"model": by_colour, **options})


@pytest.mark.parametrize(
    ("pictures", "settings", "split"),
    [
        ("set/images/val", NAMES, "val"),
        ("set/valid/images", "val: ../valid/images\nnames: ['coffee cup', bowl]", "val"),
        ("set/images/val2017", f"path: /another/machine\nval: images/val2017\n{NAMES}", "val"),
        ("set/images", NAMES, "all"),
    ],
)
def test_the_usual_layouts(pictures, settings, split):
    yolo_folder(pictures, settings)
    outcome = detect("set/data.yaml")
    assert (values(outcome)["map"], outcome.result.counts.scored, outcome.result.split) == (pytest.approx(1), 3, split)


def test_outlines_serve_segmentation_and_detection():
    yolo_folder(outlines=True)
    assert values(run("object_segmentation", data="set", model=by_colour))["pq"] == 1
    assert values(detect())["map"] == pytest.approx(1)


def test_classes_txt_and_labels_as_notepad_saves_them():
    yolo_folder("set/images", settings="")
    with pytest.raises(DataError, match="does not name its classes"):
        detect()
    write("set/labels/classes.txt", "coffee cup\nbowl\n")
    for file in Path("set/labels").iterdir():
        file.write_text(f"{file.read_text()}\n", "utf-8-sig", newline="\r\n")
    assert values(detect())["map"] == pytest.approx(1)


def test_a_result_file_finds_pictures_by_their_stem():
    yolo_folder()
    results = [{**row, "category_id": int(row["category_id"] == 9)} for row in perfect_results(small_coco())]
    assert values(detect(model=f"predictions:{write_json('results.json', results)}"))["map"] == pytest.approx(1)


def test_labels_belong_to_the_picture_as_it_is_shown():
    yolo_folder()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open("set/images/val/1.png").rotate(90, expand=True).save("set/images/val/1.png", exif=exif)
    assert values(detect())["map"] == pytest.approx(1)


def test_a_label_file_without_its_picture_makes_the_run_partial():
    yolo_folder()
    Path("set/images/val/2.png").unlink()
    assert detect().result.absent == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 25 25 10 10", "from 0 to 1"),
        ("0 nan .5 .1 .1", "from 0 to 1"),
        ("2 .5 .5 .1 .1", "class 2 is not among the 2 names"),
        ("0 .5 .5 .1 .1 .9", "got 5 numbers"),
        ("0 0,5 0,5 0,1 0,1", "0,5"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    yolo_folder()
    write("set/labels/val/2.txt", f"\n{line}\n")
    with pytest.raises(DataError, match=rf'2\.txt", line 2: .*{cause}'):
        detect()


@pytest.mark.parametrize("pictures", ["set/images", "set/images/train"])
def test_the_training_pictures_never_stand_in_for_a_split_that_cannot_be_read(pictures):
    yolo_folder(pictures, f"val: val.txt\n{NAMES}")
    with pytest.raises(DataError, match="not a folder of pictures"):
        detect()
