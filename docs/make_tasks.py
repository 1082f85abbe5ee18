"""Write docs/tasks.md from the registry: `python docs/make_tasks.py`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from plumbench.contracts import Option, TaskSpec
from plumbench.registry import all_tasks

PAGE = Path(__file__).with_name("tasks.md")
GUIDES = {
    "depth.md": ["monocular_depth", "video_depth", "sparse_depth"],
    "objects.md": ["object_detection", "open_vocab_detection", "object_segmentation", "visual_grounding"],
    "semantic-segmentation.md": ["semantic_segmentation"],
    "tracking.md": ["object_tracking"],
    "geometry.md": ["relative_camera_pose", "keypoint_matching"],
    "vqa.md": ["vqa", "vqa_in_context"],
    "medical.md": ["BoxCoordinate", "TumorLesionSize", "MaskSize", "BiometricsFromLandmarks"],
}
"""The order of the page. A task that is not listed comes last."""
INTRODUCTION = """\
<!-- Made from the registry by `python docs/make_tasks.py`. Edit the tasks, not this page. -->
# Tasks, protocols and metrics

`plumbench bench TASK --help` prints the same for one task, also for [your own](extending.md). A **protocol** is a
named, versioned set of scoring rules, chosen with `--protocol`; runs under different ones are never ranked or gated
together. The **primary metric** ranks and is gated by default. In depth formulas,
p is the prediction and g the truth."""

Row = tuple[str, ...]


def text(words: str) -> str:
    return re.sub(r"([|*<\[])", r"\\\1", words)


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(header: Row, rows: Sequence[Row]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ("---",) * len(header), *rows])


def option_row(option: Option) -> Row:
    choices = f": {codes(option.choices)}" if option.choices else ""
    return option.name, "" if option.default in (None, ()) else f"`{option.default}`", text(option.help) + choices


def tables_of(task: TaskSpec) -> dict[Row, list[Row]]:
    """By header. A row's first cell is a name."""
    return {
        ("Protocol", "Rules"): [(f"{rules.name}/{rules.version}", text(rules.description)) for rules in task.protocols],
        ("Option of `--set`", "Default", "Meaning"): [option_row(option) for option in task.options],
        ("Metric", "Unit", "Better", "Meaning"): [
            (metric.key, text(metric.unit), metric.better, text(metric.description)) for metric in task.metrics
        ],
    }


def section(task: TaskSpec, shown_under: dict[Row, str]) -> Iterable[str]:
    """A row that an earlier task showed becomes a link."""
    yield f"## {task.name}"
    yield text(task.description)
    for header, rows in tables_of(task).items():
        names: dict[Row, list[str]] = {}
        for row in rows:
            owner = shown_under.setdefault(row, task.name)
            link = (*[""] * (len(header) - 2), f"As for [{owner}](#{owner.lower()})")
            names.setdefault(row[1:] if owner == task.name or not row[-1] else link, []).append(row[0])
        if names:
            yield table(header, [(codes(shared), *cells) for cells, shared in names.items()])


def page() -> str:
    guide_of = {name: guide for guide, names in GUIDES.items() for name in names}
    known = {task.name: task for task in all_tasks()}
    tasks = [known[name] for name in {**guide_of, **known}]
    overview = [
        (
            f"[`{task.name}`](#{task.name.lower()})",
            f"[{task.display_name}]({guide_of[task.name]})" if task.name in guide_of else task.display_name,
            codes([task.primary_metric]),
            codes(task.model_kinds),
            codes(task.baselines),
        )
        for task in tasks
    ]
    shown_under: dict[Row, str] = {}
    parts = [INTRODUCTION, table(("Task", "Guide", "Primary metric", "Model kinds", "Baselines"), overview)]
    return "\n\n".join(parts + [part for task in tasks for part in section(task, shown_under)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
