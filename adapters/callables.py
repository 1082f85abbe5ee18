"""Calling a plain function or object."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from plumbench.adapters.declare import Declared
from plumbench.contracts import Call, Declaration, LoadContext, Predictor
from plumbench.errors import ModelError

DEFAULT_BATCH_SIZE = 8


class FunctionPredictor(Predictor):
    def __init__(self, function: Callable[..., Any], batched: bool, batch_size: int | None) -> None:
        self._function = function
        self._batched = batched
        self.batch_size = (batch_size or DEFAULT_BATCH_SIZE) if batched else 1

    def predict(self, calls: Sequence[Call]) -> Sequence[Any]:
        if not self._batched:
            return [self._function(*call.inputs.values()) for call in calls]
        columns = zip(*(call.inputs.values() for call in calls), strict=True)
        outputs: Sequence[Any] = self._function(*map(list, columns))
        return outputs


def _is_torch_module(target: Any) -> bool:
    torch = sys.modules.get("torch")  # if nobody imported it, this is no torch module
    kind = target if inspect.isclass(target) else type(target)
    return torch is not None and issubclass(kind, torch.nn.Module)


def predictor_of(target: Any, declaration: Declaration, options: Mapping[str, Any], context: LoadContext) -> Predictor:
    """A class is built with the options; a function gets them as keywords on each call."""
    target = target.target if isinstance(target, Declared) else target
    options = dict(options)
    precision = options.pop("precision", None) if _is_torch_module(target) else None
    if inspect.isclass(target):
        target, options = target(**_arguments(target, options, context)), {}
    if _is_torch_module(target):
        from plumbench.adapters.torch_module import ModulePredictor

        return ModulePredictor(target, context, precision, _arguments(target.forward, options, context))
    function = getattr(target, "predict", target)
    if not callable(function):
        raise ModelError(
            f"Expected a function, or an object with predict() or __call__(), got {type(target).__name__}."
        )
    if keywords := _arguments(function, options, context):
        function = functools.partial(function, **keywords)
    return FunctionPredictor(function, declaration.batched, context.batch_size)


def _arguments(function: Callable[..., Any], options: Mapping[str, Any], context: LoadContext) -> dict[str, Any]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some compiled functions have none
        return dict(options)
    try:
        signature.bind_partial(**options)
    except TypeError as error:
        raise ModelError(
            f"--model-option: the model {error}.", f"Its parameters are: {', '.join(signature.parameters) or 'none'}."
        ) from error
    wants_device = "device" in signature.parameters and context.device != "auto"
    return {**({"device": context.device} if wants_device else {}), **options}
