"""`--limit`: a few samples that stand for the whole split."""

import itertools
from collections.abc import Sequence

from plumbench.contracts import Sample, cell_of

SHORTEST_BLOCK = 5
LONGEST_BLOCK = 25


def spread(samples: Sequence[Sample], limit: int) -> list[int]:
    """The positions of `limit` samples: blocks of consecutive ones, spread over scenes and phases."""
    if limit >= len(samples):
        return list(range(len(samples)))
    cells = [list(group) for _, group in itertools.groupby(range(len(samples)), lambda i: cell_of(samples[i].tags))]
    block = 1 if samples[0].frames else SHORTEST_BLOCK
    wanted_cells = min(len(cells), max(1, limit // block))
    ranked = _ranked(cells, [samples[cell[0]].tags.get("scene") for cell in cells], wanted_cells)
    room = list(itertools.accumulate(map(len, ranked)))
    chosen = ranked[: max(wanted_cells, next(count for count, total in enumerate(room, 1) if total >= limit))]
    positions: list[int] = []
    # Short cells go first, so that longer ones make up what they lack.
    for left, cell in zip(range(len(chosen), 0, -1), sorted(chosen, key=len), strict=True):
        positions += _blocks(cell, min(len(cell), (limit - len(positions)) // left))
    return sorted(positions)


def _ranked(cells: list[list[int]], scenes: list[str | None], wanted: int) -> list[list[int]]:
    """Evenly spaced scenes first, each starting at another phase."""
    by_scene: dict[str | None, list[list[int]]] = {}
    for scene, cell in zip(scenes, cells, strict=True):
        by_scene.setdefault(scene, []).append(cell)
    groups = list(by_scene.values())
    count = min(wanted, len(groups))
    order = dict.fromkeys([*((2 * k + 1) * len(groups) // (2 * count) for k in range(count)), *range(len(groups))])
    turned = [
        groups[index][rank % len(groups[index]) :] + groups[index][: rank % len(groups[index])]
        for rank, index in enumerate(order)
    ]
    return [cell for layer in itertools.zip_longest(*turned) for cell in layer if cell]


def _blocks(cell: list[int], quota: int) -> list[int]:
    count = -(-quota // LONGEST_BLOCK)
    spare = len(cell) - quota
    # Each block is shifted by its share of what is left out.
    return [cell[k + spare * (2 * (k * count // quota) + 1) // (2 * count)] for k in range(quota)]
