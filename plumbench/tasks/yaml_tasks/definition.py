"""A merged task file, checked."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec

from plumbench.errors import ConfigError
from plumbench.tasks.yaml_tasks.fields import EXACT_MATCH, ExactMatch
from plumbench.tasks.yaml_tasks.files import HOOK_KEYS, Merged, Setting
from plumbench.tasks.yaml_tasks.functions import Hook, Resolver


class _Listed(msgspec.Struct, forbid_unknown_fields=True):
    metric: str
    aggregation: Any = "mean"
    higher_is_better: bool | None = None


class DatasetOptions(msgspec.Struct, forbid_unknown_fields=True):
    data_files: str | list[str] | dict[str, str | list[str]] = []
    revision: str = "main"
    # Accepted for MedVision's files. No loader script is run, and the Hub's client finds its own token.
    token: Any = None
    trust_remote_code: Any = None
    load_from_disk: Any = None
    download_mode: Any = None


_TYPES: dict[str, Any] = {
    "task": str,
    "tag": str | list[str],
    "dataset_path": str,
    "dataset_name": str,
    "dataset_kwargs": DatasetOptions,
    "test_split": str,
    "num_fewshot": Literal[0],
    "output_type": Literal["generate_until"],
    "metric_list": list[_Listed],
    "lmms_eval_specific_kwargs": dict[str, Any],
}
_HINTS = {
    "task": "Give one name, as text. For a group of tasks, give them the same tag.",
    "num_fewshot": "Only 0 is supported.",
    "output_type": "Only generate_until is supported.",
    "metric_list": "Each entry has metric, aggregation and higher_is_better.",
}


class Listed(NamedTuple):
    key: str
    aggregation: Hook
    higher_is_better: bool | None


@dataclass(frozen=True)
class Definition:
    name: str
    file: str
    tags: tuple[str, ...]
    hooks: Mapping[str, Hook]
    metrics: tuple[Listed, ...]
    hook_settings: Mapping[str, Any]
    dataset_path: str | None
    dataset_folder: str
    """From which a relative `dataset_path` is taken."""
    dataset_name: str | None
    data_files: tuple[str, ...]
    revision: str
    split: str


class Definer:
    """For one listing: what tasks share through a base is checked once."""

    def __init__(self) -> None:
        self._resolver = Resolver()
        self._checked: dict[tuple[str, str], Any] = {}

    def _check(self, key: str, setting: Setting) -> Any:
        if key in HOOK_KEYS:
            return self._resolver.hook(key, *setting)
        try:
            value = msgspec.convert(setting.value, _TYPES[key]) if setting.value is not None else None
        except msgspec.ValidationError as error:
            raise ConfigError(
                f'"{setting.file}", {key}: {error}.', _HINTS.get(key, "See docs/yaml-tasks.md.")
            ) from error
        if key == "metric_list":
            hooks = [self._resolver.hook("aggregation", entry.aggregation, setting.file) for entry in value or ()]
            return tuple(Listed(e.metric, hook, e.higher_is_better) for e, hook in zip(value or (), hooks, strict=True))
        if key == "tag":
            whole = [value] if isinstance(value, str) else value or []
            return tuple(dict.fromkeys([*whole, *(part.strip() for tag in whole for part in tag.split(","))]))
        return value

    def define(self, file: str, merged: Merged) -> Definition:
        values: dict[str, Any] = {}
        for key in (*_TYPES, *HOOK_KEYS):
            if (setting := merged.get(key)) is None:
                values[key] = self._check(key, Setting(None, file)) if key in HOOK_KEYS else None
            elif (place := (key, setting.file)) in self._checked:
                values[key] = self._checked[place]
            else:
                values[key] = self._checked[place] = self._check(key, setting)
        for key in ("task", "metric_list"):
            if not values[key]:
                raise ConfigError(f'"{file}" has no {key}, or an empty one.', _HINTS[key])
        if "process_results" not in merged and [listed.key for listed in values["metric_list"]] == [EXACT_MATCH]:
            scoring = ExactMatch(values["doc_to_target"].load)
            values["process_results"] = Hook(EXACT_MATCH, f'"{file}", metric_list', declared=scoring)
        options, split = values["dataset_kwargs"] or DatasetOptions(), values["test_split"] or "test"
        files = options.data_files
        if isinstance(files, dict) and not (files := files.get(split)):
            raise ConfigError(
                f'"{file}": data_files names no file for the split "{split}".', "Add one, or change test_split."
            )
        return Definition(
            name=values["task"],
            file=file,
            tags=values["tag"] or (),
            hooks={key: values[key] for key in HOOK_KEYS},
            metrics=values["metric_list"],
            hook_settings=values["lmms_eval_specific_kwargs"] or {},
            dataset_path=values["dataset_path"],
            dataset_folder=os.path.dirname(merged["dataset_path"].file if "dataset_path" in merged else file),
            dataset_name=values["dataset_name"],
            data_files=(files,) if isinstance(files, str) else tuple(files),
            revision=options.revision,
            split=split,
        )
