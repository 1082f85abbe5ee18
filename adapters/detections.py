"""What detectors of every origin share: their options, and the form of their answer."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from plumbench.errors import ModelError, PredictionError, suggest

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Options = TypeVar("Options", bound=msgspec.Struct)


class DetectorOptions(msgspec.Struct, kw_only=True):
    """AP needs the low scores too, so none is cut off by default."""

    threshold: Share = 0.0
    max_detections: Annotated[int, msgspec.Meta(gt=0)] = 100


def parse_options(given: Mapping[str, Any], kind: type[Options]) -> Options:
    for name in given.keys() - set(kind.__struct_fields__):
        raise ModelError(f'--model-option: this model has no option "{name}".', suggest(name, kind.__struct_fields__))
    try:
        return msgspec.convert(dict(given), kind, strict=False)
    except msgspec.ValidationError as error:
        raise ModelError(f"--model-option: {error}.", "docs/vision-models.md lists the options.") from error


def require_finite(name: str, is_finite: bool) -> None:
    """A threshold or an argmax would turn NaN into an ordinary answer."""
    if not is_finite:
        raise PredictionError(
            f'The network\'s output "{name}" holds NaN or infinity.', "Check its weights and its precision."
        )


def are_named(id2label: Mapping[str, str]) -> bool:
    """transformers calls the classes that nobody named LABEL_0, LABEL_1 and so on."""
    return not all(re.fullmatch(r"LABEL_\d+", name) for name in id2label.values())


def without_blanks(id2label: Mapping[str, str]) -> dict[str, str]:
    return {number: name or f"LABEL_{number}" for number, name in id2label.items()}


def best_detections(
    boxes: NDArray[Any],
    scores: NDArray[Any],
    labels: NDArray[Any],
    names: Mapping[int, str] | None,
    options: DetectorOptions,
) -> dict[str, Any]:
    """Without `names` the labels stay numbers, which the task names by the model's `class_names`."""
    order = np.argsort(-scores, kind="stable")[: options.max_detections]
    order = order[scores[order] > options.threshold]
    found = {"boxes": boxes[order], "scores": scores[order], "labels": labels[order].tolist()}
    if names is None:
        return found
    if unknown := set(found["labels"]) - names.keys():
        raise PredictionError(
            f"The network gave class {min(unknown)}, but it has {len(names)} class names.",
            "Name every class, from number 0 on.",
        )
    return {**found, "labels": [names[number] for number in found["labels"]]}
