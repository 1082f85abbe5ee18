"""`plumbench compare` as text, Markdown and HTML."""

from collections.abc import Callable, Iterator, Sequence

from tabulate import tabulate

from plumbench.reports import markdown, wording
from plumbench.reports.pages import render_page
from plumbench.statistics.comparison import Board, Change, Comparison, Standing

Table = Callable[[Sequence[str], list[list[str]]], str]


def title(board: Board) -> str:
    record = board.record
    conditions = "".join(f", {name} {value}" for name, value in record.conditions.items())
    return f"{record.task} on {wording.data_label(record)}, protocol {record.protocol}{conditions}"


def ranking_note(board: Board) -> str:
    return (
        "A rank is 1 plus the number of runs that a paired test shows to be better, at 95% over all pairs; = marks a "
        f"tie. Unit: {board.record.sampling.description}."
    )


def changes_note(board: Board) -> str:
    return f'From A, "{board.names[0]}", to B, "{board.names[1]}". Each interval is at 95% by itself.'


def rank_label(standing: Standing) -> str:
    return f"{standing.rank}{'=' * bool(standing.tied_with)}" if standing.rank else "-"


def standing_note(standing: Standing) -> str:
    return f"tied with {', '.join(standing.tied_with)}" if standing.tied_with else standing.note


def in_percent(change: Change) -> tuple[float | None, tuple[float, float] | None]:
    """Of the first score, so that metrics of different units can share a plot."""
    if change.difference is None or not change.first.value:
        return None, None
    scale = 100 / abs(change.first.value)
    return scale * change.difference, (scale * change.ci[0], scale * change.ci[1]) if change.ci else None


def _paragraphs(board: Board, table: Table, escape: Callable[[str], str]) -> Iterator[str]:
    number, interval = wording.number, wording.interval
    yield table(
        ["rank", "model", f"{board.key} {wording.arrow(board.standings[0].score)}", "95% interval", ""],
        [
            [rank_label(s), s.name, number(s.score.value), interval(s.score.ci95), standing_note(s)]
            for s in board.standings
        ],
    )
    yield escape(ranking_note(board))
    if board.changes:
        yield escape(changes_note(board))
        yield table(
            ["metric", "A", "B", "B - A", "95% interval", "B is", ""],
            [
                [
                    f"{change.key} {wording.arrow(change.first)}",
                    *map(number, (change.first.value, change.second.value, change.difference)),
                    interval(change.ci),
                    change.verdict,
                    change.note,
                ]
                for change in board.changes
            ],
        )
    yield from map(escape, board.notes)


def _document(comparison: Comparison, heading: str, table: Table, escape: Callable[[str], str]) -> str:
    parts = []
    for board in comparison.boards:
        parts += [heading + escape(title(board)), *_paragraphs(board, table, escape)]
    if comparison.left_out:
        parts += [f"{heading}Not compared", "\n".join(f"- {escape(line)}" for line in comparison.left_out)]
    return "\n\n".join(parts) + "\n"


def comparison_text(comparison: Comparison) -> str:
    def table(headers: Sequence[str], rows: list[list[str]]) -> str:
        return tabulate(rows, headers, disable_numparse=True)

    return wording.printable(_document(comparison, "", table, str))


def comparison_markdown(comparison: Comparison) -> str:
    return "# plumbench comparison\n\n" + _document(comparison, "## ", markdown.table, markdown.escape)


def comparison_html(comparison: Comparison) -> str:
    phrases = (title, ranking_note, changes_note, rank_label, standing_note, in_percent)
    return render_page("comparison.html", comparison=comparison, **{phrase.__name__: phrase for phrase in phrases})
