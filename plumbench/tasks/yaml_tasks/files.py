"""Finding task files, reading them, and merging their includes."""

import itertools
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from plumbench.errors import ConfigError, suggest

MAX_FILE_BYTES = 2**18
MAX_INCLUDE_DEPTH = MAX_NESTING = 32
MAX_VALUES = 100_000
HOOK_KEYS = ("doc_to_visual", "doc_to_text", "doc_to_target", "process_results")
KEYS = frozenset((
    "include", "task", "tag", "dataset_path", "dataset_name", "dataset_kwargs", "test_split", "fewshot_split",
    "num_fewshot", "output_type", *HOOK_KEYS, "metric_list", "metadata", "lmms_eval_specific_kwargs",
))  # fmt: skip
_SIGNS_OF_A_TASK = frozenset(("task", "dataset_path", "dataset_name", "metric_list", *HOOK_KEYS))
_TEXT = "tag:yaml.org,2002:str"
_SUFFIXES = (".yaml", ".yml")
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "site-packages")
_MOST_BYTES_FOR_C = 2**12  # libyaml's composer overflows the stack on deep nesting, where Python's raises an error


class Function(NamedTuple):
    """A `!function` tag."""

    name: str


class Setting(NamedTuple):
    value: Any
    file: str
    """The file that holds it, from whose folder its paths are taken."""


Merged = dict[str, Setting]


def _with_function_tag(base: Any) -> Any:
    loader: Any = type("TaskLoader", (base,), {})
    loader.add_constructor("!function", lambda self, node: Function(self.construct_scalar(node)))
    return loader


_QUICK_LOADER = _with_function_tag(getattr(yaml, "CSafeLoader", yaml.SafeLoader))
_LOADER = _with_function_tag(yaml.SafeLoader)


def _check_tree(root: yaml.Node) -> None:
    """With aliases written out, as a hook or an error message would meet them. PyYAML lets a repeated key win."""
    level, count = [root], 0
    for _ in range(MAX_NESTING + 1):
        below: list[yaml.Node] = []
        for node in level:
            if isinstance(node, yaml.ScalarNode):
                continue
            if isinstance(node, yaml.MappingNode):
                keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
                if len(set(keys)) < len(keys):
                    raise ValueError(f'the key "{Counter(keys).most_common(1)[0][0]}" is there twice')
                below += itertools.chain.from_iterable(node.value)
            else:
                below += node.value
            if count + len(below) > MAX_VALUES:
                raise ValueError(f"with its aliases written out, it is above the limit of {MAX_VALUES:,} values")
        if not below:
            return
        level, count = below, count + len(below)
    raise RecursionError


def _parse(data: bytes) -> Any:
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES >> 10} KiB")
    loader = (_QUICK_LOADER if len(data) <= _MOST_BYTES_FOR_C else _LOADER)(data)
    if not isinstance(node := loader.get_single_node(), yaml.MappingNode):
        return None
    _check_tree(node)
    if all(part.tag == _TEXT for pair in node.value for part in pair):  # most files; PyYAML's constructor is slow
        return {key.value: value.value for key, value in node.value}
    return loader.construct_document(node)


def yaml_files(path: str) -> Iterator[str]:
    if not os.path.isdir(path) and path.lower().endswith(_SUFFIXES):
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SKIPPED_FOLDERS)
        yield from (f"{parent}{os.sep}{n}" for n in sorted(names) if n[0] != "." and n.lower().endswith(_SUFFIXES))


class Reader:
    """Reads each file once, however many tasks include it."""

    def __init__(self) -> None:
        self._parsed: dict[str, dict[Any, Any]] = {}
        self._merged: dict[str, Merged] = {}

    def _own(self, file: str, required: bool = True) -> dict[Any, Any]:
        if file not in self._parsed:
            data = b"task"
            try:
                with open(file, "rb", buffering=0) as stream:
                    data = stream.read(MAX_FILE_BYTES + 1)
                self._parsed[file] = _parse(data) or {}
            except Exception as error:  # PyYAML's constructors raise any class, as for "!!bool x"
                if not required and b"task" not in data.replace(b"\0", b""):
                    return {}  # some other program's file
                cause = f"it is nested over {MAX_NESTING} levels deep" if isinstance(error, RecursionError) else error
                raise ConfigError(f'Cannot read "{file}": {cause}', "Mend it, and save it as UTF-8 YAML.") from error
        return self._parsed[file]

    def task_in(self, file: str) -> Merged | None:
        """None for a base, a shared fragment or an unrelated file."""
        own = self._own(file, required=False)
        included = own.get("include")
        extends = any(isinstance(name, str) and name.endswith(_SUFFIXES) for name in _as_list(included))
        if not extends and _SIGNS_OF_A_TASK.isdisjoint(str(key).lower() for key in own):
            return None
        merged = self._merge(file, ())
        return merged if "task" in merged else None

    def _merge(self, file: str, chain: tuple[str, ...]) -> Merged:
        if file in self._merged:
            return self._merged[file]
        if file in chain:
            cycle = " -> ".join((*chain[chain.index(file) :], file))
            raise ConfigError(f"These files include each other: {cycle}", "Remove one of the includes.")
        if len(chain) > MAX_INCLUDE_DEPTH:
            raise ConfigError(f'"{chain[0]}" has includes more than {MAX_INCLUDE_DEPTH} deep.', "Flatten them.")
        own, merged = self._own(file), Merged()
        for key in own.keys() - KEYS:
            raise ConfigError(f'"{file}" has the unknown key "{key}".', suggest(str(key), KEYS))
        for name in reversed(_as_list(own.get("include"))):  # the first entry wins
            if not isinstance(name, str):
                raise ConfigError(
                    f'"{file}": "include" holds a {type(name).__name__}.', "Give a path or a list of paths."
                )
            path = os.path.normpath(os.path.join(os.path.dirname(file), name.replace("\\", "/")))
            if path not in self._merged and not os.path.isfile(path):
                raise ConfigError(
                    f'"{file}" includes "{name}", which is no file.', "Give its path from this file's folder."
                )
            merged |= self._merge(path, (*chain, file))
        self._merged[file] = merged | {key: Setting(value, file) for key, value in own.items() if key != "include"}
        return self._merged[file]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
