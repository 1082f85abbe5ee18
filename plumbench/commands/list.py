"""List the tasks, and the models and data that have names."""

import argparse

from plumbench.config import OPTIONS, RunConfig, argparse_arguments

PRIORITY = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tasks-from", **argparse_arguments(OPTIONS["tasks_from"]))


def main(arguments: argparse.Namespace) -> int:
    from plumbench.registry import all_tasks, load_tasks_from

    config = RunConfig(tasks_from=arguments.tasks_from).resolved()
    load_tasks_from(config.tasks_from or ())
    tasks = all_tasks()
    width = max((len(task.name) for task in tasks if not task.on_request), default=0)
    print("Tasks (details: plumbench bench TASK --help)")
    for task in tasks:
        print(f"  {task.name:{width}}  {task.description.partition('. ')[0].rstrip('.')} [{task.primary_metric}]")
    print("Models:", ", ".join([*config.models, *sorted({name for task in tasks for name in task.baselines})]))
    print("Data:", ", ".join([*config.datasets, "demo", "rpx"]))
    return 0
