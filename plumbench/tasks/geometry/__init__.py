"""The tasks on pairs of pictures."""

from plumbench.registry import register_task
from plumbench.tasks.geometry.keypoints import KEYPOINT_MATCHING
from plumbench.tasks.geometry.pose import RELATIVE_CAMERA_POSE

register_task(RELATIVE_CAMERA_POSE)
register_task(KEYPOINT_MATCHING)
