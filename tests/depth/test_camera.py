"""Point clouds need the data's own camera."""

import json
from pathlib import Path

import numpy as np
import pytest
from harness import oracle, rgbd_folder, run

from plumbench import DataError


def manifest(**settings):
    rgbd_folder(frames=2)
    np.save("data/pose.npy", np.eye(4))
    samples = [
        {"id": str(k), "scene_id": "a", "rgb": f"rgb/000{k}.png", "depth": f"depth/000{k}.png", "pose": "pose.npy"}
        for k in range(2)
    ]
    Path("data/frames.json").write_text(json.dumps({"samples": samples, **settings}))
    return {"data": "data/frames.json", "model": oracle}


@pytest.mark.parametrize("task", ["monocular_depth", "video_depth"])
def test_an_f_score_without_intrinsics_is_refused(task):
    with pytest.raises(DataError, match="has no camera intrinsics"):
        run(task, set={"diagnostics": "fscore"}, **manifest())
    outcome = run(task, set={"diagnostics": "fscore"}, **manifest(intrinsics=[30, 30, 16, 12]))
    assert outcome.result.metrics["fscore_5cm"].value == 1


def test_scores_that_need_no_camera_do_without():
    assert run("monocular_depth", set={"diagnostics": "boundaries"}, **manifest()).result.metrics["boundary_f1"].value
    assert run("video_depth", **manifest()).result.metrics["tae"].value is None
    assert run("video_depth", **manifest(intrinsics=[30, 30, 16, 12])).result.metrics["tae"].value > 0
