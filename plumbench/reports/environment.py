"""What made a report: versions and hardware."""

import contextlib
import importlib.metadata
import os
import platform
from typing import Any

_LIBRARIES = ("plumbench", "numpy", "numba", "scipy", "pillow", "imagecodecs", "torch", "transformers", "onnxruntime")


def environment() -> dict[str, Any]:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu_count": os.cpu_count(),
        "libraries": versions,
    }
