"""Scores of point matches between two pictures. Points are (N, 2) pixels as (x, y); (0, 0) is a pixel's centre."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
THRESHOLD_PX = 3.0
OCCLUSION_M = 0.05


def covering_matches(sources: Floats, true_sources: Floats) -> NDArray[np.intp]:
    """For each true source, the first of the nearest predicted sources, or -1 if none is within the threshold."""
    from scipy.spatial import KDTree

    chosen = np.full(len(true_sources), -1, np.intp)
    # Far points cover nothing, and their squared distances could overflow.
    low, high = true_sources.min(0) - THRESHOLD_PX, true_sources.max(0) + THRESHOLD_PX
    near = np.flatnonzero(((sources > low) & (sources < high)).all(1))
    tree = KDTree(sources[near], balanced_tree=False, compact_nodes=False)
    distances, found = map(np.asarray, tree.query(true_sources, k=2, distance_upper_bound=THRESHOLD_PX))
    covered = distances[:, 0] < THRESHOLD_PX
    chosen[covered] = near[found[covered, 0]]
    if (tied := covered & (distances[:, 0] == distances[:, 1])).any():  # the tree promises no order among equals
        equals: Any = tree.query_ball_point(true_sources[tied], distances[tied, 0] + 1e-9)
        chosen[tied] = near[[min(indices) for indices in equals]]
    return chosen


def _distances(points: Floats, others: Floats) -> Floats:
    return np.asarray(np.hypot(*(points - others).T))


def label_errors(sources: Floats, targets: Floats, true_sources: Floats, true_targets: Floats) -> Floats:
    """The error in pixels of each true pair that a match covers."""
    chosen = covering_matches(sources, true_sources)
    return _distances(targets[chosen[chosen >= 0]], true_targets[chosen >= 0])


def true_images(points: Floats, geometry: Mapping[str, Any]) -> tuple[Floats, NDArray[np.bool_]]:
    """Where points of picture A lie in picture B, and whether they are seen there.

    `geometry` has both pictures' `depth` and `intrinsics` (those of B end in `_b`), and `a_from_b`.
    """
    intrinsics, intrinsics_b, a_from_b = (np.asarray(geometry[k]) for k in ("intrinsics", "intrinsics_b", "a_from_b"))
    depth_m = _depth_at(geometry["depth"], np.round(points))
    with np.errstate(all="ignore"):  # points with no depth give anything, and are not seen
        in_a = np.column_stack([(points - intrinsics[2:]) / intrinsics[:2], np.ones(len(points))]) * depth_m[:, None]
        in_b = (in_a - a_from_b[:3, 3]) @ a_from_b[:3, :3]
        images = in_b[:, :2] / in_b[:, 2:] * intrinsics_b[:2] + intrinsics_b[2:]
        seen_m = _depth_at(geometry["depth_b"], images)
        visible = (depth_m > 0) & (in_b[:, 2] > 0) & (seen_m > 0) & (np.abs(seen_m - in_b[:, 2]) <= OCCLUSION_M)
    return np.where(visible[:, None], images, 0.0), visible


def _depth_at(depth_m: NDArray[np.float32], points: Floats) -> Floats:
    """At the truncated pixel; 0 outside the picture."""
    inside = ((points >= 0) & (points < depth_m.shape[::-1])).all(1, keepdims=True)
    x, y = np.where(inside, points, 0).astype(np.intp).T
    return np.where(inside.ravel(), depth_m[y, x], 0).astype(np.float64)


def match_precision(sources: Floats, targets: Floats, geometry: Mapping[str, Any]) -> float:
    """0 if no match can be verified: to leave such a pair out would reward a matcher for giving up."""
    images, visible = true_images(sources, geometry)
    return float(np.mean(_distances(targets[visible], images[visible]) < THRESHOLD_PX)) if visible.any() else 0.0
