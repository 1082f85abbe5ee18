"""rpx-benchmark's frames a second with the network in fp16, batched. Its environment needs torch and transformers."""

import sys
import time

import numpy as np
import rpx_benchmark as rpx
import torch
from depth_network import Network

manifest, batch_size = sys.argv[1], int(sys.argv[2])
device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
network = Network().eval().to(device, dtype)


@torch.inference_mode()
def predict(pictures):
    single = not isinstance(pictures, list)
    batch = torch.from_numpy(np.stack([pictures] if single else pictures)).to(device).permute(0, 3, 1, 2).to(dtype)
    depths = list(network(batch / 255)[:, 0].cpu().numpy())
    return depths[0] if single else depths


predict([np.zeros((480, 640, 3), np.uint8)] * batch_size)
model = rpx.BatchedDepthBenchmarkModel(predict, name="network")
config = rpx.MonocularDepthRunConfig(
    model, manifest_path=manifest, device=device, batch_size=batch_size, skip_flops=True, output_dir="peer-gpu"
)
start = time.perf_counter()
result = rpx.run_monocular_depth(config)[0]
print(result.num_samples / (time.perf_counter() - start))
