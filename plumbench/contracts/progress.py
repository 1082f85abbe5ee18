"""How long jobs say where they are."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    label: str
    done: int
    total: int
    unit: str = "samples"


ProgressCallback = Callable[[Progress], None]


def no_progress(_progress: Progress) -> None:
    """The default callback."""
