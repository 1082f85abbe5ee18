"""The benchmarks still fit the code that they time. Nothing is timed here."""

import importlib

import pytest
from harness import CHECKOUT

from plumbench.registry import all_tasks


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)


@pytest.mark.parametrize("name", sorted(path.stem for path in CHECKOUT.glob("benchmarks/bench_*.py")))
def test_each_benchmark_can_be_imported(name):
    assert callable(importlib.import_module(f"benchmarks.{name}").measure)


def test_every_task_has_a_workload_and_a_row_of_timings():
    timed = {workload.task for workload in importlib.import_module("benchmarks.bench_tasks").selected()}
    table = (CHECKOUT / "docs/timings.md").read_text()
    built_in = [task.name for task in all_tasks() if not task.on_request]
    assert [name for name in built_in if name not in timed or f"`{name}`" not in table] == []
