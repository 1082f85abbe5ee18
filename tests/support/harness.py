"""Running plumbench as users do, and reading what it leaves."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from plumbench import RunConfig, get_task_spec

CHECKOUT = Path(__file__).parents[2]
GOLDEN = CHECKOUT / "tests" / "golden"


@dataclass
class Finished:
    code: int
    output: str

    @property
    def runs(self):
        return read_report()["runs"]


def read_report(folder="plumbench-results"):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads((Path(folder) / "report.json").read_text(), parse_constant=refuse)


def user_environment(**changes):
    return {**{name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}, **changes}


def python(*arguments, env=None, **options):
    command = [sys.executable, *map(str, arguments)]
    environment = user_environment(**(env or {}))
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600, **options)
    return Finished(done.returncode, done.stdout + done.stderr)


def command(*arguments, **options):
    """The `plumbench` command, as a process."""
    return python("-m", "plumbench", *arguments, **options)


def pytest_bench(*arguments, **options):
    """`pytest bench_tests`, as a process."""
    return python("-m", "pytest", CHECKOUT / "bench_tests", "-p", "no:cacheprovider", *arguments, **options)


def run(task, **options):
    """One run in this process, which is far quicker than a command."""
    return get_task_spec(task).run(RunConfig(**options))


def sample_rows(outcome):
    return pq.ParquetFile(outcome.paths["samples.parquet"]).read().to_pylist()


def golden_cases(name, *kinds):
    cases = json.loads((GOLDEN / f"{name}.json").read_text())["cases"]
    return [case for case in cases if not kinds or case["kind"] in kinds]


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text), encoding="utf-8")
    return Path(path)


def save_png(path, array):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, format="PNG")


def rgbd_folder(folder="data", frames=6, scenes=("",), shape=(24, 32), seed=0):
    """Depth in millimetres. A picture's red channel is its depth in units of 20 mm, so a model can be perfect."""
    rng = np.random.default_rng(seed)
    for scene in scenes:
        for frame in range(frames):
            rgb = rng.integers(25, 200, (*shape, 3), dtype=np.uint8)
            rgb[0, 0, 1] = frame % 256
            save_png(Path(folder, scene, "rgb", f"{frame:04}.png"), rgb)
            save_png(Path(folder, scene, "depth", f"{frame:04}.png"), rgb[..., 0].astype(np.uint16) * 20)
    return Path(folder)


def oracle(rgb):
    """Perfect on `rgbd_folder`."""
    return rgb[..., 0].astype(np.float32) * 20 / 1000
