"""Peak memory of the whole command on 640x480 frames."""

from benchmarks.depth_data import frame_manifest
from benchmarks.harness import Result, plumbench


def measure(scratch):
    cases = [("10", "video_depth", 10, 10), ("1,800 frames", "monocular_depth", 1800, 100)]
    cases += [("18,000 frames", "monocular_depth", 18_000, 250), ("one 2,000-frame clip", "video_depth", 2000, 2000)]
    for name, task, frames, per_cell in cases:
        arguments = ("bench", task, "--model=model.py:predict", f"--data={frame_manifest(scratch, frames, per_cell)}")
        runs = [plumbench(*arguments, f"--model-option=output={kind}", cwd=scratch) for kind in ("metric", "relative")]
        if frames > 10:  # the first case only compiles the kernels
            peaks, times = (" / ".join(f"{usage[field]:.0f}" for usage in runs) for field in (1, 0))
            yield Result(f"Peak memory, {name}, metric / relative", "", f"{peaks} MB ({times} s)", "", "under 600 MB")
