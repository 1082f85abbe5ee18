"""Every option, defined once for pytest, the command, plumbench.toml and Python."""

import dataclasses
import math
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec

from plumbench.contracts.progress import ProgressCallback
from plumbench.errors import ConfigError, suggest

SETTINGS_FILE = "plumbench.toml"
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class OptionInfo:
    """`form` says how it is written: one value, a repeatable value, repeatable NAME=VALUE, or a flag."""

    help: str
    metavar: str = ""
    type: Any = str
    form: Literal["one", "many", "pairs", "flag"] = "one"
    default: Any = None
    is_path: bool = False


def _option(help: str, metavar: str = "", **details: Any) -> Any:
    return field(default=None, metadata={"option": OptionInfo(help, metavar, **details)})


class NamedModel(msgspec.Struct):
    source: str
    options: dict[str, Any] = {}


class NamedData(msgspec.Struct):
    source: str
    split: str | None = None
    depth_scale: Annotated[float, msgspec.Meta(gt=0)] | None = None
    protocol: str | None = None


@dataclass(frozen=True)
class RunConfig:
    """The options of a run. One that is left at None comes from plumbench.toml, or else has its default."""

    model: Any = _option(
        "a baseline, a name from plumbench.toml, FILE.py:NAME, MODULE:NAME, a Hub id, a checkpoint folder, "
        "an .onnx file, openai:NAME or predictions:PATH (default: the built-in baselines)",
        "MODEL",
        form="many",
        default=(),
    )
    data: Any = _option(
        "demo (default), rpx, a name from plumbench.toml, hf://datasets/ORG/NAME@REV, a manifest or a folder",
        "DATA",
        form="many",
        default=(),
    )
    task: Sequence[str] | None = _option(
        "a task's name, or a pattern such as '*_depth'", "TASK", form="many", default=()
    )
    split: str | None = _option("the split of the data, such as easy, medium or hard", "SPLIT")
    protocol: str | None = _option("the scoring rules (default: standard, unless the data names its own)", "NAME")
    limit: int | None = _option("score at most N samples, spread over scenes and phases", "N", type=int)
    model_option: Mapping[str, Any] | None = _option(
        "an argument or a declaration of the model, such as output=inverse or precision=fp16", form="pairs"
    )
    seed: int | None = _option("seeds the model's random numbers, with each sample's id", "N", type=int, default=0)
    depth_scale: float | None = _option(
        "counts per metre of integer depth files, such as 1000 for millimetres", "COUNTS", type=float
    )
    device: str | None = _option("auto (default), cpu, cuda, cuda:N or mps", "DEVICE", default="auto")
    batch_size: int | None = _option("samples per call of a batched model", "N", type=int)
    set: Mapping[str, Any] | None = _option("a task's own option; see `plumbench bench TASK --help`", form="pairs")
    tasks_from: Sequence[PathLike] | None = _option(
        "a task file, or a folder of Python or YAML tasks", "PATH", form="many", default=(), is_path=True
    )
    baseline: PathLike | None = _option("fail unless the scores are as good as this file's", "PATH", is_path=True)
    save_baseline: PathLike | None = _option("store the scores as a baseline", "PATH", is_path=True)
    tolerance: Sequence[str] | None = _option(
        "a gate: 2%, absrel=0.005, 'absrel<=0.08' or 'absrel[phase=clutter]=2%' (default: 1% on the primary metric)",
        "RULE",
        form="many",
        default=(),
    )
    on_inconclusive: str | None = _option(
        "when the data cannot tell: fail (default), estimate (go by the point estimate) or pass",
        "ACTION",
        type=Literal["fail", "estimate", "pass"],
        default="fail",
    )
    report_dir: PathLike | None = _option(
        "where reports go (default: plumbench-results)", "PATH", default="plumbench-results", is_path=True
    )
    resume: bool | None = _option("continue the latest run of a model that has no revision", form="flag", default=False)
    save_predictions: bool | None = _option("keep raw outputs, for predictions:PATH", form="flag", default=False)
    no_pictures: bool | None = _option(
        "leave samples' pictures out of the report and cache", form="flag", default=False
    )
    count_flops: bool | None = _option("count a torch model's FLOPs, with one more call", form="flag", default=False)
    shard: str | None = _option("run part I of N, from 1; `plumbench merge` joins the parts", "I/N")
    ray: str | None = _option("run on a Ray cluster: its address, auto or local", "ADDRESS")
    ray_actors: int | None = _option("model copies on Ray (default: one per GPU, or per four CPUs)", "N", type=int)

    progress: ProgressCallback | None = None
    models: Mapping[str, NamedModel] = field(default_factory=dict)
    datasets: Mapping[str, NamedData] = field(default_factory=dict)
    settings_dir: Path | None = None
    """The folder of plumbench.toml, against which its paths are taken. Set by `resolved`."""
    from_file: frozenset[str] = frozenset()

    def resolved(self) -> Self:
        """With plumbench.toml and the defaults filled in, values checked and paths made absolute."""
        if self.settings_dir is not None:
            return dataclasses.replace(self, **_checked(self._given(), Path.cwd(), "RunConfig"))
        folders = (Path.cwd(), *Path.cwd().parents)
        folder = next((folder for folder in folders if (folder / SETTINGS_FILE).is_file()), None)
        stored = _read_settings(folder / SETTINGS_FILE) if folder else {}
        given = _checked(self._given(), Path.cwd(), "The option")
        defaults: dict[str, Any] = {
            name: {} if info.form == "pairs" else info.default for name, info in OPTIONS.items()
        }
        merged = {**_checked(defaults, Path.cwd(), "The default"), **stored, **given}
        for name in ("baseline", "save_baseline", "tolerance") if merged.get("shard") else ():
            if given.get(name):
                raise ConfigError(
                    "--shard runs a part, which cannot be gated or saved as a baseline.",
                    f"Give {flag_of(name)} to `plumbench merge`.",
                )
            merged[name] = OPTIONS[name].default
        for name in ("model_option", "set"):
            merged[name] = {**stored.get(name, {}), **given.get(name, {})}
        return dataclasses.replace(
            self, **merged, settings_dir=folder or Path.cwd(), from_file=frozenset(stored.keys() - given.keys())
        )

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}


OPTIONS: dict[str, OptionInfo] = {
    entry.name: entry.metadata["option"] for entry in dataclasses.fields(RunConfig) if entry.metadata
}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def argparse_arguments(info: OptionInfo) -> dict[str, Any]:
    """The keywords of `add_argument`, and of pytest's `addoption`. Values stay text until `resolved`."""
    help_text = info.help.replace("%", "%%")
    if info.form == "flag":
        return {"action": "store_true", "default": None, "help": help_text}
    if info.form == "one":
        return {"metavar": info.metavar, "help": help_text}
    return {"action": "append", "metavar": info.metavar or "NAME=VALUE", "help": f"{help_text}; repeatable"}


def _checked(values: Mapping[str, Any], base: Path, where: str) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        if value is not None:
            try:
                checked[name] = _convert(name, value, base)
            except (ValueError, TypeError) as error:
                raise ConfigError(f"{where} {flag_of(name)}: {error}.", f"It is: {OPTIONS[name].help}.") from error
    return checked


def _convert(name: str, value: Any, base: Path) -> Any:
    info = OPTIONS[name]
    if info.form == "flag":
        return msgspec.convert(value, bool)
    if info.form == "pairs":
        return dict(value) if isinstance(value, Mapping) else _pairs(value)
    if info.form == "many":
        items = value if isinstance(value, list | tuple) else (value,)
        if info.is_path:
            return tuple(base / Path(item).expanduser() for item in items)
        return tuple(items if name in ("model", "data") else map(str, items))
    if info.is_path:
        return base / Path(value).expanduser()
    try:
        converted = msgspec.convert(value, info.type, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"cannot use {value!r} ({error})") from error
    if name in ("limit", "batch_size", "depth_scale", "ray_actors") and not 0 < converted < math.inf:
        raise ValueError(f"expected a number above 0, got {value}")
    if name == "shard" and not ((m := re.fullmatch(r"([1-9]\d*)/(\d+)", converted)) and int(m[1]) <= int(m[2])):
        raise ValueError(f"expected I/N with I from 1 to N, got {value}")
    return converted


def _pairs(texts: Iterable[str]) -> dict[str, str]:
    parts = [text.partition("=") for text in texts]
    if not all(name and equals for name, equals, _ in parts):
        raise ValueError("expected NAME=VALUE")  # the text is not shown, as it may be a key
    return {name.strip().replace("-", "_"): value for name, _, value in parts}


def _known_keys(table: Any, known: Iterable[str], where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ConfigError(f"{where}: expected a table, got {type(table).__name__}.")
    settings = {key.lower().replace("-", "_"): value for key, value in table.items()}
    for key in settings.keys() - set(known):
        raise ConfigError(f'{where}: unknown setting "{key}".', suggest(key, known))
    return settings


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(
            f'Cannot read "{path}": {error}.', "Save it as UTF-8 TOML, with Windows paths in single quotes."
        ) from error
    settings = _known_keys(table, [*OPTIONS, "models", "datasets"], str(path))
    named: dict[str, Any] = {}
    for section, struct in (("models", NamedModel), ("datasets", NamedData)):
        entries = settings.pop(section, {})
        if not isinstance(entries, dict):
            raise ConfigError(f'{path}: "{section}" holds named tables.', f"Write [{section}.NAME].")
        named[section] = {}
        for name, entry in entries.items():
            where = f"{path}, [{section}.{name}]"
            fields = _known_keys(
                {"source": entry} if isinstance(entry, str) else entry, struct.__struct_fields__, where
            )
            try:
                named[section][name] = msgspec.convert(fields, struct, strict=False)
            except msgspec.ValidationError as error:
                raise ConfigError(f"{where}: {error}.") from error
    return {**_checked(settings, path.parent, f"{path}:"), **named}
