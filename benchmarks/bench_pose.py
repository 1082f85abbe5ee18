"""Relative pose with a trivial model: the whole command, beside rpx-benchmark and beside decoding alone."""

import json
import math

import imagecodecs
import numpy as np

from benchmarks.harness import Result, best_seconds, on_all_cores, peer, plumbench, png_pixels, real_data

SCENES, FRAMES, GAP = 5, 250, 5
_DISTINCT_PICTURES = 100  # far more than plumbench remembers, so that it gains only from a frame's two pairs
MODEL = "import numpy as np\n\ndef predict(rgb_a, rgb_b):\n    return np.eye(3), np.array([0.05, 0, 0])\n"


def write_data(folder, scenes):
    """RPX's manifest list, on shifted copies of real 640x480 frames. Returns each frame's file."""
    real = [png_pixels(path.read_bytes()) for path in sorted((real_data() / "rgbd-tum/rgb").glob("*.png"))]
    pictures = [f"{frame % _DISTINCT_PICTURES}.png" for frame in range(FRAMES)]
    for number in range(_DISTINCT_PICTURES):
        shifted = np.roll(real[number % len(real)], number, axis=1)
        (folder / pictures[number]).write_bytes(imagecodecs.png_encode(shifted, level=3))
    rng = np.random.default_rng(0)
    for frame, values in enumerate(np.cumsum(rng.normal(0.005, 0.01, (FRAMES, 6)), axis=0)):
        np.save(folder / f"{frame}.npy", [*values, 1.0])
    samples = [
        {
            "id": f"scene{scene:03}__0__{a:05}__{a + GAP:05}",
            "scene_id": f"scene{scene:03}",
            "phase": 0,
            "difficulty": "hard",
            "frame_idx": a,
            "frame_idx_b": a + GAP,
            "rgb": pictures[a],
            "rgb_b": pictures[a + GAP],
            "pose_a": f"{a}.npy",
            "pose_b": f"{a + GAP}.npy",
        }
        for scene in range(scenes)
        for a in range(FRAMES - GAP)
    ]
    (folder / "pairs.json").write_text(json.dumps({"task": "relative_camera_pose", "samples": samples}))
    (folder / "model.py").write_text(MODEL)
    return [folder / name for name in pictures] * scenes


def measure(scratch):
    files = write_data(scratch, SCENES)
    decoding_s = best_seconds(lambda: on_all_cores(lambda file: png_pixels(file.read_bytes()), files), repeats=1)
    theirs, their_scores = peer("rpx_pose.py", scratch / "pairs.json", cwd=scratch)
    ours = plumbench("bench", "relative_camera_pose", "--data=pairs.json", "--model=model.py:predict", cwd=scratch)
    (run,) = json.loads((scratch / "plumbench-results/report.json").read_text())["runs"]
    for key in ("rotation_error_deg", "translation_error_m", "pose_error_max_deg"):
        assert math.isclose(run["metrics"][key]["value"], their_scores[key], rel_tol=1e-5), key
    work, took = f"Pose, {SCENES * (FRAMES - GAP)} pairs, trivial model, the whole command", f"{ours.seconds:.1f} s"
    speed_up, overhead = f"{theirs.seconds / ours.seconds:.1f}x faster", f"{ours.seconds / decoding_s:.2f}x as long"
    yield Result(work, f"rpx-benchmark {theirs.seconds:.1f} s", took, speed_up, "5x, or the next row")
    yield Result(work, f"decoding each frame once {decoding_s:.1f} s", took, overhead, "within 1.5x")
