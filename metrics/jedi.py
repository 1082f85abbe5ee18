"""JEDI (from RPX): several metrics as one score from 0 to 1, each placed between frozen bounds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plumbench.errors import ConfigError, DataError, suggest

Bounds = Mapping[str, tuple[float, float]]


def _by_range(*keys: str) -> list[str]:
    return [f"{key}_{name}" for key in keys for name in ("near", "mid", "far")]


_WINDOWS = {
    (0.0, 0.1): ["tgm", "tgse", "tae", "opw", *_by_range("tgm", "tgse", "tae")],
    (0.0, 0.5): ["absrel", "rmselog", "chamfer_l1"],
    (0.0, 1.0): _by_range("absrel", "rmse"),
    (0.0, 2.0): ["rmse"],
    (0.0, 25.0): ["silog"],
    (0.0, 45.0): ["normal_mae"],
    (0.0, 100.0): ["idsw"],  # RPX files it under "id_sw", which its own tracking task never emits
    (1.0, 0.0): [
        *("delta1", "delta2", "delta3", *_by_range("delta1"), "fscore_5cm", "normal_acc1125", "boundary_f1"),
        *("tcc", "tmc", "ap50", "ap75", "map", "ar", "mota", "idf1", "hota", "fuzzy_acc", "exact_match"),
        *("auc_5deg", "auc_10deg", "auc_20deg", "metric_auc"),
    ],
}
BOUNDS: Bounds = {key: window for window, keys in _WINDOWS.items() for key in keys}
"""(best, worst) by metric key."""


def cell_jedi(values: Mapping[str, float], epsilon: float = 0.0, bounds: Bounds = BOUNDS) -> dict[str, Any]:
    """The geometric mean of the metrics' desirabilities, each clipped to [epsilon, 1]."""
    shares = {}
    for key, value in values.items():
        if key not in bounds:
            raise ConfigError(f'JEDI has no bounds for "{key}".', suggest(key, bounds))
        if not math.isfinite(value):
            raise DataError(f'JEDI needs a finite "{key}", got {value}.')
        best, worst = bounds[key]
        shares[key] = (float(value) - worst) / (best - worst)
    individual = {key: min(1.0, max(epsilon, share)) for key, share in shares.items()}
    return {
        "jedi": math.prod(individual.values()) ** (1 / len(individual)),
        "individual": individual,
        "out_of_bounds": [key for key, share in shares.items() if not 0 <= share <= 1],
        "epsilon": epsilon,
    }


def jedi_of_cells(cube: NDArray[np.float64], phases: list[str], keys: list[str]) -> dict[str, Any]:
    """`cube` is [scene, phase, metric]. A cell with an undefined metric scores 0: to drop it could raise the score."""
    scores, outside = np.zeros(cube.shape[:2]), 0
    defined = np.isfinite(cube).all(axis=2)
    for scene, phase in np.argwhere(defined):
        cell = cell_jedi(dict(zip(keys, cube[scene, phase].tolist(), strict=True)))
        scores[scene, phase] = cell["jedi"]
        outside += len(cell["out_of_bounds"])
    per_phase = dict(zip(phases, scores.mean(axis=0).tolist(), strict=True))
    return {
        "jedi": float(scores.mean()),
        "j_min": min(per_phase.values()),
        "per_phase": per_phase,
        "n_cells": scores.size,
        "n_out_of_bounds": outside,
        "n_undefined": int(np.count_nonzero(~defined)),
    }


def jedi_of_means(means: Mapping[str, float], epsilon: float, bounds: Bounds) -> dict[str, Any]:
    """The form of RPX's paper analysis. Averaging first hides bad cells, so no report uses it."""
    return {
        "score": cell_jedi(means, epsilon, bounds)["jedi"],
        "desirabilities": cell_jedi(means, 0.0, bounds)["individual"],
    }
