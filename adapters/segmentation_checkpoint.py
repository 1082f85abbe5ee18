"""Running transformers segmenters, with that library's own post-processing."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from transformers import AutoImageProcessor, AutoModelForSemanticSegmentation, AutoModelForUniversalSegmentation

from plumbench.adapters.detections import Share, parse_options
from plumbench.adapters.loaders.pretrained import Checkpoint
from plumbench.adapters.vision_checkpoint import VisionPredictor
from plumbench.contracts import Call, LoadContext


class _InstanceOptions(msgspec.Struct):
    precision: str | None = None
    threshold: Share = 0.5


class SemanticPredictor(VisionPredictor):
    def __init__(self, checkpoint: Checkpoint, context: LoadContext, is_universal: bool) -> None:
        checkpoint.require_known_options("precision")
        network = AutoModelForUniversalSegmentation if is_universal else AutoModelForSemanticSegmentation
        super().__init__(checkpoint, context, network, AutoImageProcessor)

    def forward(self, calls: Sequence[Call]) -> Sequence[Any]:
        results = self.processor.post_process_semantic_segmentation(self.outputs(calls), target_sizes=self.sizes(calls))
        return [classes.int().cpu() for classes in results]


class InstancePredictor(VisionPredictor):
    def __init__(self, checkpoint: Checkpoint, context: LoadContext) -> None:
        self._threshold = parse_options(checkpoint.options, _InstanceOptions).threshold
        super().__init__(checkpoint, context, AutoModelForUniversalSegmentation, AutoImageProcessor)

    def forward(self, calls: Sequence[Call]) -> Sequence[Any]:
        # Binary maps, as the library's label image lets a later, weaker mask paint over a better one.
        results = self.processor.post_process_instance_segmentation(
            self.outputs(calls), threshold=self._threshold, target_sizes=self.sizes(calls), return_binary_maps=True
        )
        names = self.torch_module.config.id2label
        answers = []
        for result, size in zip(results, self.sizes(calls), strict=True):
            segments = result["segments_info"]
            masks = result["segmentation"].bool().cpu().numpy() if segments else np.zeros((0, *size), bool)
            scores = np.array([segment["score"] for segment in segments])
            answers.append({"masks": masks, "scores": scores, "labels": [names[s["label_id"]] for s in segments]})
        return answers
