"""Parallel runs, reuse, and how the harness grows with the number of samples."""

import time

from benchmarks.depth_data import MODEL, frame_manifest
from benchmarks.harness import Result, plumbench

MODELS = f"""{MODEL}
import time

def busy(rgb):
    until = time.thread_time() + 0.2
    while time.thread_time() < until:
        pass
    return predict(rgb)
"""
SMALL_TASK = """
import os
from plumbench import Metric, Sample, TaskSpec, register_task

def load(folder):
    for index in range(int(folder.name)):
        yield Sample(f"sample{index}", {"x": index}, truth=index / 2, tags={"scene": f"scene{index // 250}"})

def distance(predicted, true):
    return abs(predicted - true)

def predict(x):
    return x / 3

register_task(TaskSpec(name="small", load=load, metrics=[Metric(distance, unit="m", better="lower")]))
"""


def measure(scratch):
    yield _parallel(scratch)
    yield _growth(scratch)
    yield _reuse(scratch)


def _parallel(scratch):
    data = frame_manifest(scratch, 400, 100)
    (scratch / "busy.py").write_text(MODELS)
    arguments = ("bench", "monocular_depth", "--model=busy.py:busy", f"--data={data}")
    plumbench(*arguments, "--limit=2", cwd=scratch)
    serial, parallel = (plumbench(*arguments, *workers, cwd=scratch).seconds for workers in ((), ("-n", "2")))
    work = "`-n 2`, 400 frames, a single-threaded model of 200 ms"
    return Result(work, f"serial {serial:.1f} s", f"{parallel:.1f} s", f"{serial / parallel:.2f}x", "1.7x")


def _growth(scratch):
    (scratch / "small.py").write_text(SMALL_TASK)
    runs = []
    for count in ("25000", "250000"):
        (scratch / count).mkdir()
        runs.append(
            plumbench(
                "bench", "small", "--tasks-from=small.py", "--model=small.py:predict", f"--data={count}", cwd=scratch
            )
        )
    few, many = (f"{usage.seconds:.1f} s, {usage.peak_mb:.0f} MB" for usage in runs)
    return Result(
        "250,000 small samples",
        f"25,000: {few}",
        many,
        f"{runs[1].seconds / runs[0].seconds:.1f}x the time",
        "at most 11x",
    )


def _reuse(scratch):
    data = frame_manifest(scratch, 25_000, 250)
    time.sleep(2)  # files newer than this are always hashed again
    arguments = ("bench", "monocular_depth", "--model=model.py:predict", "--model-option=revision=1", f"--data={data}")
    first, again = (plumbench(*arguments, cwd=scratch) for _ in range(2))
    assert "25000 reused" in again.output
    return Result(
        "25,000 frames, all reused", f"first run {first.seconds:.0f} s", f"{again.seconds:.1f} s", "", "under 5 s"
    )
