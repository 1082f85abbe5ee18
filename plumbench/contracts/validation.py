"""Checks of a raw output that many tasks share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plumbench.errors import PredictionError


def as_numbers(output: Any, what: str) -> NDArray[np.float64]:
    """NumPy alone would also read "3" as 3, and None as NaN."""
    try:
        array = np.asarray(output)
    except ValueError as error:
        raise PredictionError(f"Expected {what} as numbers, got rows of unequal length.") from error
    if array.dtype.kind not in "biuf":
        raise PredictionError(f"Expected {what} as numbers, got {output!r:.80}.")
    return array.astype(np.float64)


def like_truth(output: Any, truth: Any) -> Any:
    """A task's `validate` for finite numbers in the shape of the truth."""
    array = as_numbers(output, "the prediction")
    if array.shape != np.shape(truth):
        raise PredictionError(
            f"Got a prediction of shape {array.shape} for a truth of shape {np.shape(truth)}.",
            "Return the truth's shape, with no batch or channel axis.",
        )
    if broken := np.count_nonzero(~np.isfinite(array)):
        raise PredictionError(f"{broken} of the prediction's {array.size} values are NaN or infinite.")
    return array if array.ndim else float(array)
