"""The words of the questions. Any change to them needs a new `VERSION`, which is the protocols' version."""

import string

from plumbench.errors import ConfigError, suggest
from plumbench.fixtures.medical.volumes import PLANES
from plumbench.tasks.language import Resize, read_prompt
from plumbench.tasks.medical.questions import Question

VERSION = 1
STANDARD = string.Template("$question\n$geometry\n$steps\n$format")
FIELDS = ("question", "geometry", "steps", "format", "subject", "width", "height", "pixel_width", "pixel_height")

_QUESTIONS = {
    "box": "Find the tightest upright box around {subject}.",
    "size": "Fit an ellipse to {subject}, and measure its major and minor axes in millimetres.",
    "area": "Measure the area of {subject} in square millimetres.",
    "distance": "Measure {subject} in millimetres.",
    "angle": "Measure {subject} in degrees, from 0 to 90.",
}
_MARKS = {
    "box": "A green rectangle marks it.",
    "size": "Two green lines with red ends mark the axes.",
    "area": "A green outline marks it.",
    "distance": "A green line with red ends joins the two points.",
    "angle": "The two lines are drawn in green, with red ends.",
}
_UNNAMED = {"distance": "the length of the line", "angle": "the angle between the lines"}
_VALUES = {
    "box": "four decimal numbers from 0 to 1: left, bottom, right, top",
    "size": "two decimal numbers: the major axis, then the minor axis",
}
_POSITIONS = "Positions are (x, y) shares of the width and height, with (0, 0) at the lower left corner."
_OFFSETS = "dx = (x2 - x1) * width * pixel width and dy = (y2 - y1) * height * pixel height"
_LENGTH = f"as sqrt(dx^2 + dy^2), where {_OFFSETS}"
_STEPS = {
    "box": ["Locate the lower left and the upper right corner of the box."],
    "size": [
        "Locate the two ends of the major axis.",
        "Locate the two ends of the minor axis.",
        f"Work out the major axis {_LENGTH}.",
        "Work out the minor axis in the same way.",
    ],
    "area": [
        "Estimate how many pixels it covers.",
        "Multiply that count by the pixel width and the pixel height.",
    ],
    "distance": ["Locate the first point.", "Locate the second point.", f"Work out the distance {_LENGTH}."],
    "angle": [
        "Locate the two ends of the first line.",
        "Locate the two ends of the second line.",
        f"Turn each line into a vector (dx, dy), where {_OFFSETS}. The angle is arccos(|a . b| / (|a| |b|)).",
    ],
}


def read_template(path: str) -> string.Template:
    template = string.Template(read_prompt(path))
    if not template.is_valid() or not template.get_identifiers():
        raise ConfigError(f'"{path}" has a stray $, or no field.', f"Use ${', $'.join(FIELDS)}; write $$ for a dollar.")
    for name in set(template.get_identifiers()) - set(FIELDS):
        raise ConfigError(f'"{path}" has the unknown field ${name}.', suggest(name, FIELDS))
    return template


def _subject(question: Question) -> str:
    row, kind = question.row, question.kind
    if question.variant.overlay == "only" or not (row.point_names if kind in _UNNAMED else row.label_name):
        if question.variant.overlay != "none":
            return _UNNAMED.get(kind, "the marked shape")
        if kind in _UNNAMED:
            return f"the {kind} {question.structure}"
        return "the lesion" if kind == "size" else f"the structure with label {row.label}"
    if kind not in _UNNAMED:
        return f"the {(row.label_name or '').replace('_', ' ')}"
    points = row.point_names or []
    lines = [f"from {start} to {end}" for start, end in zip(points[::2], points[1::2], strict=True)]
    called = f" ({row.measurement_name})" if row.measurement_name else ""
    if kind == "distance":
        return f"the distance {lines[0]}{called}"
    return f"the angle between the line {' and the line '.join(lines)}{called}"


def _opening(question: Question) -> str:
    row = question.row
    if question.variant.overlay == "only":
        return "This picture shows a drawing on black."
    scan = row.image_description or f"{row.image_modality or 'medical'} scan"
    return f"This picture is one {PLANES[row.slice_dim]} slice ({scan})."


def write_prompt(question: Question, resize: Resize | None, template: string.Template = STANDARD) -> str:
    """`resize` is None for boxes, whose answers need no scale."""
    kind, style = question.kind, question.variant.prompt
    fields = dict.fromkeys(FIELDS, "") | {"subject": _subject(question)}
    marks = [_MARKS[kind]] * (question.variant.overlay != "none")
    fields["question"] = " ".join([_opening(question), _QUESTIONS[kind].format(subject=fields["subject"]), *marks])
    if resize and (extent_mm := question.extent_mm):
        canvas, content = resize(*question.shape)
        for side, pixels, filled, length in zip(("height", "width"), canvas, content, extent_mm, strict=True):
            # Three decimals would state a pixel of 0.0124 mm 3% too small.
            fields[side], fields[f"pixel_{side}"] = (
                str(pixels),
                f"{length / filled:.{3 if length >= 0.1 * filled else 6}f}",
            )
        fields["geometry"] = (
            "The picture is {width} pixels wide and {height} pixels high. "
            "Each pixel is {pixel_width} mm wide and {pixel_height} mm high."
        ).format(**fields)
    if style == "steps":
        steps = [f"Step {number}. {step}" for number, step in enumerate(_STEPS[kind], 1)]
        tags = "For step k, put your working in <step-k-reasoning> tags and its result in <step-k-answer> tags."
        fields["steps"] = "\n".join([*steps, tags])
    if kind == "box" or (style == "steps" and kind != "area"):
        fields["geometry"] = f"{fields['geometry']} {_POSITIONS}".strip()
    thinking = "" if style == "bare" else "Reason between <think> and </think> first. "
    fields["format"] = (
        f"{thinking}End with your result between <answer> and </answer>, as {_VALUES.get(kind, 'one decimal number')}. "
        "Separate numbers with commas, and put no units or words there."
    )
    text = template.substitute(fields)
    return "\n".join(filter(None, text.splitlines())) if template is STANDARD else text
