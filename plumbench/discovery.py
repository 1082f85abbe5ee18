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


_imported_once: dict[Path, tuple[ModuleType, bytes]] = {}


def _modules_in(folder: Path) -> dict[Path, ModuleType]:
    files = [(getattr(module, "__dict__", {}).get("__file__") or "", module) for module in list(sys.modules.values())]
    names = {entry.name for entry in folder.glob("*.py")}
    paths = {Path(file).resolve(): module for file, module in files if os.path.basename(file) in names}
    return {path: module for path, module in paths.items() if path.parent == folder}


def import_once(path: Path) -> None:
    """Run a file that registers things. Naming it, or a neighbour that it imports, as a model does not run it again."""
    path = path.resolve()
    before = _modules_in(path.parent)
    module = before.pop(path, None) or import_file(path)
    for file, loaded in _modules_in(path.parent).items():
        if file not in before:
            _imported_once.setdefault(file, (loaded, file.read_bytes()))
    if path.stem.isidentifier() and path.stem not in sys.modules:
        found = importlib.util.find_spec(path.stem)
        if found and found.origin and Path(found.origin).resolve() == path:
            sys.modules[path.stem] = module


def import_file(path: Path) -> ModuleType:
    """Run a user's file as a module that can import its neighbours, as `python FILE` could."""
    path = path.resolve()
    if path in _imported_once and _imported_once[path][1] == path.read_bytes():  # else old code gets a new digest
        return _imported_once[path][0]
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
