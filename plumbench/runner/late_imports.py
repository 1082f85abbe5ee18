"""The users' files that a model turns out to import, as through `sys.path`, where its source did not show them.

They are noted in the run's folder. Once one of them has changed, the run has another folder.
"""

import contextlib
import os
from pathlib import Path

from plumbench.code_digest import files_digest
from plumbench.contracts import Model
from plumbench.loaded_code import later_imports
from plumbench.runner.identity import digest_of
from plumbench.runner.store import DamagedEntryError, read_entry, write_entry

_ENTRY = "imports"


def _noted(folder: Path) -> dict[str, str]:
    """Digests, by paths from the model's folder, so that each checkout is judged by its own files."""
    with contextlib.suppress(DamagedEntryError):
        noted: dict[str, str] = read_entry(folder / _ENTRY, dict[str, str])
        return noted
    return {}


def _home(model: Model) -> Path:
    return (model.code_folder or model.spec.base).resolve()


def current_folder(folder: Path, model: Model) -> Path:
    while (noted := _noted(folder)) != (now := {path: files_digest([_home(model) / path]) for path in noted}):
        folder = folder.with_name(digest_of(ascii((folder.name, sorted(now.items()))).encode()).hex())
    return folder


def note_late_imports(folder: Path, model: Model) -> None:
    noted, found = _noted(folder), {}
    for file in map(os.path.realpath, later_imports()):
        with contextlib.suppress(ValueError):  # on another drive
            file = os.path.relpath(file, _home(model))
        found[file] = noted.get(file) or files_digest([_home(model) / file])
    if found.keys() - noted.keys():
        write_entry(folder / _ENTRY, noted | found)
