"""The smallest depth model. Try `plumbench bench -k depth --model=depth_model.py:predict`."""

import numpy as np


def predict(rgb):
    """(H, W, 3) uint8 RGB to (H, W) metres: far at the top, and near at the bottom."""
    height, width = rgb.shape[:2]
    return np.linspace(3.0, 0.7, height)[:, None].repeat(width, axis=1)
