"""The table of scores at the end of a command."""

import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from plumbench.record import RunRecord
from plumbench.reports import wording

MAX_PROBLEM_LINES = 4


def scores_text(runs: Sequence[RunRecord]) -> str:
    sections = []
    for group in wording.comparable_groups(runs):
        first = group[0]
        keys = wording.headline_keys(first)
        headers = ["model", *(f"{key} {wording.arrow(first.metrics[key])}" for key in keys), "samples", ""]
        rows = [
            [
                run.model,
                *(wording.number(run.metrics[key].value) if key in run.metrics else "" for key in keys),
                wording.counts_label(run),
                "" if run.status == "ok" else run.status.upper(),
            ]
            for run in group
        ]
        lines = [f"{first.task} on {wording.data_label(first)}, protocol {first.protocol}"]
        lines.append(tabulate(rows, headers, disable_numparse=True))
        for run in group:
            notes = [
                *(f"{name}: {value}" for name, value in run.conditions.items()),
                *wording.problem_lines(run)[:MAX_PROBLEM_LINES],
            ]
            notes += [gate.message for gate in run.gates]
            lines += [textwrap.indent(f"{run.model}: {note}", "    ")[2:] for note in notes]
        sections.append("\n".join(lines))
    return wording.printable("\n\n".join(sections))
