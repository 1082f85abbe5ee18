"""Depth runs from RPX's tar shards: against loose files, and fully reused. The Hub is a server on loopback."""

import itertools
import json
import os
import runpy
import time
from pathlib import Path
from unittest import mock

import imagecodecs
import numpy as np
from PIL import Image

from benchmarks.depth_data import MODEL
from benchmarks.harness import Result, plumbench, real_data
from plumbench import RunConfig, download_split, get_task_spec

SCENES, FRAMES_PER_SCENE, ROUNDS = 2, 250, 3


def _frames():
    """Real 640x480 sensor frames, encoded as RPX's are."""
    folder = real_data() / "rgbd-tum"
    for rgb, depth in zip(sorted(folder.glob("rgb/*.png")), sorted(folder.glob("depth/*.png")), strict=True):
        yield {
            "rgb": bytes(imagecodecs.webp_encode(np.array(Image.open(rgb).convert("RGB")), lossless=True, method=1)),
            "depth": bytes(imagecodecs.png_encode(np.array(Image.open(depth)) // 5)),
        }


def _publish(scratch, tar_of):
    """Writes the loose copy, and returns the Hub's files."""
    frames, files, samples = list(_frames()), {}, []
    for scene in range(SCENES):
        entries = [{"id": f"{scene}_{n}", "scene_id": scene, "phase": 0} for n in range(FRAMES_PER_SCENE)]
        for name, suffix in (("rgb", "webp"), ("depth", "png")):
            members = {f"{name}/{n:05}.{suffix}": frames[n % len(frames)][name] for n in range(FRAMES_PER_SCENE)}
            files[f"scenes/{scene}/0/{name}.tar"] = tar_of(members)
            for entry, (member, data) in zip(entries, members.items(), strict=True):
                entry[name] = f"extracted/scenes/{scene}/0/{member}"
                (scratch / entry[name]).parent.mkdir(parents=True, exist_ok=True)
                (scratch / entry[name]).write_bytes(data)
        samples += entries
    manifest = json.dumps({"samples": samples, "intrinsics": [615, 615, 320, 240]})
    (scratch / "manifest.json").write_text(manifest)
    return {**files, "manifests/monocular_depth/hard.json": manifest.encode()}


def _seconds(data, scratch):
    config = RunConfig(
        model=lambda rgb: np.ones(rgb.shape[:2], np.float32),
        data=data,
        report_dir=scratch / "reports",
        no_pictures=True,
    )
    start = time.perf_counter()
    result = get_task_spec("monocular_depth").run(config).result
    assert (result.counts.scored, result.counts.reused) == (SCENES * FRAMES_PER_SCENE, 0)
    return time.perf_counter() - start


def publish_a_tier(hub, tar_of, scenes=34):
    """As many frames as RPX's hard tier, under its names. They are small, since a reused run reads none."""
    rgb, depth = np.zeros((24, 32, 3), np.uint8), np.full((24, 32), 1000, np.uint16)
    encoded = {"rgb": ("webp", imagecodecs.webp_encode(rgb)), "depth": ("png", imagecodecs.png_encode(depth))}
    tars = {
        name: tar_of({f"{name}/{n:05}.{suffix}": data for n in range(FRAMES_PER_SCENE)})
        for name, (suffix, data) in encoded.items()
    }
    files, samples = {}, []
    for scene, phase in itertools.product((f"scene{number:03}" for number in range(scenes)), range(3)):
        files |= {f"scenes/{scene}/{phase}/{name}.tar": tar for name, tar in tars.items()}
        for n in range(FRAMES_PER_SCENE):
            paths = {k: f"extracted/scenes/{scene}/{phase}/{k}/{n:05}.{end}" for k, (end, _) in encoded.items()}
            cell = {"scene_id": scene, "phase": phase, "frame_idx": n, "difficulty": "hard"}
            metadata = {"scene_id": scene, "phase_idx": phase, "frame": f"{n:05}"}
            samples.append({"id": f"{scene}__{phase}__{n:05}", **cell, "metadata": metadata, **paths})
    files["manifests/monocular_depth/hard.json"] = json.dumps({"samples": samples}).encode()
    hub.publish("benchmark/tier", "2" * 40, files)
    return len(samples)


def _reuse(hub, tar_of, scratch):
    count = publish_a_tier(hub, tar_of)
    (scratch / "model.py").write_text(MODEL)
    options = ("--model=model.py:predict", "--model-option=revision=1", "--data=hf://datasets/benchmark/tier")
    first, again = (plumbench("bench", "monocular_depth", *options, cwd=scratch) for _ in range(2))
    runs = json.loads((scratch / "plumbench-results/report.json").read_text())["runs"]
    assert runs[0]["counts"]["reused"] == count
    work = f"{count:,} frames in tars from the Hub, all reused"
    return Result(work, f"first run {first.seconds:.0f} s", f"{again.seconds:.1f} s", "", "under 5 s")


def measure(scratch):
    server = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "support" / "hub_server.py"))
    in_tars, loose = "hf://datasets/benchmark/tars", scratch / "manifest.json"
    with server["serving"]() as hub, mock.patch.dict(os.environ, PLUMBENCH_CACHE=str(scratch / "cache")):
        hub.publish("benchmark/tars", "1" * 40, _publish(scratch, server["tar_of"]))
        download_split("monocular_depth", data=in_tars)
        rounds = [(_seconds(loose, scratch), _seconds(in_tars, scratch)) for _ in range(ROUNDS)]
        yield _reuse(hub, server["tar_of"], scratch)
    loose_ms, tars_ms = np.min(rounds, axis=0) * 1000 / (SCENES * FRAMES_PER_SCENE)
    yield Result(
        "Reading from tars against loose files: a whole depth run, per frame",
        f"{loose_ms:.2f} ms (loose)",
        f"{tars_ms:.2f} ms",
        f"{tars_ms / loose_ms - 1:+.1%}",
        "within 10%",
    )
