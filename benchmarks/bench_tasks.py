"""Every task through pytest, the command and Python, on 10 samples and on many, beside decoding plus the model."""

import importlib
import json
import os
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import best_seconds, timed_process

INTRODUCTION = """<!-- Made by `make timings`. -->
# Every task beside its floor

Seconds for a whole run with a trivial model, start-up and reports included. Three figures are the command, pytest and
Python; one is the command. The ratio is the slowest over the floor, which is decoding each file once on all cores,
plus the model.
[Performance](performance.md#every-task) has the machine, the targets, and why some rows miss them.
"""
HEADER = ("Task", "Large input", "Floor", "plumbench", "Ratio", "Ten samples")
SMALL = 10
SUITE = Path(__file__).parents[1] / "bench_tests"
IN_PYTHON = """
from plumbench import RunConfig, get_task_spec
get_task_spec({task!r}).run(RunConfig(**{options!r}))
"""


def selected():
    """`PLUMBENCH_WORKLOADS=TEXT` keeps those whose task or inputs contain the text."""
    wanted = os.environ.get("PLUMBENCH_WORKLOADS", "")
    for module in pkgutil.iter_modules(workloads.__path__):
        for workload in importlib.import_module(f"{workloads.__name__}.{module.name}").WORKLOADS:
            if wanted in f"{workload.task} {workload.inputs}":
                yield workload


def interfaces(task, options):
    """Python's arguments for the command, pytest and a script."""
    flags = []
    for name, value in options.items():
        values = [f"{key}={item}" for key, item in value.items()] if isinstance(value, dict) else value
        flags += [f"--{name.replace('_', '-')}={item}" for item in (values if isinstance(values, list) else [values])]
    return [
        ["-m", "plumbench", "bench", task, *flags],
        ["-m", "pytest", SUITE, "-p", "no:cacheprovider", f"--task={task}", *flags],
        ["-c", IN_PYTHON.format(task=task, options=options)],
    ]


def run_seconds(arguments, folder):
    """With an empty cache, so that nothing is reused."""
    shutil.rmtree(os.environ["PLUMBENCH_CACHE"], ignore_errors=True)
    seconds = timed_process(sys.executable, *arguments, cwd=folder).seconds
    runs = json.loads((folder / "plumbench-results/report.json").read_text())["runs"]
    assert all(run["counts"]["scored"] and not run["counts"]["reused"] for run in runs), runs
    return seconds


def timings(workload, count, scratch, ways):
    with tempfile.TemporaryDirectory(dir=scratch) as folder, workload.prepare(Path(folder), count) as job:
        commands = interfaces(workload.task, job.options)
        seconds = [run_seconds(commands[way], Path(folder)) for way in ways]
        return seconds, best_seconds(job.floor, repeats=1)


def measure(scratch):
    for workload in selected():
        ways, count = [0] if workload.variant else [0, 1, 2], 10 * workload.usual
        (_, *small), _ = timings(
            workload, SMALL, scratch, [0] if workload.variant else [0, *ways]
        )  # the first compiles
        large, floor = timings(workload, count, scratch, ways)
        inputs = f"{count:,} {workload.unit}: {workload.inputs}"
        yield f"`{workload.task}`", inputs, f"{floor:.1f}", _listed(large), f"{max(large) / floor:.1f}x", _listed(small)


def _listed(seconds):
    return " / ".join(f"{value:.1f}" for value in seconds)
