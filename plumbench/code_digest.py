"""Digests of code, so that changed code never reuses results."""

import ast
import contextlib
import dataclasses
import functools
import importlib.util
import inspect
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import xxhash

_OWN_PACKAGES = ("plumbench", "plumbench.adapters", "plumbench.fixtures", "plumbench.metrics")
_NOT_SCORING = {"reports", "plugin", "commands", "statistics", "bench_tests", "adapters", "fixtures", "metrics"}
_CONSTANTS = (str, int, float, tuple, list, dict, set, frozenset, np.ndarray, np.generic)
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


@functools.cache
def package_digest() -> str:
    """Of all of plumbench that reads, predicts or scores."""
    total = xxhash.xxh3_128()
    for name in _OWN_PACKAGES:
        root = Path(next(iter(__import__(name, fromlist=["_"]).__path__)))
        for file in sorted(root.rglob("*.py")):
            if file.relative_to(root).parts[0] not in _NOT_SCORING:
                total.update(file.read_bytes())
    return total.hexdigest()


def file_and_neighbours_digest(file: Path) -> str:
    """Of a source file, and of the users' files that it imports, directly or not. Installed libraries are left out."""
    total, seen, waiting = xxhash.xxh3_128(), {file}, [file]
    while waiting:
        current = waiting.pop()
        total.update(source := current.read_bytes())
        if _is_library(current):
            continue
        for level, parts in _imports(source):
            for top in _places(parts[0], level, current, file):
                for depth in range(1, len(parts) + 1):  # importing a.b runs a/__init__.py too
                    base = top.joinpath(*parts[1:depth])
                    for found in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
                        if found not in seen and found.is_file():
                            seen.add(found)
                            waiting.append(found)
    return total.hexdigest()


def _is_library(path: Path) -> bool:
    """Also those of another environment on `sys.path`, such as the system's."""
    return str(path).startswith(_LIBRARIES) or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@functools.lru_cache(maxsize=4096)
def _imports(source: bytes) -> list[tuple[int, list[str]]]:
    """Each dotted name that may be a module, after the number of dots before it."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
    return [(level, name.split(".")) for level, name in names if level or name.partition(".")[0] != "plumbench"]


def _places(name: str, level: int, importer: Path, first_file: Path) -> list[Path]:
    """Where a module may lie, less its suffix. Nothing is imported, so `sys.path` may yet gain these folders."""
    if level:
        return [folder / name for folder in importer.parents[level - 1 : level]]
    above_package = next((folder for folder in importer.parents if not (folder / "__init__.py").is_file()), Path.cwd())
    places = [folder / name for folder in (first_file.parent, importer.parent, above_package, Path.cwd())]
    with contextlib.suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):  # as of an editable install
            own_file = [spec.origin.removesuffix(".py")] if spec.has_location and spec.origin else []
            places += map(Path, spec.submodule_search_locations or own_file)
    return [place for place in dict.fromkeys(places) if not _is_library(place)]


def code_digest(root: Any, *, values: bool = True) -> str:
    """Of the users' code that can be reached from `root` and, with `values`, of the constants that it holds."""
    total = xxhash.xxh3_128()
    seen: dict[int, Any] = {}
    files: set[str] = set()

    def visit(item: Any) -> None:
        if isinstance(item, str | bytes | int | float | None | Path | np.generic):
            total.update(repr(item).encode())
            return
        if id(item) in seen:
            return
        seen[id(item)] = item  # held, so that its address is not used again
        if isinstance(item, np.ndarray):
            total.update(item.tobytes())
        for part in _parts(item, files, values):
            visit(part)

    visit(root)
    for digest in sorted(file_and_neighbours_digest(Path(file)) for file in files if os.path.isfile(file)):
        total.update(digest.encode())
    return total.hexdigest()


def _parts(item: Any, files: set[str], values: bool) -> list[Any]:
    if isinstance(item, Mapping):
        return list(item.items())
    if isinstance(item, list | tuple):
        return list(item)
    if isinstance(item, set | frozenset):
        return sorted(map(repr, item))
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, CodeType):
        return [item.co_code, item.co_consts, item.co_names]
    if isinstance(item, FunctionType):
        return _function_parts(item, files, values)
    if inspect.isclass(item):
        file = getattr(sys.modules.get(item.__module__), "__file__", None) or ""
        if item.__module__.startswith(("plumbench.", "builtins")) or _is_library(Path(file)):
            return [item.__qualname__]
        return [item.__qualname__, item.__bases__, [v for v in vars(item).values() if isinstance(v, FunctionType)]]
    if values and dataclasses.is_dataclass(item):
        return [type(item), *(getattr(item, field.name) for field in dataclasses.fields(item))]
    own_state = values and not type(item).__module__.startswith(("builtins", "logging", "threading"))
    return [type(item), getattr(item, "__name__", None), getattr(item, "__dict__", None) if own_state else None]


def _function_parts(function: FunctionType, files: set[str], values: bool) -> list[Any]:
    closure = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
    # The lists and dicts that a model closes over are often its scratch space.
    held = [item for item in closure if values or callable(item) or isinstance(item, str | int | float | tuple)]
    file = function.__code__.co_filename
    if (function.__module__ or "").startswith("plumbench.") or _is_library(Path(file)):
        return [function.__qualname__, held]
    files.add(file)
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    constants = [item for item in used if values and isinstance(item, _CONSTANTS)]
    helpers = [item for item in used if isinstance(item, FunctionType)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, held, helpers, constants]


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
