"""Every error that plumbench raises on purpose. Each carries a hint that says what to do."""

import difflib
import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType

MAX_LISTED = 20


class PlumbenchError(Exception):
    """The base class: a message (where, what was expected, what came) and a hint."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class ConfigError(PlumbenchError):
    """An option, a settings file or a task's definition is wrong."""


class MissingExtraError(ConfigError):
    """An optional dependency is not installed."""


class DataError(PlumbenchError):
    """Data is missing, unreadable or ambiguous."""


class ModelError(PlumbenchError):
    """A model cannot be found, loaded or called."""


class PredictionError(PlumbenchError):
    """A model's output breaks the task's contract."""


class StorageError(PlumbenchError):
    """The cache or the report folder cannot be written."""


class Excluded(PlumbenchError):  # noqa: N818 - an outcome, not a failure
    """Raised by scoring code when the truth leaves nothing to score. Never raise it for a bad prediction."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A hint for an unknown name: the nearest known one, and the choices."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    shown = ", ".join(choices[:MAX_LISTED]) + (", ..." if len(choices) > MAX_LISTED else "")
    return (f'Did you mean "{nearest[0]}"? ' if nearest else "") + f"Known: {shown or 'none'}."


def listing(problems: Sequence[str]) -> str:
    """Many problems as one indented list of bounded length."""
    lines = [f"  - {problem}" for problem in problems[:MAX_LISTED]]
    if len(problems) > MAX_LISTED:
        lines.append(f"  - and {len(problems) - MAX_LISTED} more")
    return "\n".join(lines)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs "{module}", which cannot be imported: {error}',
            f'In a checkout of plumbench, run: pip install ".[{extra}]"',
        ) from error
