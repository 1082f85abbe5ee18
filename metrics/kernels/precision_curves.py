"""One class's AP and recall from its ranked verdicts, for the whole set and with each group left out."""

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_RECALLS = np.linspace(0, 1, 101)
_AP_LANES = 40
_LANES = 60


@kernel
def _hits_needed(objects: Ints) -> Ints:
    """For each count of objects, the fewest hits (at least 1) that reach each of COCO's 101 recalls."""
    needed = np.ones((len(objects), len(_RECALLS)), np.int64)
    for row, count in enumerate(objects):
        for point, recall in enumerate(_RECALLS[: len(_RECALLS) * (count > 0)]):
            hits = max(int(recall * count), 1)
            needed[row, point] = hits + (hits / count < recall)  # COCO's own division, whose rounding decides some
    return needed


@kernel
def _area_under(precisions: Floats, needed: Ints) -> float:
    """The mean of the highest precision at or beyond each recall. `precisions[k]` is the precision at hit k + 1."""
    for k in range(len(precisions) - 1, 0, -1):
        precisions[np.uintp(k - 1)] = max(precisions[np.uintp(k - 1)], precisions[np.uintp(k)])
    total = 0.0
    for hits in needed:
        if hits > len(precisions):
            break
        total += precisions[np.uintp(hits - 1)]
    return total / len(needed)


@kernel
def recalls(hits: Ints, groups: Ints, objects: Ints) -> Floats:
    """(deletions, 60). Deletion d leaves out group d, and `objects[d]` counts the true objects that remain, by size."""
    total, of_group = np.zeros(_LANES), np.zeros((len(objects) + 1, _LANES))
    for i in range(len(hits)):
        for lane in range(_LANES if hits[i] else 0):
            total[lane] += hits[i] >> lane & 1
            of_group[groups[i], lane] += hits[i] >> lane & 1
    recall = np.empty((len(objects), _LANES))
    for gone in range(len(objects)):
        for lane in range(_LANES):
            remaining = objects[gone, lane // 10 if lane < _AP_LANES else 0]
            recall[gone, lane] = (total[lane] - of_group[gone, lane]) / max(remaining, 1)
    return recall


@kernel
def average_precisions(hits: Ints, misses: Ints, groups: Ints, objects: Ints) -> Floats:
    """(deletions, 40), as for `recalls`, from detections by falling score.

    Precision peaks only at hits, so a deletion costs a pass over those and not over the misses.
    """
    ap = np.zeros((len(objects), _AP_LANES))
    ranks, hit_groups, precisions = np.empty_like(hits), np.empty_like(hits), np.empty(len(hits))
    starts = np.zeros(len(objects) + 2, np.int64)
    for group in groups:
        starts[group + 1] += 1
    starts = np.cumsum(starts)
    hits_before = np.empty_like(hits)  # group after group: how many hits came before each of its detections
    for size in range(4):
        needed = _hits_needed(objects[:, size].copy())
        of_size = np.flatnonzero((hits | misses) >> 10 * size & 1023)
        for lane in range(10 * size, 10 * size + 10):
            bit, stops = 1 << lane, starts.copy()
            found = ranked = 0
            for i in of_size.astype(np.uintp):
                if (hits[i] | misses[i]) & bit:
                    group = np.uintp(groups[i])
                    hits_before[np.uintp(stops[group])] = found
                    stops[group] += 1
                    ranked += 1
                    if hits[i] & bit:
                        ranks[found], hit_groups[found] = ranked, group
                        found += 1
            for gone in range(len(objects)):
                kept, start, stop, cursor = 0, starts[gone], stops[gone], starts[gone]
                for k in range(found):
                    while cursor < stop and hits_before[np.uintp(cursor)] <= k:
                        cursor += 1
                    if hit_groups[k] != gone:
                        precisions[np.uintp(kept)] = (kept + 1) / (ranks[k] - (cursor - start))
                        kept += 1
                ap[gone, lane] = _area_under(precisions[:kept], needed[gone])
    return ap
