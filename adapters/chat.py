"""What endpoints and image-text checkpoints share: their options' checking, and the turns of a conversation."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from plumbench.errors import ModelError, suggest

T = TypeVar("T", bound=msgspec.Struct)


def parse_options(options: Mapping[str, Any], into: type[T]) -> T:
    for name in sorted(options.keys() - set(into.__struct_fields__)):
        raise ModelError(f'--model-option: this model has no option "{name}".', suggest(name, into.__struct_fields__))
    try:
        return msgspec.convert(options, into, strict=False)
    except msgspec.ValidationError as error:
        raise ModelError(f"--model-option: {error}.", "See docs/language-models.md for the options.") from error


def conversation(image_parts: Sequence[Any], prompt: str, system_prompt: str | None) -> list[dict[str, Any]]:
    """One user turn: the pictures in order, then the text."""
    system = [{"role": "system", "content": [{"type": "text", "text": system_prompt}]}] if system_prompt else []
    return [*system, {"role": "user", "content": [*image_parts, {"type": "text", "text": prompt}]}]
