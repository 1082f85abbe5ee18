"""Inputs for timing every task. Each module here has a list, `WORKLOADS`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple


class Job(NamedTuple):
    options: dict[str, Any]
    """Fields of `RunConfig`, as text, lists or dicts. Paths are relative to the job's folder, or absolute."""
    floor: Callable[[], object]
    """Decodes every file once, on all cores, and calls the model, without plumbench."""


class Workload(NamedTuple):
    task: str
    inputs: str
    unit: str
    usual: int
    """A usual count of `unit`. It is timed at 10, and at ten times this."""
    prepare: Callable[[Path, int], AbstractContextManager[Job]]
    """Writes that many into an empty folder. A context manager, so that it can keep a server running."""
    variant: bool = False
    """A task's further inputs are timed only at the large size, through the command."""
