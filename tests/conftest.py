import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from plumbench import registry

# Only the loopback server's fixture lifts this, so no test can reach the Hub by mistake.
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_demo(tmp_path_factory):
    """One rendering of the demo data for all tests and workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "demo"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path, tmp_path_factory, shared_demo, monkeypatch):
    """Each test works in its own folder, with an empty cache, and leaves the registry as it was."""
    folder = tmp_path_factory.mktemp("cache")
    (folder / "demo").symlink_to(shared_demo)
    monkeypatch.setenv("PLUMBENCH_CACHE", str(folder))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_tasks", {task.name: task for task in registry.all_tasks()})
    monkeypatch.setattr(registry, "_loaded_paths", set())
    return folder


@pytest.fixture
def real_data():
    """The folder of real samples, which are not part of the project."""
    if not os.environ.get("PLUMBENCH_REAL_DATA"):
        pytest.skip("PLUMBENCH_REAL_DATA is not set")
    return Path(os.environ["PLUMBENCH_REAL_DATA"])
