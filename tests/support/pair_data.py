"""Poses, and manifests of frames and pairs."""

import json
from pathlib import Path

import numpy as np
from harness import save_png
from scipy.spatial.transform import Rotation


def matrix(rotation, translation):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, translation
    return pose


def yaw(angle_deg, translation=(1, 0, 0)):
    return matrix(Rotation.from_euler("y", angle_deg, degrees=True).as_matrix(), translation)


def frame_entries(scene="scene001", phase=0, frames=range(12), yaws_deg=None):
    """A camera that moves 2 cm to the right a frame, before a wall 1 m away. A picture holds its frame's number."""
    entries = []
    for index, frame in enumerate(frames):
        stem = f"data/{scene}/{phase}/{frame:05}"
        save_png(f"{stem}.png", np.full((24, 32, 3), frame, np.uint8))
        save_png(f"{stem}.depth.png", np.full((24, 32), 1000, np.uint16))
        turn = Rotation.from_euler("y", frame if yaws_deg is None else yaws_deg[index], degrees=True)
        np.save(f"{stem}.npy", [0.02 * frame, 0, 0, *turn.as_quat()])
        files = {"rgb": f"{stem}.png", "depth": f"{stem}.depth.png", "pose": f"{stem}.npy"}
        entries.append({"id": stem, "scene_id": scene, "phase": phase, "frame_idx": frame, **files})
    return entries


def pair_entries(frames, gap=5):
    """As RPX publishes them."""
    return [
        {
            "id": f"{a['scene_id']}__{a['phase']}__{a['frame_idx']:05}__{b['frame_idx']:05}",
            **{key: a[key] for key in ("scene_id", "phase", "frame_idx", "rgb", "depth")},
            "rgb_b": b["rgb"],
            "depth_b": b["depth"],
            "pose_a": a["pose"],
            "pose_b": b["pose"],
            "frame_idx_b": b["frame_idx"],
            "metadata": {"frame_b": f"{b['frame_idx']:05}", "pair_stride": gap},
        }
        for a, b in zip(frames, frames[gap:], strict=False)
    ]


def manifest(entries, name="manifest.json", **settings):
    Path(name).write_text(json.dumps({"samples": entries, **settings}))
    return name


def true_motion(rgb_a, rgb_b):
    """Perfect on `frame_entries`. The tracker's y points up, so its turns change sign."""
    a, b = (yaw(-float(rgb[0, 0, 0]), (0.02 * rgb[0, 0, 0], 0, 0)) for rgb in (rgb_a, rgb_b))
    return np.linalg.inv(a) @ b
