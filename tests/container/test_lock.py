"""The lock file agrees with pyproject.toml. Where it does not, run `make lock`."""

import re
import tomllib

from harness import CHECKOUT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

DOCKER = CHECKOUT / "docker"
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
LOCK = (DOCKER / "requirements.lock").read_text()
ENTRY = re.compile(r"^([\w.-]+)==([\w.]+) \\\n(?: +--hash=sha256:[0-9a-f]{64}(?: \\)?\n)+((?: +#.*\n)+)", re.MULTILINE)
PINS = {name: (version, needed_by) for name, version, needed_by in ENTRY.findall(LOCK)}


def declared():
    extras = re.search(r"IMAGE_EXTRAS := (.*)", (DOCKER / "docker.mk").read_text())[1].split()
    project = PYPROJECT["project"]
    texts = [*project["dependencies"], *(text for extra in extras for text in project["optional-dependencies"][extra])]
    return [Requirement(text) for text in texts]


def test_every_requirement_is_pinned_to_a_version_that_meets_it():
    for requirement in (*declared(), *map(Requirement, PYPROJECT["build-system"]["requires"])):
        version, _ = PINS.get(canonicalize_name(requirement.name), ("", ""))
        assert version, f"{requirement} is not locked: run `make lock`"
        assert version in requirement.specifier, f"{version} does not meet {requirement}: run `make lock`"


def test_nothing_is_locked_for_a_requirement_that_was_dropped():
    direct = {name for name, (_, needed_by) in PINS.items() if "plumbench (pyproject.toml)" in needed_by}
    assert direct == {canonicalize_name(requirement.name) for requirement in declared()}, "run `make lock`"


def test_the_lock_holds_only_hashed_pins_and_no_host_or_path():
    assert all(line.startswith("#") for line in ENTRY.sub("", LOCK).splitlines())
    assert not re.search(r"://|\s/", LOCK)
