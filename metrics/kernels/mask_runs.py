"""Masks as runs: rows [start, stop) of pixel numbers, counted down each column in turn, as COCO does.

Several masks share one array of runs; mask k has the rows from `offsets[k]` to `offsets[k + 1]`.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plumbench.metrics.kernels.compiling import kernel

Ints = NDArray[np.int64]
Text = NDArray[np.uint8]

# COCO's text has 5 bits of a signed number per character, lowest first, and a bit that says that more follow.
# From the fourth on, each length is written as its difference from the length two before.
_ZERO, _MORE, _SIGN, _DIGIT = 48, 32, 16, 31
_FINE = 5  # COCO snaps a polygon's outline to a grid this many times finer than the pixels
_STRIP = 32


@kernel
def runs_of_text(text: Text, ends: Ints, pixels: int) -> tuple[Ints, Ints, int]:
    """Decode texts that end at `ends`. The last value is the first that does not cover `pixels` pixels, or -1."""
    runs = np.empty((len(text) // 2 + 1, 2), np.int64)
    offsets = np.zeros(len(ends) + 1, np.int64)
    count = begin = 0
    for mask, end in enumerate(ends):
        position = lengths = value = shift = last = before_last = 0
        for character in text[begin:end]:
            code = int(character) - _ZERO
            if not 0 <= code < 64 or shift > 35:
                return runs, offsets, mask
            value |= (code & _DIGIT) << shift
            shift += 5
            if code & _MORE:
                continue
            value += (before_last if lengths > 2 else 0) - ((code & _SIGN) << (shift - 4))
            if not 0 <= value <= pixels:
                return runs, offsets, mask
            if lengths & 1 and value:
                runs[count, 0], runs[count, 1] = position, position + value
                count += 1
            position += value
            before_last, last, value, shift = last, value, 0, 0
            lengths += 1
        if shift or position != pixels:
            return runs, offsets, mask
        offsets[mask + 1], begin = count, end
    return runs[:count], offsets, -1


@kernel
def text_of_lengths(lengths: Ints) -> Text:
    """Encode the alternating lengths of background and object."""
    text = np.empty(13 * len(lengths), np.uint8)
    size = 0
    for index, length in enumerate(lengths):
        value, more = length - (lengths[index - 2] if index > 2 else 0), True
        while more:
            digit = value & _DIGIT
            value >>= 5
            more = value != (-1 if digit & _SIGN else 0)
            text[size] = _ZERO + digit + _MORE * more
            size += 1
    return text[:size]


@kernel
def _changed_strips(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Which stretches of a row differ from the row above. This loop vectorises, and spares most pixels the next."""
    height, width = labels.shape
    changed = np.ones((height, -(-width // _STRIP)), np.bool_)
    for y in range(1, height):
        row, above = labels[y], labels[y - 1]
        for strip in range(width // _STRIP):
            differs = False
            for step in range(_STRIP):
                x = np.uintp(strip * _STRIP + step)
                differs |= row[x] != above[x]
            changed[y, strip] = differs
    return changed


@kernel
def runs_of_labels(labels: NDArray[Any], highest: int) -> tuple[Ints, Ints]:
    """The runs of each label from 1 to `highest`. Rows are read in memory order; columns would miss the cache."""
    height, width = labels.shape
    changed = _changed_strips(labels)
    tops = np.empty((width, height + 1), np.int32)
    counts = np.zeros(width, np.int64)
    offsets = np.zeros(highest + 2, np.int64)
    for y in range(height):
        for strip in range(changed.shape[1]):
            if changed[y, strip]:
                for x in range(strip * _STRIP, min(strip * _STRIP + _STRIP, width)):
                    if y == 0 or labels[y, x] != labels[y - 1, x]:
                        tops[x, counts[x]] = y
                        counts[x] += 1
                        if labels[y, x] > 0:
                            offsets[labels[y, x] + 1] += 1
    offsets = np.cumsum(offsets)  # offsets[label] is where its runs begin and, once they are filled in, end
    runs = np.empty((offsets[-1], 2), np.int64)
    for x in range(width):
        tops[x, counts[x]] = height
        for k in range(counts[x]):
            label = labels[tops[x, k], x]
            if label > 0:
                runs[offsets[label], 0] = x * height + tops[x, k]
                runs[offsets[label], 1] = x * height + tops[x, k + 1]
                offsets[label] += 1
    return runs, offsets[:-1]


@kernel
def paint(runs: Ints, offsets: Ints, order: Ints, pixels: int) -> NDArray[np.int32]:
    """Mask k as label k + 1, column after column. Those later in `order` lie on top."""
    labels = np.zeros(pixels, np.int32)
    for mask in order:
        for run in range(offsets[mask], offsets[mask + 1]):
            labels[runs[run, 0] : runs[run, 1]] = mask + 1
    return labels


@kernel
def _fine_row_of_crossing(x1: int, y1: int, x2: int, y2: int, left: int) -> int:
    """Where a snapped edge steps between the fine columns `left` and `left + 1`."""
    if abs(x2 - x1) >= abs(y2 - y1):
        if x1 > x2:
            x1, y1, x2, y2 = x2, y2, x1, y1
        slope = (y2 - y1) / (x2 - x1)
        return min(int(y1 + slope * (left - x1) + 0.5), int(y1 + slope * (left + 1 - x1) + 0.5))
    if y1 > y2:
        x1, y1, x2, y2 = x2, y2, x1, y1
    slope = (x2 - x1) / (y2 - y1)
    before, after = 0, y2 - y1
    while after - before > 1:
        middle = (before + after) // 2
        if (int(x1 + slope * middle + 0.5) > left) == (x1 > left):
            before = middle
        else:
            after = middle
    return y1 + before


@kernel
def _runs_of_polygon(xy: NDArray[np.float64], height: int, width: int) -> Ints:
    """The pixels that pycocotools fills: down each column's centre line, every crossing of the outline toggles."""
    fine = np.empty((len(xy) // 2, 2), np.int64)
    columns = np.empty(len(fine), np.int64)  # for each corner, the first centre line to its right
    for k in range(len(fine)):
        fine[k, 0], fine[k, 1] = int(xy[2 * k] * _FINE + 0.5), int(xy[2 * k + 1] * _FINE + 0.5)
        columns[k] = min(max((fine[k, 0] + _FINE // 2) // _FINE, 0), width)
    tally = np.zeros(width + 1, np.int64)
    for k in range(len(fine)):
        for x in range(min(columns[k - 1], columns[k]), max(columns[k - 1], columns[k])):
            tally[x + 1] += 1
            if tally[x + 1] > 1000:
                raise ValueError("a polygon crosses one column of pixels more than 1,000 times")
    filled = np.cumsum(tally)
    toggles = np.full(filled[-1], -1, np.int64)
    for k in range(len(fine)):
        for x in range(min(columns[k - 1], columns[k]), max(columns[k - 1], columns[k])):
            row = _fine_row_of_crossing(fine[k - 1, 0], fine[k - 1, 1], fine[k, 0], fine[k, 1], _FINE * x + _FINE // 2)
            toggle = x * height + min(max(math.ceil((row + 0.5) / _FINE - 0.5), 0), height)
            place = filled[x]
            while place and toggles[place - 1] > toggle:
                toggles[place] = toggles[place - 1]  # an insertion sort within the column, which has few crossings
                place -= 1
            toggles[place] = toggle
            filled[x] += 1
    return toggles.reshape(-1, 2)


@kernel
def united(a: Ints, b: Ints) -> Ints:
    """The union of two lists of runs that rise by their start. No run of it is empty, or touches the next."""
    union = np.empty((len(a) + len(b), 2), np.int64)
    i = count = 0
    for taken in range(len(union)):
        j = taken - i
        from_a = j == len(b) or (i < len(a) and a[i, 0] <= b[j, 0])
        start, stop = (a[i, 0], a[i, 1]) if from_a else (b[j, 0], b[j, 1])
        i += from_a
        if count and start <= union[count - 1, 1]:
            union[count - 1, 1] = max(union[count - 1, 1], stop)
        elif stop > start:
            union[count, 0], union[count, 1] = start, stop
            count += 1
    return union[:count]


@kernel
def runs_of_polygons(xy: NDArray[np.float64], starts: Ints, firsts: Ints, height: int, width: int) -> list[Ints]:
    """Each mask's runs. Polygon p has the numbers from `starts[p]`, and mask k the polygons from `firsts[k]`."""
    masks = []
    for mask in range(len(firsts) - 1):
        runs = np.empty((0, 2), np.int64)
        for polygon in range(firsts[mask], firsts[mask + 1]):
            runs = united(runs, _runs_of_polygon(xy[starts[polygon] : starts[polygon + 1]], height, width))
        masks.append(runs)
    return masks
