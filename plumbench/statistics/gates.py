"""The quality gate."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from plumbench.config import RunConfig
from plumbench.contracts import Metric, TaskSpec
from plumbench.errors import ConfigError
from plumbench.record import Report, RunRecord
from plumbench.table import SampleTable


def check_gate_options(config: RunConfig, tasks: Sequence[TaskSpec]) -> None:
    """Called before any model loads: raise `ConfigError` for rules or files that cannot work."""
    if config.baseline or config.tolerance or config.save_baseline:
        raise ConfigError("Gates are not available yet.")


def baseline_values(record: RunRecord, key: str, config: RunConfig) -> Mapping[str, float]:
    """The baseline's per-sample values of one metric, by id, for choosing pictures. Empty if there are none."""
    return {}


def apply_gates(record: RunRecord, table: SampleTable | None, metrics: Sequence[Metric], config: RunConfig) -> None:
    """Set `record.gates`. `table` is None when the run did not start."""


def save_baseline(report: Report, folder: Path, path: Path) -> None:
    """Write the baseline of a published report, whose `samples` paths start at `folder`."""
