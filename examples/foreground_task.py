"""A whole task: which pixels show an object? Try `plumbench bench foreground --tasks-from=foreground_task.py`."""

import numpy as np

from plumbench import Metric, Option, TaskSpec, WorkedExample, like_truth, register_task


def iou(probability, mask, threshold):
    found, true = probability > threshold, mask > 0
    return (found & true).sum() / (found | true).sum() if true.any() else None  # None: nothing to score


def saturation(rgb):
    """A baseline: objects are more colourful than the table."""
    return np.ptp(rgb, axis=2) / 160


register_task(
    TaskSpec(
        name="foreground",
        description="Objects against background. The model maps (H, W, 3) uint8 RGB to (H, W) probabilities.",
        inputs=["rgb"],
        truth="mask",
        validate=like_truth,
        options=[Option("threshold", 0.5, "the probability above which a pixel is an object")],
        metrics=[
            Metric(iou, unit="share", better="higher", description="Intersection over union", defined_by_truth=True)
        ],
        baselines={"saturation": saturation},
        # One pixel is both found and true, and three are either.
        examples=[WorkedExample("one_of_three", np.array([[0.9, 0.8, 0.1]]), np.array([[1, 0, 2]]), {"iou": 1 / 3})],
    )
)
