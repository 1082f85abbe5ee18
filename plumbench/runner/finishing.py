"""Scoring the predictions that had to wait: for a fit over their group, or for a neighbour in another shard."""

import itertools
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Any

from plumbench.contracts import Decoded, Scored
from plumbench.runner.jobs import Hands, Job, Neighbour
from plumbench.runner.plan import Group, Shard
from plumbench.runner.recorder import Recorder
from plumbench.runner.store import DamagedEntryError, acquire


def finish_block(
    block: Sequence[Shard], hands: Hands, pool: Executor, depth: int, baseline_values: Mapping[str, float], wait: bool
) -> bool:
    """Whether every step of the block now has a row."""
    ledger = hands.ledger
    if next(ledger.missing(block), None) is not None:
        if any(map(ledger.to_predict, block)) or not (lock := acquire(ledger.folder / block[0].name / "finish", wait)):
            return False
        try:
            scored = _score_spills(list(ledger.missing(block)), hands, pool, depth)
            for shard, jobs in itertools.groupby(scored, lambda job: ledger.shard_of(job.index)):
                recorder = Recorder(ledger, shard, baseline_values)
                for job in jobs:
                    recorder.add(job)
                    if recorder.is_due():
                        recorder.save()
                recorder.save()
        except DamagedEntryError:
            return False
        finally:
            lock.release()
    ledger.drop_spills(block)
    return True


def _score_spills(missing: list[int], hands: Hands, pool: Executor, depth: int) -> Iterator[Job]:
    ledger, steps = hands.ledger, hands.steps
    scoring: deque[Future[Job]] = deque()
    last: Job | None = None
    for group, alike in itertools.groupby(missing, lambda index: steps[index].group):
        indices = list(alike)
        try:
            fit, provisional = _fit(group, hands) if ledger.fits and group else (None, False)
        except DamagedEntryError:
            raise
        except Exception as error:
            yield from (Job(index, row=hands.row_of_error(index, error)) for index in indices)
            continue
        for index in indices:
            if steps[index].linked and not (last and last.index == index - 1):
                last = Job(index - 1, wanted=False)
                if (status := ledger.status(index - 1)) == "scored":
                    scoring.append(pool.submit(hands.score_spill, last, fit, provisional))
                else:
                    last.offer.set_result(Neighbour(failed=status == "failed"))
            last = Job(index, before=last.offer if last and steps[index].linked else None)
            scoring.append(pool.submit(hands.score_spill, last, fit, provisional))
            while len(scoring) > depth:
                yield scoring.popleft().result()
    while scoring:
        yield scoring.popleft().result()


def _fit(group: Group, hands: Hands) -> tuple[Any, bool]:
    """The group's fit, and whether it lacks a frame that failed."""
    ledger = hands.ledger
    statuses = {index: ledger.status(index) for index in group.steps}
    usable = [index for index, status in statuses.items() if status in (None, "scored")]

    def replay() -> Iterator[Scored]:
        return (Scored(ledger.read_spill(index).prediction, Decoded(hands.steps[index].sample)) for index in usable)

    statistics = [ledger.read_spill(index).fit_statistics for index in usable]
    return hands.judge.scorer.fit(statistics, replay), "failed" in statuses.values()
