"""Detection, grounding, segmentation and tracking, on real pictures that are linked many times over.

The models return fixed outputs, so the floor is the decoding of the pictures and of the labels.
"""

import contextlib
import functools
import json
import os
from pathlib import Path

import imagecodecs
import msgspec
import numpy as np

from benchmarks.harness import on_all_cores, png_pixels, real_data
from benchmarks.workloads import Job, Workload

MODELS = """import functools

import numpy as np

import plumbench

RNG = np.random.default_rng(0)
CORNERS = RNG.uniform(0, 300, (300, 2))
BOXES, SCORES = np.hstack([CORNERS, CORNERS + RNG.uniform(10, 200, (300, 2))]), RNG.random(300)
NAMES = ["person", "cup", "bowl", "chair", "bottle"] * 60


@functools.cache
def labels(height, width):
    image = np.zeros((height, width), np.int32)
    for label in range(1, 5):
        image[height // 3 : 2 * height // 3, width * label // 6 : width * (label + 1) // 6 - 9] = label
    return image


def detect(rgb, vocabulary=None):
    return {"boxes": BOXES[:100], "scores": SCORES[:100], "labels": NAMES[:100]}


def detect_many(rgb):
    return {"boxes": BOXES, "scores": SCORES, "labels": NAMES}


def ground(rgb, text):
    return {"boxes": BOXES[:10], "scores": SCORES[:10]}


def segment(rgb):
    return labels(*rgb.shape[:2])


def track_labels(frames):
    return [labels(*frame.shape[:2]) for frame in frames]


@plumbench.model(lazy_frames=True)
def track_boxes(frames):
    return [{"ids": np.arange(30), "boxes": BOXES[:30] + number % 50} for number, _ in enumerate(frames)]
"""
CLASSES = ["person", "cup", "bowl", "chair", "bottle"]
CLIP_FRAMES = 250


def _decode(path):
    data = Path(path).read_bytes()
    if path.suffix == ".json":
        return msgspec.json.decode(data)
    if path.suffix == ".txt":
        return [float(cell) for cell in data.replace(b",", b" ").split()]
    return png_pixels(data) if path.suffix == ".png" else imagecodecs.jpeg8_decode(data)


def _job(folder, data, model):
    (folder / "models.py").write_text(MODELS)
    files = [path for path in (folder / "data").rglob("*.*") if path.stem not in ("data", "classes")]
    return Job({"data": data, "model": f"models.py:{model}"}, lambda: on_all_cores(_decode, files))


def _linker(folder, contents):
    """`link(number, path)` makes that path one of these files, in turn."""
    (folder / "originals").mkdir(exist_ok=True)
    originals = [folder / "originals" / f"{hash(content):x}" for content in contents]
    for original, content in zip(originals, contents, strict=True):
        original.write_bytes(content)

    def link(number, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(originals[number % len(originals)], path)

    return link


def _shelf(pattern):
    return [path.read_bytes() for path in sorted((real_data() / "rgbd-shelf/scene-0000").glob(pattern))]


def _photographs():
    return sorted((real_data() / "coco-images/train2017").glob("*.jpg"))


def _enlarged(width, height):
    from PIL import Image

    pictures = (Image.open(path).convert("RGB").resize((width, height)) for path in _photographs()[:3])
    return [imagecodecs.jpeg8_encode(np.asarray(picture), level=90) for picture in pictures]


@contextlib.contextmanager
def coco(folder, count, model, one_class=False):
    """Real photographs and annotations. With `one_class`, each picture is one query for grounding."""
    real = json.loads((real_data() / "coco-images/annotations/instances_train2017.json").read_bytes())
    by_name = {image["file_name"]: image for image in real["images"]}
    originals = [by_name[path.name] for path in _photographs()]
    own = [[row for row in real["annotations"] if row["image_id"] == image["id"]] for image in originals]
    link, images, annotations = _linker(folder, [path.read_bytes() for path in _photographs()]), [], []
    for number in range(count):
        link(number, folder / f"data/images/{number}.jpg")
        images.append({**originals[number % len(own)], "id": number, "file_name": f"{number}.jpg"})
        rows = own[number % len(own)]
        rows = [row for row in rows if row["category_id"] == rows[0]["category_id"] or not one_class]
        annotations += [{**row, "image_id": number, "id": len(annotations) + k} for k, row in enumerate(rows)]
    document = {"images": images, "annotations": annotations, "categories": real["categories"]}
    (folder / "data/truth.json").write_bytes(msgspec.json.encode(document))
    yield _job(folder, "data/truth.json", model)


@contextlib.contextmanager
def yolo(folder, count, model, objects, size=None):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(5, size=objects), rng.uniform(0.1, 0.9, (objects, 2))])
    lines = "".join(f"{label:.0f} {x:.6f} {y:.6f} 0.05 0.08\n" for label, x, y in rows)
    link_picture = _linker(folder, _enlarged(*size) if size else [path.read_bytes() for path in _photographs()])
    link_labels = _linker(folder, [lines.encode()])
    for number in range(count):
        link_picture(number, folder / f"data/images/val/{number}.jpg")
        link_labels(number, folder / f"data/labels/val/{number}.txt")
    (folder / "data/data.yaml").write_text(f"val: images/val\nnames: {CLASSES}")
    yield _job(folder, "data", model)


@contextlib.contextmanager
def masks(folder, count, model, classes=False, cells=0):
    """Real 640x480 views and their masks or, with `cells`, a grid of that many objects a side."""
    images = [png_pixels(data) for data in _shelf("segm/*.png")]
    if classes:
        images = [np.unique(image, return_inverse=True)[1].reshape(image.shape).astype(np.uint8) for image in images]
    if cells:
        rows, columns = np.indices((480, 640))
        images = [(rows * cells // 480 * cells + columns * cells // 640 + 1).astype(np.uint16)]
    link_picture = _linker(folder, _shelf("*.color.png"))
    link_mask = _linker(folder, [imagecodecs.png_encode(image) for image in images])
    for number in range(count):
        scene = folder / "data" / ("" if classes else f"scene{number // CLIP_FRAMES}")
        link_picture(number, scene / f"rgb/{number:06}.png")
        link_mask(number, scene / f"masks/{number:06}.png")
    if classes:
        (folder / "data/classes.txt").write_text("\n".join(CLASSES))
    yield _job(folder, "data", model)


@contextlib.contextmanager
def mot(folder, count):
    rng, link = np.random.default_rng(0), _linker(folder, _enlarged(1280, 720))
    starts = rng.uniform(0, 300, (30, 2))
    lines = []
    for frame in range(1, count + 1):
        link(frame, folder / f"data/img1/{frame:06}.jpg")
        first_id = frame // 300 * len(starts)
        lines += [
            f"{frame},{first_id + k},{x:.1f},{y:.1f},60,150,1,1,1" for k, (x, y) in enumerate(starts + frame % 50)
        ]
    (folder / "data/gt.txt").write_text("\n".join(lines))
    yield _job(folder, "data", "track_boxes")


def _workload(task, inputs, usual, prepare, variant=False, **options):
    unit = "frames" if task == "object_tracking" else "pictures"
    return Workload(task, inputs, unit, usual, functools.partial(prepare, **options), variant)


_COCO, _FOLDERS = "COCO JSON and JPEG", "640x480 PNG folders"
WORKLOADS = [
    _workload("object_detection", f"{_COCO}, 100 boxes each", 500, coco, model="detect"),
    _workload("open_vocab_detection", f"{_COCO}, 80 names", 500, coco, model="detect"),
    _workload("visual_grounding", _COCO, 500, coco, model="ground", one_class=True),
    _workload("object_segmentation", _FOLDERS, 130, masks, model="segment"),
    _workload("semantic_segmentation", _FOLDERS, 130, masks, model="segment", classes=True),
    _workload("object_tracking", f"{_FOLDERS}, label images", 130, masks, model="track_labels"),
    _workload("object_detection", "YOLO, 300 objects each", 500, yolo, True, model="detect_many", objects=300),
    _workload("object_detection", "YOLO, 12 MP JPEG", 28, yolo, True, model="detect", objects=8, size=(4000, 3000)),
    _workload("object_segmentation", f"{_COCO}, polygons", 500, coco, True, model="segment"),
    _workload("object_segmentation", f"{_FOLDERS}, 400 objects each", 130, masks, True, model="segment", cells=20),
    _workload("object_tracking", "one MOT clip, 720p JPEG, 30 boxes each", 300, mot, True),
]
