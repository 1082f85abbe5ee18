"""Finding code: the modules of a package, and users' own Python files."""

import functools
import importlib
import importlib.util
import os
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

import xxhash


@functools.cache
def modules_of(package: str) -> tuple[ModuleType, ...]:
    """Import a package's modules, ordered by their optional `PRIORITY` (low first) and name."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = [importlib.import_module(f"{package}.{entry.name}") for entry in found]
    return tuple(sorted(modules, key=lambda module: getattr(module, "PRIORITY", 50)))


_imported_once: dict[Path, ModuleType] = {}


def import_once(path: Path) -> None:
    """Run a file that registers things. Naming it as a model's file, or importing it, does not run it again."""
    path = path.resolve()
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if os.path.basename(file) == path.name and Path(file).resolve() == path:
            _imported_once[path] = module
            return
    module = _imported_once[path] = import_file(path)
    if path.stem.isidentifier() and path.stem not in sys.modules:
        found = importlib.util.find_spec(path.stem)
        if found and found.origin and Path(found.origin).resolve() == path:
            sys.modules[path.stem] = module


def import_file(path: Path) -> ModuleType:
    """Run a user's file as a module that can import its neighbours, as `python FILE` could."""
    path = path.resolve()
    if path in _imported_once:
        return _imported_once[path]
    # Users' files are often called model.py or utils.py; the digest keeps them apart.
    name = f"plumbench_user_{xxhash.xxh3_64_hexdigest(bytes(path))}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    sys.modules[name] = module
    try:
        # Compiled from source: cached bytecode misses a same-size edit made within a second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise
    return module
