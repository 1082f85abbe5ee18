"""Finding code: the modules of a package, and users' own Python files."""

import functools
import importlib
import importlib.util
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


def import_file(path: Path) -> ModuleType:
    """Run a user's file as a module that can import its neighbours, as `python FILE` could."""
    path = path.resolve()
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
