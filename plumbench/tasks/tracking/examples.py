"""Hand calculations for tracking."""

import math

import numpy as np

from plumbench.contracts import WorkedExample

_LEFT, _RIGHT = [0, 0, 10, 10], [20, 0, 30, 10]
_TWO_OBJECTS = [{"ids": [1, 2], "boxes": [_LEFT, _RIGHT]}] * 4

# Every box is exact, so all thresholds agree and DetA = 1. Each of the 4 pairs of tracks shares 2 of its
# 4 + 4 - 2 frames: AssA = 1/3. Both objects switch once: MOTA = 1 - 2/8. One track each keeps 4 of 8 boxes.
_SWAP = {"hota": math.sqrt(1 / 3), "mota": 0.75, "idf1": 0.5}
# The left box is 10 x 6.2, an IoU of 0.62, which reaches 12 of the 19 thresholds. There DetA = 4 / (8 + 5 - 4) and
# AssA = 1; above them nothing matches. MOTA = 1 - (4 + 1) / 8, and IDF1 = 2 x 4 / (8 + 5).
_LOOSE_BOX = [0, 0, 10, 6.2]

EXAMPLES = (
    WorkedExample(
        "ids_swap_halfway",
        _TWO_OBJECTS[:2] + [{"ids": [2, 1], "boxes": [_LEFT, _RIGHT]}] * 2,
        _TWO_OBJECTS,
        {**_SWAP, "deta": 1, "assa": 1 / 3, "idsw": 2, **{f"pooled_{key}": value for key, value in _SWAP.items()}},
        sequence=True,
    ),
    WorkedExample(
        "one_loose_one_missed_one_false",
        [{"ids": [7], "boxes": [_LOOSE_BOX]}] * 3 + [{"ids": [7, 8], "boxes": [_LOOSE_BOX, [50, 50, 60, 60]]}],
        _TWO_OBJECTS,
        {"hota": 12 / 19 * 2 / 3, "deta": 12 / 19 * 4 / 9, "assa": 12 / 19, "mota": 3 / 8, "idf1": 8 / 13}
        | {"fp": 1, "fn": 4},
        sequence=True,
    ),
    # The tracker was given frame 0, so only frame 1 counts, where it has lost the object.
    WorkedExample(
        "the_prompt_earns_nothing",
        [np.array([[1, 0]]), np.array([[0, 0]])],
        [np.array([[1, 0]])] * 2,
        {"hota": 0, "fn": 1},
        sequence=True,
        options={"init": "mask"},
    ),
    # Phrase 1 finds 3 of its object's 4 pixels. Phrase 2 finds the wrong object. (3/4 + 0) / 2.
    WorkedExample(
        "one_phrase_of_two",
        [np.array([[1, 1, 1, 2, 0, 0]])],
        [np.array([[1, 1, 1, 1, 2, 2]])],
        {"identity_mask_iou_mean": 0.375, "identity_mask_accuracy_at_0_5": 0.5},
        sequence=True,
        options={"init": "text"},
    ),
)
