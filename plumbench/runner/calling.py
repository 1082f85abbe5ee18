"""Calling the model: seeded, timed, and with a failure kept to the sample that caused it."""

import random
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from plumbench.contracts import Call, Predictor
from plumbench.errors import PredictionError
from plumbench.runner.scoring import snapshot


class Answer(NamedTuple):
    output: Any = None
    error: BaseException | None = None
    latency_ms: float | None = None


def seed_generators(seed: int, sample_id: str) -> None:
    value = xxhash.xxh32_intdigest(f"{seed}:{sample_id}".encode(errors="surrogateescape"))
    random.seed(value)
    np.random.seed(value)
    if torch := sys.modules.get("torch"):
        # torch.manual_seed also queues work for devices that are not in use, which costs more than a small model.
        torch.default_generator.manual_seed(value)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(value)
        elif torch.backends.mps.is_available():
            torch.mps.manual_seed(value)


def call_model(predictor: Predictor, calls: Sequence[Call], seed: int) -> list[Answer]:
    """One answer per call, or one error for them all."""
    if predictor.concurrency == 1:
        seed_generators(seed, calls[0].id)
    try:
        start = time.perf_counter()
        outputs = predictor.predict(calls)
        if not hasattr(outputs, "__len__") or isinstance(outputs, str | dict) or len(outputs) != len(calls):
            got = len(outputs) if isinstance(outputs, list | tuple | np.ndarray) else type(outputs).__name__
            raise PredictionError(f"A batched model must return a list of {len(calls)} outputs, got {got}.")
        outputs = [snapshot(output) for output in outputs]  # this also waits for the device
        latency_ms = 1000 * (time.perf_counter() - start) / len(calls)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also sys.exit(0), which must not end the command as a success
        return [Answer(error=error)] * len(calls)
    return [Answer(output, latency_ms=latency_ms) for output in outputs]
