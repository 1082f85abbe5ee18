"""Finding the modules of a package, so that a new one needs no list."""

import functools
import importlib
import importlib.util
import pkgutil
from types import ModuleType


@functools.cache
def modules_of(package: str) -> tuple[ModuleType, ...]:
    """Import a package's modules, ordered by their optional `PRIORITY` (low first) and name."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = [importlib.import_module(f"{package}.{entry.name}") for entry in found]
    return tuple(sorted(modules, key=lambda module: getattr(module, "PRIORITY", 50)))
