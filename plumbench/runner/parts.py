"""`--shard I/N`: one machine's part of a run."""

from collections.abc import Sequence

from plumbench.contracts import Sample
from plumbench.errors import ConfigError
from plumbench.runner.matrix import Run


def positions_of_part(run: Run, samples: Sequence[Sample], positions: Sequence[int]) -> list[int]:
    raise ConfigError("--shard is not available yet.")
