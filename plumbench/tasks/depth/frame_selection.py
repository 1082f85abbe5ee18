"""Which frames of a clip a budget keeps."""

import numpy as np
from numpy.typing import NDArray


def evenly_spaced(frames: int, budget: int) -> list[int]:
    return [round(k * ((frames - 1) / (budget - 1))) for k in range(budget)]


def farthest_apart(positions: NDArray[np.float64], budget: int) -> list[int]:
    """From frame 0, repeatedly the camera that is farthest from all those kept."""
    kept, distances = [0], np.full(len(positions), np.inf)
    while len(kept) < budget:
        distances = np.fmin(distances, np.linalg.norm(positions - positions[kept[-1]], axis=1))
        distances[kept[-1]] = -1
        kept.append(int(distances.argmax()))
    return sorted(kept)
