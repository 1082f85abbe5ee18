"""Φ as RPX's calculator command gives it, for setting beside published figures.

It leaves the differences between scenes in the error term, which hides the phase's effect. Prefer `phi.paired_phi`.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from plumbench.metrics.phi import Array, UndefinedError, manova, phase_scatter, rao_t, scatter

_WORST_CONDITION = 1000


def _calculator_manova(effect: Array, error: Array, q: int, scenes: int) -> dict[str, Any]:
    length = len(effect)
    df2 = round(rao_t(length, q) * (scenes - 1 - (length + q + 1) / 2) - (length * q - 2) / 2)
    return manova(effect, error, q, df2 if df2 > 0 else length * q)


def calculator_phi(z: Array) -> dict[str, Any]:
    scenes, phases, metrics = z.shape
    error = scatter(z - z.mean(axis=0))
    if scenes <= metrics:
        raise UndefinedError(f"it needs more than {metrics} scenes")
    if np.linalg.det(error) <= 0 or np.linalg.cond(error) > _WORST_CONDITION:
        raise UndefinedError("a metric is constant or nearly follows from the others")
    test = _calculator_manova(phase_scatter(z), error, phases - 1, scenes)
    return {
        **{key: test[key] for key in ("phi_wilks", "phi_pillai", "p_value", "wilks_lambda")},
        "phi_conservative": min(test["phi_wilks"], test["phi_pillai"]),
        "pillai_V": test["pillai_trace"],
        "n_eff": scenes,
        "K": metrics,
        "s": min(metrics, phases - 1),
    }


def tier_effect(z: Array, tiers: Sequence[str], effect: str) -> dict[str, float]:
    """The mixed design's "phase", "interaction" (of phase and tier) or "diff" (between tiers)."""
    scenes, phases, metrics = z.shape
    if scenes <= metrics or scenes < 4:
        raise UndefinedError(f"it needs more than {max(metrics, 3)} scenes")
    contrasts = np.linalg.eigh(np.eye(phases) - 1 / phases)[1][:, 1:]  # orthonormal, and each sums to 0
    vectors = z.mean(axis=1) if effect == "diff" else np.einsum("npk,pc->nck", z, contrasts).reshape(scenes, -1)
    names, tier_of = np.unique(tiers, return_inverse=True)
    tier_means = np.array([vectors[tier_of == index].mean(axis=0) for index in range(len(names))])[tier_of]
    mean = vectors.mean(axis=0)
    between, q = (scenes * scatter(mean), 1) if effect == "phase" else (scatter(tier_means - mean), len(names) - 1)
    test = _calculator_manova(between, scatter(vectors - tier_means), q, scenes)
    return {f"phi_{effect}": test["phi_wilks"], f"eta2_{effect}": 1 - test["phi_wilks"], f"p_{effect}": test["p_value"]}


def bootstrap_phi(z: Array, n_boot: int = 1000, seed: int = 0, ci_level: float = 0.95) -> dict[str, float]:
    """Resamples whole scenes."""
    generator, rounds = np.random.default_rng(seed), []
    for _ in range(n_boot):
        with contextlib.suppress(UndefinedError):
            rounds.append(calculator_phi(z[generator.integers(0, len(z), len(z))]))
    if len(rounds) < max(2, n_boot / 2):
        raise UndefinedError(f"Φ was undefined in {n_boot - len(rounds)} of {n_boot} resamples")
    summary = {"n_boot": n_boot, "n_success": len(rounds), "n_failed": n_boot - len(rounds), "ci_level": ci_level}
    for key in ("phi_wilks", "phi_pillai"):
        values = np.array([entry[key] for entry in rounds])
        low, high = np.quantile(values, [(1 - ci_level) / 2, (1 + ci_level) / 2])
        figures = {"mean": values.mean(), "se": values.std(ddof=1), "ci_low": low, "ci_high": high}
        summary |= {f"{key}_{name}": float(value) for name, value in figures.items()}
    return summary
