"""The scale of a plot. templates/marks.html draws on it."""

import math
from collections.abc import Iterable

_MOST_STEPS = 4


class Axis:
    """Round ticks that span the given numbers and intervals. None is ignored."""

    def __init__(self, *groups: Iterable[float | tuple[float, float] | None]) -> None:
        entries = (entry for group in groups for entry in group if entry is not None)
        ends = (end for entry in entries for end in (entry if isinstance(entry, tuple | list) else (entry,)))
        numbers = [end for end in ends if abs(end) < 1e300] or [0.0]
        low, high = min(numbers), max(numbers)
        # Labels have four digits, so a narrower span would repeat one label.
        span = max(high - low, max(abs(low), abs(high)) / 100)
        rough = (span if span > 1e-300 else 1.0) / _MOST_STEPS
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
        first = math.floor(low / step)
        self.ticks = [index * step for index in range(first, max(math.ceil(high / step), first + 1) + 1)]

    def at(self, value: float) -> str:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{100 * min(1.0, max(0.0, share)):.1f}%"
