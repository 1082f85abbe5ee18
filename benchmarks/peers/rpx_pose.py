"""rpx-benchmark's pose run on a manifest, with a trivial model."""

import json
import sys

import numpy as np
import rpx_benchmark as rpx

model = rpx.make_numpy_pose_model(lambda rgb_a, rgb_b: (np.eye(3), np.array([0.05, 0, 0])))
config = rpx.RelativePoseRunConfig(
    model=model, manifest_path=sys.argv[1], device="cpu", skip_flops=True, output_dir="peer-results"
)
result, _, _ = rpx.run_relative_pose(config)
print(json.dumps(result.aggregated))
