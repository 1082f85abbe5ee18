"""Hooks that need no Python: a row's field or a template in place of a function, and exact match."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plumbench.contracts import Derived, Ref, Source
from plumbench.errors import suggest
from plumbench.fixtures.files import ImageFile
from plumbench.fixtures.medical.rows import Doc
from plumbench.tasks.medical.hooks import framed

EXACT_MATCH = "exact_match"
FIELD_KEYS = ("doc_to_visual", "doc_to_text", "doc_to_target")
_TEMPLATE = re.compile(r"\{[{%]")


@functools.cache
def _compiled(template: str) -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    return SandboxedEnvironment(undefined=StrictUndefined, finalize=_not_null).from_string(template)


def _not_null(value: Any) -> Any:
    if value is None:
        raise ValueError("a field of the template is null")
    return value


def _embedded_picture(data: bytes) -> Any:
    return ImageFile("the row's picture").parse(data)


@dataclass(frozen=True)
class Field:
    """A field's name, or a Jinja template over the row's fields."""

    name: str

    def value(self, doc: Doc) -> Any:
        if _TEMPLATE.search(self.name):
            return _compiled(self.name).render(doc)
        if doc.get(self.name) is None:
            known = (key for key, value in doc.items() if value is not None)
            raise ValueError(f'the row has no "{self.name}". {suggest(self.name, known)[:-1]}')
        return doc[self.name]

    def __call__(self, doc: Doc, kwargs: Mapping[str, Any] | None = None) -> str:
        if not isinstance(value := self.value(doc), str | int | float) or not str(value).strip():
            raise ValueError(f"expected text or a number, got {value!r:.80}")
        return framed(str(value), kwargs or {})

    def picture(self, doc: Doc) -> Ref:
        """From a path, or from the {"bytes": ...} that the datasets library writes to Parquet."""
        if isinstance(value := self.value(doc), Source):
            return ImageFile(value)
        if isinstance(value, Mapping) and isinstance(value.get("bytes"), bytes):
            return Derived(_embedded_picture, (value["bytes"],))
        raise ValueError(f'expected a picture or its path in "{self.name}", got {value!r:.80}')


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).removesuffix(".")


@dataclass(frozen=True)
class ExactMatch:
    """The reply, or its last <answer> block, is the target: but for case, spacing and a final full stop."""

    load_target: Callable[[], Any]

    def __call__(self, doc: Doc, results: Sequence[str]) -> dict[str, bool]:
        _, tagged, block = results[0].rpartition("</answer>")[0].rpartition("<answer>")
        answer = _plain(block if tagged else results[0])
        return {EXACT_MATCH: bool(answer) and answer == _plain(str(self.load_target()(doc)))}
