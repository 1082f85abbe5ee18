"""A task that reads its own layout: FOLDER/BOTTLE/NAME.png, each beside a NAME.json that holds the true level."""

import numpy as np

from plumbench import ImageFile, JsonFile, Metric, Sample, TaskSpec, WorkedExample, like_truth, register_task


def load(root):
    for picture in sorted(root.glob("*/*.png")):
        bottle = picture.parent.name
        yield Sample(
            id=f"{bottle}/{picture.stem}",
            inputs={"rgb": ImageFile(picture)},  # references: the files are checked now, and decoded later
            truth=JsonFile(picture.with_suffix(".json")),
            tags={"scene": bottle},  # pictures of one bottle are alike, so intervals count bottles
        )


def level_error(level, true_level):
    return abs(level - true_level)


register_task(
    TaskSpec(
        name="fill_level",
        description="How full a bottle is. The model maps (H, W, 3) uint8 RGB to a number from 0 to 1.",
        load=load,
        validate=like_truth,
        metrics=[Metric(level_error, unit="share", better="lower", description="Mean absolute error")],
        baselines={"dark_share": lambda rgb: np.mean(rgb < 128)},
        examples=[WorkedExample("a_quarter_short", 0.5, 0.75, {"level_error": 0.25})],
    )
)
