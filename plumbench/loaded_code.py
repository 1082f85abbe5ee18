"""The users' modules that are in memory, which in a notebook may be older than their files."""

import functools
import os
import secrets
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from plumbench.code_files import is_library

RUN_BY_PATH = "plumbench_user_"
"""What the module names of model and task files start with."""


class _Load(NamedTuple):
    """One import of a module. Reloading it gives it another spec."""

    spec: object
    file: str
    after_ns: int | None
    """None if it came before the first look."""
    token: str


_loads: dict[str, _Load] = {}
_looked_ns: int | None = None
_lock = threading.Lock()


def users_file(module: object) -> str | None:
    # Not getattr, which would wake a lazy module.
    facts = vars(module) if isinstance(module, ModuleType) else {}
    file, is_ours = facts.get("__file__"), str(facts.get("__name__")).partition(".")[0] == "plumbench"
    return file if isinstance(file, str) and not is_ours and not is_library(file) else None


def note_imports() -> None:
    """Call it just before importing, so that the new modules are dated well."""
    global _loads, _looked_ns
    with _lock:
        now_ns, before, _loads = time.time_ns(), _loads, {}
        for name, module in list(sys.modules.items()):
            if file := users_file(module):
                spec, known = vars(module).get("__spec__"), before.get(name)
                same = known if known and known.spec is spec else None
                _loads[name] = same or _Load(spec, file, _looked_ns, secrets.token_hex(8))
        _looked_ns = now_ns


@functools.cache
def _started_ns() -> int:
    import psutil

    return int(psutil.Process().create_time() * 1e9)


def changed_since(file: str | Path, moment_ns: int) -> bool:
    """By ctime too, as a copy may keep an older mtime."""
    try:
        status = os.stat(file)
    except OSError:
        return True
    return max(status.st_mtime_ns, status.st_ctime_ns) > moment_ns


def later_imports() -> set[str]:
    """The files that were imported by name since the first look, less those that a library wrote for the occasion."""
    note_imports()
    by_name = (load for name, load in _loads.items() if not name.startswith(RUN_BY_PATH))
    return {load.file for load in by_name if load.after_ns and not changed_since(load.file, load.after_ns)}


def outdated_imports(files: Iterable[Path]) -> list[str]:
    """A token, unknown to any other process, for each import of these files that may predate an edit."""
    note_imports()
    wanted = set(map(os.path.realpath, files))
    loads = (load for load in _loads.values() if os.path.realpath(load.file) in wanted)
    return [load.token for load in loads if changed_since(load.file, load.after_ns or _started_ns())]
