"""Jinja templates over a row, which refuse to write what is no value of it."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn


def is_missing(value: Any) -> bool:
    """Tables write NaN for an empty cell."""
    return value is None or (isinstance(value, float) and not math.isfinite(value))


class _Method:
    """It can be called. Anything else means that a field of its name was wanted."""

    def __init__(self, method: Callable[..., Any], name: str) -> None:
        self._method, self._name = method, name

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._method(*arguments, **keywords)

    def _refuse(self) -> NoReturn:
        raise ValueError(f'"{self._name}" is a method, and no field; correct the name, or write {self._name}()')

    __repr__ = __bool__ = _refuse


def _writable(value: Any) -> Any:
    if is_missing(value):
        raise ValueError(f"a field of the template is {'null' if value is None else value}")
    if callable(value) or isinstance(value, Iterator):
        raise ValueError(f"expected a field's value, got {value!r:.80}; call a function, and join a sequence")
    return value


@functools.cache
def compiled(template: str) -> Any:
    from jinja2 import StrictUndefined, Undefined
    from jinja2.sandbox import SandboxedEnvironment

    def guarded(value: Any, name: Any) -> Any:
        return _Method(value, name) if callable(value) and not isinstance(value, Undefined) else value

    class KeysFirst(SandboxedEnvironment):
        def getattr(self, obj: Any, attribute: str) -> Any:
            is_key = isinstance(obj, Mapping) and attribute in obj
            return obj[attribute] if is_key else guarded(super().getattr(obj, attribute), attribute)

        def getitem(self, obj: Any, argument: Any) -> Any:
            return guarded(super().getitem(obj, argument), argument)

    def finalize(value: Any) -> Any:
        return value if isinstance(value, Undefined) else _writable(value)  # Jinja names an unknown field itself

    return KeysFirst(undefined=StrictUndefined, finalize=finalize).from_string(template)
