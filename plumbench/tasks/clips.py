"""Gathering frames into clips."""

import itertools
from collections.abc import Iterable, Iterator

from plumbench.contracts import Record, cell_of
from plumbench.fixtures.manifest import PHASES


def clips_of(records: Iterable[Record]) -> Iterator[tuple[str, dict[str, str], list[Record]]]:
    """Each clip's id, the tags that all its frames share, and its frames. By default a cell is a clip."""
    for (name, (scene, phase, view)), alike in itertools.groupby(
        records, lambda record: (record.fields.get("clip"), cell_of(record.tags))
    ):
        frames = list(alike)
        tags = {key: value for key, value in frames[0].tags.items() if all(f.tags.get(key) == value for f in frames)}
        parts = (scene, str(PHASES.index(phase)) if phase in PHASES else phase, view)
        # RPX gives an ego clip the id of the clutter clip.
        name = name if name is None or view is None or view in name else f"{name}__{view}"
        yield name or "__".join(filter(None, parts)) or "clip", tags, frames
