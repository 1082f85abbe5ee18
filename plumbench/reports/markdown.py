"""report.md and summary.md."""

import re
from collections.abc import Iterable, Sequence

from plumbench.record import Report, RunRecord
from plumbench.reports import wording


def escape(text: object) -> str:
    """As text that cannot become markup, a link, a mention or a table's edge."""
    flat = " ".join(wording.printable(str(text)).split())
    special = r"[\\`*\[\]<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, lambda match: f"&#{ord(match[0])};", flat)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[escape(cell) for cell in row] for row in (headers, *rows)]
    lines.insert(1, ["---"] * len(headers))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def run_summary(run: RunRecord, level: int = 1) -> str:
    facts = [
        f"Data: {wording.data_label(run)}",
        f"Protocol: {run.protocol}",
        *(f"{name.capitalize()}: {value}" for name, value in run.conditions.items()),
        f"Status: {run.status}; {wording.counts_label(run)}",
        *wording.problem_lines(run),
    ]
    rows = [
        [key, wording.number(score.value), score.unit, score.better, score.count, score.reason or ""]
        for key, score in run.metrics.items()
    ]
    parts = [
        f"{'#' * level} {escape(run.task)}: {escape(run.model)}",
        "\n".join(f"- {escape(fact)}" for fact in facts),
        table(["metric", "value", "unit", "better", "samples", "note"], rows),
    ]
    return "\n\n".join(parts) + "\n"


def report_markdown(report: Report) -> str:
    environment = table(["name", "value"], report.environment.items())
    runs = [run_summary(run, level=2) for run in report.runs]
    return "\n".join(["# plumbench report\n", *runs, f"## Environment\n\n{environment}\n"])
