"""Score models on tasks, and gate them.

This runs pytest on the installed suite. Options that are not listed, such as -k, -n and --junitxml, go to pytest.
"""

import argparse
import importlib.resources
import os
import sys
from unittest import mock

from plumbench.config import OPTIONS, RunConfig, argparse_arguments, flag_of

PRIORITY = 10
PASSES_ON_ARGUMENTS = True
# pytest's options that take a value: argparse would take that value for the task's name.
_PYTEST_VALUES = (
    "-k",
    "-m",
    "-n",
    "-p",
    "-o",
    "-W",
    "--junitxml",
    "--junit-xml",
    "--maxfail",
    "--tb",
    "--dist",
    "--deselect",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="TASK", help="see `plumbench list` (default: every task that fits)")
    parser.add_argument("-h", "--help", action="store_true", help="show this help, and that of TASK")
    for name, info in OPTIONS.items():
        parser.add_argument(flag_of(name), **argparse_arguments(info))
    for flag in _PYTEST_VALUES:
        parser.add_argument(flag, action="append", dest=flag, default=[], help=argparse.SUPPRESS)


def main(arguments: argparse.Namespace) -> int:
    if arguments.help:
        print(arguments.parser.format_help() + (f"\n{_task_help(arguments)}" if arguments.name else ""))
        return 0
    import pytest

    arguments.task = [*([arguments.name] if arguments.name else []), *(arguments.task or ())]
    given = [*arguments.unknown]
    for flag in _PYTEST_VALUES:
        given += [
            part
            for value in getattr(arguments, flag)
            for part in ([f"{flag}={value}"] if len(flag) > 2 else [flag, value])
        ]
    plugins = ["plumbench.plugin", "no:cacheprovider", "no:doctest", "no:unraisableexception"]
    if getattr(arguments, "-n") or any(argument.startswith("--numprocesses") for argument in given):
        plugins.append("xdist.plugin")
    if any("latency" in argument or argument.startswith("--benchmark") for argument in given):
        plugins.append("pytest_benchmark.plugin")
    for name, info in OPTIONS.items():
        if value := getattr(arguments, name):
            flag = flag_of(name)
            given += (
                [flag] if info.form == "flag" else [f"{flag}={v}" for v in ([value] if info.form == "one" else value)]
            )
    suite = str(importlib.resources.files("plumbench.bench_tests"))
    isolation = ["-c", os.path.join(suite, "suite.ini"), f"--rootdir={suite}", f"--confcutdir={suite}", "--noconftest"]
    # The user's own pytest settings and plugins are meant for their tests, and often define --model too.
    with mock.patch.dict(os.environ, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS=""):
        sys.stdout.flush()
        return pytest.main([suite, *isolation, *(part for name in plugins for part in ("-p", name)), *given])


def _task_help(arguments: argparse.Namespace) -> str:
    from plumbench.registry import get_task_spec, load_tasks_from
    from plumbench.reports.task_help import task_help

    load_tasks_from(RunConfig(tasks_from=arguments.tasks_from).resolved().tasks_from or ())
    return task_help(get_task_spec(arguments.name))
