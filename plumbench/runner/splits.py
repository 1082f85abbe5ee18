"""A run's data without its model: what `download_split` and the pytest fixtures give."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from plumbench.config import RunConfig
from plumbench.contracts import TaskSpec
from plumbench.contracts.progress import no_progress
from plumbench.fixtures.download import Split
from plumbench.registry import get_task_spec, load_tasks_from
from plumbench.runner.matrix import plan_runs
from plumbench.runner.plan import make_plan
from plumbench.runner.run import Run


def _no_model(*_inputs: Any) -> None:
    """Stands in for the model, which is never called."""


def run_without_model(task: TaskSpec, config: RunConfig, declared: Mapping[str, Any] | None = None) -> Run:
    """The config's model options belong to its own models. `declared` may choose a kind."""
    (run,) = plan_runs(dataclasses.replace(config, task=(), model=(_no_model,), model_option=declared or {}), [task])
    return run


def open_split(task_name: str, options: Mapping[str, Any]) -> Split:
    config = RunConfig(**options).resolved()
    load_tasks_from(config.tasks_from or ())
    run = run_without_model(get_task_spec(task_name), config, config.typed("model_option"))
    plan = make_plan(run, config.progress or no_progress)
    return Split(task_name, run.source.split, plan.samples, plan.dataset.facts)
