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
def _slide(a: Map, b: Map, old_a: Map, old_b: Map, columns: Floats) -> None:
    """Add one row to the columns' sums, and take another off."""
    sum_a, sum_b, squares, products = columns[0], columns[1], columns[2], columns[3]
    for u in range(a.size):
        x, y, old_x, old_y = np.float64(a[u]), np.float64(b[u]), np.float64(old_a[u]), np.float64(old_b[u])
        sum_a[u] += x - old_x
        sum_b[u] += y - old_y
        squares[u] += (x * x + y * y) - (old_x * old_x + old_y * old_y)
        products[u] += x * y - old_x * old_y


@summing_kernel
def _across(column: Floats, window: Floats) -> None:
    c0, c1, c2, c3, c4, c5, c6 = column, column[1:], column[2:], column[3:], column[4:], column[5:], column[6:]
    for u in range(window.size):
        window[u] = (c0[u] + c1[u] + c2[u] + c3[u] + c4[u] + c5[u] + c6[u]) * (1 / WINDOW**2)


@summing_kernel
def windowed_ssim(a: Map, b: Map, span: float) -> float:
    height, width = a.shape
    columns, means = np.zeros((4, width)), np.empty((4, width - WINDOW + 1))
    mean_a, mean_b, squares, products = means[0], means[1], means[2], means[3]
    unbias, total, no_row = WINDOW**2 / (WINDOW**2 - 1), 0.0, np.zeros(width, np.float32)
    for v in range(height):
        old = v - WINDOW
        _slide(a[v], b[v], a[old] if old >= 0 else no_row, b[old] if old >= 0 else no_row, columns)
        if v >= WINDOW - 1:
            for k in range(4):
                _across(columns[k], means[k])
            for u in range(mean_a.size):
                x, y = mean_a[u], mean_b[u]
                total += similarity(x, y, unbias * (squares[u] - x * x - y * y), unbias * (products[u] - x * y), span)
    return float(total / ((height - WINDOW + 1) * mean_a.size))


@kernel
def surface(depth: Map, true: Map, limits: Map) -> Map:
    """A flat map clipped to the last two limits, with 0 where the truth is not between the first two."""
    low, high, floor, ceiling = limits[0], limits[1], limits[2], limits[3]
    kept = np.empty_like(depth)
    for i in range(depth.size):
        clipped = min(max(depth[i], floor), ceiling)
        kept[i] = clipped if (true[i] > low) & (true[i] < high) else _ZERO
    return kept


@kernel
def reproject(depth: Map, motion: Floats, fx: float, fy: float, cx: float, cy: float) -> Map:
    """The depth of the points above 0 in a moved camera; 0 where none lands. The last to land on a pixel wins."""
    height, width = depth.shape
    landed = np.zeros(height * width + 1, np.float32)  # the extra cell takes the points that leave the picture
    columns, lines, depths = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(width, np.float32)
    places, stride, outside = np.empty(width, np.int32), np.int32(width), np.int32(height * width)
    right, bottom = np.float32(width), np.float32(height)
    to_x, to_y, to_z, ray_x = fx * motion[0], fy * motion[1], motion[2], (np.arange(width) - cx) / fx
    x_of_column, y_of_column, z_of_column = to_x[0] * ray_x, to_y[0] * ray_x, to_z[0] * ray_x
    shift_x, shift_y, shift_z = to_x[3], to_y[3], to_z[3]
    for v in range(height):
        ray_y, row = (v - cy) / fy, depth[v]
        x_of_row, y_of_row, z_of_row = to_x[1] * ray_y + to_x[2], to_y[1] * ray_y + to_y[2], to_z[1] * ray_y + to_z[2]
        for u in range(width):  # in three loops, each on numbers of one width, which suits vector instructions
            d = np.float64(row[u])
            z = (z_of_column[u] + z_of_row) * d + shift_z
            inverse = 1 / (z + 1e-8)
            columns[u] = np.rint(((x_of_column[u] + x_of_row) * d + shift_x) * inverse + cx)
            lines[u] = np.rint(((y_of_column[u] + y_of_row) * d + shift_y) * inverse + cy)
            depths[u] = z
        for u in range(width):
            column, line = columns[u], lines[u]
            inside = (column >= _ZERO) & (column < right) & (line >= _ZERO) & (line < bottom)
            lands = inside & (row[u] > _ZERO) & (depths[u] > _ZERO)
            places[u] = np.int32(np.int32(np.int32(line) * stride) + np.int32(column)) if lands else outside
        for u in range(width):
            landed[np.uint32(places[u])] = depths[u]
    return landed[:-1]


@summing_kernel
def _relative_errors(landed: Map, target: Map, errors: Map) -> None:
    """-1 where there is nothing to compare."""
    for i in range(landed.size):
        got, wanted = landed[i], target[i]
        errors[i] = abs(got - wanted) / wanted if (got > _ZERO) & (wanted > _ZERO) else -_ONE


@summing_kernel
def _add_errors(errors: Map, depth: Map, start: np.float32, stop: np.float32, sums: Floats) -> None:
    count = total = _ZERO
    for i in range(depth.size):
        error, true = errors[i], depth[i]
        counts = (error >= _ZERO) & (true >= start) & (true < stop)
        count += np.float32(counts)
        total += error if counts else _ZERO
    sums[0] += count
    sums[1] += total


@kernel
def landing_sums(landed: Map, target: Map, depth: Map, edges: Map) -> Floats:
    """The pixels that were hit and have a target, and their relative error: row 0 for all, then by range of `depth`."""
    sums, errors = np.zeros((edges.size, 2)), np.empty(_CHUNK, np.float32)
    for at in range(0, landed.size, _CHUNK):
        got, wanted, kept = landed[at : at + _CHUNK], target[at : at + _CHUNK], depth[at : at + _CHUNK]
        _relative_errors(got, wanted, errors)
        _add_errors(errors, wanted, _ZERO, np.float32(np.inf), sums[0])
        for k in range(1, edges.size):
            _add_errors(errors, kept, edges[k - 1], edges[k], sums[k])
    return sums
