"""`plumbench check` on every registered task, on the demo data."""

import pytest
from harness import CHECKOUT

from plumbench import RunConfig, get_task_spec
from plumbench.__main__ import main
from plumbench.checking.suite import check_config, check_task
from plumbench.registry import all_tasks


@pytest.mark.parametrize("name", [task.name for task in all_tasks()])
def test_the_task_is_done(name):
    task = get_task_spec(name)
    verdicts = list(check_task(task, check_config(RunConfig(limit=2))))
    assert [f"{check}: {text}" for check, status, text in verdicts if status == "FAIL"] == []
    assert task.baselines
    assert verdicts[-1] == ("a sample can be drawn", "ok", "")


def test_a_task_with_a_swapped_runner_is_done_too():
    swapping = f"--tasks-from={CHECKOUT / 'examples' / 'timed_runner.py'}"
    assert main(["check", "relative_camera_pose", swapping, "--limit=2"]) == 0
