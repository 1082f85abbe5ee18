"""Deployment readiness."""

from typing import Any

from plumbench.contracts import Scorer
from plumbench.record import RunRecord
from plumbench.table import SampleTable


def readiness_of(record: RunRecord, table: SampleTable, scorer: Scorer) -> dict[str, Any]:
    """Plain data for `RunRecord.readiness`."""
    return {}
