"""When `test_latency` is collected. It calls the model many times, so only on request."""

import pytest

_REQUESTS = ("only", "enable", "save", "autosave", "json", "compare", "compare_fail")


def wants_timing(config: pytest.Config, keyword: str) -> bool:
    named = "latency" in keyword.lower() or any("test_latency" in argument for argument in config.args)
    return named or any(getattr(config.option, f"benchmark_{name}", None) for name in _REQUESTS)


def without_unwanted(items: list[pytest.Item], config: pytest.Config, keyword: str) -> list[pytest.Item]:
    """Under --benchmark-only, pytest-benchmark would skip the scoring items and leave their runs unfinished."""
    unwanted = {"bench_result"} if getattr(config.option, "benchmark_only", False) else set()
    timing = wants_timing(config, keyword)

    def is_wanted(names: set[str]) -> bool:
        return not unwanted & names and (timing or not {"bench_run", "benchmark"} <= names)

    return [item for item in items if is_wanted(set(getattr(item, "fixturenames", ())))]
