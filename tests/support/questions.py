"""Small question lists on disk."""

import json
from pathlib import Path

import numpy as np
from harness import save_png

PICTURE = np.random.default_rng(0).integers(0, 256, (41, 51, 3), dtype=np.uint8)
RIGHT = '{"label": "mug", "bbox": [200, 250, 600, 750]}'
"""On 51 x 41 pixels this is [10, 10, 30, 30]."""


def row(number=0, **changes):
    return {
        "sample_id": f"q{number}",
        "scene_id": f"scene{number % 3}",
        "kind": "mos",
        "phase": 0,
        "frame": "00000",
        "img_w": 51,
        "img_h": 41,
        "question_type": "attr_single_color",
        "question": f"Question {number}?",
        "answer": "mug",
        "answer_bbox": [10, 10, 30, 30],
        "image": "picture.png",
        **changes,
    }


def lines(rows):
    return "".join(json.dumps(item) + "\n" for item in rows)


def question_list(rows=4):
    save_png("picture.png", PICTURE)
    Path("questions.jsonl").write_text(lines(map(row, range(rows)) if isinstance(rows, int) else rows))
    return "questions.jsonl"
