"""A clip that is too long for memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plumbench.contracts import Ref, decode


class _DecodingSequence(Sequence[Any]):
    def __init__(self, frames: tuple[Any, ...]) -> None:
        self._frames = frames

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int | slice) -> Any:
        chosen = self._frames[index]
        return _DecodingSequence(chosen) if isinstance(index, slice) else decode(chosen)


@dataclass(frozen=True, slots=True)
class LazyFrames(Ref):
    """The frames of a clip as a sequence that decodes each when it is asked for, and keeps none."""

    frames: tuple[Any, ...]

    def load(self) -> Sequence[Any]:
        return _DecodingSequence(self.frames)
