"""Tell whether a task is done, and what to fix.

It is tried on a few samples of the data, with its baselines, with perfect predictions and with broken ones.
No report or baseline file is written. The exit status is 1 if a check fails.
"""

import argparse
import dataclasses
import textwrap

from plumbench.config import OPTIONS, RunConfig, argparse_arguments, flag_of
from plumbench.errors import ConfigError, suggest

PRIORITY = 40
_OPTIONS = ("tasks_from", "data", "split", "protocol", "set", "depth_scale", "limit", "model", "model_option")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="TASK", help="names or patterns (default: every task that fits)")
    for name in _OPTIONS:
        parser.add_argument(flag_of(name), **argparse_arguments(OPTIONS[name]))


def main(arguments: argparse.Namespace) -> int:
    from plumbench.checking.suite import check_config, check_task, is_served
    from plumbench.registry import load_tasks_from
    from plumbench.reports.wording import printable
    from plumbench.runner.matrix import select_tasks

    config = check_config(RunConfig(**{name: getattr(arguments, name) for name in _OPTIONS}))
    load_tasks_from(config.tasks_from or ())
    tasks = select_tasks(dataclasses.replace(config, task=arguments.names))
    known = {option.name for task in tasks for option in task.options}
    for name in sorted((config.set or {}).keys() - known) if arguments.set else ():
        raise ConfigError(f'--set: no selected task has an option "{name}".', suggest(name, known))
    if not arguments.names and (config.data or config.protocol):
        served = [task for task in tasks if is_served(task, config)]
        if served and (others := [task.name for task in tasks if task not in served]):
            print(f"Not checked, as this data and protocol do not serve them: {', '.join(others)}\n")
        tasks = served or tasks
    unfinished = []
    for task in tasks:
        print(printable(task.name))
        for check, status, text in check_task(task, config):
            details = textwrap.indent(f"\n{printable(text)}", " " * 10) if text else ""
            print(f"  {status:4}  {check}{details}", flush=True)
            unfinished += [task.name] * (status == "FAIL")
    unfinished = list(dict.fromkeys(unfinished))
    print(f"\nNot done: {', '.join(unfinished)}" if unfinished else f"\nDone: {len(tasks)} of {len(tasks)}")
    return 1 if unfinished else 0
