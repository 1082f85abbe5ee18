"""Whether each point of one depth map has a point of another within a radius.

The F-score needs no nearest neighbour, only any near one. So each query tries its own pixel, then the last hit, and
only then descends a pyramid of bounding boxes over blocks of pixels, together with the rest of its block.
"""

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel

Map = NDArray[np.float32]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
_SIDE = 4


@kernel
def _pyramid(depth: Map, ray_x: Floats, ray_y: Floats) -> tuple[Floats, Ints]:
    """Boxes as (low x, y, z, high x, y, z), and each level's first box, rows and columns. Depth 0 is no point."""
    height, width = depth.shape
    levels = np.zeros((32, 3), np.int64)
    rows, columns, count, total = -(-height // _SIDE), -(-width // _SIDE), 0, 0
    while count == 0 or levels[count - 1, 1] * levels[count - 1, 2] > 1:
        levels[count, 0], levels[count, 1], levels[count, 2] = total, rows, columns
        total, count, rows, columns = total + rows * columns, count + 1, -(-rows // 2), -(-columns // 2)
    boxes = np.empty((total, 6))
    boxes[:, :3], boxes[:, 3:] = np.inf, -np.inf
    for row in range(levels[0, 1]):
        for column in range(levels[0, 2]):
            x0 = y0 = z0 = np.inf
            x1 = y1 = z1 = -np.inf
            for v in range(row * _SIDE, min(row * _SIDE + _SIDE, height)):
                for u in range(column * _SIDE, min(column * _SIDE + _SIDE, width)):
                    z = np.float64(depth[v, u])
                    if z > 0:
                        x, y = ray_x[u] * z, ray_y[v] * z
                        x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
            box = row * levels[0, 2] + column
            boxes[box, 0], boxes[box, 1], boxes[box, 2], boxes[box, 3], boxes[box, 4], boxes[box, 5] = (
                x0,
                y0,
                z0,
                x1,
                y1,
                z1,
            )
    for level in range(1, count):
        for row in range(levels[level - 1, 1]):
            for column in range(levels[level - 1, 2]):
                child = levels[level - 1, 0] + row * levels[level - 1, 2] + column
                parent = levels[level, 0] + row // 2 * levels[level, 2] + column // 2
                for axis in range(3):
                    boxes[parent, axis] = min(boxes[parent, axis], boxes[child, axis])
                    boxes[parent, axis + 3] = max(boxes[parent, axis + 3], boxes[child, axis + 3])
    return boxes, levels[:count]


@kernel
def _gap_squared(boxes: Floats, box: int, low: tuple[float, float, float], high: tuple[float, float, float]) -> float:
    x = max(boxes[box, 0] - high[0], low[0] - boxes[box, 3], 0.0)
    y = max(boxes[box, 1] - high[1], low[1] - boxes[box, 4], 0.0)
    z = max(boxes[box, 2] - high[2], low[2] - boxes[box, 5], 0.0)
    return float(x * x + y * y + z * z)


@kernel
def _drop_near(queries: Floats, count: int, x: float, y: float, z: float, limit: float) -> int:
    """Remove the queries that lie near this point, and return how many are left."""
    for k in range(count - 1, -1, -1):
        if (queries[k, 0] - x) ** 2 + (queries[k, 1] - y) ** 2 + (queries[k, 2] - z) ** 2 < limit:
            count -= 1
            queries[k, 0], queries[k, 1], queries[k, 2] = queries[count, 0], queries[count, 1], queries[count, 2]
    return count


@kernel
def _bounds(queries: Floats, count: int) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    x0 = y0 = z0 = np.inf
    x1 = y1 = z1 = -np.inf
    for k in range(count):
        x, y, z = queries[k, 0], queries[k, 1], queries[k, 2]
        x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
    return (x0, y0, z0), (x1, y1, z1)


@kernel
def count_near(query: Map, target: Map, ray_x: Floats, ray_y: Floats, radius: float) -> int:
    """The points of `query` that are less than `radius` from some point of `target`. Depth 0 is no point."""
    height, width = query.shape
    boxes, levels = _pyramid(target, ray_x, ray_y)
    limit, near = radius * radius, 0
    waiting, queries = np.empty((_SIDE * _SIDE, 3)), np.empty((_SIDE * _SIDE, 3))
    stack, gaps = np.empty((4 * len(levels) + 1, 3), np.int64), np.empty(4 * len(levels) + 1)
    last_hits = np.full((levels[0, 2] + 1, 3), np.inf)  # by column of blocks, so that the one above is known too
    for top in range(0, height, _SIDE):
        for left in range(0, width, _SIDE):
            pending, slot = 0, left // _SIDE + 1
            for v in range(top, min(top + _SIDE, height)):
                for u in range(left, min(left + _SIDE, width)):
                    z = np.float64(query[v, u])
                    if z > 0:
                        near += 1
                        along = (z - target[v, u]) ** 2 * (ray_x[u] ** 2 + ray_y[v] ** 2 + 1)
                        if not (along < limit and target[v, u] > 0):
                            waiting[pending, 0], waiting[pending, 1], waiting[pending, 2] = (
                                ray_x[u] * z,
                                ray_y[v] * z,
                                z,
                            )
                            pending += 1
            pending = _drop_near(waiting, pending, last_hits[slot, 0], last_hits[slot, 1], last_hits[slot, 2], limit)
            before = pending
            pending = _drop_near(
                waiting, pending, last_hits[slot - 1, 0], last_hits[slot - 1, 1], last_hits[slot - 1, 2], limit
            )
            if pending < before:
                for axis in range(3):
                    last_hits[slot, axis] = last_hits[slot - 1, axis]
            while pending:
                # Queries at one depth go together. A block across an edge would have a box that prunes nothing.
                count, depth = 0, waiting[0, 2]
                for k in range(pending - 1, -1, -1):
                    if abs(waiting[k, 2] - depth) <= radius / 2:
                        pending -= 1
                        for axis in range(3):
                            queries[count, axis], waiting[k, axis] = waiting[k, axis], waiting[pending, axis]
                        count += 1
                low, high = _bounds(queries, count)
                size = 1
                stack[0, 0], stack[0, 1], stack[0, 2] = len(levels) - 1, 0, 0
                while size and count:
                    size -= 1
                    level, row, column = stack[size, 0], stack[size, 1], stack[size, 2]
                    if level:
                        first = size
                        for r in range(2 * row, min(2 * row + 2, levels[level - 1, 1])):
                            for c in range(2 * column, min(2 * column + 2, levels[level - 1, 2])):
                                gap = _gap_squared(
                                    boxes, levels[level - 1, 0] + r * levels[level - 1, 2] + c, low, high
                                )
                                if gap < limit:
                                    stack[size, 0], stack[size, 1], stack[size, 2], gaps[size] = level - 1, r, c, gap
                                    if size > first and gap > gaps[size - 1]:  # the nearest stays on top
                                        stack[size, 1], stack[size, 2], gaps[size] = (
                                            stack[size - 1, 1],
                                            stack[size - 1, 2],
                                            gaps[size - 1],
                                        )
                                        stack[size - 1, 1], stack[size - 1, 2], gaps[size - 1] = r, c, gap
                                    size += 1
                        continue
                    before = count
                    for v in range(row * _SIDE, min(row * _SIDE + _SIDE, height)):
                        for u in range(column * _SIDE, min(column * _SIDE + _SIDE, width)):
                            z = np.float64(target[v, u])
                            x, y = ray_x[u] * z, ray_y[v] * z
                            dx, dy = max(low[0] - x, x - high[0], 0.0), max(low[1] - y, y - high[1], 0.0)
                            dz = max(low[2] - z, z - high[2], 0.0)
                            if z > 0 and dx * dx + dy * dy + dz * dz < limit:
                                left_over = _drop_near(queries, count, x, y, z, limit)
                                if left_over < count:
                                    count, last_hits[slot, 0], last_hits[slot, 1], last_hits[slot, 2] = (
                                        left_over,
                                        x,
                                        y,
                                        z,
                                    )
                    if count < before:
                        low, high = _bounds(queries, count)
                near -= count
    return near
