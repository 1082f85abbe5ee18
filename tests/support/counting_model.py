"""A model file that logs its calls, draws random numbers, and misbehaves on request."""

from pathlib import Path

from harness import write

SOURCE = """
import os, pathlib, random, signal, time
import numpy as np
import plumbench

def note(name, text):
    with open(name, "a") as log:
        print(text, file=log)

note("loads.log", os.getpid())

def predict(rgb):
    frame = int(rgb[0, 0, 1])
    note("calls.log", f"{os.getpid()} {frame}")
    time.sleep(float(os.environ.get("PAUSE_S", 0)))
    if os.environ.get("AT_FRAME") in (str(frame), "all") and not (os.environ.get("ONCE") and os.path.exists("done")):
        pathlib.Path("done").touch()
        if "SIGNAL" not in os.environ:
            raise RuntimeError("bad frame")
        os.kill(os.getpid(), getattr(signal, os.environ["SIGNAL"]))
    return rgb[..., 0] * 0.02 * np.random.uniform(0.9, 1.1, rgb.shape[:2]) + random.random() / 10

@plumbench.model(revision="1")
def pinned(rgb):
    return predict(rgb)
"""


def write_model():
    write("m.py", SOURCE)


def take_log(name="calls.log"):
    """The lines logged since the last time."""
    lines = Path(name).read_text().splitlines() if Path(name).exists() else []
    Path(name).unlink(missing_ok=True)
    return lines


def frames_called():
    return sorted(int(line.split()[1]) for line in take_log())
