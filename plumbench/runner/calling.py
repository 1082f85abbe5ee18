"""Calling the model: seeded, timed, and with a failure kept to the sample that caused it."""

import random
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xxhash

from plumbench.contracts import Call, DeviceScoring, Predictor, Summed
from plumbench.errors import PredictionError
from plumbench.runner.scoring import snapshot

T = TypeVar("T")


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
    """One answer per call, or one error for them all. Its arrays may be the model's own, until the next call."""
    return start_model(predictor, calls, seed, share_arrays=True)()


def start_model(
    predictor: Predictor,
    calls: Sequence[Call],
    seed: int,
    scoring: DeviceScoring | None = None,
    share_arrays: bool = False,
) -> Callable[[], list[Answer]]:
    """A predictor that overlaps is not waited for until the result is called."""
    if predictor.concurrency == 1:
        seed_generators(seed, calls[0].id)
    started = _attempt(
        lambda: predictor.start(calls, scoring) if predictor.overlaps else _predict_now(predictor, calls, share_arrays)
    )

    def finish() -> list[Answer]:
        if isinstance(started, BaseException):
            raise started
        outputs, milliseconds = started()
        if predictor.overlaps:
            outputs = _copies(outputs, len(calls), share_arrays)
        return [Answer(output, latency_ms=milliseconds / len(calls)) for output in outputs]

    return lambda: (
        [Answer(error=answers)] * len(calls) if isinstance(answers := _attempt(finish), BaseException) else answers
    )


def _attempt(action: Callable[[], T]) -> T | BaseException:
    try:
        return action()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # also sys.exit(0), which must not end the command as a success
        return error


def _predict_now(
    predictor: Predictor, calls: Sequence[Call], share_arrays: bool
) -> Callable[[], tuple[Sequence[Any], float]]:
    start = time.perf_counter()
    outputs = _copies(predictor.predict(calls), len(calls), share_arrays)  # copying also waits for a device
    milliseconds = 1000 * (time.perf_counter() - start)
    return lambda: (outputs, milliseconds)


def _copies(outputs: Any, count: int, share_arrays: bool) -> list[Any]:
    if not hasattr(outputs, "__len__") or isinstance(outputs, str | dict) or len(outputs) != count:
        got = len(outputs) if isinstance(outputs, list | tuple | np.ndarray) else type(outputs).__name__
        raise PredictionError(f"A batched model must return a list of {count} outputs, got {got}.")
    return [output if isinstance(output, Summed) else snapshot(output, share_arrays) for output in outputs]
