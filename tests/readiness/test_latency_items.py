"""test_latency, as a process."""

import json
from pathlib import Path

import pytest
from harness import command, rgbd_folder, write

MODELS = """
    import os, time
    import numpy as np

    def napping(rgb, api_key=None):
        time.sleep(float(os.environ.get("NAP_S", 0)))
        assert rgb.any(), "the input was not copied"
        rgb[:] = 0
        return np.ones(rgb.shape[:2])

    renamed = napping

    def nonsense(rgb, api_key=None):
        return None
"""


@pytest.fixture
def latency():
    rgbd_folder(frames=2)
    write("models.py", MODELS)
    common = ("bench", "monocular_depth", "--data=data", "--depth-scale=1000", "--benchmark-max-time=0.01")
    return lambda *arguments, **options: command(*common, "-k", "latency", *arguments, **options)


def test_timings_are_saved_and_gated(latency):
    first = latency("--model=models.py:napping", "--model-option=api_key=sk-secret-123", "--benchmark-save=before")
    assert first.code == 0, first.output
    saved = next(Path(".benchmarks").rglob("*.json")).read_text()
    assert "sk-secret-123" not in saved
    (entry,) = json.loads(saved)["benchmarks"]
    profile = entry["extra_info"]
    assert profile["measured_calls"] == entry["stats"]["rounds"] >= 5
    assert profile["warmup_calls"] >= 2
    assert profile["latency"]["p50_ms"] == pytest.approx(1000 * entry["stats"]["median"], abs=1e-3)
    assert profile["system_card"]["input_resolution"] == "32x24"

    gate = ("--benchmark-compare", "--benchmark-compare-fail=min:50%")
    second = latency("--model=models.py:napping", "--model=models.py:renamed", *gate, env={"NAP_S": "0.02"})
    assert second.code == 1
    assert "napping is slower than its saved timing" in second.output
    assert "There is no saved timing of test_latency[monocular_depth-data-all-models.py:renamed]" in second.output
    assert "Traceback" not in second.output


def test_nonsense_is_not_timed(latency):
    done = latency("--model=models.py:nonsense")
    assert done.code == 1
    assert "PredictionError" in done.output


def test_parallel_workers_ask_for_a_serial_pass(latency):
    done = latency("--model=models.py:napping", "-n", "1")
    assert done.code == 1
    assert "needs a serial pass" in done.output
