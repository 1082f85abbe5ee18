"""The data of a YAML task: what `--data` names, or else its own `dataset_path`."""

import dataclasses
import os
import re
from pathlib import Path

from plumbench.contracts import DataSource, DataSpec
from plumbench.errors import ConfigError
from plumbench.fixtures.medical.catalog import medical_source
from plumbench.fixtures.medical.row_files import DATA_FOLDER_VARIABLE, recognise_rows
from plumbench.fixtures.medical.rows import Selection
from plumbench.tasks.yaml_tasks.definition import Definition

MEDVISION_REPO = "YongchengYAO/MedVision"
_FILE_FORMATS = ("json", "parquet", "arrow")
_REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def _own_spec(task: Definition, spec: DataSpec) -> DataSpec:
    path, folder = task.dataset_path, Path(task.dataset_folder)
    if path == MEDVISION_REPO:  # that repository holds a loader script and no rows
        path = os.environ.get(DATA_FOLDER_VARIABLE)
        path = path and os.path.abspath(path)
    if not path:
        raise ConfigError(
            f'Task "{task.name}" ("{task.file}") has no data here.',
            f"Name it with --data. For MedVision's data folder, {DATA_FOLDER_VARIABLE} will do too.",
        )
    location = "." if path in _FILE_FORMATS and task.data_files else path.replace("\\", "/")
    if _REPO_ID.fullmatch(location) and not (folder / location.partition("/")[0]).exists():
        location = f"hf://datasets/{location}@{task.revision}"
    return dataclasses.replace(spec, name=task.dataset_name or path, location=location, base=folder)


def source_for(task: Definition, selection: Selection, any_rows: bool, spec: DataSpec) -> DataSource | None:
    """`any_rows`: whether the task's hooks are all the user's own, so that its rows need not be MedVision's."""
    own = spec if spec.given else _own_spec(task, spec)
    if not spec.given:
        selection = selection._replace(files=task.data_files, own_data=not any_rows)
    on_hub = own.location.startswith("hf://")
    source = None if any_rows and on_hub else medical_source(selection, own)
    if source is None and any_rows and own.location != "demo":
        source = recognise_rows(own, selection._replace(task_type=None))
    if source is None and not spec.given and own.location != "demo":
        cause = "holds no data for it" if own.path.exists() else "does not exist"
        raise ConfigError(
            f'Task "{task.name}" ("{task.file}"): "{own.path}" {cause}.',
            "dataset_path is taken from the folder of the file that holds it. Or name the data with --data.",
        )
    return source
