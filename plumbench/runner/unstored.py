"""Runs that need no store: a result file scored against an annotation file, both of which are in memory by now.

To write, claim and read back their rows would cost several times as much as to score them again.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from plumbench.contracts import Decoded, Progress, decode
from plumbench.contracts.progress import no_progress
from plumbench.errors import Excluded
from plumbench.runner.identity import truth_digest
from plumbench.runner.ledger import Ledger
from plumbench.runner.machine import threads_per_worker
from plumbench.runner.plan import Plan, Shard, Step
from plumbench.runner.scoring import Judge, describe_error
from plumbench.runner.store import Row


class UnstoredLedger(Ledger):
    """Scores all shards when rows are first asked for."""

    def __init__(self, plan: Plan, folder: Path, owner: str) -> None:
        super().__init__(plan, folder, owner)
        self._judge = Judge(plan.run.scorer)
        self._rows: dict[Shard, list[Row | None]] = {}

    def rows(self, shard: Shard) -> list[Row | None]:
        run, steps, shards = self.plan.run, self.plan.steps, self.plan.shards
        if not self._rows:
            pool = ThreadPoolExecutor(min(threads_per_worker(1), run.scorer.useful_threads), "plumbench")
            try:
                for done, rows in zip(shards, pool.map(self._score_shard, shards), strict=True):
                    self._rows[done] = rows
                    (run.config.progress or no_progress)(Progress(run.id, done.steps.stop, len(steps), "samples"))
            finally:
                pool.shutdown(cancel_futures=True)
        return self._rows[shard]

    def _score_shard(self, shard: Shard) -> list[Row | None]:
        return [self._score(self.plan.steps[index]) for index in shard.steps]

    def _score(self, step: Step) -> Row:
        assert step.saved is not None
        sample, row = step.sample, Row(step.sample.id, "scored", owner=self.owner)
        try:
            decoded = Decoded(sample)
            prediction = self._judge.scorer.validate(decode(step.saved["prediction"]), decoded)
            (row.prediction, _), row.values = self._judge.measure(prediction, decoded)
        except Exception as error:
            row.status = "excluded" if isinstance(error, Excluded) else "failed"
            row.error = describe_error(error, self.plan.run.model.spec.options)
        if row.status != "failed":
            row.digests = (b"", truth_digest(sample)[0], None)
        return row
