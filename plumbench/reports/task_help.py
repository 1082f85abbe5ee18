"""A task, described for `plumbench bench TASK --help`."""

from tabulate import tabulate

from plumbench.contracts import TaskSpec


def task_help(task: TaskSpec) -> str:
    options = [
        (
            f"--set {option.name}=VALUE",
            option.help
            + (f"; one of {', '.join(option.choices)}" if option.choices else "")
            + (f" (default: {option.default})" if option.default not in (None, ()) else ""),
        )
        for option in task.options
    ]
    sections = {
        "protocols": [(f"{protocol.name}/{protocol.version}", protocol.description) for protocol in task.protocols],
        "task options": options,
        f"metrics (primary: {task.primary_metric})": [
            (metric.key, f"{metric.unit}, {metric.better} is better. {metric.description}") for metric in task.metrics
        ],
    }
    lines = [
        f"{task.name}: {task.description}",
        f"  data: {', '.join(task.required_modalities).replace('|', ' or ')}",
        f"  model kinds: {', '.join(task.model_kinds)}",
        f"  baselines: {', '.join(task.baselines) or 'none'}",
    ]
    for title, rows in sections.items():
        if rows:
            text = tabulate(rows, tablefmt="plain", maxcolwidths=[None, 80], disable_numparse=True)
            lines += ["", f"{title}:", *(f"  {line}" for line in text.splitlines())]
    return "\n".join(lines)
