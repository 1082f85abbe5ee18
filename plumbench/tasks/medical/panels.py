"""A measurement in the report: the slice with its truth drawn on it, beside the numbers."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from plumbench.contracts import Decoded, Panel
from plumbench.contracts.pictures import LONGEST_SIDE
from plumbench.errors import DataError
from plumbench.fixtures.medical.slices import Picture, SlicePicture
from plumbench.tasks.drawing import PREDICTION_COLOUR, with_boxes

_UNITS = {"box": "(left, bottom, right, top)", "size": "mm", "distance": "mm", "area": "mm²", "angle": "degrees"}


def _in_proportion(picture: SlicePicture) -> Picture:
    """With the truth on it and with square pixels, which the model's picture need not have."""
    from PIL import Image

    extent = np.multiply(picture.scan.shape, picture.scan.pixel_mm or 1)
    height, width = np.maximum(2, np.rint(extent * LONGEST_SIDE / extent.max())).astype(int).tolist()
    plain = Image.fromarray(dataclasses.replace(picture, overlay="none").load()).resize((width, height))
    return picture.marks.drawn_on(np.asarray(plain), picture.scan.shape)


def measurement_panels(answer: Sequence[float] | None, sample: Decoded) -> list[Panel]:
    kind, images = sample.truth["kind"], sample.sample.inputs["images"]
    given, true = (
        f"{', '.join(f'{value:.4g}' for value in values)} {_UNITS[kind]}" if values else "unreadable"
        for values in (answer, sample.truth["target"])
    )
    numbers = Panel(sample.sample.tags.get("structure", "Measurement"), text=f"Truth: {true}\nAnswer: {given}")
    try:
        own = isinstance(images, list)
        picture = _in_proportion(images[0]) if own else sample.load_inputs()["images"][0]
    except DataError:  # logs are scored with no scans on disk
        return [numbers]
    if kind == "box" and answer and np.isfinite(answer).all():
        height, width = picture.shape[:2]
        box = np.multiply(answer, [width, -height] * 2) + [0, height] * 2
        picture = with_boxes(picture, box, colours=[PREDICTION_COLOUR])
    return [Panel("Slice, with the truth in green" if own else "Picture", picture), numbers]
