"""Boxes on a picture, for the report."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plumbench.contracts import Decoded, reduced
from plumbench.errors import DataError

Picture = NDArray[np.uint8]
Colour = tuple[int, int, int]
TRUTH_COLOUR: Colour = (0, 158, 115)
PREDICTION_COLOUR: Colour = (213, 94, 0)
_PALETTE = (PREDICTION_COLOUR, TRUTH_COLOUR, (0, 114, 178), (230, 159, 0), (204, 121, 167), (86, 180, 233))
_LONGEST_CAPTION = 24


def picture_of(sample: Decoded, blank_hw: tuple[int, int] = (480, 640)) -> Picture:
    """The sample's picture, or a grey one of this size: saved predictions are scored with none on disk."""
    try:
        picture: Picture = sample.load_inputs()["rgb"]
    except (DataError, KeyError):
        return np.broadcast_to(np.uint8(225), (*blank_hw, 3))
    return picture


def with_boxes(
    picture: Picture, boxes: ArrayLike, captions: Sequence[str] = (), colours: Sequence[Colour] = ()
) -> Picture:
    """A `reduced` copy of a full-size picture with its xyxy boxes. By default, equal captions share a colour."""
    from PIL import Image, ImageDraw

    image = Image.fromarray(reduced(picture))
    pen = ImageDraw.Draw(image)
    scale = np.tile([image.width / picture.shape[1], image.height / picture.shape[0]], 2)
    corners = np.clip(np.asarray(boxes, np.float64).reshape(-1, 4) * scale, 0, np.tile(image.size, 2) - 1)
    for index, (x1, y1, x2, y2) in reversed(list(enumerate(corners.tolist()))):  # the first ends up on top
        caption = " ".join(captions[index].split())[:_LONGEST_CAPTION] if len(captions) else ""
        colour = colours[index] if len(colours) else _PALETTE[zlib.crc32(caption.encode()) % len(_PALETTE)]
        pen.rectangle((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), outline=colour)
        if caption:
            place = (min(x1, x2) + 1, max(min(y1, y2) - 11, 0))
            pen.rectangle(pen.textbbox(place, caption), fill=colour)
            pen.text(place, caption, fill="white")
    return np.array(image)
