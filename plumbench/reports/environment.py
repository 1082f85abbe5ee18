"""What made a report: the image, versions and hardware. A run's device and precision are in its `model_facts`."""

import contextlib
import hashlib
import importlib.metadata
import os
import platform
import subprocess
from pathlib import Path
from typing import Any

_LIBRARIES = (
    "plumbench", "numpy", "numba", "scipy", "pillow", "imagecodecs", "nibabel", "opencv-python-headless",
    "torch", "torchvision", "timm", "transformers", "onnxruntime", "openai", "ray",
)  # fmt: skip
_DETERMINISM_VARIABLES = (
    "CUBLAS_WORKSPACE_CONFIG", "NVIDIA_TF32_OVERRIDE", "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "MKL_NUM_THREADS", "OMP_NUM_THREADS", "PYTHONHASHSEED",
)  # fmt: skip
_DRIVER_TIMEOUT_S = 5


def _versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def _lock_sha256() -> str | None:
    try:
        return hashlib.sha256(Path(os.environ["PLUMBENCH_LOCK_FILE"]).read_bytes()).hexdigest()
    except (KeyError, OSError):
        return None


def _nvidia_cards() -> list[tuple[str, str]]:
    """Each card's driver version and name. Asking torch would cost a NumPy run seconds."""
    command = ["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    try:
        lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_DRIVER_TIMEOUT_S).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [(driver, name) for driver, _, name in (line.partition(", ") for line in lines.splitlines()) if name]


def environment() -> dict[str, Any]:
    """The first three entries are None outside the container."""
    cards = _nvidia_cards()
    return {
        "image": os.environ.get("PLUMBENCH_IMAGE"),
        "base_image": os.environ.get("PLUMBENCH_BASE_IMAGE"),
        "lock_sha256": _lock_sha256(),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu_count": os.cpu_count(),
        "gpus": [name for _, name in cards],
        "driver": cards[0][0] if cards else None,
        "libraries": _versions(),
        "determinism": {name: os.environ[name] for name in _DETERMINISM_VARIABLES if name in os.environ},
    }
