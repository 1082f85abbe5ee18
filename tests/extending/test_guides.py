"""The commands of docs/extending.md, run on its own listings, from an installed wheel outside the checkout."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from harness import CHECKOUT, python

GUIDE = (CHECKOUT / "docs" / "extending.md").read_text()
LISTINGS = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL))
COMMANDS = [line for block in re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL) for line in block.splitlines()]


def test_the_listings_are_the_example_files():
    assert len(LISTINGS) == 5
    assert {name: (CHECKOUT / "examples" / name).read_text() for name in LISTINGS} == LISTINGS


def test_the_guides_work_from_an_installed_wheel(bottles, tmp_path_factory):
    source, wheels, site = (tmp_path_factory.mktemp(name) for name in ("source", "wheels", "site"))
    for name in ("plumbench", "adapters", "bench_tests", "fixtures", "metrics"):  # a copy, as building leaves files
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    offline = ["--no-deps", "--no-index", "--no-cache-dir", "--disable-pip-version-check"]
    built = python("-m", "pip", "wheel", *offline, "--no-build-isolation", "--wheel-dir", wheels, source)
    assert built.code == 0, built.output
    installed = python("-m", "pip", "install", *offline, "--target", site, *wheels.glob("*.whl"))
    assert installed.code == 0, installed.output

    # -S skips the hooks of an editable install, which would supply whatever the wheel lacks.
    libraries = [folder for folder in sys.path if Path(folder).name in ("site-packages", "dist-packages")]
    environment = {"PYTHONPATH": os.pathsep.join([str(site), *libraries])}
    assert str(site) in python("-S", "-c", "import plumbench.metrics as m; print(m.__file__)", env=environment).output
    assert len(COMMANDS) == 8
    for line in COMMANDS:
        program, *arguments = shlex.split(line)
        finished = python("-S", site / "bin" / program, *arguments, env=environment)
        assert finished.code == 0, f"{line}\n{finished.output}"
        if "timed_runner" in line:
            assert finished.runs[0]["details"]["wall_time_s"] > 0
