"""Run the benchmarks, or those named, and print one Markdown table."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

names = sys.argv[1:] or sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
print("| Work | Reference | plumbench | Result | Target |\n|---|---|---|---|---|")
for name in names:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PLUMBENCH_CACHE"] = str(Path(scratch, "cache"))
        for result in importlib.import_module(f"benchmarks.bench_{name}").measure(Path(scratch)):
            print(f"| {' | '.join(result)} |", flush=True)
