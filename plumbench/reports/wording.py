"""Phrases and numbers that every report shares."""

import re
from collections.abc import Iterable

from plumbench.record import RunRecord, Score

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Without the control characters with which a model's text could steer a terminal."""
    return _CONTROL.sub("\ufffd", text)


def number(value: float | None) -> str:
    return "null" if value is None else f"{value:.4g}" if abs(value) < 10_000 else f"{value:.0f}"


def interval(ends: tuple[float, float] | None) -> str:
    return f"[{number(ends[0])}, {number(ends[1])}]" if ends else ""


def arrow(score: Score) -> str:
    return "↓" if score.better == "lower" else "↑"


def data_label(run: RunRecord) -> str:
    """The data's name, with all that limits what its scores mean."""
    notes = [] if run.split == "all" else [run.split]
    if run.synthetic:
        notes.append("synthetic")
    if run.absent:
        notes.append(f"partial: {run.absent} listed entries are absent, {run.counts.planned} samples scored or tried")
    if run.limit and run.limit < run.available:
        notes.append(f"limited to {run.limit} of {run.available}")
    return f"{run.data} ({', '.join(notes)})" if notes else run.data


def counts_label(run: RunRecord) -> str:
    counts = run.counts
    notes = {
        "failed": counts.failed - counts.unfinished,
        "unfinished": counts.unfinished,
        "excluded": counts.excluded,
        "reused": counts.reused,
    }
    return ", ".join([f"{counts.scored}/{counts.planned} scored", *(f"{n} {name}" for name, n in notes.items() if n)])


def problem_lines(run: RunRecord, kinds: Iterable[str] = ("failed", "excluded", "flagged")) -> list[str]:
    lines = [run.error] if run.error else []
    for problem in run.problems:
        if problem.kind in kinds and not (run.error and problem.count == run.counts.unfinished == run.counts.planned):
            ids = ", ".join(f'"{id_}"' for id_ in problem.examples) + (
                ", ..." if problem.count > len(problem.examples) else ""
            )
            lines.append(f"{problem.count} {problem.kind} ({ids}): {problem.message}")
    return lines


def comparable_groups(runs: Iterable[RunRecord]) -> list[list[RunRecord]]:
    """Runs that may share a table: one task, data, split and protocol."""
    groups: dict[tuple[str, ...], list[RunRecord]] = {}
    for run in runs:
        groups.setdefault((run.task, run.data, run.split, run.protocol), []).append(run)
    return list(groups.values())


def headline_keys(run: RunRecord, most: int = 6) -> list[str]:
    keys = [key for key in (run.primary_metric, *run.metrics) if key in run.metrics]
    return list(dict.fromkeys(keys))[:most]
