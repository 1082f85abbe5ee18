"""A small task whose names, tags, errors and drawings are all hostile to the reports."""

import numpy as np

from plumbench import Metric, RunConfig, Sample, TaskSpec
from plumbench.contracts import Panel

HOSTILE = (
    "</pre></title></summary><script>document.title='owned'</script><img src=missing.png onerror=alert(1)>"
    '" onmouseover="alert(1) | ``` [link](missing.html) {{ 7 * 7 }} \x1b[2J ' + "long" * 40
)


def miss(prediction, truth):
    return abs(prediction - truth)


def draw(prediction, sample):
    ramp = np.linspace(0, 1, 400).reshape(20, 20)
    return [
        Panel(HOSTILE, np.zeros((20, 20, 3), np.uint8), text=HOSTILE),
        Panel("truth", np.where(ramp > 0, ramp, np.nan), unit=HOSTILE),
        Panel("prediction", ramp + prediction, unit=HOSTILE),
        Panel("labels", (ramp * 300).astype(int)),
    ]


def hostile_run(model, draw=draw, **options):
    """Samples 0 to 11 in six scenes. The truth is 0, so a model's output is its error."""

    def load(_):
        for index in range(12):
            tags = {"scene": f"{index // 2}{HOSTILE}", HOSTILE: f"{index % 2}{HOSTILE}"}
            yield Sample(f"{index}{HOSTILE}", {"index": index}, 0.0, tags)

    metric = Metric(miss, unit=HOSTILE, better="lower")
    task = TaskSpec(name="toy", metrics=[metric], load=load, draw=draw, baselines={HOSTILE: model})
    return task.run(RunConfig(data=".", **options))


def worsened_run():
    """Sample 11 is the worst, and sample 2 alone got worse."""
    hostile_run(lambda index: 1.0 + index, save_baseline="baseline.json")
    return hostile_run(lambda index: 1.0 + index + 5 * (index == 2), baseline="baseline.json")
