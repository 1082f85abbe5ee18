"""rpx-benchmark's scores of one clip of label images, and the seconds that they take."""

import json
import sys
import time

import numpy as np
from rpx_benchmark.metrics.tracking_paper import paper_tracking_metrics

with np.load(sys.argv[1]) as clip:
    pred, true = list(clip["pred"]), list(clip["true"])
paper_tracking_metrics(pred[:2], true[:2])  # it imports TrackEval on first use
timings = []
for _ in range(3):
    start = time.perf_counter()
    scores = paper_tracking_metrics(pred, true)
    timings.append(time.perf_counter() - start)
print(json.dumps({"seconds": min(timings), "scores": scores}))
