"""hotcoco's AP from two files, timed after start-up."""

import json
import sys
import time

import hotcoco

truth_file, results_file, kind = sys.argv[1:]
start = time.perf_counter()
truth = hotcoco.COCO(truth_file)
evaluation = hotcoco.COCOeval(truth, truth.load_res(results_file), kind)
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
print(json.dumps({"seconds": time.perf_counter() - start, "figures": list(evaluation.stats)}))
