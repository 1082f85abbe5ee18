"""How steady predictions are from one frame to the next. No ground truth is involved."""

import numpy as np
from numpy.typing import NDArray

_SMALLEST_RANGE_M = 0.001


def depth_stability(
    before_m: NDArray[np.float32],
    after_m: NDArray[np.float32],
    world_from_before: NDArray[np.float64] | None = None,
    world_from_after: NDArray[np.float64] | None = None,
) -> float | None:
    """1 minus the mean change as a share of the first map's range. None where a flat map gives no evidence."""
    if before_m.shape != after_m.shape:
        return None
    both = (before_m > 0) & (after_m > 0) & np.isfinite(before_m) & np.isfinite(after_m)
    if not both.any() or (spread := np.ptp(before_m[both])) < _SMALLEST_RANGE_M:
        return None
    return max(0.0, float(1 - np.abs(before_m[both] - after_m[both]).mean() / spread))
