"""Drawing the worst samples for the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plumbench.runner.collect import Collected


def draw_pictures(collected: Collected, baseline_values: Mapping[str, float], folder: Path) -> list[dict[str, Any]]:
    """Write pictures below the run's `folder`, and return `RunRecord.pictures`."""
    return []
