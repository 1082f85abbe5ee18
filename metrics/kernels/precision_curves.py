"""One class's AP and recall from its ranked verdicts, for the whole set and with each group left out."""

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_RECALLS = np.linspace(0, 1, 101)
AP_LANES = 40
LANES = 60


@kernel
def _area_under(precisions: Floats, objects: int) -> float:
    """COCO's 101-point AP. `precisions[k]` is the precision at hit k + 1."""
    total = best = 0.0
    seen = len(precisions)
    for point in range(100, -1, -1):
        recall = _RECALLS[point]
        needed = max(int(recall * objects), 1)
        while needed / objects < recall:  # the same division as COCO's, since its rounding decides some points
            needed += 1
        while seen >= needed:
            seen -= 1
            best = max(best, precisions[seen])
        total += best
    return total / 101


@kernel
def add_class(hits: Ints, misses: Ints, groups: Ints, objects: Ints, ap: Floats, recall: Floats) -> None:
    """Add one class to the sums `ap` (deletions, 40) and `recall` (deletions, 60).

    Detections come by falling score. Deletion d leaves out group d, and `objects[d]` counts the true objects that
    remain, by size. Precision peaks only at hits, so a deletion costs a pass over those and not over the misses.
    """
    deletions = len(objects)
    ranks = np.empty(len(hits), np.int64)
    hit_groups = np.empty(len(hits), np.int64)
    precisions = np.empty(len(hits))
    # For each group, how many hits came before each of its detections.
    starts = np.zeros(deletions + 2, np.int64)
    for group in groups:
        starts[group + 1] += 1
    starts = np.cumsum(starts)
    hits_before = np.empty(len(hits), np.int64)
    for lane in range(LANES):
        size, bit = lane // 10 if lane < AP_LANES else 0, 1 << lane
        stops = starts.copy()
        found = ranked = 0
        for i in range(len(hits)):
            if (hits[i] | misses[i]) & bit:
                hits_before[stops[groups[i]]] = found
                stops[groups[i]] += 1
                ranked += 1
                ranks[found], hit_groups[found] = ranked, groups[i]
                found += hits[i] & bit != 0
        for gone in range(deletions):
            if not objects[gone, size]:
                continue
            kept, cursor = 0, starts[gone]
            for k in range(found):
                while cursor < stops[gone] and hits_before[cursor] <= k:
                    cursor += 1
                if hit_groups[k] != gone:
                    precisions[kept] = (kept + 1) / (ranks[k] - (cursor - starts[gone]))
                    kept += 1
            recall[gone, lane] += kept / objects[gone, size]
            if lane < AP_LANES and kept:
                ap[gone, lane] += _area_under(precisions[:kept], objects[gone, size])
