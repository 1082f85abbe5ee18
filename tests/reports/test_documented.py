"""The pages on reports, readiness, tasks and other benchmarks are true."""

import dataclasses
import re
import runpy

from harness import CHECKOUT, oracle, rgbd_folder

from plumbench import RunConfig, get_task_spec
from plumbench.contracts import Scorer


def example(page):
    (code,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    return names


def test_the_readiness_example(capsys):
    example("readiness.md")
    assert "None this task does not measure it" in capsys.readouterr().out


def test_the_drawing_example():
    task = get_task_spec("monocular_depth")
    scorer = type("Drawn", (task.scorer,), {"draw": Scorer.draw})
    task = dataclasses.replace(task, scorer=scorer, draw=example("reports.md")["draw"])
    result, *_ = task.run(RunConfig(model=oracle, data=str(rgbd_folder(frames=2)), depth_scale=1000))
    assert [panel["title"] for panel in result.pictures[0]["panels"]] == ["input", "truth", "prediction", "error"]


def test_the_example_for_users_of_rpx(capsys):
    example("rpx-and-medvision.md")
    assert [0 < float(number) < 1 for number in capsys.readouterr().out.split()] == [True, True]


def test_the_page_of_tasks_is_what_the_registry_gives():
    maker = runpy.run_path(str(CHECKOUT / "docs" / "make_tasks.py"))
    assert maker["PAGE"].read_text(encoding="utf-8") == maker["page"](), "run: python docs/make_tasks.py"
