"""Run a built-in task through a runner of your own."""

import dataclasses
import time

from plumbench import register_task, unregister_task

original = unregister_task("relative_camera_pose")


def timed(config):
    start = time.monotonic()
    result, readiness, paths = original.run(config)
    result.details["wall_time_s"] = time.monotonic() - start
    return result, readiness, paths


register_task(dataclasses.replace(original, run=timed))
