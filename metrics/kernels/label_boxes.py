"""The extent of each object of a label image, in one pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel


@kernel
def label_extents(labels: NDArray[Any], highest: int) -> NDArray[np.int64]:
    """Row k is [x1, y1, x2, y2] of label k, with x2 = 0 where it is absent. No label is above `highest`."""
    height, width = labels.shape
    extents = np.zeros((highest + 1, 4), np.int64)
    extents[:, 0], extents[:, 1] = width, height
    for y in range(height):
        row = labels[y]
        start = 0
        while start < width:
            label = row[start]
            stop = start + 1
            while stop < width and row[np.uintp(stop)] == label:  # unsigned, to skip numba's check for negatives
                stop += 1
            if label > 0:
                extents[label, 0] = min(extents[label, 0], start)
                extents[label, 1] = min(extents[label, 1], y)
                extents[label, 2] = max(extents[label, 2], stop)
                extents[label, 3] = y + 1
            start = stop
    return extents
