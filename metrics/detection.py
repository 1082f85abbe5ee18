"""Scores of boxes: the pairing for AP, RPX's F1 keys, and grounding."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plumbench.metrics.average_precision import Pairing
from plumbench.metrics.boxes import Boxes, box_iou


def pair_boxes(found: Mapping[str, Any], truth: Mapping[str, Any]) -> Pairing:
    """COCO sizes an object by its mask's area. Without `areas`, its box's area is used."""
    from plumbench.metrics.kernels.matching import box_overlaps

    crowd = truth["crowd"]
    overlaps, areas, box_areas = box_overlaps(found["boxes"], truth["boxes"], crowd)
    return Pairing(
        overlaps, found["scores"], found["labels"], areas, truth["labels"], truth.get("areas", box_areas), crowd
    )


def pooled_f1(counts: Sequence[float]) -> dict[str, float | None]:
    """From hits, detections and objects. None where there is nothing to divide by."""
    hits, detections, objects = counts
    return {
        "pooled_precision": hits / detections if detections else None,
        "pooled_recall": hits / objects if objects else None,
        "pooled_f1": 2 * hits / (detections + objects) if detections + objects else None,
    }


def frame_f1(counts: Sequence[int]) -> dict[str, float]:
    """RPX's keys for one picture. They are 1 with neither detections nor objects, which rewards silence."""
    hits, detections, objects = counts
    if not hits:
        return dict.fromkeys(("precision", "recall", "f1"), float(detections + objects == 0))
    return {"precision": hits / detections, "recall": hits / objects, "f1": 2 * hits / (detections + objects)}


def grounding_iou(boxes: Boxes, scores: Boxes, acceptable: Boxes) -> float | None:
    """The highest IoU of the best-scored box (the first, on a tie) with an acceptable one. None if there is none."""
    if not len(acceptable):
        return None
    return float(box_iou(boxes[np.argmax(scores)], acceptable).max()) if len(boxes) else 0.0
