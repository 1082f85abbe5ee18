"""Folders, TUM, 7-Scenes and manifests, from disk to score."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import oracle, pytest_bench, rgbd_folder, run, sample_rows, save_png, write
from PIL import Image

from plumbench import ConfigError, DataError, ModelError
from plumbench.contracts import DataRequest, DataSpec, decode
from plumbench.fixtures.catalog import recognise_data
from plumbench.metrics.depth_temporal import alignment_errors


def score(data="data", model=oracle, **options):
    return run("monocular_depth", model=model, data=data, **options)


def records(location, **settings):
    (source,) = recognise_data(DataSpec("data", str(location), **settings))
    return list(source.open(DataRequest("video_depth", frozenset(source.modalities))).records)


def never_loaded():
    return str(write("m.py", "raise SystemExit('it was loaded')\ndef predict(rgb): ...")) + ":predict"


def test_a_folder_is_matched_by_stem_amid_litter():
    folder = rgbd_folder("my dätä", frames=3)
    (folder / "rgb").rename(folder / "RGB")
    (folder / "RGB/0001.png").rename(folder / "RGB/0001.PNG")
    for litter in (".DS_Store", "._0000.png", "Thumbs.db"):
        write(folder / "RGB" / litter, "junk")
    outcome = score(folder, depth_scale=1000)
    assert [row["id"] for row in sample_rows(outcome)] == ["0000", "0001", "0002"]
    assert outcome.result.metrics["absrel"].value < 1e-6


def test_a_folder_is_matched_by_frame_number_in_natural_order():
    folder = rgbd_folder(frames=11)
    for number in range(11):
        (folder / f"rgb/{number:04}.png").rename(folder / f"rgb/color_{number}.png")
        (folder / f"depth/{number:04}.png").rename(folder / f"depth/depth_{number:06}.png")
    outcome = score(depth_scale=1000)
    assert [row["id"] for row in sample_rows(outcome)] == [f"color_{number}" for number in range(11)]
    assert outcome.result.metrics["absrel"].value < 1e-6


def test_subfolders_are_scenes():
    rgbd_folder(frames=2, scenes=("hall", "lab"))
    assert [row["scene"] for row in sample_rows(score(depth_scale=1000))] == ["hall", "hall", "lab", "lab"]
    assert [row["id"] for row in sample_rows(run("video_depth", data="data", depth_scale=1000))] == ["hall", "lab"]


def test_a_folder_needs_its_scale_before_the_model_loads():
    rgbd_folder()
    with pytest.raises(DataError, match="--depth-scale"):
        score(model=never_loaded())


def test_all_problems_are_reported_together_before_the_model_loads():
    folder = rgbd_folder()
    (folder / "depth/0001.png").unlink()
    (folder / "rgb/0002.png").unlink()
    shutil.copy(folder / "rgb/0003.png", folder / "rgb/0003.jpg")
    with pytest.raises(DataError, match="3 problems") as caught:
        score(model=never_loaded(), depth_scale=1000)
    assert all(name in str(caught.value) for name in ("rgb/0001.png", "depth/0002.png", 'repeated id "0003"'))


def test_unknown_and_empty_data_say_what_is_expected():
    with pytest.raises(DataError, match="does not exist"):
        score("absent")
    Path("data/rgb").mkdir(parents=True)
    with pytest.raises(DataError, match="(?s)layout .* not known.*rgb/ with depth/"):
        score()
    Path("data/depth").mkdir()
    with pytest.raises(DataError, match="no samples"):
        score()


def test_broken_files_fail_their_samples_and_empty_truth_is_excluded():
    folder = rgbd_folder()
    (folder / "rgb/0001.png").write_bytes((folder / "rgb/0001.png").read_bytes()[:200])
    save_png(folder / "depth/0002.png", np.ones((24, 32), np.uint8))
    save_png(folder / "depth/0003.png", np.zeros((24, 32), np.uint16))
    save_png(folder / "depth/0004.png", np.ones((12, 16), np.uint16))
    outcome = score(depth_scale=1000)
    rows = sample_rows(outcome)
    assert [row["status"] for row in rows] == ["scored", "failed", "failed", "excluded", "failed", "scored"]
    assert ("rgb/0001.png" in rows[1]["error"], "8 bits" in rows[2]["error"], "(12, 16)" in rows[4]["error"]) == (
        True,
    ) * 3
    assert outcome.result.status == "failed"


def test_a_run_with_no_valid_truth_fails():
    save_png(rgbd_folder(frames=1) / "depth/0000.png", np.zeros((24, 32), np.uint16))
    result = score(depth_scale=1000).result
    assert (result.status, result.counts.excluded, result.metrics["delta1"].value) == ("failed", 1, None)


def manifest(samples=None, **settings):
    rgbd_folder(frames=3)
    samples = samples or [{"id": f"f{k}", "rgb": f"rgb/000{k}.png", "depth": f"depth/000{k}.png"} for k in range(3)]
    Path("data/list.json").write_text(json.dumps({"task": "monocular_depth", "samples": samples, **settings}))
    return Path("data/list.json")


ENTRY = {"id": "a", "rgb": "rgb/0000.png", "depth": "depth/0000.png"}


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


def tum_sequence(listed=3):
    folder = rgbd_folder("rgbd_dataset_freiburg2_desk", frames=3)
    write(folder / "rgb.txt", "# colour\n" + "".join(f"{k}.00 rgb/000{k}.png\n" for k in range(listed)))
    write(folder / "depth.txt", "# depth\n" + "".join(f"{k}.01 depth/000{k}.png\n" for k in range(listed)))
    write(folder / "groundtruth.txt", "0.0 1 2 3 0 0 0 1\n1.012 4 5 6 0 0 0 2\n")
    return folder


def test_tum_has_its_own_scale_poses_and_camera():
    first, second, third = records(tum_sequence())
    assert (second.fields["pose"][:3, 3].tolist(), "pose" in third.fields) == ([4, 5, 6], False)
    assert first.fields["intrinsics"][0] == 520.9
    assert score(tum_sequence()).result.metrics["absrel"].value == pytest.approx(4)  # 5000 counts a metre


def test_tum_entries_without_files_make_a_partial_run():
    outcome = score(tum_sequence(listed=5))
    assert (outcome.result.counts.scored, outcome.result.absent) == (3, 2)
    assert "partial" in outcome.paths["summary.md"].read_text()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "My run\ntime,file\n" + text.replace(" ", ",") + ",\n\n",
        lambda text: text.replace(" ", "\t").replace("/", "\\"),
        lambda text: "".join(reversed(text.splitlines(True))),
    ],
    ids=["windows", "spreadsheet", "tabs", "reversed"],
)
def test_tum_lists_as_people_save_them(change):
    folder = tum_sequence()
    (folder / "rgb.txt").write_bytes(change((folder / "rgb.txt").read_text()).encode())
    assert [record.id for record in records(folder)] == ["0000", "0001", "0002"]


def test_a_tum_list_with_decimal_commas_names_the_line():
    write(tum_sequence() / "depth.txt", "0,01;depth/0000.png")
    with pytest.raises(DataError, match=r"(?s)depth.txt\", line 1.*decimal point"):
        records("rgbd_dataset_freiburg2_desk")


def test_seven_scenes_has_its_own_invalid_value_and_splits():
    for sequence in ("seq-01", "seq-02"):
        save_png(f"chess/{sequence}/frame-000000.color.png", np.zeros((1, 3, 3), np.uint8))
        save_png(f"chess/{sequence}/frame-000000.depth.png", np.array([[1500, 65535, 0]], np.uint16))
        np.savetxt(f"chess/{sequence}/frame-000000.pose.txt", np.eye(4), delimiter="\t")
    write("chess/TestSplit.txt", "sequence2\r\n")
    assert decode(records("chess")[0].fields["depth"]).tolist() == [[1.5, 0, 0]]
    assert [row["id"] for row in sample_rows(score("chess", "constant", split="test"))] == ["seq-02/frame-000000"]


def test_the_headline_command_agrees_with_plain_numpy_on_real_data(real_data):
    write("my_model.py", "def predict(rgb):\n    return 0.8 + rgb.mean(axis=2) / 200")
    sets = {
        "rgbd-tum": ("rgb/*.png", "depth/*.png", 5000),
        "rgbd-7scenes": ("*.color.jpg", "*.depth.png", 1000),
    }
    done = pytest_bench("-k", "depth", "--model=my_model.py:predict", *(f"--data={real_data / name}" for name in sets))
    assert done.code == 0, done.output
    assert len(done.runs) == 6
    for name, (pictures, depths, scale) in sets.items():
        scores = []
        for picture, depth in zip(*(sorted((real_data / name).glob(p)) for p in (pictures, depths)), strict=True):
            true = np.array(Image.open(depth)) / scale
            p, g = (0.8 + np.array(Image.open(picture)).mean(axis=2) / 200)[true > 0], true[true > 0]
            scores.append([np.mean(abs(p - g) / g), np.sqrt(np.mean((p - g) ** 2)), 100 * np.log(p / g).std()])
        for result in done.runs:
            if result["data"].endswith(name) and result["task"] != "sparse_depth":
                got = [result["metrics"][key]["value"] for key in ("absrel", "rmse", "silog")]
                assert got == pytest.approx(np.mean(scores, axis=0), rel=1e-6)


@pytest.mark.parametrize(("name", "last", "metres"), [("rgbd-tum", 8, 0.1111), ("rgbd-7scenes", 19, 0.0216)])
def test_real_poses_have_their_known_baselines(real_data, name, last, metres):
    found = records(real_data / name)
    motion = np.linalg.solve(decode(found[0].fields["pose"]), decode(found[last].fields["pose"]))
    assert np.linalg.norm(motion[:3, 3]) == pytest.approx(metres, abs=1e-4)


def test_the_demo_scenes_agree_with_their_own_poses():
    frames = [decode(record.fields) for record in records("demo")[:4:3]]
    motion = np.linalg.solve(frames[0]["pose"], frames[1]["pose"])
    depths = [frame["depth"] for frame in frames]
    right, inverted = (
        alignment_errors(depths, m, frames[0]["intrinsics"], depths[0]) for m in (motion, np.linalg.inv(motion))
    )
    assert right["tae_forward"] < inverted["tae_forward"] / 2
    assert set(np.unique(frames[0]["mask"])) == set(range(7))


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


def test_a_pose_matrix_is_in_camera_axes_whatever_holds_it():
    pose = np.array([[0.8, -0.6, 0, 1], [0.6, 0.8, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
    forms = [pose.tolist(), "../a.npy", "../a.txt", "../tracker.npy"]
    np.save("a.npy", pose)
    np.savetxt("a.txt", pose, delimiter=",", newline="\r\n")
    np.save("tracker.npy", [1, -2, -3, 0, 0, -1, 3])
    for record in records(manifest([{**ENTRY, "id": k, "pose": form} for k, form in enumerate(forms)])):
        np.testing.assert_allclose(decode(record.fields["pose"]), pose, atol=1e-12)


def test_a_folder_of_ones_own_named_ego_is_not_rpxs_ego_view():
    (record,) = records(manifest([{**ENTRY, "rgb": "cars/ego/0.png", "phase": 2}]))
    assert (record.id, record.tags) == ("a", {"phase": "clean"})


def test_a_folders_camera_is_its_scenes_or_else_the_roots():
    rgbd_folder(frames=1, scenes=("hall", "lab"))
    write("data/camera-intrinsics.txt", "50 0 16\n0 51 12\n0 0 1")
    write("data/lab/camera-intrinsics.txt", "60 0 16\n0 61 12\n0 0 1")
    cameras = [record.fields["intrinsics"] for record in records("data", depth_scale=1000)]
    assert cameras == [(50, 51, 16, 12), (60, 61, 16, 12)]


def test_names_from_macos_links_that_loop_and_thumbnail_folders():
    folder = rgbd_folder(frames=2)
    (folder / "rgb/0001.png").rename(folder / "rgb/caf\u00e9.png")
    (folder / "depth/0001.png").rename(folder / "depth/cafe\u0301.png")
    (folder / "rgb/again").symlink_to(".")
    save_png(folder / "rgb/@eaDir/0000.png/thumbnail.png", np.zeros((2, 2), np.uint8))
    assert [row["id"] for row in sample_rows(score(depth_scale=1000))] == ["0000", "caf\u00e9"]
    with pytest.raises(DataError, match='Did you mean "data"'):
        score("dat")


def test_a_scene_that_cannot_be_listed_is_not_skipped(monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    (rgbd_folder(frames=1) / "rgb/locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(DataError, match="locked.: Permission denied"):
        score(depth_scale=1000)


def test_depth_scale_applies_to_ones_own_tum_recording_and_not_to_the_benchmarks():
    with pytest.raises(ConfigError, match="fixes its depth at 5000"):
        score(tum_sequence(), depth_scale=1000)
    assert score(tum_sequence().rename("mine"), depth_scale=1000).result.metrics["absrel"].value < 1e-6


def test_a_tum_frame_whose_picture_alone_is_absent_makes_a_partial_run():
    (tum_sequence() / "rgb/0001.png").unlink()
    assert score("rgbd_dataset_freiburg2_desk").result.absent == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"1.31E+09 rgb/0000.png\n1.31E+09 rgb/0001.png", "is repeated"),
        (b"rgb/0000.png 0.0", 'line 1: expected "time file"'),
        (b"1000 rgb/0001.png", "no time in rgb.txt is within"),
        ("0.0 rgb/0000.png".encode("utf-16"), "not UTF-8"),
    ],
    ids=["rounded", "swapped", "milliseconds", "utf-16"],
)
def test_a_tum_list_that_cannot_be_trusted_names_the_cause(text, cause):
    (tum_sequence() / "rgb.txt").write_bytes(text)
    with pytest.raises(DataError, match=cause):
        records("rgbd_dataset_freiburg2_desk")


def test_saved_predictions_refuse_a_misspelt_option():
    folder = rgbd_folder(frames=1)
    with pytest.raises(ModelError, match='no option "ouput"'):
        score(model=f"predictions:{folder}/depth", depth_scale=1000, model_option={"ouput": "inverse"})


def test_tum_frames_are_matched_within_twenty_milliseconds():
    write(tum_sequence() / "depth.txt", "0.02 depth/0000.png\n1.021 depth/0001.png\n1.98 depth/0002.png")
    assert [record.id for record in records("rgbd_dataset_freiburg2_desk")] == ["0000", "0002"]


MOVED = np.array([[1.0, 0, 0, 0.1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def run_with_last_pose(task, pose):
    np.save("pose.npy", pose)
    poses = [np.eye(4).tolist(), np.eye(4).tolist(), "../pose.npy"]
    entries = [{**ENTRY, "id": k, "scene": "s", "mask": ENTRY["depth"], "pose": p} for k, p in enumerate(poses)]
    model = (lambda rgb: rgb[..., 0]) if task == "object_segmentation" else oracle
    return run(task, model=model, data=manifest(entries, intrinsics=[30, 30, 16, 12]))


@pytest.mark.parametrize("task", ["video_depth", "monocular_depth", "object_segmentation"])
@pytest.mark.parametrize("pose", [MOVED.T, 0 * MOVED], ids=["transposed", "zero"])
def test_a_true_pose_must_be_rigid(task, pose):
    assert 'pose of "2" is not a rotation' in sample_rows(run_with_last_pose(task, pose))[-1]["error"]


@pytest.mark.parametrize("task", ["video_depth", "monocular_depth"])
def test_a_pose_may_be_rounded_where_it_only_moves_pixels(task):
    assert run_with_last_pose(task, np.diag([1.001, 1, 1, 1])).result.status == "ok"


def test_lost_tracking_skips_only_its_pair():
    assert run_with_last_pose("video_depth", np.full((4, 4), -np.inf)).result.metrics["tae"].value < 1e-6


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


def two_sequences(layout):
    for name in ("a", "b"):
        if layout == "7-Scenes":
            save_png(f"data/chess/{name}/frame-0.color.png", np.zeros((1, 1, 3), np.uint8))
            save_png(f"data/chess/{name}/frame-0.depth.png", np.ones((1, 1), np.uint16))
            np.savetxt(f"data/chess/{name}/frame-0.pose.txt", np.eye(4))
        else:
            rgbd_folder(scenes=(name,), frames=1)
        if layout == "TUM":
            write(f"data/{name}/associate.txt", "0 rgb/0000.png 0 depth/0000.png")


@pytest.mark.parametrize(
    ("layout", "part"), [("folder", "b/rgb"), ("TUM", "b/rgb"), ("7-Scenes", "chess/b/frame-0.pose.txt")]
)
def test_a_scene_that_lacks_a_part_is_not_dropped(layout, part):
    two_sequences(layout)
    Path("data", part).rename(f"data/{part}_left")
    with pytest.raises(DataError, match=str(Path("data", part).parent)):
        score(depth_scale=1000)


@pytest.mark.parametrize(("layout", "above"), [("TUM", "data"), ("7-Scenes", "data"), ("7-Scenes", "data/chess")])
def test_one_camera_above_all_sequences(layout, above):
    two_sequences(layout)
    write(f"{above}/camera-intrinsics.txt", "50 0 16\n0 51 12\n0 0 1")
    assert [record.fields["intrinsics"] for record in records("data")] == [(50, 51, 16, 12)] * 2
