"""Passes over two consecutive depth frames."""

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel, summing_kernel

Map = NDArray[np.float32]
Floats = NDArray[np.float64]
WINDOW = 7
_ZERO, _ONE = np.float32(0), np.float32(1)
_STATIC_M = np.float32(0.05)
_CHUNK = 1024


@kernel
def changes(pred0: Map, pred1: Map, true0: Map, true1: Map, limits: Map) -> tuple[Map, Map, Map]:
    """Where both flat frames have truth: the clipped prediction's change, the truth's, and the first truth."""
    low, high, floor, ceiling = limits[0], limits[1], limits[2], limits[3]
    pred_change, true_change, kept = np.empty_like(pred0), np.empty_like(pred0), np.empty_like(pred0)
    for i in range(pred0.size):  # in two loops, as one over all seven arrays gets no vector instructions
        first, second = true0[i], true1[i]
        both = (first > low) & (first < high) & (second > low) & (second < high)
        true_change[i], kept[i] = (second - first if both else _ZERO), (first if both else -_ONE)
    for i in range(pred0.size):
        change = min(max(pred1[i], floor), ceiling) - min(max(pred0[i], floor), ceiling)
        pred_change[i] = change if kept[i] > _ZERO else _ZERO
    return pred_change, true_change, kept


@summing_kernel
def _add_changes(pred: Map, true: Map, depth: Map, start: np.float32, stop: np.float32, sums: Floats) -> None:
    count = squared = static_count = static_error = _ZERO
    for i in range(pred.size):
        weight = _ONE if (depth[i] >= start) & (depth[i] < stop) else _ZERO
        static = weight if abs(true[i]) < _STATIC_M else _ZERO
        count += weight
        squared += weight * (pred[i] - true[i]) * (pred[i] - true[i])
        static_count += static
        static_error += static * abs(abs(pred[i]) - abs(true[i]))
    sums[0] += count
    sums[1] += squared
    sums[2] += static_count
    sums[3] += static_error


@kernel
def change_sums(pred_change: Map, true_change: Map, depth: Map, edges: Map) -> Floats:
    """Pixels, squared error, static pixels and their error: row 0 for all, then one for each range between `edges`."""
    sums = np.zeros((edges.size, 4))
    for at in range(0, depth.size, _CHUNK):
        pred, true, kept = pred_change[at : at + _CHUNK], true_change[at : at + _CHUNK], depth[at : at + _CHUNK]
        _add_changes(pred, true, kept, _ZERO, np.float32(np.inf), sums[0])
        for k in range(1, edges.size):
            _add_changes(pred, true, kept, edges[k - 1], edges[k], sums[k])
    return sums


@kernel
def similarity(mean_a: float, mean_b: float, variances: float, covariance: float, span: float) -> float:
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    return (2 * mean_a * mean_b + c1) * (2 * covariance + c2) / ((mean_a**2 + mean_b**2 + c1) * (variances + c2))


@kernel
def _slide(a: Map, b: Map, sign: float, columns: Floats) -> None:
    sum_a, sum_b, squares, products = columns[0], columns[1], columns[2], columns[3]
    for u in range(a.size):
        x, y = np.float64(a[u]), np.float64(b[u])
        sum_a[u] += sign * x
        sum_b[u] += sign * y
        squares[u] += sign * (x * x + y * y)
        products[u] += sign * x * y


@kernel
def _across(column: Floats, window: Floats) -> None:
    c0, c1, c2, c3, c4, c5, c6 = column, column[1:], column[2:], column[3:], column[4:], column[5:], column[6:]
    for u in range(window.size):
        window[u] = (c0[u] + c1[u] + c2[u] + c3[u] + c4[u] + c5[u] + c6[u]) * (1 / WINDOW**2)


@summing_kernel
def windowed_ssim(a: Map, b: Map, span: float) -> float:
    height, width = a.shape
    columns, means = np.zeros((4, width)), np.empty((4, width - WINDOW + 1))
    mean_a, mean_b, squares, products = means[0], means[1], means[2], means[3]
    unbias, total = WINDOW**2 / (WINDOW**2 - 1), 0.0
    for v in range(height):
        _slide(a[v], b[v], 1.0, columns)
        if v >= WINDOW - 1:
            for k in range(4):
                _across(columns[k], means[k])
            for u in range(mean_a.size):
                x, y = mean_a[u], mean_b[u]
                total += similarity(x, y, unbias * (squares[u] - x * x - y * y), unbias * (products[u] - x * y), span)
            _slide(a[v - WINDOW + 1], b[v - WINDOW + 1], -1.0, columns)
    return float(total / ((height - WINDOW + 1) * mean_a.size))


@kernel
def reproject(depth: Map, motion: Floats, fx: float, fy: float, cx: float, cy: float) -> Map:
    """The depth of the points above 0 in a moved camera; 0 where none lands. The last to land on a pixel wins."""
    height, width = depth.shape
    landed = np.zeros(height * width + 1, np.float32)  # the extra cell takes the points that leave the picture
    places, depths = np.empty(width, np.int32), np.empty(width, np.float32)
    ray_x = (np.arange(width) - cx) / fx
    r00, r01, r02, t0 = motion[0, 0], motion[0, 1], motion[0, 2], motion[0, 3]
    r10, r11, r12, t1 = motion[1, 0], motion[1, 1], motion[1, 2], motion[1, 3]
    r20, r21, r22, t2 = motion[2, 0], motion[2, 1], motion[2, 2], motion[2, 3]
    for v in range(height):
        ray_y, row = (v - cy) / fy, depth[v]
        for u in range(width):
            d = np.float64(row[u])
            z = (r20 * ray_x[u] + r21 * ray_y + r22) * d + t2
            inverse = 1 / (z + 1e-8)
            column = np.rint(fx * ((r00 * ray_x[u] + r01 * ray_y + r02) * d + t0) * inverse + cx)
            line = np.rint(fy * ((r10 * ray_x[u] + r11 * ray_y + r12) * d + t1) * inverse + cy)
            inside = (d > 0) & (z > 0) & (column >= 0) & (column < width) & (line >= 0) & (line < height)
            places[u] = np.int32(line * width + column if inside else height * width)
            depths[u] = z
        for u in range(width):
            landed[np.uint32(places[u])] = depths[u]
    return landed[:-1]


@summing_kernel
def landing_error(landed: Map, target: Map, depth: Map, start: np.float32, stop: np.float32) -> tuple[int, float]:
    """The pixels that were hit, have a target and a `depth` in the range; and the sum of their relative errors."""
    count, total = 0, 0.0
    for i in range(landed.size):
        counts = (landed[i] > 0) & (target[i] > 0) & (depth[i] >= start) & (depth[i] < stop)
        error = abs(landed[i] - target[i]) / target[i]
        count += counts
        total += np.float64(error if counts else _ZERO)
    return count, total
