"""`--data=rpx` with its default protocols, on full-size frames whose scores are known by construction.

The camera faces a wall 1 m away. Each frame it moves 12 mm to the right and 3 mm up, and rolls by half a degree.
"""

import functools
import io
import json

import imagecodecs
import numpy as np
import pytest
from harness import run, sample_rows
from hub_server import tar_of
from rpx_copy import COMMIT, REPO

FRAMES, CENTRE, FOCAL = 52, (320, 240), 615


def world_from_camera(frame):
    """In camera axes: y is down, and the tracker's roll changes sign."""
    sine, cosine = np.sin(np.radians(-frame / 2)), np.cos(np.radians(-frame / 2))
    return np.array([[cosine, -sine, 0, 0.012 * frame], [sine, cosine, 0, -0.003 * frame], [0, 0, 1, 0], [0, 0, 0, 1]])


@functools.cache
def shards():
    depth = np.full((480, 640), 1000, np.uint16)
    depth[:60], depth[-60:] = 200, 6000  # outside the paper's range of depths
    depth, pictures, poses = bytes(imagecodecs.png_encode(depth)), {}, {}
    for frame in range(FRAMES):
        picture = np.full((480, 640, 3), frame, np.uint8)
        pictures[f"rgb/{frame:05}.webp"] = imagecodecs.webp_encode(picture, lossless=True, method=0)
        half_roll, file = np.radians(frame / 4), io.BytesIO()
        np.save(file, [0.012 * frame, 0.003 * frame, 0, 0, 0, np.sin(half_roll), np.cos(half_roll)])
        poses[f"cam_pose/{frame:05}.npy"] = file.getvalue()
    depths = {f"depth/{frame:05}.png": depth for frame in range(FRAMES)}
    return {"rgb.tar": tar_of(pictures), "depth.tar": tar_of(depths), "labels/cam_pose/v1.tar": tar_of(poses)}


@pytest.fixture(autouse=True)
def wall(hub):
    files = {f"scenes/scene001/{phase}/{name}": data for phase in range(3) for name, data in shards().items()}
    samples = [
        {
            "id": f"scene001__{phase}__{frame:05}",
            "scene_id": "scene001",
            "phase": phase,
            "frame_idx": frame,
            "rgb": f"extracted/scenes/scene001/{phase}/rgb/{frame:05}.webp",
            "depth": f"extracted/scenes/scene001/{phase}/depth/{frame:05}.png",
        }
        for phase in range(3)
        for frame in range(FRAMES)
    ]
    hub.publish(
        REPO, COMMIT, {**files, "manifests/monocular_depth/hard.json": json.dumps({"samples": samples}).encode()}
    )


def true_motion(rgb_a, rgb_b):
    return np.linalg.inv(world_from_camera(int(rgb_a[0, 0, 0]))) @ world_from_camera(int(rgb_b[0, 0, 0]))


def scores(outcome, *keys):
    assert outcome.result.status == "ok"
    return [outcome.result.metrics[key].value for key in keys]


@pytest.mark.parametrize(("metres", "fscore"), [(1.02, 1), (1.1, 0)])
def test_image_depth(metres, fscore):
    outcome = run("monocular_depth", data="rpx", model=lambda rgb: np.full(rgb.shape[:2], metres), limit=4)
    assert outcome.result.protocol.startswith("rpx-paper/")
    assert scores(outcome, "absrel", "fscore_5cm") == pytest.approx([metres - 1, fscore], abs=1e-6)


def test_pose(hub):
    def rolls_too_far(rgb_a, rgb_b):
        motion = true_motion(rgb_a, rgb_b)
        return motion[:3, :3] @ world_from_camera(4)[:3, :3], motion[:3, 3]

    steps = []
    outcome = run(
        "relative_camera_pose", data="rpx", model=rolls_too_far, set={"chain_count": 1}, progress=steps.append
    )
    assert outcome.result.counts.scored == 2 * (FRAMES - 5 + 10)
    keys = ("rotation_error_deg", "translation_error_m", "auc_exact_10deg", "mean_drift_rot_deg")
    assert scores(outcome, *keys) == pytest.approx([2, 0, 0.8, 20], abs=1e-6)
    assert not [path for path in hub.downloads() if "/1/" in path or "depth.tar" in path]
    assert [step.done for step in steps if step.unit == "files"] == [0, 1, 2] * 2  # the poses, then the pictures


def test_keypoints():
    def half_right(rgb_a, rgb_b):
        """Every pixel is near a match. The matches that start in the left half end 4 pixels off."""
        sources = np.mgrid[1.5:640:4, 61.5:420:4].reshape(2, -1).T
        motion = true_motion(rgb_a, rgb_b)
        targets = ((sources - CENTRE) / FOCAL - motion[:2, 3]) @ motion[:2, :2] * FOCAL + CENTRE
        return sources, targets + 4 * (sources[:, :1] < CENTRE[0]) * np.array([0.6, 0.8])

    outcome = run("keypoint_matching", data="rpx", model=half_right)
    expected = [f"scene001__{phase}__{a:05}__{a + 5:05}" for phase in range(3) for a in range(0, FRAMES - 5, 10)]
    assert [row["id"] for row in sample_rows(outcome)] == expected
    # The left 37 columns leave the picture, which leaves 320 right columns among 603.
    assert scores(outcome, "match_precision") == pytest.approx([320 / 603], abs=0.01)
