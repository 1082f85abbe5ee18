"""The metrics of a depth frame, which the image and the video task share."""

from collections.abc import Iterable

from plumbench.contracts import Metric
from plumbench.metrics.depth import BINNED_KEYS, RANGE_BINS, RANGE_EDGES_M


def lower(key: str, unit: str, description: str) -> Metric:
    return Metric(key=key, unit=unit, better="lower", description=description)


def higher(key: str, unit: str, description: str) -> Metric:
    return Metric(key=key, unit=unit, better="higher", description=description)


def by_range(metrics: Iterable[Metric]) -> list[Metric]:
    return [
        Metric(
            key=f"{metric.key}_{name}",
            unit=metric.unit,
            better=metric.better,
            description=f"{metric.key} on truth from {RANGE_EDGES_M[index]:g} to {RANGE_EDGES_M[index + 1]:g} m",
        )
        for metric in metrics
        for index, name in enumerate(RANGE_BINS)
    ]


FRAME_METRICS = [
    lower("absrel", "ratio", "Mean of |p - g| / g"),
    lower("rmse", "m", "Root mean square of p - g"),
    lower("silog", "100 x log ratio", "100 times the deviation of ln(p / g), which ignores scale"),
    *(higher(f"delta{k}", "share", f"Share of pixels with max(p / g, g / p) < 1.25^{k}") for k in (1, 2, 3)),
    lower("rmselog", "log ratio", "Root mean square of ln(p / g)"),
    lower("sq_rel", "m", "Mean of (p - g)^2 / g"),
    lower("log10", "log10 ratio", "Mean of |log10(p / g)|"),
    lower("irmse", "1/m", "Root mean square of 1 / p - 1 / g"),
    lower("nonpositive_share", "share", "Share of scored pixels predicted as 0 or less, and so raised to the floor"),
]
BINNED_METRICS = by_range(metric for metric in FRAME_METRICS if metric.key in BINNED_KEYS)
FSCORE_5CM = higher("fscore_5cm", "share", "Exact F-score of the two point clouds at 5 cm")
