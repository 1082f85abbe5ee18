"""Scoring and listing small sets of RGB-D frames."""

import json
from pathlib import Path

from harness import oracle, rgbd_folder, run, write

from plumbench.contracts import DataRequest, DataSpec
from plumbench.fixtures.catalog import recognise_data


def score(data="data", model=oracle, **options):
    return run("monocular_depth", model=model, data=data, **options)


def records(location, **settings):
    (source,) = recognise_data(DataSpec("data", str(location), **settings))
    return list(source.open(DataRequest("video_depth", frozenset(source.modalities))).records)


def never_loaded():
    return str(write("m.py", "raise SystemExit('it was loaded')\ndef predict(rgb): ...")) + ":predict"


def manifest(samples=None, **settings):
    rgbd_folder(frames=3)
    samples = samples or [{"id": f"f{k}", "rgb": f"rgb/000{k}.png", "depth": f"depth/000{k}.png"} for k in range(3)]
    Path("data/list.json").write_text(json.dumps({"task": "monocular_depth", "samples": samples, **settings}))
    return Path("data/list.json")


ENTRY = {"id": "a", "rgb": "rgb/0000.png", "depth": "depth/0000.png"}
