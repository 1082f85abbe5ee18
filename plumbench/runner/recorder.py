"""Writing one shard's results as they come, so that a kill loses little."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from plumbench.contracts import reduced
from plumbench.runner.jobs import Job
from plumbench.runner.ledger import Ledger
from plumbench.runner.plan import Shard
from plumbench.runner.store import Row, remove, write_entry

SAVE_EVERY_S = 10.0


class _Candidate(NamedTuple):
    badness: float
    step: int
    row: Row
    prediction: Any


class Recorder:
    def __init__(self, ledger: Ledger, shard: Shard, baseline_values: Mapping[str, float]) -> None:
        self._ledger, self._shard, self._baseline = ledger, shard, baseline_values
        self._rows: list[Row] = []
        self._last: Job | None = None
        self._saved_at = time.monotonic()
        self._pictured: dict[str, _Candidate] = {}
        self._previews: dict[int, Row] = {}

    def add(self, job: Job) -> None:
        if self._last and self._last.index + 1 != job.index:
            self._spill_last()
        self._last = job
        if job.row:
            self._rows.append(job.row)
            if job.scored and job.row.prediction is None and not self._ledger.plan.run.config.no_pictures:
                self._consider_picture(job.index, job.row, job.scored.prediction)

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SAVE_EVERY_S

    def save(self) -> None:
        self._spill_last()
        if self._rows:
            self._ledger.write_rows(self._shard, self._rows)
        self._rows, self._saved_at = [], time.monotonic()
        chosen = {candidate.step: candidate for candidate in self._pictured.values()}
        for index in chosen.keys() - self._previews.keys():
            write_entry(self._ledger.preview_path(index, chosen[index].row), reduced(chosen[index].prediction))
        for index in self._previews.keys() - chosen.keys():
            remove(self._ledger.preview_path(index, self._previews[index]))
        self._previews = {index: candidate.row for index, candidate in chosen.items()}

    def _spill_last(self) -> None:
        """The next step pairs with it, and may be scored by another worker or after a restart."""
        job, self._last = self._last, None
        if job and job.spill and self._ledger.is_linked(job.index + 1):
            self._ledger.write_spill(job.index, job.spill)

    def _consider_picture(self, index: int, row: Row, prediction: Any) -> None:
        task = self._ledger.plan.run.task
        sign = task.rank_sign
        value = row.values.get(task.rank_by)
        badness = {"worst": -float("inf") if value is None else sign * value}
        if value is not None and row.id in self._baseline:
            badness["worsened"] = sign * (value - self._baseline[row.id])
        for reason, amount in badness.items():
            if reason not in self._pictured or amount > self._pictured[reason].badness:
                self._pictured[reason] = _Candidate(amount, index, row, prediction)
