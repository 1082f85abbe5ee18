"""report.html."""

import html
from pathlib import Path

from plumbench.record import Report
from plumbench.reports.terminal import scores_text


def report_html(report: Report, folder: Path) -> str:
    """One self-contained page. The runs' `samples` paths start at `folder`, and their pictures lie beside those."""
    return f'<!doctype html><meta charset="utf-8"><pre>{html.escape(scores_text(report.runs))}</pre>'
