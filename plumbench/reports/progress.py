"""A progress line with the time left."""

import datetime
import os
import time
from typing import TextIO

from plumbench.contracts import Progress
from plumbench.reports.wording import printable

_TERMINAL_PERIOD_S = 0.2
_LOG_PERIOD_S = 15.0
_FIRST_LOG_LINE_S = 1.0


class ProgressLine:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._on_terminal = stream, stream.isatty()
        self._first: tuple[Progress, float] | None = None
        self._next_at = 0.0
        self._visible = self._warm = False

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        if self._first is None or self._first[0].label != progress.label:
            self._first, self._warm = (progress, now), False
            self._next_at = now if self._on_terminal else now + _FIRST_LOG_LINE_S
        elif not self._warm and progress.done > self._first[0].done:
            self._first, self._warm = (progress, now), True  # loading the model says nothing of its rate
        if now < self._next_at:
            return
        self._next_at = now + (_TERMINAL_PERIOD_S if self._on_terminal else _LOG_PERIOD_S)
        first, started = self._first
        text = f"{progress.done:,}/{progress.total:,} {progress.unit}"
        if progress.done > first.done:
            rate = (progress.done - first.done) / (now - started)
            left = datetime.timedelta(seconds=round((progress.total - progress.done) / rate))
            text += f", {rate:,.1f}/s, {left} left"
        text += f": {printable(progress.label)}"
        if self._on_terminal:
            width = os.get_terminal_size(self._stream.fileno()).columns or 80
            self._stream.write(("" if self._visible else "\n") + f"\r{text[: width - 1]}\x1b[K")
            self._visible = True
        else:
            self._stream.write(f"\n{text}\n")
        self._stream.flush()

    def clear(self) -> None:
        if self._visible:
            self._stream.write("\r\x1b[K")
            self._stream.flush()
        self._visible = False
