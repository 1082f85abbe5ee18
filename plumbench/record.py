"""The versioned record of a command. Every report is made from it; docs/report-format.md describes it."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

SCHEMA_VERSION = 1


class Counts(msgspec.Struct):
    """planned = scored + failed + excluded. `reused` is part of `scored`, and `unfinished` of `failed`."""

    planned: int = 0
    scored: int = 0
    failed: int = 0
    excluded: int = 0
    reused: int = 0
    unfinished: int = 0


class Score(msgspec.Struct, kw_only=True):
    value: float | None
    ci95: tuple[float, float] | None = None
    unit: str
    better: Literal["lower", "higher"]
    count: int = 0
    """The samples on which it is defined."""
    reason: str | None = None
    """Why the value is null."""
    partial_value: float | None = None
    """When samples failed: the score of the others, which may flatter the model."""


class Gate(msgspec.Struct, kw_only=True):
    metric: str
    verdict: Literal["pass", "fail", "inconclusive"]
    worse_by: float | None = None
    ci: tuple[float, float] | None = None
    tolerance: float | None = None
    accepted: bool
    """Whether it lets the command exit 0."""
    message: str


class Problem(msgspec.Struct):
    """Samples that share an error, an exclusion or a flag."""

    kind: Literal["failed", "excluded", "flagged"]
    message: str
    count: int
    examples: list[str]


class RunRecord(msgspec.Struct, kw_only=True):
    task: str
    data: str
    split: str
    model: str
    protocol: str
    status: Literal["ok", "failed", "incomplete"]
    samples: str | None = None
    """The path of samples.parquet, relative to the file that holds this record."""
    counts: Counts = msgspec.field(default_factory=Counts)
    metrics: dict[str, Score] = {}
    gates: list[Gate] = []
    primary_metric: str = ""
    task_version: int = 1
    conditions: dict[str, str] = {}
    error: str | None = None
    """What stopped the whole run."""
    problems: list[Problem] = []
    synthetic: bool = False
    absent: int = 0
    """Entries of the dataset's index whose files were not there."""
    limit: int | None = None
    available: int = 0
    """The samples before `limit`."""
    seed: int = 0
    workers: int = 1
    """Above 1, timings are contended."""
    data_facts: dict[str, Any] = {}
    model_facts: dict[str, Any] = {}
    details: dict[str, Any] = {}
    readiness: dict[str, Any] = {}
    pictures: list[dict[str, Any]] = []

    @property
    def passed(self) -> bool:
        return self.status == "ok" and all(gate.accepted for gate in self.gates)


class Report(msgspec.Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    created: str = ""
    environment: dict[str, Any] = {}
    runs: list[RunRecord] = []


class RunOutcome(NamedTuple):
    """What `TaskSpec.run` returns. `paths` maps "report.json", "samples.parquet" and so on to the files."""

    result: RunRecord
    readiness: dict[str, Any]
    paths: dict[str, Path]
