"""rpx-benchmark's segmentation run on a manifest, with the model of model.py."""

import json
import runpy
import sys

import rpx_benchmark as rpx

model = rpx.make_numpy_mask_model(runpy.run_path("model.py")["predict"])
config = rpx.SegmentationRunConfig(
    model=model, manifest_path=sys.argv[1], device="cpu", skip_flops=True, output_dir="peer-results"
)
result, _, _ = rpx.run_segmentation(config)
print(json.dumps(result.aggregated))
