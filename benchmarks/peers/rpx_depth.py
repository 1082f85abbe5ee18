"""rpx-benchmark's depth runs and F-score, through its public functions."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import rpx_benchmark as rpx

work, path = sys.argv[1:]


def predict(rgb):
    return rgb[..., 1] * np.float32(0.004) + np.float32(0.8)


if work == "fscore":
    from rpx_benchmark.metrics.depth_paper import point_cloud_fscore_5cm, valid_depth_mask

    pred, true = np.load(path)
    start = time.perf_counter()
    value = point_cloud_fscore_5cm(pred, true, valid_depth_mask(true))
    print(json.dumps({"value": value, "seconds": time.perf_counter() - start}))
else:
    settings = {"manifest_path": path, "device": "cpu", "output_dir": f"peer-{work}", "skip_flops": True}
    if work == "image":
        rpx.run_monocular_depth(rpx.MonocularDepthRunConfig(rpx.make_numpy_depth_model(predict), **settings))
    else:
        rpx.run_video_depth(rpx.VideoDepthRunConfig(rpx.make_numpy_video_depth_model(predict), **settings))
    print(json.dumps(json.loads(Path(f"peer-{work}/result.json").read_text())["aggregated"]))
