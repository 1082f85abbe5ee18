"""Single passes over two consecutive predictions. The second is read turned by `angle` about its centre."""

import math

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel, summing_kernel

Map = NDArray[np.float32]
Labels = NDArray[np.int32]
_ZERO, _INFINITY = np.float32(0), np.float32(np.inf)
_INFINITY_BITS = np.int32(0x7F800000)


@summing_kernel
def _compare_row(
    before: Map, bits: Labels, after: Map, low: np.float32, high: np.float32
) -> tuple[int, float, int, int]:
    # Positive floats sort as their bits do, and only integer extremes compile to vector instructions.
    count, change, least, most = _ZERO, _ZERO, _INFINITY_BITS, np.int32(0)
    for i in range(before.size):
        valid = (before[i] > _ZERO) & (before[i] < _INFINITY) & (after[i] > _ZERO) & (after[i] < _INFINITY)
        count += np.float32(valid)
        change += abs(before[i] - after[i]) if valid else _ZERO
        ranged = valid & (before[i] > low) & (before[i] < high)
        least = min(least, bits[i] if ranged else _INFINITY_BITS)
        most = max(most, bits[i] if ranged else np.int32(0))
    return int(count), float(change), int(least), int(most)


@kernel
def extremes_between(depth: Map, low: np.float32, high: np.float32) -> Map:
    """The least and the most of a flat map's values between two limits of 0 or more."""
    bits, least, most = depth.view(np.int32), _INFINITY_BITS, np.int32(0)
    for i in range(depth.size):
        ranged = (depth[i] > low) & (depth[i] < high)
        least = min(least, bits[i] if ranged else _INFINITY_BITS)
        most = max(most, bits[i] if ranged else np.int32(0))
    return np.array([least, most], np.int32).view(np.float32)


@summing_kernel
def _turned_row(after: Map, y: int, cos: float, sin: float, row: Map) -> None:
    """Bilinear, and 0 wherever one of the four pixels is outside or has no depth."""
    height, width = after.shape
    flat, one = after.reshape(-1), np.uint64(1)
    x = 0
    while x < width:
        source_x = width / 2 + (x - width / 2) * cos - (y - height / 2) * sin
        source_y = height / 2 + (x - width / 2) * sin + (y - height / 2) * cos
        left, top = math.floor(source_x), math.floor(source_y)
        right_share, lower_share = source_x - left, source_y - top
        # Under a small roll, long stretches read consecutive pixels of the same two rows.
        room = min(right_share / (1 - cos + 1e-12), (1 - lower_share if sin > 0 else lower_share) / (abs(sin) + 1e-12))
        length = int(min(room + 1, width - x))
        inside = 0 <= top < height - 1 and 0 <= left < width - 1
        if inside or left < 0:
            length = min(length, width - 1 - left if inside else -left)
        start, upper, lower = np.uint64(x), np.uint64(top * width + left), np.uint64((top + 1) * width + left)
        if inside:
            for i in range(np.uint64(length)):
                u = np.float32(right_share) + np.float32(np.int32(i)) * np.float32(cos - 1)
                v = np.float32(lower_share) + np.float32(np.int32(i)) * np.float32(sin)
                a, b, c, d = flat[upper + i], flat[upper + i + one], flat[lower + i], flat[lower + i + one]
                above, below = a + u * (b - a), c + u * (d - c)
                known = (a > _ZERO) & (b > _ZERO) & (c > _ZERO) & (d > _ZERO)
                row[start + i] = above + v * (below - above) if known else _ZERO
        else:
            for i in range(np.uint64(length)):
                row[start + i] = _ZERO
        x += length


@kernel
def depth_change(before: Map, after: Map, angle: float, low: np.float32, high: np.float32) -> tuple[int, float, float]:
    """Where both are finite and above 0: the pixels, their summed change, and the range of `before` within limits."""
    bits, row = before.view(np.int32), np.empty(before.shape[1], np.float32)
    count, change, extremes = 0, 0.0, np.array([_INFINITY_BITS, 0], np.int32)
    for y in range(before.shape[0]):
        if angle:
            _turned_row(after, y, math.cos(angle), math.sin(angle), row)
        pixels, total, least, most = _compare_row(before[y], bits[y], row if angle else after[y], low, high)
        count, change = count + pixels, change + total
        extremes[0], extremes[1] = min(extremes[0], least), max(extremes[1], most)
    depths = extremes.view(np.float32)
    return count, change, depths[1] - depths[0]


@kernel
def label_runs(before: Labels, after: Labels, angle: float) -> Labels:
    """Rows of (label before, label after, pixels), one for each stretch of a row. Outside `after`, the label is -1."""
    height, width = before.shape
    cos, sin = math.cos(angle), math.sin(angle)
    runs, count = np.empty((before.size, 3), np.int32), 0
    for y in range(height):
        # The added half makes truncation round to the nearest pixel.
        first_x = width / 2 * (1 - cos) - (y - height / 2) * sin + 0.5
        first_y = height / 2 - width / 2 * sin + (y - height / 2) * cos + 0.5
        last_own = last_other = start = 0
        for x in range(width):
            own, other = before[y, x], after[y, x]
            if angle:
                source_x, source_y = first_x + x * cos, first_y + x * sin
                inside = 0 <= source_x < width and 0 <= source_y < height
                other = after[int(source_y), int(source_x)] if inside else -1
            if x and (own != last_own or other != last_other):
                runs[count, 0], runs[count, 1], runs[count, 2] = last_own, last_other, x - start
                count, start = count + 1, x
            last_own, last_other = own, other
        runs[count, 0], runs[count, 1], runs[count, 2] = last_own, last_other, width - start
        count += 1
    return runs[:count]
