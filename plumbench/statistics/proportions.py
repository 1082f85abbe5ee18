"""Intervals of a share of samples that are each right or wrong.

Near 0 and 1 the scenes hardly differ, so a t interval is too narrow: three right of three would be a certain 100%.
"""

import math

import numpy as np

from plumbench.contracts import Metric
from plumbench.statistics.scores import Rows
from plumbench.table import SampleTable

_UNITS = ("share", "value")  # the second is that of a YAML task's own scores


def is_proportion(metric: Metric, table: SampleTable, rows: Rows, value: float) -> bool:
    if metric.graded or metric.unit not in _UNITS:
        return False
    if metric.pool:
        return value in (0, 1)
    values = table.values[metric.key][rows]
    return bool(np.all((values == 0) | (values == 1)))


def proportion_interval(share: float, variance: float, samples: float, t: float) -> tuple[float, float]:
    """Wilson's interval with a continuity correction, for as many independent samples as would have this variance."""
    n = min(samples, share * (1 - share) / variance) if variance > 0 and 0 < share < 1 else samples

    def lower_end(seen: float) -> float:
        p = seen - 0.5 / n
        if p <= 0:
            return 0.0
        return (2 * n * p + t * t - t * math.sqrt(t * t + 4 * n * p * (1 - p))) / (2 * (n + t * t))

    return lower_end(share), 1 - lower_end(1 - share)
