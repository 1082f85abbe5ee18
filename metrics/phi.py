"""Φ (from RPX): 1 minus the effect size of the phase. 1 means that the phase makes no difference.

Every function takes `z`, the result of `standardised`, whose axes are [scene, phase, metric].
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plumbench.errors import PlumbenchError

Array = NDArray[np.float64]
_ROUNDING = 1e-12
_NO_EFFECT = 1e-12  # z has unit variance, so real effects are far larger
_LABELS = ((0.99, "negligible"), (0.94, "small"), (0.86, "medium"))


class UndefinedError(PlumbenchError):
    """The data does not determine a figure. The message is the reason that reports give beside its null."""


def standardised(cube: Array) -> Array:
    """Each metric over all cells. A constant one becomes 0."""
    centred, deviation = cube - cube.mean(axis=(0, 1)), cube.std(axis=(0, 1))
    varies = deviation > _ROUNDING * np.abs(cube).max(axis=(0, 1))
    return np.asarray(np.divide(centred, deviation, out=np.zeros_like(centred), where=varies))


def interpretation(phi: float) -> str:
    """How large the phase's effect is."""
    return next((label for least, label in _LABELS if phi > least), "large")


def scatter(vectors: Array) -> Array:
    flat = vectors.reshape(-1, vectors.shape[-1])
    return flat.T @ flat


def phase_scatter(z: Array) -> Array:
    return len(z) * scatter(z.mean(axis=0) - z.mean(axis=(0, 1)))


def _paired_error(z: Array) -> Array:
    within_scene = z - z.mean(axis=1, keepdims=True)
    return scatter(within_scene - within_scene.mean(axis=0))


def _is_regular(matrix: Array) -> bool:
    spectrum = np.linalg.eigvalsh(matrix)
    return bool(spectrum[0] > _ROUNDING * max(spectrum[-1], 1.0))


def informative_metrics(z: Array) -> list[int]:
    """Those whose change between phases is not 0 and does not follow from earlier ones. The others add nothing to Φ."""
    scenes, phases, metrics = z.shape
    kept: list[int] = []
    if scenes * (phases - 1) > metrics:  # with fewer, some follow from others for lack of data alone
        change = scatter(z - z.mean(axis=1, keepdims=True))
        for index in range(metrics):
            kept += [index] * _is_regular(change[np.ix_([*kept, index], [*kept, index])])
    return kept or list(range(metrics))


def f_tail(f_value: float, df1: float, df2: float) -> float:
    """The F distribution's upper tail. Written out, as importing scipy.special would slow every run with phases."""
    return _incomplete_beta(df2 / 2, df1 / 2, df2 / (df2 + df1 * f_value))


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised function, by its hypergeometric series from the side on which that converges faster."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    mirrored = x > (a + 1) / (a + b + 2)
    a, b, x = (b, a, 1 - x) if mirrored else (a, b, x)
    total, term, n = 0.0, 1.0, 0
    while term > 1e-17 * total:
        total, term, n = total + term, term * x * (a + b + n) / (a + 1 + n), n + 1
    log_factor = a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b)
    return 1 - math.exp(log_factor) * total if mirrored else math.exp(log_factor) * total


def rao_t(metrics: int, q: int) -> float:
    denominator = metrics**2 + q**2 - 5
    return math.sqrt((metrics**2 * q**2 - 4) / denominator) if denominator > 0 else 1.0


def manova(effect: Array, error: Array, q: int, df2: float) -> dict[str, Any]:
    """Wilks' and Pillai's effect sizes and Rao's F, from the scatter of an effect with `q` degrees of freedom."""
    metrics = len(effect)
    wilks, pillai = 1.0, 0.0
    if np.trace(effect) > _NO_EFFECT:
        if not _is_regular(error):
            raise UndefinedError("there are too few scenes, or they do not vary enough")
        wilks = min(1.0, math.exp(np.linalg.slogdet(error)[1] - np.linalg.slogdet(effect + error)[1]))
        pillai = float(np.trace(np.linalg.solve(effect + error, effect)))
    s, df1 = min(metrics, q), metrics * q
    f_value = (wilks ** (-1 / rao_t(metrics, q)) - 1) * df2 / df1
    phi_wilks, phi_pillai = wilks ** (1 / s), 1 - pillai / s
    return {
        "phi_wilks": phi_wilks,
        "phi_pillai": phi_pillai,
        "p_value": f_tail(f_value, df1, df2),
        "wilks_lambda": wilks,
        "pillai_trace": pillai,
        "rao_f": f_value,
        "df1": df1,
        "df2": df2,
        "partial_eta_squared": 1 - phi_wilks,
        "pillai_minus_wilks_phi": phi_pillai - phi_wilks,
    }


def _paired_manova(effect: Array, error: Array, q: int, error_df: int) -> dict[str, Any]:
    metrics = len(effect)
    df2 = rao_t(metrics, q) * (error_df - (metrics - q + 1) / 2) - (metrics * q - 2) / 2
    if df2 <= 0 or error_df < metrics:
        raise UndefinedError(f"there are too few scenes for {metrics} metric{'s' * (metrics > 1)}")
    return manova(effect, error, q, df2)


def paired_phi(z: Array) -> dict[str, Any]:
    """Each scene is compared with itself, so differences between scenes cannot hide the phase's effect."""
    q = z.shape[1] - 1
    return _paired_manova(phase_scatter(z), _paired_error(z), q, (len(z) - 1) * q)


def phase_by_tier(z: Array, tiers: Sequence[str]) -> dict[str, Any]:
    """Whether the phase's effect differs between tiers. `tiers` has each scene's."""
    parts = [z[np.equal(tiers, tier)] for tier in sorted(set(tiers))]
    error = np.sum([_paired_error(part) for part in parts], axis=0)
    steps = z.shape[1] - 1
    return _paired_manova(_paired_error(z) - error, error, (len(parts) - 1) * steps, (len(z) - len(parts)) * steps)


def transition(z: Array, before: int, after: int) -> dict[str, Any]:
    """Hotelling's paired test of two phases."""
    scenes, _, metrics = z.shape
    test = paired_phi(z[:, [before, after]])  # with two phases, Rao's F is exactly Hotelling's
    return {
        "phi": test["wilks_lambda"],
        "wilks_lambda": test["wilks_lambda"],
        "hotelling_t_squared": (scenes - 1) * (1 / test["wilks_lambda"] - 1),
        "f_value": test["rao_f"],
        "df1": metrics,
        "df2": scenes - metrics,
        "p_value_raw": test["p_value"],
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for several tests, in the order given."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)).clip(max=1)
    return [float(p_value) for p_value in corrected]
