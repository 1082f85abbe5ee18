"""Classical models for the two geometry tasks. They need OpenCV. Try `--model=sift_geometry.py:pose`."""

import cv2
import numpy as np

import plumbench


@plumbench.model(kind="keypoint", revision="1")
def matches(rgb_a, rgb_b):
    """SIFT, with Lowe's ratio test."""
    (points_a, features_a), (points_b, features_b) = (
        cv2.SIFT_create().detectAndCompute(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), None) for rgb in (rgb_a, rgb_b)
    )
    candidates = cv2.BFMatcher().knnMatch(features_a, features_b, k=2) if points_a and len(points_b) > 1 else []
    kept = [best for best, second in candidates if best.distance < 0.75 * second.distance]
    return np.array([points_a[m.queryIdx].pt for m in kept]), np.array([points_b[m.trainIdx].pt for m in kept])


# OpenCV gives the motion of points from A to B, and two pictures alone give no scale.
@plumbench.model(kind="pose", pose_direction="b_from_a", translation_scale="unknown", revision="1")
def pose(rgb_a, rgb_b, focal_per_width=0.85):
    points_a, points_b = matches(rgb_a, rgb_b)
    if len(points_a) < 8:
        return None  # a miss, which stays in every AUC
    height, width = rgb_a.shape[:2]
    camera = np.array([[focal_per_width * width, 0, width / 2], [0, focal_per_width * width, height / 2], [0, 0, 1]])
    essential, inliers = cv2.findEssentialMat(points_a, points_b, camera, cv2.USAC_MAGSAC)
    if essential is None:
        return None
    _, rotation, translation, _ = cv2.recoverPose(essential[:3], points_a, points_b, camera, mask=inliers)
    return rotation, translation
