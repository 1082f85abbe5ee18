"""A model with a declaration and an argument. Try `--model=foreground_model.py:ColourDistance`."""

import numpy as np

import plumbench


@plumbench.model(kind="foreground", revision="1")  # with a revision, finished results are reused
class ColourDistance:
    """Objects differ in hue from the picture's median colour."""

    def __init__(self, scale=0.2):  # --model-option=scale=0.3; load weights here
        self.scale = scale

    def predict(self, rgb):
        hue = rgb / (rgb.sum(axis=2, keepdims=True) + 1)
        distance = np.abs(hue - np.median(hue[::4, ::4], axis=(0, 1))).sum(axis=2)
        return np.minimum(distance / (2 * self.scale), 1)
