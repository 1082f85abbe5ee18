"""Figures that follow from a model's size, operation count and timings. They are rounded as RPX rounds them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

GPUS = {"A100-80GB": (19.5, 2039.0), "RTX 4090": (82.6, 1008.0), "Jetson Orin 64GB": (5.3, 204.8)}
"""Peak TFLOPS, and memory bandwidth in GB/s."""
_TRAFFIC_GB_PER_MILLION = 0.012  # three passes over float32 weights


def latency_summary(timings_ms: Sequence[float] | NDArray[np.float64], warmup: int) -> dict[str, float]:
    """Of the timings after the first `warmup`, or of all if none would remain."""
    kept = np.asarray(timings_ms[warmup:] if len(timings_ms) > warmup else timings_ms)
    figures = {f"p{rank}_ms": np.percentile(kept, rank) for rank in (50, 95, 99)} | {"mean_ms": kept.mean()}
    return {key: round(float(value), 3) for key, value in figures.items()}


def efficiency(params_m: float | None, flops_g: float | None) -> dict[str, Any]:
    """Estimates, each None if what it needs is unknown."""
    traffic_gb = None if params_m is None else round(_TRAFFIC_GB_PER_MILLION * params_m, 4)
    known = flops_g is not None and traffic_gb is not None
    return {
        "macs_g": None if flops_g is None else round(flops_g / 2, 3),
        "memory_traffic_gb": traffic_gb,
        "arithmetic_intensity": round(flops_g / traffic_gb, 2) if flops_g is not None and traffic_gb else None,
        "roofline": _rooflines(flops_g or 0, traffic_gb or 0) if known else None,
    }


def _rooflines(flops_g: float, traffic_gb: float) -> dict[str, dict[str, Any]]:
    rooflines = {}
    for gpu, (tflops, bandwidth) in GPUS.items():
        compute_ms, memory_ms = round(flops_g / tflops, 4), round(1000 * traffic_gb / bandwidth, 4)
        rooflines[gpu] = {
            "compute_ms": compute_ms,
            "memory_ms": memory_ms,
            "latency_ms": max(compute_ms, memory_ms),
            "bottleneck": "compute" if compute_ms >= memory_ms else "memory",
        }
    return rooflines
