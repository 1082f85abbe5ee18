"""From YAML files to `TaskSpec`s."""

import functools
from pathlib import Path
from typing import Any

from plumbench.contracts import Option, TaskSpec
from plumbench.errors import ConfigError
from plumbench.fixtures.medical.rows import Selection, parse_config_name
from plumbench.tasks.language import COMPLETE_REPLY_RATE, MODEL_KINDS, MODEL_TRAITS
from plumbench.tasks.medical.questions import Variant
from plumbench.tasks.medical.specs import shared_fields
from plumbench.tasks.yaml_tasks.data import source_for
from plumbench.tasks.yaml_tasks.definition import Definer, Definition
from plumbench.tasks.yaml_tasks.files import Reader, yaml_files
from plumbench.tasks.yaml_tasks.measurement import YamlMeasurementScorer, YamlMeasurementTask, check_listed
from plumbench.tasks.yaml_tasks.own_scores import HookScorer, HookTask, metric_of

MOST_RUN_UNASKED = 25
_MODEL_NAME = Option("model_name", None, "the entry of lmms_eval_specific_kwargs to use", changes_scores=False)
_DATA_OPTIONS = ("plane", "names", "plan_version", "min_pixels", "structures")
_PROMPT_OPTIONS = ("prompt_style", "prompt_file", "overlay", "scaled_pixels")


def _selection(task: Definition) -> Selection:
    by_name = parse_config_name(task.name)
    named = parse_config_name(task.dataset_name or "")
    labels = {key: hook.built_in.task_type for key, hook in task.hooks.items() if hook.built_in}
    labels |= {"task": by_name and by_name.task_type, "dataset_name": named and named.task_type}
    if len(types := set(labels.values()) - {None}) > 1:
        said = ", ".join(f"{key} is for {label}" for key, label in labels.items() if label)
        raise ConfigError(f"it mixes task types: {said}.", "Use one type throughout.")
    selection = named or by_name or Selection(next(iter(types), None))
    split = selection.split if task.split == "test" else task.split
    visual = task.hooks["doc_to_visual"]
    if visual.declared and any(hook.built_in for hook in task.hooks.values()):
        raise ConfigError(
            f'doc_to_visual names the field "{visual.name}", but the built-in hooks ask about slices of scans.',
            "Write doc_to_visual: !function plumbench.doc_to_visual",
        )
    picture_field = visual.declared and visual.name
    return selection._replace(name=task.name, config=task.dataset_name, split=split, picture_field=picture_field)


def _variant(task: Definition) -> Variant:
    """What the built-in hooks agree on."""
    variants = {key: hook.built_in.variant for key, hook in task.hooks.items() if hook.built_in}
    overlays = {variants[key].overlay for key in ("doc_to_visual", "doc_to_text") if key in variants}
    scales = {variant.scaled_pixels for key, variant in variants.items() if key != "doc_to_visual"}
    if len(overlays) > 1 or len(scales) > 1:
        names = ", ".join(hook.name for hook in task.hooks.values())
        raise ConfigError(f"its hooks are of different variants: {names}.", "Give them matching endings.")
    prompt = variants.get("doc_to_text", Variant()).prompt
    return Variant(prompt, next(iter(overlays), "none"), True in scales)


def _spec(task: Definition, on_request: bool) -> TaskSpec:
    selection, variant, hooks = _selection(task), _variant(task), task.hooks
    any_rows = not any(hook.built_in for hook in hooks.values())
    common: dict[str, Any] = {"name": task.name, "definition": task, "groups": task.tags, "on_request": on_request}
    common["source"] = functools.partial(source_for, task, selection, any_rows)
    scoring = (hooks["doc_to_target"], hooks["process_results"], *(listed.aggregation for listed in task.metrics))
    if selection.task_type and all(hook.built_in for hook in scoring):
        for listed in task.metrics:
            check_listed(selection.task_type, listed)
        fields = shared_fields(selection.task_type, variant, tuple(m.key for m in task.metrics), selection.only)
        # An option that the user's own hook would not follow is not offered.
        fixed = (
            *_PROMPT_OPTIONS * (not hooks["doc_to_text"].built_in),
            *["overlay"] * (not hooks["doc_to_visual"].built_in),
        )
        options = (*(option for option in fields["options"] if option.name not in fixed), _MODEL_NAME)
        fields = {**fields, **common, "options": options}
        return YamlMeasurementTask(selection=selection, variant=variant, scorer=YamlMeasurementScorer, **fields)
    like = shared_fields(selection.task_type, variant, (), None) if selection.task_type else {}
    return HookTask(
        description="A YAML task with hooks of its own. The model maps (images, prompt) to text.",
        metrics=(*map(metric_of, task.metrics), COMPLETE_REPLY_RATE),
        required_modalities=("rows that its hooks can read",),
        model_kinds=MODEL_KINDS,
        model_traits=MODEL_TRAITS,
        baselines=like.get("baselines", {"constant": _no_answer}),
        options=(*(option for option in like.get("options", ()) if option.name in _DATA_OPTIONS), _MODEL_NAME),
        scorer=HookScorer,
        **common,
    )


def _no_answer(images: Any, prompt: str) -> str:
    return "I cannot tell."


def tasks_at(path: Path) -> list[TaskSpec]:
    """A large tree's tasks run only when they are named."""
    reader, definer = Reader(), Definer()
    found: dict[str, Definition] = {}
    files = list(yaml_files(str(path)))
    for file in files:
        if merged := reader.task_in(file):
            task = definer.define(file, merged)
            if (first := found.setdefault(task.name, task)) is not task:
                raise ConfigError(f'"{first.file}" and "{file}" both define the task "{task.name}".', "Rename one.")
    if not found and files == [str(path)]:
        raise ConfigError(f'"{path}" defines no task.', 'Name a file that has the key "task", or its folder.')
    specs = []
    for task in found.values():
        try:
            specs.append(_spec(task, on_request=len(found) > MOST_RUN_UNASKED))
        except ConfigError as error:
            raise ConfigError(f'In "{task.file}": {error.message}', error.hint) from error
    return specs
