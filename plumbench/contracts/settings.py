"""What a run is scored under: a protocol, the task's own options and the model's declaration."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import msgspec

from plumbench.contracts.models import Declaration
from plumbench.errors import ConfigError, suggest

_EXPECTED = {bool: "expected true or false", int: "expected a whole number", float: "expected a number"}


@dataclass(frozen=True)
class Protocol:
    """A named set of scoring rules. Raise `version` whenever the same predictions could score differently."""

    name: str
    version: int = 1
    description: str = ""
    rules: Any = None
    needs: Sequence[str] = ()
    """Modalities without which it does not apply. A run's default is the first protocol that applies."""


@dataclass(frozen=True)
class Option:
    """A task's own option, given as `--set NAME=VALUE`. A `tuple[str, ...]` is written with commas."""

    name: str
    default: Any
    help: str
    _: KW_ONLY
    type: Any = None
    """Default: that of a `default` that is a number or a bool, or else text."""
    choices: Sequence[str] = ()
    changes_scores: bool = True
    """If so, a value other than the default becomes part of the protocol's name."""
    label: Callable[[Any], str] = str
    """How that value is written there. For a file, give a digest of its content."""
    needed_to_merge: bool = True
    """False for a file that only shapes the samples, so that `plumbench merge` runs where the file is not."""

    def __post_init__(self) -> None:
        if self.type is None:
            object.__setattr__(self, "type", type(self.default) if isinstance(self.default, int | float) else str)

    def parse(self, value: Any) -> Any:
        if self.type == tuple[str, ...]:
            parts = value if isinstance(value, list | tuple) else str(value).split(",")
            value = [text for part in parts if (text := str(part).strip())]
        try:
            parsed = msgspec.convert(value, self.type, strict=False)
        except ValueError as error:
            expected = _EXPECTED.get(self.type) or str(error)
            raise ConfigError(f"--set {self.name}={value}: {expected}.", f"It is: {self.help}.") from error
        if parsed != parsed:  # every comparison with NaN is false, so a threshold would silently do nothing
            raise ConfigError(f"--set {self.name}={value}: {_EXPECTED[float]}.", f"It is: {self.help}.")
        for part in parsed if isinstance(parsed, tuple) else (parsed,):
            if self.choices and part not in self.choices:
                raise ConfigError(f'--set {self.name}: unknown value "{part}".', suggest(part, self.choices))
        return parsed


@dataclass(frozen=True)
class Settings:
    protocol: Protocol
    options: Mapping[str, Any] = field(default_factory=dict)
    model: Declaration = field(default_factory=Declaration)
