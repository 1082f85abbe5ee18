"""The built-in hooks of YAML tasks, under MedVision's names. A utils.py may import them and wrap them."""

import dataclasses
import functools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from plumbench.contracts import Declaration, LocalFile
from plumbench.contracts.sources import file_stamp
from plumbench.errors import Excluded
from plumbench.fixtures.medical.plan_files import PlanTask
from plumbench.fixtures.medical.rows import AREA, BOX, LANDMARKS, SIZE, TASK_TYPES, Doc
from plumbench.tasks.language import resize_of
from plumbench.tasks.medical.prompts import write_prompt
from plumbench.tasks.medical.questions import Question, Variant
from plumbench.tasks.medical.scorer import errors_of, read_measurement, require_usable

_MARKED = {BOX: "_wBox", AREA: "_wMask", SIZE: "_wVisualPrompt", LANDMARKS: "_wVisualPrompt"}
_DRAWN = {BOX: ["_wBox"], AREA: ["_wMask"], SIZE: ["_wVisualPrompt_TLTask"]}
_DRAWN[LANDMARKS] = ["_wVisualPrompt_distanceTask", "_wVisualPrompt_angleTask"]
_OVERLAYS = {"": Variant(overlay="truth"), "_woMedImg": Variant(overlay="only")}
_STYLES = {"": Variant(), "_CoT": Variant("steps"), "_CoT_woInstruct": Variant("bare")}
_OVERLAPS = {"avgIoU": "IoU", "F1": "F1", "Precision": "Precision", "Recall": "Recall"}


@functools.lru_cache(16)
def _shared_file(path: str, _stamp: str) -> LocalFile:
    return LocalFile(path)


def _question(doc: Doc, variant: Variant, kwargs: Mapping[str, Any] | None = None) -> Question:
    shape = (kwargs or {}).get("reshape_image_hw")
    return Question(doc, dataclasses.replace(variant, reshape_hw=shape and tuple(shape)))


def _with_sources(doc: Doc) -> Doc:
    paths = {key: doc[key] for key in ("image_file", "mask_file") if doc.get(key)}
    return {**doc, **{key: _shared_file(path, file_stamp(path)) for key, path in paths.items()}}


def read_slice(doc: Doc) -> NDArray[np.float32]:
    """The row's slice of its scan, in the scan's own values."""
    return Question(_with_sources(doc), Variant()).picture().scan.load()


def framed(prompt: str, kwargs: Mapping[str, Any]) -> str:
    return f"{kwargs.get('pre_prompt') or ''}{prompt}{kwargs.get('post_prompt') or ''}"


@dataclass(frozen=True)
class BuiltInHook:
    task_type: str | None
    variant: Variant


class Visual(BuiltInHook):
    def __call__(self, doc: Doc, kwargs: Mapping[str, Any] | None = None) -> list[Any]:
        from PIL import Image

        variant = dataclasses.replace(self.variant, published=bool((kwargs or {}).get("published")))
        return [Image.fromarray(_question(_with_sources(doc), variant, kwargs).picture().load())]


@dataclass(frozen=True)
class Text(BuiltInHook):
    plan: Sequence[PlanTask] = ()

    def name_structures(self, doc: Doc) -> None:
        for number, task in enumerate(self.plan, 1):
            if number == int(doc.get("taskID", 1)):
                task.describe(doc, overwrite=True)

    def __call__(self, doc: Doc, kwargs: Mapping[str, Any] | None = None) -> str:
        self.name_structures(doc := dict(doc))
        resize = None if self.task_type == BOX else resize_of(Declaration(traits=kwargs or {}))
        return framed(write_prompt(_question(doc, self.variant, kwargs), resize), kwargs or {})


class Target(BuiltInHook):
    def __call__(self, doc: Doc) -> list[float] | float:
        target = _question(doc, self.variant).target
        return target if len(target) > 1 else target[0]


class Results(BuiltInHook):
    def __call__(self, doc: Doc, results: Sequence[str]) -> dict[str, dict[str, Any]]:
        question = _question(doc, self.variant)
        kind, target = question.kind, question.target
        answer, outcome = read_measurement(results[0], kind, len(target)), {}
        try:
            require_usable(kind, target)
        except Excluded:
            answer, outcome = None, {"near_zero_gt": True}
        errors = errors_of(answer, kind, target, question.diagonal_mm)
        values = {"avgMAE": ("MAE", errors.mae), "MAE": ("AE", errors.mae)}
        if kind != "box":
            values |= {"avgMRE": ("MRE", errors.mre), "MRE": ("RE", errors.mre), "nMAE": ("NMAE", errors.nmae)}
        found = {key: {name: value, "success": not math.isnan(value)} for key, (name, value) in values.items()}
        if kind == "box":
            found |= {key: {name: getattr(errors, name.lower())} for key, name in _OVERLAPS.items()}
        return {**found, "SuccessRate": {"success": answer is not None, **outcome}}


@dataclass(frozen=True)
class Aggregator:
    """The mean of the samples' values, where they have one. `fields` are the names that a value may stand under."""

    key: str
    fields: tuple[str, ...] = ()

    def value_of(self, result: Any) -> float | None:
        if not isinstance(result, Mapping):
            return None if result is None else float(result)
        if result.get("near_zero_gt") or not (result.get("success", True) or self.fields == ("success",)):
            return None
        for name in (name for name in self.fields if name in result):
            return float(np.asarray(result[name]).item())
        raise ValueError(f"expected a number{''.join(f' or {name!r}' for name in self.fields)}, got {sorted(result)}")

    def __call__(self, results: Sequence[Any]) -> float:
        values = [value for value in map(self.value_of, results) if value is not None]
        return statistics.fmean(values) if values else math.nan


def _factory(hook: Text) -> Callable[..., Text]:
    def create(module: Any = None) -> Text:
        """`module` is a plan, or has one as `benchmark_plan`. Its names replace the data's."""
        tasks = getattr(module, "benchmark_plan", module or {"tasks": []})["tasks"]
        names = [{key: value for key, value in task.items() if not key.endswith("_cases")} for task in tasks]
        return dataclasses.replace(hook, plan=msgspec.json.decode(msgspec.json.encode(names), type=list[PlanTask]))

    return create


def _hooks_of(task_type: str) -> dict[str, Any]:
    texts = _STYLES | {_MARKED[task_type] + end: variant for end, variant in _OVERLAYS.items()}
    scales = {"": Variant()}
    if task_type != BOX:
        texts["_CoT_scaledPS"], scales["_scaledPS"] = Variant("steps", scaled_pixels=True), Variant(scaled_pixels=True)
    drawn = {name + end: variant for name in _DRAWN[task_type] for end, variant in _OVERLAYS.items()}
    return {
        **{f"doc_to_visual{end}": Visual(task_type, variant) for end, variant in drawn.items()},
        **{f"doc_to_text_{task_type}{end}": Text(task_type, variant) for end, variant in texts.items()},
        **{f"doc_to_target_{task_type}{end}": Target(task_type, variant) for end, variant in scales.items()},
        **{f"process_results_{task_type}{end}": Results(task_type, variant) for end, variant in scales.items()},
    }


_AGGREGATORS = {
    **dict.fromkeys(("MAE", "avgMAE"), ("MAE", "AE")),
    **dict.fromkeys(("MRE", "avgMRE"), ("MRE", "RE")),
    **{key: (name,) for key, name in {**_OVERLAPS, "NMAE": "NMAE", "SuccessRate": "success"}.items()},
}
HOOKS: dict[str, Any] = {
    "doc_to_visual": Visual(None, Variant()),
    "mean": Aggregator(""),
    **{name: hook for task_type in TASK_TYPES for name, hook in _hooks_of(task_type).items()},
    **{f"aggregate_results_{key}": Aggregator(key, fields) for key, fields in _AGGREGATORS.items()},
}
_FACTORIES = {f"create_{name}": _factory(hook) for name, hook in HOOKS.items() if isinstance(hook, Text)}

globals().update(HOOKS, **_FACTORIES)
