"""The plugin inside an xdist worker."""

import contextlib
import os
import time
from collections.abc import Generator

import msgspec
import pytest

from plumbench.contracts import Progress
from plumbench.disk import write_atomically
from plumbench.errors import StorageError
from plumbench.plugin.state import State

PROGRESS_PERIOD_S = 0.3


class Worker:
    def __init__(self, state: State) -> None:
        self._state = state
        self._shared_at = 0.0
        state.show_progress = self._share_progress

    def _share_progress(self, progress: Progress) -> None:
        if time.monotonic() - self._shared_at > PROGRESS_PERIOD_S:
            self._shared_at = time.monotonic()
            with contextlib.suppress(StorageError):
                write_atomically(
                    self._state.session.folder / "progress" / str(os.getpid()), msgspec.json.encode(progress)
                )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        # xdist may hand all of a run's items to one worker, so every worker helps with every run first.
        for run in self._state.selected:
            self._state.session.result(run)
        self._state.session.models.release()
        return (yield)
