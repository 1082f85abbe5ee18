"""hotcoco's paired bootstrap: its seconds with no resamples and with some, and the difference in AP."""

import json
import sys
import time
from pathlib import Path

import hotcoco

annotations, *results = json.loads(Path(sys.argv[1]).read_bytes())
truth = hotcoco.COCO(annotations)
evaluations = [hotcoco.COCOeval(truth, truth.load_res(found), "bbox") for found in results]
for evaluation in evaluations:
    evaluation.evaluate()
timings = []
for resamples in (0, int(sys.argv[2])):
    start = time.perf_counter()
    compared = hotcoco.compare(*evaluations, n_bootstrap=resamples)
    timings.append(time.perf_counter() - start)
print(json.dumps([*timings, compared["deltas"]["AP"]]))
