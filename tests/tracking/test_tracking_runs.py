import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from harness import CHECKOUT, run, sample_rows, save_png, write

import plumbench
from plumbench.tasks.tracking.lazy_frames import LazyFrames


def moving_squares(scenes=("a",), frames=4):
    """A picture's red channel is its mask, so a model can be perfect."""
    entries = []
    for scene in scenes:
        for frame in range(frames):
            mask = np.zeros((20, 30), np.uint8)
            mask[2:8, frame : frame + 6], mask[12:18, 20:26] = 3, 9
            rgb_path, mask_path = (f"data/{scene}/{kind}/{frame}.png" for kind in ("rgb", "masks"))
            save_png(rgb_path, np.dstack([mask] * 3))
            save_png(mask_path, mask)
            entry = {"id": f"{scene}{frame}", "rgb": rgb_path, "mask": mask_path, "scene_id": scene, "frame_idx": frame}
            entries.append({**entry, "object_names": {"9": "blue cup", "3": "red box"}})
    write("manifest.json", json.dumps({"samples": entries[::-1]}))
    return entries


def oracle(frames, prompt=None):
    return frames[..., 0]


def track(model, data="data", **options):
    return run("object_tracking", model=model, data=data, **options)


def value(outcome, key):
    return outcome.result.metrics[key].value


def test_each_scene_of_a_folder_is_one_call():
    moving_squares("ab")
    shapes = []
    outcome = track(lambda frames: shapes.append(frames.shape) or oracle(frames))
    assert shapes == [(4, 20, 30, 3)] * 2
    assert [(row["id"], row["hota"]) for row in sample_rows(outcome)] == [("a", 1), ("b", 1)]


@pytest.mark.parametrize(("init", "missed"), [("mask", 6), ("box", 6), ("text", 8), ("detector", 8)])
def test_a_tracker_gets_its_prompt_and_no_credit_for_it(init, missed):
    moving_squares()
    given = []

    def silent(frames, *prompt):
        given.extend(prompt)
        return [[]] * len(frames)

    outcome = track(plumbench.make_numpy_tracking_model(silent, init=init), "manifest.json")
    assert (value(outcome, "fn"), value(outcome, "hota"), outcome.result.conditions) == (missed, 0, {"init": init})
    if init == "mask":
        assert (given[0][2, 0], given[0][2, 6], given[0][12, 20]) == (3, 0, 9)
    elif init == "box":
        assert given[0]["ids"].tolist() == [3, 9]
        assert given[0]["boxes"].tolist() == [[0, 2, 6, 8], [20, 12, 26, 18]]
    else:
        assert given == ([{3: "red box", 9: "blue cup"}] if init == "text" else [])


def test_lazy_frames_are_decoded_only_when_asked_for():
    moving_squares()
    write("data/a/rgb/0.png", "not a picture")

    def skipping(frames, prompt):
        return [prompt, *(frame[..., 0] for frame in frames[1:])]

    assert value(track(plumbench.model(init="mask", lazy_frames=True)(skipping)), "hota") == 1
    assert "0.png" in sample_rows(track(plumbench.model(init="mask")(skipping)))[0]["error"]


def test_lazy_frames_come_in_any_order_fresh_each_time_and_survive_pickling():
    frames = LazyFrames(tuple(np.array([n]) for n in range(40))).load()
    order = [*range(9), 8, 9, 30, 31, 32, -1, 0, 1]
    for index in order:
        frame = frames[index]
        assert frame.tolist() == [index % 40]
        frame += 100
    assert [frame[0] for frame in pickle.loads(pickle.dumps(frames))[::-3]] == list(range(40))[::-3]


def test_the_documented_tracker_runs():
    write("tracker.py", (CHECKOUT / "docs/tracking.md").read_text().split("```python")[1].split("```")[0])
    assert 0.2 < value(track("tracker.py:stay_put", "demo", limit=2), "hota") < 1


def test_swapped_phrases_track_well_but_find_the_wrong_objects():
    moving_squares()
    swapped = track(lambda frames, prompt: (12 - oracle(frames)) % 12, "manifest.json", set={"init": "text"})
    assert (value(swapped, "hota"), value(swapped, "identity_mask_iou_mean")) == (1, 0)
    assert value(track(oracle, "manifest.json", set={"init": "text"}), "identity_mask_iou_mean") == 1


def test_swapped_phrases_fail_the_default_gate():
    moving_squares("abc")
    options = {"data": "manifest.json", "set": {"init": "text"}}
    track(oracle, save_baseline="base.json", **options)
    gates = track(lambda frames, prompt: (12 - oracle(frames)) % 12, baseline="base.json", **options).result.gates
    assert {gate.metric: gate.verdict for gate in gates} == {"hota": "pass", "identity_mask_iou_mean": "fail"}


def test_other_phrases_are_other_data():
    moving_squares()
    write("other.json", Path("manifest.json").read_text().replace("blue cup", "mug"))
    rows = [sample_rows(track(oracle, data, set={"init": "text"}))[0] for data in ("manifest.json", "other.json")]
    assert rows[0]["truth_digest"] != rows[1]["truth_digest"]


def test_the_baseline_runs_on_the_demo_and_its_saved_predictions_score_alike():
    first = track("colour_blobs", "demo", limit=3, save_predictions=True)
    again = track(f"predictions:{first.paths['predictions']}", "demo", limit=3)
    assert 0.2 < value(first, "hota") == value(again, "hota") < 1


def test_saved_label_images_are_read_by_name():
    moving_squares()
    assert value(track("predictions:data/a/masks", "data/a"), "hota") == 1


BOX = [0, 0, 5, 5]


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (np.full((4, 20, 30), 0.99), "integers, got an array of float64"),
        (np.zeros((4, 30, 20), int), "axes look swapped"),
        (np.zeros((3, 20, 30), int), "Expected 4 outputs"),
        (np.full((4, 20, 30), -1), "holds -1"),
        ([None] * 4, "got NoneType"),
        ({"ids": [1], "boxes": [BOX], "scores": [1], "labels": ["a"]}, "one output per frame"),
        ([{"boxes": [BOX]}] * 4, '"ids" and "boxes"'),
        ([{"ids": ["cup", "cup"], "boxes": [BOX, BOX]}] * 4, "id cup has several boxes"),
        ([{"ids": [1.5], "boxes": [BOX]}] * 4, "whole number or text"),
        ([{"ids": [1], "boxes": [[0, 0, np.nan, 1]]}] * 4, "NaN"),
        ([{"ids": [1, 2], "boxes": [BOX]}] * 4, "shape (2, 4)"),
        ([[{"track_id": 1, "boxes": [BOX, BOX]}]] * 4, "no history"),
    ],
)
def test_a_broken_output_fails_its_clip(output, message):
    moving_squares()
    outcome = track(lambda frames: output)
    assert (outcome.result.status, value(outcome, "hota")) == ("failed", None)
    assert message in sample_rows(outcome)[0]["error"]


def test_boxes_with_width_and_height_are_flagged():
    moving_squares()
    outcome = track(lambda frames: [{"ids": [1], "boxes": [[20, 12, 6, 6]]}] * 4)
    assert value(outcome, "fp") == 4
    assert "corners reversed" in sample_rows(outcome)[0]["flags"]


def test_a_manifests_own_tracks_are_the_truth():
    entries = [{**entry, "tracks": [{"track_id": "mug", "boxes": [BOX]}]} for entry in moving_squares()]
    write("manifest.json", json.dumps({"samples": entries}))
    outcome = track(lambda frames, prompt: [prompt] * 4, "manifest.json", set={"init": "box"})
    assert (value(outcome, "hota"), value(outcome, "fn")) == (1, 0)


def test_data_that_cannot_serve_the_settings_is_refused_before_the_model_runs():
    entries = moving_squares()
    with pytest.raises(plumbench.DataError, match="no object_names, which init=text needs"):
        track(pytest.fail, set={"init": "text"})
    Path("manifest.json").write_text(json.dumps({"samples": entries[1:]}))
    with pytest.raises(plumbench.DataError, match="from 0 without gaps"):
        track(pytest.fail, "manifest.json", protocol="rpx-paper")
    with pytest.raises(plumbench.ConfigError, match='declares init="mask"'):
        track(plumbench.model("tracking", init="mask")(oracle), set={"init": "box"})
