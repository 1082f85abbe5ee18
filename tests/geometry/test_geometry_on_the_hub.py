"""`--data=rpx`, from a small copy on a loopback server."""

import numpy as np
import pytest
from harness import run, sample_rows
from hub_server import serving
from rpx_copy import publish_rpx


@pytest.fixture(autouse=True)
def rpx(monkeypatch):
    for name in ("RPX_HF_REPO", "RPX_HF_REVISION"):
        monkeypatch.delenv(name, raising=False)
    with serving() as server:
        yield publish_rpx(server)


def rises(rgb_a, rgb_b):
    """The copy's tracker goes 1 cm a frame to the right and up."""
    return np.eye(3), [0.05, -0.05, 0]


def test_pose_takes_the_paper_list_and_a_limit_keeps_to_it():
    whole = run("relative_camera_pose", data="rpx", model=rises)
    assert (whole.result.protocol, whole.result.counts.scored) == ("rpx-paper/1", 2 * 2 * 2)
    assert whole.result.metrics["translation_error_m"].value == pytest.approx(0, abs=1e-9)
    limited = run("relative_camera_pose", data="rpx", model=rises, limit=2)
    assert limited.result.available == 8
    assert {row["id"] for row in sample_rows(limited)} < {row["id"] for row in sample_rows(whole)}


def test_matching_derives_its_labels():
    result = run("keypoint_matching", data="rpx", split="easy", protocol="frame-gap").result
    assert (result.status, result.counts.planned, result.data_facts["derived_labels"]) == ("ok", 3 * 2, True)
