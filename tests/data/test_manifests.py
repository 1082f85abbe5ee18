"""Manifests, from disk to score."""

import numpy as np
import pytest
from harness import oracle, run, sample_rows
from layouts import ENTRY, manifest, never_loaded, records, score
from PIL import Image

from plumbench import ConfigError, DataError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_in_millimetres_whatever_its_encoding(encoding):
    path = manifest([{**ENTRY, "rgb": "..\\data\\rgb\\0000.png", "scene": "lab", "light": "dim", "status": 3}])
    path.write_text(path.read_text(), encoding=encoding)
    (row,) = sample_rows(score(path))
    assert (row["absrel"] < 1e-6, row["scene"], row["light"], row["tag:status"]) == (True, "lab", "dim", "3")


def test_a_manifest_may_declare_its_scale_split_and_protocol():
    result = score(manifest(depth_scale=2000, split="easy", protocol="kitti")).result
    assert (result.metrics["absrel"].value, result.split, result.protocol) == (pytest.approx(1), "easy", "kitti/1")
    with pytest.raises(ConfigError, match="declares depth_scale 2000"):
        score("data/list.json", depth_scale=1000)
    with pytest.raises(ConfigError, match='no such split; it is "easy"'):
        score("data/list.json", split="hard")


def test_a_manifests_faults_are_named():
    with pytest.raises(DataError, match='Did you mean "depth_scale"'):
        score(manifest(depth_scal=5000))
    entries = [
        ENTRY,
        ENTRY,
        {**ENTRY, "id": "b", "phase": 3},
        {**ENTRY, "id": "c", "rgb": "gone.png"},
        {"id": "d", "rgb": "x"},
    ]
    with pytest.raises(DataError, match="4 problems") as caught:
        score(manifest(entries), model=never_loaded())
    assert all(part in str(caught.value) for part in ('repeated id "a"', "got 3", "gone.png", '"d" has no depth'))


def test_a_manifests_cells_are_gathered_and_put_in_time_order():
    entries = [{**ENTRY, "id": f"{s}{k}", "scene_id": s, "phase": 1, "frame_idx": k} for k in (2, 1) for s in "ab"]
    assert [record.id for record in records(manifest(entries))] == ["a1", "a2", "b1", "b2"]


def test_clip_and_point_manifests():
    clip = {"scene_id": "s", "phase": 0, "frame_filenames": [f"rgb/000{k}.png" for k in range(3)]}
    (row,) = sample_rows(run("video_depth", model=oracle, data=manifest([clip]), set={"frame_budget": 2}))
    assert (row["id"], row["phase"], row["tgse"] < 1e-9) == ("s__0", "clutter", True)
    true_m = np.array(Image.open("data/depth/0000.png"))[7, 31] / 1000
    points = {"id": "a", "rgb": "rgb/0000.png", "coordinates": [[31, 7]], "depths": [2 * true_m]}
    assert run("sparse_depth", model=oracle, data=manifest([points])).result.metrics[
        "sparse_absrel"
    ].value == pytest.approx(0.5)


def test_a_manifest_as_a_data_frame_exports_it():
    (record,) = records(manifest([{**ENTRY, "scene": 7, "phase": 1.0, "difficulty": ""}]))
    assert record.tags == {"scene": "7", "phase": "interaction"}


def test_an_entry_may_have_its_own_depth_scale():
    rows = sample_rows(score(manifest([ENTRY, {**ENTRY, "id": "b", "depth_scale": 2000}])))
    assert [row["absrel"] for row in rows] == pytest.approx([0, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"frame_idx": 1.5}, '"frame_idx" is 1.5'),
        ({"depth_scale": 0}, '"depth_scale" is 0'),
        ({"intrinsics": [[500, 0, 0], [0, 500, 0], [16, 12, 1]]}, "intrinsics must be"),
        ({"pose": [0, 0, 0, 0, 0, 0, 1]}, "4x4 matrix"),
        ({"depth": ""}, "has no depth"),
    ],
)
def test_an_entry_that_could_be_misread_is_named(change, cause):
    with pytest.raises(DataError, match=cause):
        score(manifest([{**ENTRY, **change}]))


def test_a_folder_of_ones_own_named_ego_is_not_rpxs_ego_view():
    (record,) = records(manifest([{**ENTRY, "rgb": "cars/ego/0.png", "phase": 2}]))
    assert (record.id, record.tags) == ("a", {"phase": "clean"})


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([{}], ["01", "02", "010"]),
        ([{"phase": 0}, {"phase": 1}], ["01", "02", "010", "11", "12", "110"]),
        ([{"scene": "s", "clip": "x"}, {"scene": "s", "clip": 7}], ["01", "02", "010", "11", "12", "110"]),
    ],
)
def test_frame_idx_orders_every_clip(groups, expected):
    entries = [
        {**ENTRY, **group, "id": f"{g}{k}", "frame_idx": k} for k in (1, 10, 2) for g, group in enumerate(groups)
    ]
    assert [record.id for record in records(manifest(entries))] == expected


@pytest.mark.parametrize("task", ["video_depth", "object_tracking"])
@pytest.mark.parametrize("numbers", [(0, 1, 0), (2, None, 1)])
def test_a_clip_with_no_one_order_is_refused(task, numbers):
    entries = [{**ENTRY, "mask": ENTRY["depth"], "id": k, "frame_idx": number} for k, number in enumerate(numbers)]
    with pytest.raises(DataError, match="frame_idx must rise"):
        run(task, data=manifest(entries), model=oracle)
