"""How much masks share: pixels, and boundary pixels. Masks are runs, as in mask_runs.py."""

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel
from plumbench.metrics.kernels.matching import overlap

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bits = NDArray[np.uint64]

_ONE, _TOP, _ALL = np.uint64(1), np.uint64(63), ~np.uint64(0)


@kernel
def extents_of(runs: Ints, offsets: Ints, height: int) -> tuple[Ints, Floats]:
    """Each mask's tight box (all 0 for an empty one) and area."""
    boxes, areas = np.zeros((len(offsets) - 1, 4), np.int64), np.zeros(len(offsets) - 1)
    for mask in range(len(areas)):
        own = runs[offsets[mask] : offsets[mask + 1]]
        if not len(own):
            continue
        column_start, top, bottom, area = own[0, 0] // height * height, height, 0, 0
        for run in range(len(own)):
            start, stop = own[run, 0], own[run, 1]
            while start >= column_start + height:
                column_start += height
            top, bottom, area = min(top, start - column_start), max(bottom, stop - column_start), area + stop - start
        boxes[mask, 0], boxes[mask, 2] = own[0, 0] // height, (own[-1, 1] - 1) // height + 1
        boxes[mask, 1], boxes[mask, 3] = (0, height) if bottom > height else (top, bottom)  # a run went on to the next
        areas[mask] = area
    return boxes, areas


@kernel
def _shared(a: Ints, b: Ints) -> int:
    i = j = shared = 0
    while i < len(a) and a[np.uintp(i), 1] <= b[0, 0]:
        i += 1
    while j < len(b) and b[np.uintp(j), 1] <= a[0, 0]:
        j += 1
    while i < len(a) and j < len(b):
        a_stop, b_stop = a[np.uintp(i), 1], b[np.uintp(j), 1]
        shared += max(min(a_stop, b_stop) - max(a[np.uintp(i), 0], b[np.uintp(j), 0]), 0)
        i += a_stop <= b_stop
        j += b_stop <= a_stop
    return int(shared)


@kernel
def shared_pixels(
    runs: Ints, offsets: Ints, boxes: Ints, other_runs: Ints, other_offsets: Ints, other_boxes: Ints
) -> Floats:
    shared = np.zeros((len(boxes), len(other_boxes)))
    for i in range(len(boxes)):
        for j in range(len(other_boxes)):
            a, b = boxes[i], other_boxes[j]
            if min(a[2], b[2]) > max(a[0], b[0]) and min(a[3], b[3]) > max(a[1], b[1]):
                shared[i, j] = _shared(
                    runs[offsets[i] : offsets[i + 1]], other_runs[other_offsets[j] : other_offsets[j + 1]]
                )
    return shared


@kernel
def mask_overlaps(shared: Floats, areas: Floats, true_areas: Floats, crowd: NDArray[np.bool_]) -> Floats:
    overlaps = np.empty_like(shared)
    for i in range(len(areas)):
        for j in range(len(crowd)):
            overlaps[i, j] = overlap(shared[i, j], areas[i], true_areas[j], crowd[j])
    return overlaps


@kernel
def _ones(bits: Bits) -> int:
    """The compiler turns this sum of bit fields into the processor's own count."""
    total = np.uint64(0)
    for word in bits.ravel():
        word -= (word >> _ONE) & np.uint64(0x5555555555555555)
        word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
        word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        total += (word * np.uint64(0x0101010101010101)) >> np.uint64(56)
    return int(total)


@kernel
def _boundary(runs: Ints, x1: int, y1: int, x2: int, y2: int, height: int, width: int) -> Bits:
    """The pixels that differ from their right, lower or lower-right neighbour, in a window around the mask.

    Element [w, x] holds 64 rows of column x1 + x, from row y1 + 64 * w.
    """
    x1, y1 = max(x1 - 1, 0), max(y1 - 1, 0)
    words, columns = (y2 - y1) // 64 + 1, x2 - x1
    mask = np.zeros((words + 1, columns + 1), np.uint64)
    x, column_start = 0, x1 * height
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        while start < stop:
            while start >= column_start + height:
                x, column_start = x + 1, column_start + height
            end = min(stop, column_start + height)
            # Flip the rest of the word at both ends of the run; the words below follow from their neighbours.
            for row in (start - column_start - y1, end - column_start - y1):
                mask[np.uintp(row >> 6), np.uintp(x)] ^= _ALL << np.uint64(row & 63)
            start = end
    for word in range(1, words):
        for x in range(columns):
            mask[word, x] ^= np.uint64(0) - (mask[word - 1, x] >> _TOP)
    boundary = np.empty((words, columns), np.uint64)
    for word in range(words):
        here, below = mask[word], mask[word + 1]
        rows = height - 1 - y1 - 64 * word  # those that have a row below them
        compared = _ALL if rows >= 64 else (_ONE << np.uint64(max(rows, 0))) - _ONE
        for x in range(columns):
            down = here[x] ^ (here[x] >> _ONE | below[x] << _TOP)
            diagonal = here[x] ^ (here[x + 1] >> _ONE | below[x + 1] << _TOP)
            boundary[word, x] = (here[x] ^ here[x + 1]) | ((down | diagonal) & compared)
        if x2 == width:
            last = columns - 1
            boundary[word, last] = (here[last] ^ (here[last] >> _ONE | below[last] << _TOP)) & compared
    return boundary


@kernel
def boundary_sizes(runs: Ints, offsets: Ints, boxes: Ints, height: int, width: int) -> Ints:
    sizes = np.zeros(len(boxes), np.int64)
    for mask in range(len(boxes)):
        x1, y1, x2, y2 = boxes[mask]
        if x2:
            sizes[mask] = _ones(_boundary(runs[offsets[mask] : offsets[mask + 1]], x1, y1, x2, y2, height, width))
    return sizes


@kernel
def _near(bits: Bits, other: Bits, radius: int) -> int:
    """How many of `bits` have one of `other` within a disk."""
    words, columns = other.shape
    tall, grown, reached = other.copy(), np.empty_like(other), np.zeros_like(other)
    half_height = 0
    for dx in range(radius, -1, -1):
        while (half_height + 1) ** 2 + dx**2 <= radius**2:
            half_height += 1
            for word in range(words):
                for x in range(columns):
                    above = tall[word - 1, x] >> _TOP if word else np.uint64(0)
                    below = tall[word + 1, x] << _TOP if word + 1 < words else np.uint64(0)
                    grown[word, x] = tall[word, x] | tall[word, x] << _ONE | tall[word, x] >> _ONE | above | below
            tall, grown = grown, tall
        for word in range(words):
            for x in range(columns - dx):
                reached[word, x] |= tall[word, np.uintp(x + dx)]
            for x in range(columns - dx):
                reached[word, np.uintp(x + dx)] |= tall[word, x]
    return _ones(bits & reached)


@kernel
def boundary_matches(
    runs: Ints,
    offsets: Ints,
    boxes: Ints,
    other_runs: Ints,
    other_offsets: Ints,
    other_boxes: Ints,
    pairs: Ints,
    height: int,
    width: int,
    radius: int,
) -> tuple[int, int]:
    """Over the pairs (2, N): the boundary pixels of each side that lie within `radius` of the other's."""
    own = others = 0
    for i, j in zip(pairs[0], pairs[1]):  # noqa: B905 - numba's zip takes no keyword
        a, b = boxes[i], other_boxes[j]
        if a[2] and b[2]:
            x1, y1, x2, y2 = min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
            first = _boundary(runs[offsets[i] : offsets[i + 1]], x1, y1, x2, y2, height, width)
            second = _boundary(other_runs[other_offsets[j] : other_offsets[j + 1]], x1, y1, x2, y2, height, width)
            own += _near(first, second, radius)
            others += _near(second, first, radius)
    return own, others
