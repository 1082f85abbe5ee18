import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from harness import run, user_environment, write

from plumbench import get_task_spec
from plumbench.__main__ import main
from plumbench.registry import load_tasks_from
from plumbench.runner.in_memory import expected_values, score_example

WORKFLOW = Path(".github/workflows/plumbench.yml")


def test_the_workflows_own_steps_gate_the_stub_and_show_the_report(tmp_path):
    assert main(["init"]) == 0
    write("plumbench.toml", "limit = 60\n" + Path("plumbench.toml").read_text())
    run("monocular_depth", save_baseline="plumbench-baseline.json")
    stub = Path("plumbench_model.py")
    stub.write_text(stub.read_text().replace("(3.0, 0.7", "(9.0, 2.1"))
    _, gate, show = (
        step["run"] for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"] if "run" in step
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = user_environment(PATH=path, RUNNER_TEMP=str(tmp_path), GITHUB_STEP_SUMMARY="summary.md")
    assert [subprocess.run(["bash", "-ec", step], env=environment).returncode for step in (gate, show)] == [1, 0]
    assert "FAIL" in Path("summary.md").read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_workflow():
    main(["init"])
    assert subprocess.run(["actionlint", WORKFLOW]).returncode == 0


def test_nothing_is_overwritten_or_written_through_a_link():
    write("plumbench.toml", "# mine")
    Path("plumbench_model.py").symlink_to("elsewhere.py")
    assert main(["init"]) == 0
    assert (Path("plumbench.toml").read_text(), Path("elsewhere.py").exists(), WORKFLOW.exists()) == (
        "# mine",
        False,
        True,
    )


def test_the_workflow_installs_the_same_commit_and_gets_no_token(monkeypatch):
    origin = {"url": "https://me:secret@example.invalid/p.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    write("dist/direct_url.json", json.dumps(origin))
    monkeypatch.setattr(importlib.metadata, "distribution", lambda name: importlib.metadata.Distribution.at("dist"))
    main(["init"])
    lines = Path(".github/plumbench-requirements.txt").read_text().splitlines()
    assert lines[-1] == "plumbench @ git+https://example.invalid/p.git@abc"


def test_the_task_file_is_short_and_runs_on_the_demo_data():
    assert main(["init", "--task=foreground"]) == 0
    assert len(Path("plumbench_tasks/foreground.py").read_text().splitlines()) < 40
    load_tasks_from(["plumbench_tasks"])
    result = run("foreground", limit=20).result
    assert result.passed
    assert 0 < result.metrics["iou"].value < 1
    ((key, example, expected),) = expected_values(get_task_spec("foreground"))
    assert score_example(get_task_spec("foreground"), example)[key] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["../up", 'a"b', "", "monocular_depth"])
def test_a_task_name_that_cannot_work_writes_nothing(name):
    assert main(["init", f"--task={name}"]) != 0
    assert not Path("plumbench_tasks").exists()
