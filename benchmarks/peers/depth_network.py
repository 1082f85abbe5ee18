"""Depth Anything's small architecture with seeded weights, for both sides of the GPU benchmark."""

import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.inner = DepthAnythingForDepthEstimation(DepthAnythingConfig(depth_estimation_type="metric", max_depth=5))

    def forward(self, pictures):
        resized = torch.nn.functional.interpolate(pictures, (518, 686), mode="bilinear")
        depth = self.inner(resized).predicted_depth[:, None]
        return torch.nn.functional.interpolate(depth.float(), pictures.shape[2:], mode="bilinear")
