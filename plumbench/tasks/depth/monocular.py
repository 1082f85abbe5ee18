"""Depth from one picture."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from plumbench.adapters.depth_baselines import BASELINES
from plumbench.contracts import Dataset, Decoded, Option, Sample, Scored, TaskSpec, Values
from plumbench.metrics.depth import depth_errors
from plumbench.metrics.stability import depth_stability
from plumbench.tasks.depth import keys
from plumbench.tasks.depth.maps import ALIGNMENT, MODEL_TRAITS, DepthScorer
from plumbench.tasks.depth.protocols import PROTOCOLS


class ImageDepthScorer(DepthScorer):
    def samples(self, dataset: Dataset) -> Iterable[Sample]:
        for sample in super().samples(dataset):
            yield replace(sample, truth=self.rules.truth(sample.truth)) if self.rules.crop else sample

    def measure(self, prediction: Any, sample: Decoded) -> Values:
        values: Values = depth_errors(prediction, sample.truth, self.rules.valid)
        if values:
            values["flags"] = self.signs_of_trouble(prediction, sample.truth, values.pop("mean_log_ratio"))
        return values


def _stability(before: Scored, after: Scored) -> float | None:
    poses = (before.sample.context.get("pose"), after.sample.context.get("pose"))
    return depth_stability(before.prediction, after.prediction, *poses)


MONOCULAR_DEPTH = TaskSpec(
    name="monocular_depth",
    display_name="Image depth",
    description="Depth from one picture. The model maps (H, W, 3) uint8 RGB to (H, W) metres.",
    truth="depth",
    optional_modalities=("pose", "intrinsics"),
    model_kinds=("image_depth",),
    model_traits=MODEL_TRAITS,
    baselines=BASELINES,
    protocols=PROTOCOLS,
    options=(ALIGNMENT, Option("alignment_scope", None, "what one fit spans", choices=("image", "cell"))),
    metrics=(*keys.FRAME_METRICS, *keys.BINNED_METRICS),
    scorer=ImageDepthScorer,
    temporal_stability=_stability,
)
