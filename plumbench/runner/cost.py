"""What a loaded model costs."""

from typing import Any

from plumbench.contracts import Predictor


def model_cost(predictor: Predictor) -> dict[str, Any]:
    """Plain data for `RunRecord.model_facts`. Called once by each worker that predicted, after its last call."""
    return predictor.facts()
