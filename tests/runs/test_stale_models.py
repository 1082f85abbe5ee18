"""Results are stored under the code and weights that made them, whatever changes while a process lives."""

import importlib
import sys
import types
from pathlib import Path

import harness
import numpy as np
import pytest

import plumbench
from plumbench import ModelError, RunConfig, get_task_spec
from plumbench.runner.matrix import plan_runs
from plumbench.runner.session import Session, new_session_id

DATA = {"data": "data", "depth_scale": 1000}
WRAPPER = """
    import numpy as np
    import plumbench
    import stale_helper

    @plumbench.model(revision="1")
    def predict(rgb):
        return np.full(rgb.shape[:2], stale_helper.DEPTH_M)
"""
FROM_CHECKPOINT = """
    from pathlib import Path
    import numpy as np

    class Net:
        def __init__(self, checkpoint):
            if Path("training").exists():
                Path(checkpoint).write_text("3")
            self.depth_m = float(Path(checkpoint).read_text())

        def predict(self, rgb):
            return np.full(rgb.shape[:2], self.depth_m)
"""
SETTINGS = types.SimpleNamespace(depth_m=1.0)


@pytest.fixture(autouse=True)
def frames(monkeypatch):
    harness.rgbd_folder()
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    yield
    for name in ("stale_helper", "stale_wrapper"):
        sys.modules.pop(name, None)


def scored(model):
    return harness.run("monocular_depth", model=model, **DATA).result


def error_of(depth_m):
    return scored(lambda rgb: np.full(rgb.shape[:2], depth_m)).metrics["absrel"].value


@pytest.mark.parametrize("model", ["stale_wrapper.py:predict", "stale_wrapper:predict"])
def test_a_module_that_was_edited_since_its_import_is_imported_again(model):
    harness.write("stale_wrapper.py", WRAPPER)
    harness.write("stale_helper.py", "DEPTH_M = 1.0")
    importlib.import_module("stale_wrapper")
    for depth_m in (2.25, 3.125):
        harness.write("stale_helper.py", f"DEPTH_M = {depth_m}")
        assert scored(model).metrics["absrel"].value == error_of(depth_m)


def planned(model, *tasks):
    config = RunConfig(model=model, **DATA).resolved()
    return Session(config, new_session_id()), plan_runs(config, list(map(get_task_spec, tasks)))


def test_code_that_changes_before_its_import_is_refused():
    harness.write("stale_wrapper.py", WRAPPER)
    harness.write("stale_helper.py", "DEPTH_M = 1.0")
    session, (run,) = planned("stale_wrapper.py:predict", "monocular_depth")
    harness.write("stale_helper.py", "DEPTH_M = 2.25")
    assert "changed while the command ran" in session.result(run).error


def test_a_checkpoint_that_changes_as_it_is_loaded_is_refused():
    harness.write("net.py", FROM_CHECKPOINT), harness.write("last.pt", "1"), harness.write("training", "")
    with pytest.raises(ModelError, match="score a copy"):
        scored("net.py:Net[checkpoint=last.pt]")


def test_a_loaded_model_is_not_stored_under_the_next_checkpoint():
    harness.write("net.py", FROM_CHECKPOINT), harness.write("last.pt", "1")
    session, (first, second) = planned(
        "net.py:Net[checkpoint=last.pt,kind=image_depth]", "video_depth", "monocular_depth"
    )
    assert session.result(first).status == "ok"
    harness.write("last.pt", "3")
    assert session.result(second).metrics["absrel"].value == error_of(1.0)
    assert scored("net.py:Net[checkpoint=last.pt,kind=image_depth]").metrics["absrel"].value == error_of(3.0)


@plumbench.model(revision="1")
class Flat:
    def __init__(self, depth_m):
        self.options = {"depth_m": depth_m}

    def predict(self, rgb):
        return np.full(rgb.shape[:2], self.options["depth_m"])


def test_objects_of_one_revision_share_results_only_if_their_settings_agree():
    assert [scored(Flat(depth_m)).counts.reused for depth_m in (1.0, 2.0, 1.0)] == [0, 0, 6]


def test_a_global_that_a_function_reads_is_one_of_its_settings(monkeypatch):
    @plumbench.model(revision="1")
    def predict(rgb):
        return np.full(rgb.shape[:2], SETTINGS.depth_m)

    scored(predict)
    monkeypatch.setattr(SETTINGS, "depth_m", 2.0)
    assert [scored(predict).counts.reused for _ in range(2)] == [0, 6]
