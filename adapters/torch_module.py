"""Running torch networks: evaluation mode, no gradients, batched."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from plumbench.adapters.devices import torch_device, torch_dtype
from plumbench.contracts import Call, LoadContext, Predictor
from plumbench.errors import PredictionError

_DEFAULT_BATCH_SIZES = {"cpu": 4, "mps": 8, "cuda": 32}


class TorchPredictor(Predictor):
    """Subclasses give `forward`, which gets calls whose arrays agree in shape. Running out of memory halves them."""

    def __init__(self, module: torch.nn.Module, context: LoadContext, precision: str | None = None) -> None:
        self.device = torch_device(context)
        self.torch_module = module.eval().to(device=self.device, dtype=torch_dtype(precision))
        floats = (weights.dtype for weights in module.parameters() if weights.is_floating_point())
        self.dtype = next(floats, torch_dtype(precision) or torch.float32)
        self.batch_size = self._fitting = context.batch_size or _DEFAULT_BATCH_SIZES.get(self.device.type, 1)
        self.overlaps = self.device.type == "cuda"
        self._uploads = torch.cuda.Stream(self.device) if self.overlaps else None

    @abstractmethod
    def forward(self, calls: Sequence[Call]) -> Sequence[Any]:
        """Tensors among the outputs may stay on the device."""

    def stage(self, inputs: dict[str, Any]) -> dict[str, Any]:
        if self._uploads is None:
            return inputs
        with torch.cuda.device(self.device):
            return {name: _pinned(value) if isinstance(value, np.ndarray) else value for name, value in inputs.items()}

    def upload(self, arrays: Sequence[NDArray[Any]]) -> torch.Tensor:
        """As one batch on the device. On a GPU, a stream of its own copies them while the last batch is computed."""
        if self._uploads is None:
            return torch.from_numpy(np.stack(arrays)).to(self.device)
        with torch.cuda.stream(self._uploads):
            batch = torch.stack([torch.from_numpy(array).to(self.device, non_blocking=True) for array in arrays])
        computing = torch.cuda.current_stream(self.device)
        computing.wait_stream(self._uploads)
        batch.record_stream(computing)
        return batch

    def start(self, calls: Sequence[Call]) -> Callable[[], tuple[Sequence[Any], float]]:
        stream = torch.cuda.current_stream(self.device)
        begun = stream.record_event(torch.cuda.Event(enable_timing=True))
        outputs = self._forward_all(calls, wait=False)
        ended = stream.record_event(torch.cuda.Event(enable_timing=True))

        def finish(_pinned_until_copied: Sequence[Call] = calls) -> tuple[Sequence[Any], float]:
            ended.synchronize()
            return outputs, begun.elapsed_time(ended)

        return finish

    def predict(self, calls: Sequence[Call]) -> Sequence[Any]:
        return self._forward_all(calls, wait=True)

    def _forward_all(self, calls: Sequence[Call], wait: bool) -> list[Any]:
        outputs: list[Any] = []
        for _, alike in itertools.groupby(calls, lambda call: [getattr(x, "shape", ()) for x in call.inputs.values()]):
            waiting = list(alike)
            while batch := waiting[: self._fitting]:
                try:
                    with torch.inference_mode():
                        outputs += [_to_host(output, wait) for output in self.forward(batch)]
                    del waiting[: len(batch)]
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    self._fitting = len(batch) // 2
        return outputs

    def facts(self) -> dict[str, Any]:
        precision = str(self.dtype).removeprefix("torch.")
        return {
            "device": str(self.device),
            "device_name": torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else None,
            "precision": precision,
            "batch_size": self._fitting,
            "deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
            "cudnn_benchmark": torch.backends.cudnn.benchmark,
            "float32_matmul_precision": torch.get_float32_matmul_precision(),
        }

    def close(self) -> None:
        self.torch_module = None
        if self.device.type == "cuda":
            torch.cuda.empty_cache()


class ModulePredictor(TorchPredictor):
    """A user's module. Pictures arrive as (B, 3, H, W) floats from 0 to 1, and clips as (B, T, 3, H, W)."""

    def __init__(
        self, module: torch.nn.Module, context: LoadContext, precision: str | None, keywords: Mapping[str, Any]
    ) -> None:
        super().__init__(module, context, precision)
        self._keywords = keywords

    def forward(self, calls: Sequence[Call]) -> Sequence[Any]:
        columns = zip(*(call.inputs.values() for call in calls), strict=True)
        return _unbatched(self.torch_module(*map(self._batched, columns), **self._keywords), len(calls))

    def _batched(self, column: Sequence[Any]) -> Any:
        if not isinstance(column[0], np.ndarray):
            return list(column)
        batch = self.upload(column)
        if batch.dtype == torch.uint8 and batch.ndim >= 4 and batch.shape[-1] == 3:
            return batch.movedim(-1, -3).contiguous().to(self.dtype).div_(255)
        return batch


def _pinned(array: NDArray[Any]) -> NDArray[Any]:
    return torch.from_numpy(np.ascontiguousarray(array)).pin_memory().numpy()


def _to_host(output: Any, wait: bool) -> Any:
    """A copy, since the network may write its next batch into the same tensor."""
    if isinstance(output, torch.Tensor):
        # Converting after a copy that is still under way would read rubbish, so the device converts.
        exact = output.float() if output.dtype in (torch.float16, torch.bfloat16) else output
        return exact.contiguous().to("cpu", non_blocking=not wait, copy=True)
    if isinstance(output, Mapping):
        return {key: _to_host(part, wait) for key, part in output.items()}
    return type(output)(_to_host(part, wait) for part in output) if type(output) in (list, tuple) else output


def _unbatched(output: Any, count: int) -> list[Any]:
    if isinstance(output, Mapping):
        columns = {key: _unbatched(value, count) for key, value in output.items()}
        return [{key: column[index] for key, column in columns.items()} for index in range(count)]
    if isinstance(output, tuple):
        return list(zip(*(_unbatched(part, count) for part in output), strict=True))
    if not isinstance(output, torch.Tensor | list) or len(output) != count:
        got = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
        raise PredictionError(f"Expected an output for each of {count} samples along the first axis, got {got}.")
    if isinstance(output, list):
        return output
    return list(output[:, 0] if output.ndim == 4 and output.shape[1] == 1 else output)
