"""The three depth tasks, which share their protocols and their handling of a predicted map."""

from plumbench.registry import register_task
from plumbench.tasks.depth.monocular import MONOCULAR_DEPTH
from plumbench.tasks.depth.sparse import SPARSE_DEPTH
from plumbench.tasks.depth.video import VIDEO_DEPTH

register_task(MONOCULAR_DEPTH)
register_task(VIDEO_DEPTH)
register_task(SPARSE_DEPTH)
