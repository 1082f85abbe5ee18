"""Run the benchmarks, or those named, and print a Markdown table for each."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

HEADER = ("Work", "Reference", "plumbench", "Result", "Target")

names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for name in names:
    module = importlib.import_module(f"benchmarks.bench_{name}")
    header = getattr(module, "HEADER", HEADER)
    print(f"{getattr(module, 'INTRODUCTION', '')}\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PLUMBENCH_CACHE"] = str(Path(scratch, "cache"))
        for row in module.measure(Path(scratch)):
            print(f"| {' | '.join(row)} |", flush=True)
