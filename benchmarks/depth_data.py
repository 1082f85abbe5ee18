"""Real 640x480 sensor frames, repeated to any length, and a model that costs next to nothing."""

import json
import os

import numpy as np
from PIL import Image

from benchmarks.harness import real_data

MODEL = """
import numpy as np

def predict(rgb):
    return rgb[..., 1] * np.float32(0.004) + np.float32(0.8)
"""
TIERS = ("easy", "medium", "hard")


def originals(scratch):
    """The TUM sample as PNG, with depth in millimetres."""
    if not (scratch / "originals").exists():
        (scratch / "originals").mkdir()
        (scratch / "model.py").write_text(MODEL)
        for index, path in enumerate(sorted((real_data() / "rgbd-tum/rgb").glob("*.png"))):
            (scratch / f"originals/rgb{index}.png").write_bytes(path.read_bytes())
        for index, path in enumerate(sorted((real_data() / "rgbd-tum/depth").glob("*.png"))):
            millimetres = np.rint(np.array(Image.open(path)) / 5).astype(np.uint16)
            Image.fromarray(millimetres).save(scratch / f"originals/depth{index}.png")
    return [sorted((scratch / "originals").glob(f"{kind}*")) for kind in ("rgb", "depth")]


def frame_manifest(scratch, frames, per_cell):
    """Each frame has its own name, so that nothing can tell that they repeat without reading them."""
    pictures, depths = originals(scratch)
    folder = scratch / f"frames-{frames}-{per_cell}"
    folder.mkdir()
    samples = []
    for index in range(frames):
        scene, phase = divmod(index // per_cell, 3)
        files = {"rgb": f"{index}.png", "depth": f"{index}.depth.png"}
        for name, sources in zip(files.values(), (pictures, depths), strict=True):
            os.link(sources[index % len(sources)], folder / name)
        cell = {"scene_id": f"scene{scene:03}", "phase": phase, "difficulty": TIERS[scene % 3]}
        samples.append({"id": str(index), **cell, **files})
    (folder / "frames.json").write_text(json.dumps({"task": "monocular_depth", "samples": samples}))
    clips = [
        {
            **{key: samples[start][key] for key in ("scene_id", "phase", "difficulty")},
            "frame_filenames": [sample["rgb"] for sample in samples[start : start + per_cell]],
            "depth_filenames": [sample["depth"] for sample in samples[start : start + per_cell]],
        }
        for start in range(0, frames, per_cell)
    ]
    (folder / "clips.json").write_text(json.dumps({"task": "video_depth", "samples": clips}))
    return folder / "frames.json"


def scores(scratch):
    (run,) = json.loads((scratch / "plumbench-results/report.json").read_text())["runs"]
    return {key: score["value"] for key, score in run["metrics"].items()}
