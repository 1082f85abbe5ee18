"""Checking a model's label image against the frame that it belongs to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plumbench.errors import PredictionError


def as_label_image(output: Any, shape: tuple[int, ...] | None, hint: str) -> NDArray[Any]:
    """Integers of this shape. Nothing is rounded or resized: a map of probabilities would become all zeros."""
    labels = np.asarray(output)
    if labels.dtype.kind not in "biu":
        got = f"an array of {labels.dtype}" if labels.ndim else type(output).__name__
        raise PredictionError(f"Expected a label image of integers, got {got}.", hint)
    if labels.ndim != 2 or not labels.size or shape not in (None, labels.shape):
        swapped = "The axes look swapped. " * (shape == labels.shape[::-1])
        expected = shape or "(height, width)"
        raise PredictionError(f"Got labels of shape {labels.shape} for an image of shape {expected}.", swapped + hint)
    return labels.astype(np.uint8) if labels.dtype == bool else labels
