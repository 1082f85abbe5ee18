"""A 25M-parameter depth network in fp16: how busy plumbench keeps a GPU, beside the model alone and rpx-benchmark."""

import importlib.util
import math
import os
import time

from benchmarks.depth_data import frame_manifest
from benchmarks.harness import Result, peer
from plumbench import RunConfig, get_task_spec


def measure(scratch):
    work = "A depth network on a GPU"
    torch = importlib.util.find_spec("torch") and importlib.import_module("torch")
    device = os.environ.get("PLUMBENCH_BENCHMARK_DEVICE", "cuda")  # "cpu" tries this script out, on a few frames
    if not torch or (device == "cuda" and not torch.cuda.is_available()):
        yield Result(work, "", "no GPU", "not measured", "80% of the model alone; 25x")
        return
    frames, peer_frames, precision = (9600, 320, "fp16") if device == "cuda" else (4, 4, "fp32")
    network = importlib.import_module("benchmarks.peers.depth_network").Network()

    def score(data, **options):
        config = RunConfig(model=network, data=data, report_dir=scratch / "results", **options)
        start = time.perf_counter()
        result = get_task_spec("monocular_depth").run(config).result
        return result.counts.scored / (time.perf_counter() - start), result

    few = frame_manifest(scratch, 2, 2)
    _, on_cpu = score(few, device="cpu")
    options = {"device": device, "model_option": {"precision": precision}}
    _, on_device = score(few, **options)
    assert math.isclose(on_device.metrics["absrel"].value, on_cpu.metrics["absrel"].value, rel_tol=0.01)
    ours, result = score(frame_manifest(scratch, frames, 320), **options)
    batch = result.model_facts["batch_size"]
    alone = _alone(torch, network, batch, repeats=max(1, frames // batch // 2))
    card = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    yield Result(
        f"{work} ({card}, batches of {batch})",
        f"model alone {alone:.1f} frames/s",
        f"{ours:.1f} frames/s",
        f"{ours / alone:.0%}",
        "80%",
    )
    _, theirs = peer("rpx_depth_gpu.py", frame_manifest(scratch, peer_frames, peer_frames), batch, cwd=scratch)
    yield Result(work, f"rpx-benchmark {theirs:.1f} frames/s", f"{ours:.1f} frames/s", f"{ours / theirs:.0f}x", "25x")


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
