"""Digests of code, so that changed code never reuses results."""

import ast
import contextlib
import dataclasses
import enum
import functools
import importlib.util
import inspect
import itertools
import os
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import xxhash

_OWN_PACKAGES = ("plumbench", "plumbench.adapters", "plumbench.fixtures", "plumbench.metrics")
_NOT_SCORING = {"reports", "plugin", "commands", "statistics", "bench_tests", "adapters", "fixtures", "metrics"}
_CONSTANTS = (str, int, float, tuple, list, dict, set, frozenset, np.ndarray, np.generic)
_MOST_STATE = 1_000_000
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
    return xxhash.xxh3_128_hexdigest(b"".join(map(Path.read_bytes, file_and_neighbours(file))))


def file_and_neighbours(file: Path) -> Iterator[Path]:
    """A source file, and the users' files that it imports, directly or not. Installed libraries are left out."""
    seen, waiting = {file}, [file]
    while waiting:
        yield (current := waiting.pop())
        if _is_library(current):
            continue
        for level, parts in _imports(current.read_bytes()):
            for top in _places(parts[0], level, current, file):
                for depth in range(1, len(parts) + 1):  # importing a.b runs a/__init__.py too
                    base = top.joinpath(*parts[1:depth])
                    for found in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
                        if found not in seen and found.is_file():
                            seen.add(found)
                            waiting.append(found)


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


class Holding(enum.IntEnum):
    """How much of what code holds goes into its digest."""

    CODE = 0
    CONSTANTS = 1
    STATE = 2
    """Also the objects that its functions name, and what they read from the users' modules."""


def code_digest(root: Any, holding: Holding = Holding.CONSTANTS) -> str:
    """Of the users' code that can be reached from `root`."""
    total = xxhash.xxh3_128()
    seen: dict[int, Any] = {}
    files: set[str] = set()
    waiting = [root]
    for _ in range(_MOST_STATE) if holding is Holding.STATE else itertools.count():
        if not waiting:
            break
        if isinstance(item := waiting.pop(), str | bytes | int | float | None | Path | np.generic):
            total.update(repr(item).encode())
        elif id(item) not in seen:
            seen[id(item)] = item  # held, so that its address is not used again
            if isinstance(item, np.ndarray):
                total.update(item.tobytes())
            waiting += reversed(_parts(item, files, holding))
    if waiting:
        return secrets.token_hex(16)  # too much to tell from another
    for digest in sorted(file_and_neighbours_digest(Path(file)) for file in files if os.path.isfile(file)):
        total.update(digest.encode())
    return total.hexdigest()


def _parts(item: Any, files: set[str], holding: Holding) -> list[Any]:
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
        return _function_parts(item, files, holding)
    if inspect.isclass(item):
        file = getattr(sys.modules.get(item.__module__), "__file__", None) or ""
        if item.__module__.startswith(("plumbench.", "builtins")) or _is_library(Path(file)):
            return [item.__qualname__]
        wanted = (FunctionType, *_CONSTANTS) if holding is Holding.STATE else FunctionType
        return [item.__qualname__, item.__bases__, [v for v in vars(item).values() if isinstance(v, wanted)]]
    if holding and dataclasses.is_dataclass(item):
        return [type(item), *(getattr(item, field.name) for field in dataclasses.fields(item))]
    own_state = holding and not type(item).__module__.startswith(("builtins", "logging", "threading"))
    return [type(item), getattr(item, "__name__", None), getattr(item, "__dict__", None) if own_state else None]


def _function_parts(function: FunctionType, files: set[str], holding: Holding) -> list[Any]:
    closure = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
    # The lists and dicts that a model closes over are often its scratch space.
    held = [item for item in closure if holding or callable(item) or isinstance(item, str | int | float | tuple)]
    file = function.__code__.co_filename
    if (function.__module__ or "").startswith("plumbench.") or _is_library(Path(file)):
        return [function.__qualname__, held]
    files.add(file)
    names = function.__code__.co_names
    used = [function.__globals__.get(name) for name in names]
    constants: list[Any] = [item for item in used if holding and isinstance(item, _CONSTANTS)]
    if holding is Holding.STATE:
        names = _names_in(function.__code__)
        constants = [function.__globals__.get(name) for name in names]
        constants += [vars(item).get(name) for item in constants if _is_users_module(item) for name in names]
    helpers = [item for item in used if isinstance(item, FunctionType)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, held, helpers, constants]


def _names_in(code: CodeType) -> tuple[str, ...]:
    """Also those of its comprehensions and inner functions."""
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return (*code.co_names, *itertools.chain.from_iterable(inner))


def _is_users_module(item: Any) -> bool:
    file = vars(item).get("__file__") if isinstance(item, ModuleType) else None
    return bool(file) and not item.__name__.startswith("plumbench") and not _is_library(Path(str(file)))


def _is_filled(cell: Any) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return False
    return True
