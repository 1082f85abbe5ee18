"""Seeded damage to sound input. PLUMBENCH_FUZZ=N makes N times as many cases."""

import copy
import os
import random

ODD_VALUES = (
    None, True, -1, 0, 2.5, 1e308, 10**30, float("nan"), float("inf"), "", "x", "\ud800", "a\0b", "../..", "9" * 400,
    [], [[]], [None], [1, 2, 3], ["a", "b"], {}, {"a": {}},
)  # fmt: skip


def generators(count):
    return map(random.Random, range(count * int(os.environ.get("PLUMBENCH_FUZZ", "1"))))


def with_odd_value(value, rng):
    """A copy of nested data, with one part replaced or removed."""
    parent = value = copy.deepcopy(value)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.7:
            parent = parent[key]
        elif rng.random() < 0.15:
            del parent[key]
            return value
        else:
            parent[key] = rng.choice(ODD_VALUES)
            return value


def with_edits(text, pieces, rng):
    """With a few short stretches replaced by some of `pieces`."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice(pieces) + text[start + rng.choice((0, 0, 1, 5)) :]
    return text
