"""Relative pose and keypoint matching, on real sensor frames along a made-up path."""

import contextlib
import functools
import json
import os
import runpy
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import Image

from benchmarks.harness import on_all_cores, png_pixels, real_data
from benchmarks.workloads import Job, Workload

GAP, FRAMES_PER_SCENE = 5, 250
MODELS = """
import numpy as np

def pose(rgb_a, rgb_b):
    return np.eye(3), np.array([0.05, 0, 0])

def sparse(rgb_a, rgb_b):
    points = np.random.random((2000, 2)) * rgb_a.shape[1::-1]
    return points, points + 1

def dense(rgb_a, rgb_b):
    points = np.random.random((50_000, 2)) * rgb_a.shape[1::-1]
    return points, points + 1
"""
_CODECS = {
    "png": (functools.partial(imagecodecs.png_encode, level=3), png_pixels),
    "jpg": (functools.partial(imagecodecs.jpeg8_encode, level=92), imagecodecs.jpeg8_decode),
    "webp": (functools.partial(imagecodecs.webp_encode, lossless=True, method=1), imagecodecs.webp_decode),
}


class Capture(NamedTuple):
    suffix: str = "png"
    size: tuple[int, int] = (640, 480)


def _originals(folder, capture):
    tum, originals = real_data() / "rgbd-tum", []
    for index, paths in enumerate(
        zip(*(sorted(tum.glob(f"{name}/*.png"))[:3] for name in ("rgb", "depth")), strict=True)
    ):
        rgb = np.array(Image.open(paths[0]).resize(capture.size))
        depth = np.array(Image.open(paths[1]).resize(capture.size, Image.Resampling.NEAREST))
        originals.append((folder / f"rgb{index}.{capture.suffix}", folder / f"depth{index}.png"))
        originals[-1][0].write_bytes(_CODECS[capture.suffix][0](rgb))
        originals[-1][1].write_bytes(imagecodecs.png_encode(depth // 5))
    return originals


def frame_entries(folder, capture, numbers):
    """`numbers` are (scene, frame). Each file has its own name, and so is decoded for itself."""
    originals, entries = _originals(folder, capture), []
    for scene, frame in numbers:
        names = {key: f"{scene}-{frame}.{key}.{end}" for key, end in (("rgb", capture.suffix), ("depth", "png"))}
        for original, name in zip(originals[frame % len(originals)], names.values(), strict=True):
            os.link(original, folder / name)
        half_turn = np.radians(0.25 * frame)
        np.save(folder / f"{scene}-{frame}.npy", [0.012 * frame, 0, 0, 0, np.sin(half_turn), 0, np.cos(half_turn)])
        cell = {"scene_id": f"scene{scene:03}", "phase": 0, "difficulty": "hard", "frame_idx": frame}
        entries.append({"id": f"{scene}-{frame}", **cell, **names, "pose": f"{scene}-{frame}.npy"})
    return entries


def gap_frames(pairs):
    """The frames of that many pairs, each of a frame and the fifth after it."""
    per_scene = FRAMES_PER_SCENE - GAP
    firsts = [divmod(index, per_scene) for index in range(pairs)]
    return sorted({(scene, frame + step) for scene, frame in firsts for step in (0, GAP)})


def _tenth_frames(pairs):
    """The frames that RPX's recipe for matching takes on this path."""
    return [(index // 25, index % 25 * 10 + step) for index in range(pairs) for step in (0, GAP)]


@contextlib.contextmanager
def _prepare(model, capture, frames_of, options, folder, count):
    entries = frame_entries(folder, capture, frames_of(count))
    width, height = capture.size
    (folder / "manifest.json").write_text(
        json.dumps({"samples": entries, "intrinsics": [width, width, width / 2, height / 2]})
    )
    (folder / "models.py").write_text(MODELS)
    predict = runpy.run_path(str(folder / "models.py"))[model]

    def decode_and_predict(job):
        index, entry = job
        rgb = _CODECS[capture.suffix][1]((folder / entry["rgb"]).read_bytes())
        np.load(folder / entry["pose"])
        if model != "pose":
            png_pixels((folder / entry["depth"]).read_bytes())
        return index < count and predict(rgb, rgb)

    yield Job(
        {"data": "manifest.json", "model": f"models.py:{model}", **options},
        lambda: on_all_cores(decode_and_predict, enumerate(entries)),
    )


def _workload(task, inputs, usual, model, capture, frames_of=gap_frames, variant=True, **options):
    prepare = functools.partial(_prepare, model, capture, frames_of, options)
    return Workload(task, inputs, "pairs", usual, prepare, variant)


_POSE, _MATCHING = "relative_camera_pose", "keypoint_matching"
WORKLOADS = [
    _workload(_POSE, "640x480 PNG, each frame in two pairs", 150, "pose", Capture(), variant=False),
    _workload(_POSE, "640x480 lossless WebP", 130, "pose", Capture("webp")),
    _workload(_POSE, "1920x1080 JPEG", 130, "pose", Capture("jpg", (1920, 1080))),
    _workload(_POSE, "640x480 JPEG", 600, "pose", Capture("jpg")),
    _workload(_MATCHING, "640x480 PNG, 2,000 matches", 55, "sparse", Capture(), _tenth_frames, variant=False),
    _workload(_MATCHING, "640x480 PNG, 50,000 matches", 55, "dense", Capture(), _tenth_frames),
    _workload(
        _MATCHING,
        "1280x720 JPEG, each frame in two pairs",
        80,
        "sparse",
        Capture("jpg", (1280, 720)),
        protocol="frame-gap",
    ),
]
