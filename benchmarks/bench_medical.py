"""Slices of a CT-sized scan, a thousand YAML tasks, and a plan of a million rows."""

import gzip
import json
import os
import sys
import time

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.harness import Result, plumbench, timed_process

SHAPE, SPACING = (512, 512, 160), (0.75, 0.75, 2.5)
CASES, SLICES, LABELS = 1000, 100, 10

_IN_PROCESS = """
import sys, time
from plumbench.registry import all_tasks, load_tasks_from
before, start = len(all_tasks()), time.perf_counter()
load_tasks_from([sys.argv[1]])
print(len(all_tasks()) - before, time.perf_counter() - start)
"""


def _save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(array, np.diag([*SPACING, 1])).to_filename(path)


def _as_medvision(path, index):
    """Its nibabel calls for one sample: the whole volume for the picture, and again for the prompt."""
    for _ in range(2):
        scan = nibabel.load(path)
        values, _spacing = scan.get_fdata(dtype=np.float32)[:, :, index], scan.header.get_zooms()
    return ((np.clip(values, -160, 240) + 160) / 400 * 255).astype(np.uint8)


def _slices(folder):
    from plumbench import get_task_spec
    from plumbench.contracts import DataRequest, DataSpec, decode

    body = np.hypot(*(np.indices(SHAPE[:2]) - 256)) < 200
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(40, 60, SHAPE[:2]), 1)
    image = np.stack([np.where(body, np.roll(noise, k), -1000).astype(np.int16) for k in range(SHAPE[2])], axis=2)
    mask = np.zeros(SHAPE, np.uint8)
    mask[200:300, 180:320] = 1
    _save(folder / "images/a.nii.gz", image)
    _save(folder / "labels/a.nii.gz", mask)
    (folder / "dataset.json").write_text('{"labels": {"1": "liver"}, "modality": "CT"}')
    start = time.perf_counter()
    theirs = [_as_medvision(folder / "images/a.nii.gz", index) for index in range(3)]
    their_ms = 1000 * (time.perf_counter() - start) / len(theirs)
    task = get_task_spec("MaskSize")
    scorer = task.make_scorer()
    dataset = task.source(DataSpec("ct", str(folder))).open(
        DataRequest(task.name, frozenset(), scorer.settings.options)
    )
    start = time.perf_counter()  # as for MedVision, the rows exist already
    for index, sample in enumerate(scorer.samples(dataset)):
        (picture,) = decode(sample.inputs)["images"]
        assert index >= len(theirs) or (picture[..., 0] == theirs[index]).all()
    our_ms = 1000 * (time.perf_counter() - start) / SHAPE[2]
    return Result(
        "Slice to picture and prompt, {} slices of a {}x{}x{} .nii.gz".format(SHAPE[2], *SHAPE),
        f"{their_ms:.0f} ms (MedVision's nibabel calls)",
        f"{our_ms:.1f} ms",
        f"{their_ms / our_ms:.0f}x",
        "20x",
    )


def _listing(scratch):
    if not (tree := os.environ.get("PLUMBENCH_MEDVISION_TASKS")):
        return Result("Listing MedVision's YAML tasks", "", "not run: set PLUMBENCH_MEDVISION_TASKS", "", "under 0.5 s")
    outputs = [timed_process(sys.executable, "-c", _IN_PROCESS, tree, cwd=scratch).output.split() for _ in range(3)]
    seconds = min(float(output[1]) for output in outputs)
    whole = plumbench("list", f"--tasks-from={tree}", cwd=scratch).seconds
    return Result(
        f"Listing {int(outputs[0][0]):,} YAML tasks",
        "5.2 s (MedVision, measured separately)",
        f"{seconds:.2f} s ({whole:.2f} s as a command)",
        f"{seconds:.2f} s",
        "under 0.5 s",
    )


def _large_plan(scratch):
    folder = scratch / "medvision/Datasets/Large"
    _save(folder / "scan.nii.gz", np.indices((32, 32, SLICES), np.int16)[0])
    box = {"min_coords": [4, 4], "max_coords": [19, 19], "center_coords": [11, 11], "dimensions": [16, 16]}
    profile = [{"label": label, "bboxes": [{**box, "sizes": [12.0, 12.0]}]} for label in range(1, LABELS + 1)]
    slices = [{"slice_idx": index, "slice_profile": profile} for index in range(SLICES)]
    info = {"voxel_size": SPACING, "array_size": [32, 32, SLICES]}
    case = json.dumps({"image_file": "NAME.nii.gz", "image_file_info": info, "slice_profiles_z": slices})
    cases = ",".join(case.replace("NAME", str(number)) for number in range(CASES))
    plan = f'{{"tasks": [{{"labels_map": {{}}, "test_cases": [{cases}]}}]}}'
    (folder / "benchmark_plan_detection_v1.4.0.json.gz").write_bytes(gzip.compress(plan.encode(), 1))
    for number in range(2, CASES, 5):  # the cases that the limit takes; reading any other would fail the run
        (folder / f"{number}.nii.gz").hardlink_to(folder / "scan.nii.gz")
    usage = plumbench("bench", "BoxCoordinate", "--data=medvision", "--model=constant", "--limit=1000", cwd=scratch)
    return Result(
        f"A plan of {CASES * SLICES * LABELS:,} rows ({len(plan) >> 20} MB), --limit=1000, to the report",
        "",
        f"{usage.seconds:.1f} s, {usage.peak_mb:.0f} MB",
        f"{usage.seconds:.1f} s; 200 of 1,000 volumes read",
        "starts in seconds",
    )


def measure(scratch):
    return [_slices(scratch / "ct"), _listing(scratch), _large_plan(scratch)]
