"""The names that `import plumbench` offers."""

from plumbench.adapters.declare import model
from plumbench.config import RunConfig
from plumbench.contracts import (
    Decoded,
    Derived,
    Metric,
    Option,
    Panel,
    Pool,
    Progress,
    Protocol,
    Ref,
    Sample,
    Scored,
    Scorer,
    TaskSpec,
    WorkedExample,
    reduced,
)
from plumbench.contracts.validation import like_truth
from plumbench.errors import ConfigError, DataError, Excluded, ModelError, PlumbenchError, PredictionError, StorageError
from plumbench.fixtures.download import download_split
from plumbench.fixtures.files import ArrayFile, DepthFile, FileRef, ImageFile, JsonFile, MaskFile
from plumbench.record import RunOutcome, RunRecord
from plumbench.registry import get_task_spec, load_tasks_from, register_metric, register_task, unregister_task

__all__ = [
    "ArrayFile", "ConfigError", "DataError", "Decoded", "DepthFile", "Derived", "Excluded", "FileRef", "ImageFile",
    "JsonFile", "MaskFile", "Metric", "ModelError", "Option", "Panel", "PlumbenchError", "Pool", "PredictionError",
    "Progress", "Protocol", "Ref", "RunConfig", "RunOutcome", "RunRecord", "Sample", "Scored", "Scorer",
    "StorageError", "TaskSpec", "WorkedExample", "download_split", "get_task_spec", "like_truth",
    "load_tasks_from", "model", "reduced", "register_metric", "register_task", "unregister_task",
]  # fmt: skip
