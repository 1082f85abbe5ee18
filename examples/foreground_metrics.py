"""Two more metrics for a task that is registered already: one per sample, and one pooled."""

import foreground_task  # noqa: F401 - registers the task; a built-in one needs no import
import numpy as np

from plumbench import Metric, WorkedExample, register_metric


def brier(probability, mask):
    """One value per sample. The score is their mean."""
    return np.mean((np.clip(probability, 0, 1) - (mask > 0)) ** 2)


def found_and_true(probability, mask, threshold):
    """Counts per sample. They are added up, so that a large object weighs more than a small one."""
    return np.sum((probability > threshold) & (mask > 0)), np.sum(mask > 0)


def recall(counts):
    return counts[0] / counts[1] if counts[1] else None


PROBABILITIES = [np.array([[0.9, 0.8, 0.1]]), np.array([[0.6, 0.0, 0.0]])]
MASKS = [np.array([[1, 0, 2]]), np.array([[1, 0, 0]])]
ONE_SAMPLE = WorkedExample("one_sample", PROBABILITIES[0], MASKS[0], (0.1**2 + 0.8**2 + 0.9**2) / 3)
TWO_SAMPLES = WorkedExample("two_samples", PROBABILITIES, MASKS, (1 + 1) / (2 + 1), sequence=True)

register_metric("foreground", Metric(brier, unit="squared error", better="lower", examples=[ONE_SAMPLE]))
register_metric(
    "foreground",
    Metric(
        found_and_true,
        finish=recall,
        key="pixel_recall",
        unit="share",
        better="higher",
        graded=True,
        examples=[TWO_SAMPLES],
    ),
)
