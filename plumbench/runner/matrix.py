"""Which runs a command asks for: each task, data and model that fit together. Nothing is loaded here."""

import fnmatch
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from plumbench.adapters.catalog import recognise_model
from plumbench.adapters.loaders.python import ObjectModel, name_of
from plumbench.config import RunConfig
from plumbench.contracts import DataRequest, Dataset, DataSource, DataSpec, Model, ModelSpec, Scorer, TaskSpec
from plumbench.contracts.models import DECLARED_FIELDS
from plumbench.disk import safe_name
from plumbench.errors import ConfigError, listing, suggest
from plumbench.fixtures.catalog import recognise_data, unrecognised
from plumbench.redaction import redact
from plumbench.registry import all_tasks


@dataclass(frozen=True, eq=False)
class Run:
    """One task, on one split, with one model."""

    scorer: Scorer
    source: DataSource
    model: Model
    config: RunConfig

    @property
    def task(self) -> TaskSpec:
        return self.scorer.task

    @functools.cached_property
    def id(self) -> str:
        return "-".join((self.task.name, self.source.spec.name, self.source.split, self.model.spec.name))

    @functools.cached_property
    def slug(self) -> str:
        """The name of its folder."""
        parts = (self.task.name, self.source.spec.name, self.source.split, self.model.spec.name)
        # The dashes of an id could come from the names, and then two runs could share it.
        return safe_name(self.id + "".join(f" {len(part)}" for part in parts) * any("-" in part for part in parts))

    @functools.cached_property
    def protocol(self) -> str:
        """Such as "standard/1", or "standard/1+alignment=median" where options change the scores."""
        settings = self.scorer.settings
        changed = (
            f"+{option.name}={option.label(settings.options[option.name])}"
            for option in self.task.options
            if option.changes_scores and settings.options[option.name] != option.default
        )
        return f"{settings.protocol.name}/{settings.protocol.version}{''.join(changed)}"


class OwnLoader(DataSource):
    """Data that the task's own `load` reads. Its records are samples already."""

    def __init__(self, spec: DataSpec, load: Callable[[Path], Any]) -> None:
        super().__init__(spec)
        self._load = load

    def open(self, request: DataRequest) -> Dataset:
        return Dataset(self._load(self.spec.path))


def select_tasks(config: RunConfig) -> list[TaskSpec]:
    """Those that `--task` names, or else all that run unasked."""
    tasks = all_tasks()
    if not config.task:
        return [task for task in tasks if not task.on_request]
    chosen: set[TaskSpec] = set()
    for pattern in config.task:
        named = [task for task in tasks if any(fnmatch.fnmatchcase(n, pattern) for n in (task.name, *task.groups))]
        if not named:
            raise ConfigError(f'There is no task "{pattern}".', suggest(pattern, (task.name for task in tasks)))
        chosen.update(named)
    return [task for task in tasks if task in chosen]


def plan_runs(config: RunConfig, tasks: Sequence[TaskSpec]) -> list[Run]:
    """Ordered by model, so that each is loaded once. A model or data that serves no task is an error."""
    known_options = {option.name for task in tasks for option in task.options}
    for name in sorted((config.set or {}).keys() - known_options) if "set" not in config.from_file else ():
        raise ConfigError(f'--set: no selected task has an option "{name}".', suggest(name, known_options))
    if config.protocol:
        _require_protocol(config.protocol, tasks)
        tasks = [task for task in tasks if _has_protocol(task, config.protocol)]
    served = [pair for spec in _data_specs(config) for pair in _served_tasks(spec, tasks)]
    if config.split and "split" not in config.from_file and all(s.split != config.split for _, s in served):
        raise ConfigError(
            f'--split={config.split}: the data has no such split; it is "{served[0][1].split}".', "Leave --split out."
        )
    runs: list[Run] = []
    baseline_names = list(dict.fromkeys(name for task, _ in served for name in task.baselines))
    for spec in _model_specs(config, config.model or baseline_names):
        runs += _runs_of_model(spec, served, config, baseline_names)
    if not runs:
        raise ConfigError("The selected tasks have no built-in baseline.", "Name a model with --model.")
    _require_named_tasks(config, runs)
    return runs


def _require_named_tasks(config: RunConfig, runs: Sequence[Run]) -> None:
    for task in all_tasks() if "task" not in config.from_file else ():
        if task.name in (config.task or ()) and all(run.task.name != task.name for run in runs):
            raise ConfigError(f'Task "{task.name}" cannot run with this model, data and protocol.', _needs(task))


def _needs(task: TaskSpec) -> str:
    data = "its own data folder" if task.load and not task.truth else " and ".join(task.required_modalities)
    kinds = " or ".join(task.model_kinds)
    return f"{task.name} needs {data.replace('|', ' or ')}, and a model of kind {kinds}. {task.data_hint}".strip()


def _has_protocol(task: TaskSpec, name: str) -> bool:
    return any(name in (protocol.name, f"{protocol.name}/{protocol.version}") for protocol in task.protocols)


def _require_protocol(name: str, tasks: Sequence[TaskSpec]) -> None:
    if not any(_has_protocol(task, name) for task in tasks):
        known = {f"{p.name}/{p.version}" if "/" in name else p.name for task in tasks for p in task.protocols}
        raise ConfigError(f'No selected task has a protocol "{name}".', suggest(name, known))


def _base(config: RunConfig, option: str) -> Path:
    return config.settings_dir if config.settings_dir and option in config.from_file else Path.cwd()


def _data_specs(config: RunConfig) -> Iterator[DataSpec]:
    if not config.data:
        yield DataSpec("demo", "demo", split=config.split, given=False)
    for name in dict.fromkeys(map(os.fspath, config.data)):
        if named := config.datasets.get(name):
            if named.protocol:
                _require_protocol(named.protocol, all_tasks())
            split, scale = config.split or named.split, named.depth_scale or config.depth_scale
            yield DataSpec(name, named.source, config.settings_dir or Path.cwd(), split, scale, named.protocol)
        else:
            yield DataSpec(redact(name), name, _base(config, "data"), config.split, config.depth_scale)


def _served_tasks(spec: DataSpec, tasks: Sequence[TaskSpec]) -> list[tuple[TaskSpec, DataSource]]:
    common = functools.cache(lambda: recognise_data(spec))
    served = []
    for task in tasks:
        source = task.source(spec) if task.source else None
        if source is None and task.load and spec.location != "demo" and spec.path.exists():
            source = OwnLoader(spec, task.load)
        if source is None and (task.truth or task.scorer is not Scorer):
            source = next((found for found in common() if found.serves(task.name, task.required_modalities)), None)
        if source:
            served.append((task, source))
    if not served and not common():
        raise unrecognised(spec)
    if not served:
        has = sorted({name for source in common() for name in source.modalities})
        raise ConfigError(
            f"--data={spec.name} has {', '.join(has)}, which serves none of the selected tasks:\n"
            + listing([_needs(task) for task in tasks]),
            "Choose other tasks, or other data with --data.",
        )
    return served


def _option_value(value: Any) -> Any:
    """Numbers, true, false, lists and tables on the command line are read as JSON; all else is text."""
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except msgspec.MsgspecError:
        return value


def _model_specs(config: RunConfig, targets: Sequence[Any]) -> Iterator[ModelSpec]:
    declarable = {*DECLARED_FIELDS, *(trait for task in all_tasks() for trait in task.model_traits)}
    given = {
        name: value if name in ("revision", "checkpoint") else _option_value(value)
        for name, value in (config.model_option or {}).items()
    }
    for target in {id(t) if callable(t) else t: t for t in targets}.values():
        target = os.fspath(target) if isinstance(target, os.PathLike) else target
        name, base, options = (
            redact(target) if isinstance(target, str) else name_of(target),
            _base(config, "model"),
            given,
        )
        if isinstance(target, str) and (named := config.models.get(target)):
            target, base = named.source, config.settings_dir or base
            options = {**given, **named.options} if "model_option" in config.from_file else {**named.options, **given}
        declared = {key: value for key, value in options.items() if key in declarable}
        yield ModelSpec(name, target, base, {k: v for k, v in options.items() if k not in declared}, declared)


def _runs_of_model(
    spec: ModelSpec, served: Sequence[tuple[TaskSpec, DataSource]], config: RunConfig, baseline_names: Sequence[str]
) -> Iterator[Run]:
    if isinstance(spec.target, str) and spec.target in baseline_names:
        for task, source in served:
            if function := task.baselines.get(spec.target):
                # Its code is part of the task's, which is in the reuse key.
                baseline = ObjectModel(ModelSpec(spec.name, function, declared={"revision": "built-in"}))
                run = _run(task, source, baseline, config)
                if config.model or run.scorer.accepts_baseline(spec.target):
                    yield run
        return
    model = recognise_model(spec, [*baseline_names, *config.models])
    tasks = list(dict.fromkeys(task for task, _ in served))
    kind = model.declaration.kind or _shared_kind(model, tasks)
    model.declaration = model.declaration.updated({"kind": kind})
    if all(kind not in task.model_kinds for task in tasks):
        raise ConfigError(
            f'Model "{spec.name}" is of kind "{kind}", which no task that is selected and has data accepts.',
            suggest(kind, {accepted for task in tasks for accepted in task.model_kinds}),
        )
    yield from (_run(task, source, model, config) for task, source in served if kind in task.model_kinds)


def _shared_kind(model: Model, tasks: Sequence[TaskSpec]) -> str:
    inputs = {task.model_kinds[0]: len(task.inputs) for task in tasks}
    simplest = min(inputs, key=inputs.__getitem__)
    for kind in tasks[0].model_kinds:
        if all(kind in task.model_kinds for task in tasks):
            # predict(rgb) cannot be the open-vocabulary model that would suit both detection tasks.
            return simplest if model.fewest_inputs() < inputs.get(kind, 0) > inputs[simplest] else kind
    kinds = ", ".join(sorted({task.model_kinds[0] for task in tasks}))
    raise ConfigError(
        f'Model "{model.spec.name}" does not say what it does, and the selected tasks take different kinds: {kinds}.',
        'Select tasks, as with -k depth or --task=NAME; or declare it, with @plumbench.model(kind="...") or '
        "--model-option=kind=...",
    )


def _run(task: TaskSpec, source: DataSource, model: Model, config: RunConfig) -> Run:
    if source.protocol:
        _require_protocol(source.protocol, all_tasks())
    applying = [p for p in task.protocols if not p.needs or source.serves(task.name, p.needs)] or task.protocols[:1]
    names = (config.protocol, source.spec.protocol, source.protocol)
    wishes = [task.protocol(name) for name in names if name and _has_protocol(task, name)]
    if config.protocol and wishes[0] not in applying:
        raise ConfigError(
            f'Protocol "{config.protocol}" of {task.name} needs {" and ".join(wishes[0].needs).replace("|", " or ")}, '
            f"which --data={source.spec.name} lacks.",
            f"This data can use: {', '.join(protocol.name for protocol in applying)}.",
        )
    protocol = next((wish for wish in wishes if wish in applying), applying[0])
    return Run(task.make_scorer(protocol.name, config.set, model.declaration), source, model, config)
