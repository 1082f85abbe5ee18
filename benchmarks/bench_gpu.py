"""A 25M-parameter depth network in fp16: how busy plumbench keeps a GPU, beside the model alone and rpx-benchmark."""

import importlib.util
import math
import os
import time

from benchmarks.depth_data import frame_manifest
from benchmarks.harness import Result, peer
from plumbench import RunConfig, get_task_spec

BATCH = 32


def measure(scratch):
    work = "A depth network on a GPU"
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    device = os.environ.get("PLUMBENCH_BENCHMARK_DEVICE", "cuda")  # "cpu" tries this script out, on a few frames
    if not torch or (device == "cuda" and not torch.cuda.is_available()):
        yield Result(work, "", "no GPU", "not measured", "80% of the model alone; 25x")
        return
    frames, batch, precision = (9600, BATCH, "fp16") if device == "cuda" else (4, 2, "fp32")
    network = importlib.import_module("benchmarks.peers.depth_network").Network()

    def score(data, **options):
        config = RunConfig(model=network, data=data, report_dir=scratch / "results", **options)
        start = time.perf_counter()
        result = get_task_spec("monocular_depth").run(config).result
        return result.counts.scored / (time.perf_counter() - start), result.metrics["absrel"].value

    few = frame_manifest(scratch, 2, 2)
    _, on_cpu = score(few, device="cpu")
    options = {"device": device, "batch_size": batch, "model_option": {"precision": precision}}
    assert math.isclose(score(few, **options)[1], on_cpu, rel_tol=0.01)
    alone = _alone(torch, network, batch, repeats=frames // batch // 2)
    ours, _ = score(frame_manifest(scratch, frames, 320), **options)
    card = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    yield Result(
        f"{work} ({card})", f"model alone {alone:.1f} frames/s", f"{ours:.1f} frames/s", f"{ours / alone:.0%}", "80%"
    )
    if device == "cuda":
        _, theirs = peer("rpx_depth_gpu.py", frame_manifest(scratch, 320, 320), BATCH, cwd=scratch)
        yield Result(
            work, f"rpx-benchmark {theirs:.1f} frames/s", f"{ours:.1f} frames/s", f"{ours / theirs:.0f}x", "25x"
        )


def _alone(torch, network, batch, repeats):
    weights = next(network.parameters())
    pictures = torch.rand(batch, 3, 480, 640, device=weights.device, dtype=weights.dtype)
    with torch.inference_mode():
        network(pictures).sum().item()
        start = time.perf_counter()
        for _ in range(repeats):
            depth = network(pictures)
        depth.sum().item()
    return batch * repeats / (time.perf_counter() - start)
