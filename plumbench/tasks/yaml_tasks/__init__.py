"""Tasks in MedVision's YAML dialect. Listing them runs none of their code."""

from collections.abc import Iterable
from pathlib import Path

from plumbench.contracts import TaskSpec


def tasks_in(path: Path) -> Iterable[TaskSpec]:
    from plumbench.tasks.yaml_tasks.specs import tasks_at

    return tasks_at(path)
