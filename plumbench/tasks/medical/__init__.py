"""Measuring in medical slices: MedVision's four task types, named by its labels."""

from plumbench.fixtures.medical.rows import TASK_TYPES
from plumbench.registry import register_task
from plumbench.tasks.medical.specs import built_in_task

for _task_type in TASK_TYPES:
    register_task(built_in_task(_task_type))
