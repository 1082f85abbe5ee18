"""Speed, as ratios measured side by side. Each `bench_*.py` has `measure(scratch) -> Iterable[Result]`."""
