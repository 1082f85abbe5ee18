"""The three depth tasks, which share their protocols and their handling of a predicted map."""

from plumbench.registry import register_task
from plumbench.tasks.depth.monocular import MONOCULAR_DEPTH

register_task(MONOCULAR_DEPTH)
