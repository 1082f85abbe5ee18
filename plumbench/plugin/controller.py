"""The plugin in the process that the user started. It alone shows progress and writes reports."""

import contextlib
import os
import sys
import threading
from collections.abc import Generator
from typing import Any

import msgspec
import pytest

from plumbench.contracts import Progress
from plumbench.errors import PlumbenchError
from plumbench.plugin.state import State
from plumbench.plugin.timing import wants_timing
from plumbench.plugin.worker import PROGRESS_PERIOD_S
from plumbench.record import RunRecord
from plumbench.reports.progress import ProgressLine
from plumbench.reports.publish import Published, publish
from plumbench.reports.terminal import scores_text

_MOST_WORKER_RESTARTS = 10_000  # the runner gives up on a shard after two deaths, so this is never what ends a run
_MOST_ITEM_RETRIES = 1


class Controller:
    def __init__(self, state: State) -> None:
        self._state = state
        # pytest's capture is suspended while plugins are configured, so this copy stays the real stream.
        self._stream = os.fdopen(os.dup(sys.__stderr__.fileno() if sys.__stderr__ else 2), "w", errors="replace")
        self._line = state.show_progress = ProgressLine(self._stream)
        self._published: Published | None = None
        self._error: str | None = None
        self._crashes_in_items: dict[str, int] = {}
        self._workers = 0
        if getattr(state.config.option, "maxworkerrestart", "") is None and self._collects_benchmarks():
            state.config.option.maxworkerrestart = str(_MOST_WORKER_RESTARTS)

    def _collects_benchmarks(self) -> bool:
        return any("bench_tests" in argument for argument in self._state.config.args)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["plumbench_session"] = self._state.session.id
        self._workers = self._state.session.workers = node.workerinput["workercount"]

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None:
        """xdist blames a dead worker's next item. While runs are under way, the runner knows better."""
        session = self._state.session
        if slugs := self._state.selected_slugs():
            if all(map(session.stored_record, slugs)):
                self._crashes_in_items[crashitem] = self._crashes_in_items.get(crashitem, 0) + 1
            if self._crashes_in_items.get(crashitem, 0) <= _MOST_ITEM_RETRIES:
                sched.mark_test_pending(crashitem)
                report.outcome = "rerun"  # type: ignore[assignment]

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        self._line.clear()
        return ("", "", "") if str(report.outcome) == "rerun" and str(report.when) == "???" else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        stop = threading.Event()
        watcher = threading.Thread(target=self._watch_workers, args=(stop,), daemon=True)
        if self._workers:
            watcher.start()
        try:
            return (yield)
        finally:
            stop.set()
            self._line.clear()

    def _watch_workers(self, stop: threading.Event) -> None:
        shown = None
        while not stop.wait(PROGRESS_PERIOD_S):
            with contextlib.suppress(OSError):
                files = sorted((self._state.session.folder / "progress").glob("[0-9]*"), key=os.path.getmtime)
                seen = [msgspec.json.decode(file.read_bytes(), type=Progress) for file in files]
                if seen and (latest := max(entry for entry in seen if entry.label == seen[-1].label)) != shown:
                    self._line(shown := latest)

    @pytest.hookimpl(trylast=True)  # after xdist has stopped its workers
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        state = self._state
        try:
            if slugs := state.selected_slugs():
                self._published = publish(state.session, {slug: self._record(slug) for slug in slugs})
                self._error = str(self._published.error or "") or None
            elif self._wanted_scores() and session.exitstatus == pytest.ExitCode.OK:
                self._error = "No run was selected, so nothing was scored, gated or saved. Check -k."
        except PlumbenchError as error:
            self._error = str(error)
        finally:
            state.session.close()
        passed = not self._error and all(run.passed for run in (self._published.report.runs if self._published else ()))
        if not passed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _wanted_scores(self) -> bool:
        settings = self._state.settings
        given = {name for name in ("model", "baseline", "save_baseline", "tolerance") if getattr(settings, name)}
        if wants_timing(self._state.config, self._state.keyword):
            given.discard("model")
        return bool(given - settings.from_file) and not self._state.config.option.collectonly

    def _record(self, slug: str) -> RunRecord:
        session = self._state.session
        if self._workers and (stored := session.stored_record(slug)):
            return stored
        return session.result(next(run for run in self._state.runs if run.slug == slug), predict=False)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._published or self._error:
            terminalreporter.section("plumbench")
        if self._published:
            terminalreporter.line(scores_text(self._published.report.runs))
            terminalreporter.line(f"\nReport: {self._published.files['report.html']} (also .md and .json)")
            if self._state.settings.save_baseline and not self._error:
                terminalreporter.line(f"Baseline: {self._state.settings.save_baseline}")
        if self._error:
            terminalreporter.line(self._error, red=True)

    def pytest_unconfigure(self) -> None:
        self._stream.close()
