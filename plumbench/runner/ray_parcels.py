"""What travels between the driver and a Ray actor: a few shards' samples with their bytes, and the store's files.

Nodes so need no shared disk and no access to the data.
"""

import dataclasses
import io
import pickle
import sys
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from plumbench.contracts import DataRequest, Dataset, DataSource, Sample, Source
from plumbench.disk import write_atomically
from plumbench.errors import ConfigError, DataError
from plumbench.runner.ledger import Ledger
from plumbench.runner.matrix import Run
from plumbench.runner.plan import Group, Plan, Shard, Step
from plumbench.runner.store import entries_in

Files = dict[str, bytes]
"""Entries of the store, by their path below the run's folder."""
_STORED = (".rows", ".spill", ".preview", ".npy", ".msgpack")


class SentFile(Source):
    """A file's bytes as the driver read them, or why it could not."""

    __slots__ = ("_content",)

    def __init__(self, name: str, content: bytes | DataError) -> None:
        super().__init__(name)
        self._content = content

    def stamp(self) -> str:
        return self.digest().hex()

    def read_bytes(self) -> bytes:
        if isinstance(self._content, DataError):
            raise self._content
        return self._content


class _NoData(DataSource):
    def open(self, request: DataRequest) -> Dataset:
        raise DataError("An actor gets its data from the driver.")


class Parcel(NamedTuple):
    """One block of a plan. Only the shards at `wanted` come with their samples; the rest are names and digests."""

    plan: Plan
    wanted: list[int]
    files: Files
    baseline_values: Mapping[str, float]


def _content(source: Source) -> bytes | DataError:
    try:
        return source.read()
    except DataError as error:
        return error


def _dumps(value: Any, run: Run | None = None) -> bytes:
    from ray import cloudpickle

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc,name-defined]
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, Source):
                return SentFile, (item.name, _content(item))
            return super().reducer_override(item)

        def persistent_id(self, item: Any) -> str | None:
            return "run" if run and item is run else None

    for name, module in list(sys.modules.items()):
        if name.startswith("plumbench_user_"):  # task files, which no node could import by that name
            cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
    buffer = io.BytesIO()
    try:
        Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise ConfigError(
            f"The model or the task cannot be sent to Ray: {error}.",
            "Give the model as FILE.py:NAME or MODULE:NAME, so that each actor loads its own.",
        ) from error
    return buffer.getvalue()


def packed_run(run: Run) -> bytes:
    source = _NoData(run.source.spec)
    source.split = run.source.split
    return _dumps(Run(run.scorer, source, run.model, dataclasses.replace(run.config, progress=None, model=())))


def packed_parcel(ledger: Ledger, shards: Sequence[Shard], baseline_values: Mapping[str, float]) -> bytes:
    plan, block = ledger.plan, shards[0].block
    start, inside = block[0].steps.start, range(shards[0].steps.start, shards[-1].steps.stop)

    def shifted(steps: range) -> range:
        return range(steps.start - start, steps.stop - start)

    groups: dict[Group, Group] = {}
    steps: list[Step] = []
    for index in range(start, block[-1].steps.stop):
        step = plan.steps[index]
        if (group := step.group) and group not in groups:
            groups[group] = Group(shifted(group.steps), group.clip if plan.whole_clips else None)
        # The actor hashes what it is sent. Keys also cover the steps that it is not sent.
        own = {"digests": None} if index in inside else _stand_in(step)
        steps.append(dataclasses.replace(step, group=group and groups[group], **own))
    moved: list[Shard] = []
    moved += (Shard(shard.name, shifted(shard.steps), moved) for shard in block)
    clips = [group.clip for group in groups.values() if group.clip]
    part = dataclasses.replace(plan, dataset=Dataset(()), samples=clips, steps=steps, shards=moved)
    values = {step.sample.id: baseline_values[step.sample.id] for step in steps if step.sample.id in baseline_values}
    # Rows of the whole block, since they tell what is left to do; outputs only by name.
    files = read_files(ledger.folder, block, suffixes=(".rows",)) | read_files(
        ledger.folder, shards, suffixes=(".spill",)
    )
    files |= dict.fromkeys(_names(ledger.folder, block, (".npy", ".msgpack")), b"")
    return _dumps(Parcel(part, [block.index(shard) for shard in shards], files, values), plan.run)


def _stand_in(step: Step) -> dict[str, Any]:
    return {"digests": step.identify(), "sample": Sample(step.sample.id, {}), "saved": step.saved and {}}


def unpacked_parcel(data: bytes, run: Run) -> Parcel:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _name: Any) -> Run:
            return run

    parcel: Parcel = Unpickler(io.BytesIO(data)).load()
    return parcel


def _names(folder: Path, shards: Sequence[Shard], suffixes: tuple[str, ...]) -> list[str]:
    return [f"{s.name}/{name}" for s in shards for name in entries_in(folder / s.name) if name.endswith(suffixes)]


def read_files(
    folder: Path, shards: Sequence[Shard], known: Container[str] = (), suffixes: tuple[str, ...] = _STORED
) -> Files:
    files = {}
    # Rows last, as the store itself writes them: a row promises that its output and its spill are there.
    for name in sorted(_names(folder, shards, suffixes), key=lambda name: name.endswith(".rows")):
        if name not in known:
            try:
                files[name] = (folder / name).read_bytes()
            except FileNotFoundError:  # a spill or a preview that is no longer needed
                continue
    return files


def write_files(folder: Path, files: Files) -> None:
    for name, data in files.items():
        write_atomically(folder / name, data)
