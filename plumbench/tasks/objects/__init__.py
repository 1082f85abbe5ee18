"""Detection, instance segmentation and grounding, which share their data formats and COCO's AP."""

from plumbench.registry import register_task
from plumbench.tasks.objects.detection import OBJECT_DETECTION, OPEN_VOCAB_DETECTION
from plumbench.tasks.objects.grounding import VISUAL_GROUNDING
from plumbench.tasks.objects.segmentation import OBJECT_SEGMENTATION

for _task in (OBJECT_DETECTION, OPEN_VOCAB_DETECTION, OBJECT_SEGMENTATION, VISUAL_GROUNDING):
    register_task(_task)
