"""A run's scores, from its table of samples."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from plumbench.contracts import Metric
from plumbench.record import RunRecord, Score
from plumbench.table import SampleTable


def point_scores(metrics: Sequence[Metric], table: SampleTable) -> tuple[dict[str, float | None], dict[str, Any]]:
    """Each metric's value, and the details that pools give besides."""
    finished: dict[str, Any] = {}
    for key, pool in {metric.pool.key: metric.pool for metric in metrics if metric.pool}.items():
        if parts := [part for part in table.statistics[key] if part is not None]:
            finished.update(pool.finish(pool.merge(parts)))
    scores = {}
    for metric in metrics:
        if metric.pool:
            value = finished.pop(metric.key, None)
        else:
            defined = table.values[metric.key][~np.isnan(table.values[metric.key])]
            value = defined.mean() if defined.size else None
        scores[metric.key] = float(value) if value is not None and math.isfinite(value) else None
    return scores, msgspec.to_builtins(finished, enc_hook=lambda array: array.tolist(), str_keys=True)


def summarise(record: RunRecord, table: SampleTable, metrics: Sequence[Metric]) -> None:
    """Set the record's metrics and details. Its counts are set already."""
    scores, record.details = point_scores(metrics, table)
    for metric in metrics:
        if metric.pool:
            count = sum(part is not None for part in table.statistics[metric.pool.key])
        else:
            count = int(np.count_nonzero(~np.isnan(table.values[metric.key])))
        score = Score(value=scores[metric.key], unit=metric.unit, better=metric.better, count=count)
        if record.counts.failed:
            # A model that fails on its hardest samples would look better for it.
            score.value, score.partial_value = None, score.value
            score.reason = f"{record.counts.failed} of {record.counts.planned} samples failed or did not finish"
        elif score.value is None:
            score.reason = "it is defined on no sample"
        record.metrics[metric.key] = score
