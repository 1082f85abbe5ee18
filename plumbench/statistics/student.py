"""Student's t for whole degrees of freedom. Every run needs it, and importing scipy.special would slow each start."""

import functools
import math


def _mass_within(angle: float, degrees: int) -> float:
    """P(|T| <= sqrt(degrees) tan(angle)), which is a finite series in cos(angle)."""
    odd, cosine = degrees % 2, math.cos(angle)
    term, series = cosine**odd, 0.0
    for power in range(odd, degrees - 1, 2):
        series += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return (angle + series) * 2 / math.pi if odd else series


@functools.cache
def critical_t(degrees: int, confidence: float) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (middle, high) if _mass_within(middle, degrees) < confidence else (low, middle)
    return math.sqrt(degrees) * math.tan(high)
