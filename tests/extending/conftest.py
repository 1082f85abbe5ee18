import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import CHECKOUT, save_png, write


@pytest.fixture(autouse=True)
def examples(tmp_path, cache, monkeypatch):
    """The example files, in the working directory. Their module names are free again after the test."""
    files = sorted((CHECKOUT / "examples").glob("*.py"))
    for file in files:
        shutil.copy(file, tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def bottles():
    """Data for fill_level_task.py. The dark share of each picture is its level less 0.1."""
    for bottle in "abc":
        for rows in (2, 5):
            rgb = np.full((10, 4, 3), 255, np.uint8)
            rgb[-rows:] = 0
            save_png(f"bottles/{bottle}/{rows}.png", rgb)
            write(f"bottles/{bottle}/{rows}.json", str(rows / 10 + 0.1))
    return "bottles"


@pytest.fixture
def edit():
    def replace(file, old, new):
        text = Path(file).read_text()
        assert old in text
        Path(file).write_text(text.replace(old, new))

    return replace
