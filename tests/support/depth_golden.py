"""Reading the depth vectors."""

import numpy as np
import pytest
from harness import GOLDEN

OUTPUT_OF_MODE = {
    "none": "metric",
    "median": "relative",
    "ls_affine": "relative",
    "ls_disparity": "inverse",
    "ls_log": "log",
}


def array(entry, name):
    stored = entry.get(f"{name}_mm", entry.get(name))
    if isinstance(stored, dict):
        stored = np.load(GOLDEN / stored["file"])[stored["key"]]
    values = np.array(stored, np.float32)
    values = values / np.float32(1000) if f"{name}_mm" in entry else values
    return np.tile(values, entry["tile"]) if "tile" in entry else values


def assert_matches(got, expected, rel=1e-5, skip=()):
    """The vectors write "NaN" where we have no value."""
    for key, value in expected.items():
        if key not in (*skip, "id", "scene", "phase", "difficulty"):
            wanted = None if value == "NaN" else pytest.approx(value, rel=rel, abs=0.01 if key == "tmc" else 1e-6)
            assert got.get(key) == wanted, key


def row_of(table, position=0):
    return {key: column[position] for key, column in table.values.items() if not np.isnan(column[position])}


def name_of(case):
    return case["name"]
