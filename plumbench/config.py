"""Every option, defined once for pytest, the command, plumbench.toml and Python."""

import dataclasses
import operator
import os
import re
import sys
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec

from plumbench.contracts.progress import ProgressCallback
from plumbench.errors import ConfigError, suggest
from plumbench.redaction import redact

SETTINGS_FILE = "plumbench.toml"
_WINDOWS_HINT = "Write Windows paths in single quotes."
PathLike = str | os.PathLike[str]


class Kind(NamedTuple):
    """The values that an option takes, for msgspec and for people."""

    type: Any
    expected: str


_LARGEST = 2**53  # what every JSON reader keeps exactly
_Scale = Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)]
_Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f]+\Z")]
_TEXT = Kind(_Text, "one line of text that is not empty")
_FLAG = Kind(bool, "true or false")
_COUNT = Kind(Annotated[int, msgspec.Meta(gt=0, le=_LARGEST)], "a whole number above 0")
_SEED = Kind(Annotated[int, msgspec.Meta(ge=-_LARGEST, le=_LARGEST)], "a whole number of up to 15 digits")
_SCALE = Kind(_Scale, "a number above 0")
_ACTION = Kind(Literal["fail", "estimate", "pass"], "fail, estimate or pass")
_DEVICE = Kind(
    Annotated[str, msgspec.Meta(pattern=r"\A(auto|cpu|mps|cuda(:[0-9]{1,4})?)\Z")], "auto, cpu, cuda, cuda:N or mps"
)
_PART = Kind(Annotated[str, msgspec.Meta(pattern=r"\A[1-9][0-9]{0,8}/[0-9]{1,9}\Z")], "I/N with I from 1 to N")


@dataclass(frozen=True)
class OptionInfo:
    """`form` says how it is written: one value, a repeatable value, repeatable NAME=VALUE, or a flag."""

    help: str
    metavar: str = ""
    kind: Kind = _TEXT
    form: Literal["one", "many", "pairs", "flag"] = "one"
    default: Any = None
    is_path: bool = False
    heading: str = ""
    """In `--help`, it stands above this option and those that follow."""


def _option(help: str, metavar: str = "", **details: Any) -> Any:
    return field(default=None, metadata={"option": OptionInfo(help, metavar, **details)})


class NamedModel(msgspec.Struct):
    source: _Text
    options: dict[str, Any] = {}


class NamedData(msgspec.Struct):
    source: _Text
    split: str | None = None
    depth_scale: _Scale | None = None
    protocol: str | None = None


@dataclass(frozen=True)
class RunConfig:
    """The options of a run. One that is left at None comes from plumbench.toml, or else has its default."""

    model: Any = _option(
        "a baseline, a name from plumbench.toml, FILE.py:NAME, MODULE:NAME, a Hub id, a checkpoint folder, "
        "an .onnx file, openai:NAME or predictions:PATH (default: the built-in baselines). Options for this model "
        "alone go in brackets: 'net.py:Net[checkpoint=a.pt,size=384]'",
        "MODEL",
        form="many",
        default=(),
        heading="models",
    )
    model_option: Mapping[str, Any] | None = _option(
        "an argument or a declaration for every model, such as output=inverse or precision=fp16", form="pairs"
    )
    device: str | None = _option("auto (default), cpu, cuda, cuda:N or mps", "DEVICE", kind=_DEVICE, default="auto")
    batch_size: int | None = _option("samples per call of a batched model", "N", kind=_COUNT)
    seed: int | None = _option(
        "seeds the model's random numbers, with each sample's id (default: 0)", "N", kind=_SEED, default=0
    )
    resume: bool | None = _option(
        "go on from where the last run stopped; a model with a revision or checkpoint always does",
        form="flag",
        default=False,
    )

    data: Any = _option(
        "demo (default), rpx, a name from plumbench.toml, hf://datasets/ORG/NAME@REV, a folder, a manifest or "
        "a COCO file",
        "DATA",
        form="many",
        default=(),
        heading="data",
    )
    split: str | None = _option("the split of the data, such as easy, medium or hard", "SPLIT")
    depth_scale: float | None = _option(
        "counts per metre of integer depth files, such as 1000 for millimetres", "COUNTS", kind=_SCALE
    )
    limit: int | None = _option("score at most N samples, spread over scenes and phases", "N", kind=_COUNT)

    task: Sequence[str] | None = _option(
        "a task's name, or a pattern such as '*_depth'", "TASK", form="many", default=(), heading="tasks"
    )
    tasks_from: Sequence[PathLike] | None = _option(
        "a task file, or a folder of Python or YAML tasks", "PATH", form="many", default=(), is_path=True
    )
    protocol: str | None = _option("the scoring rules (default: standard, unless the data names its own)", "NAME")
    set: Mapping[str, Any] | None = _option("a task's own option; see `plumbench bench TASK --help`", form="pairs")

    baseline: PathLike | None = _option(
        "fail unless the scores are as good as this file's", "PATH", is_path=True, heading="gates"
    )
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
        kind=_ACTION,
        default="fail",
    )

    report_dir: PathLike | None = _option(
        "where reports go (default: plumbench-results)",
        "PATH",
        default="plumbench-results",
        is_path=True,
        heading="reports",
    )
    save_predictions: bool | None = _option("keep raw outputs, for predictions:PATH", form="flag", default=False)
    no_pictures: bool | None = _option(
        "leave samples' pictures out of the report and cache", form="flag", default=False
    )
    count_flops: bool | None = _option("count a torch model's FLOPs, with one more call", form="flag", default=False)

    shard: str | None = _option(
        "run part I of N, from 1; `plumbench merge` joins the parts", "I/N", kind=_PART, heading="several machines"
    )
    ray: str | None = _option("run on a Ray cluster: its address, auto or local", "ADDRESS")
    ray_actors: int | None = _option("model copies on Ray (default: one per GPU, or per four CPUs)", "N", kind=_COUNT)

    progress: ProgressCallback | None = None
    models: Mapping[str, NamedModel] = field(default_factory=dict)
    datasets: Mapping[str, NamedData] = field(default_factory=dict)
    settings_dir: Path | None = None
    """The folder of plumbench.toml, against which its paths are taken. Set by `resolved`."""
    from_file: frozenset[str] = frozenset()
    """The options that only plumbench.toml gave, and its pairs that stand, as in "set.plane"."""

    def resolved(self) -> Self:
        """With plumbench.toml and the defaults filled in, values checked and paths made absolute."""
        if self.settings_dir is not None:
            return dataclasses.replace(self, **_checked(self._given(), Path.cwd()))
        folders = (Path.cwd(), *Path.cwd().parents)
        folder = next((folder for folder in folders if (folder / SETTINGS_FILE).is_file()), None)
        stored = _read_settings(folder / SETTINGS_FILE) if folder else {}
        given = _checked(self._given(), Path.cwd())
        defaults: dict[str, Any] = {
            name: {} if info.form == "pairs" else info.default for name, info in OPTIONS.items()
        }
        merged = {**_checked(defaults, Path.cwd()), **stored, **given}
        for name in ("baseline", "save_baseline", "tolerance") if merged.get("shard") else ():
            if given.get(name):
                raise ConfigError(
                    "--shard runs a part, which cannot be gated or saved as a baseline.",
                    f"Give {flag_of(name)} to `plumbench merge`.",
                )
            merged[name] = OPTIONS[name].default
        from_file = stored.keys() - given.keys()
        for name in ("model_option", "set"):
            merged[name] = {**stored.get(name, {}), **given.get(name, {})}
            from_file |= {f"{name}.{key}" for key in merged[name].keys() - given.get(name, {}).keys()}
        return dataclasses.replace(self, **merged, settings_dir=folder or Path.cwd(), from_file=frozenset(from_file))

    def typed(self, name: str) -> dict[str, Any]:
        """The pairs of "set" or "model_option" that are meant for this command, as the file's serve others too."""
        pairs = {} if name in self.from_file else getattr(self, name) or {}
        return {key: value for key, value in pairs.items() if f"{name}.{key}" not in self.from_file}

    def base(self, name: str) -> Path:
        """Where the relative paths of this option start."""
        return self.settings_dir if self.settings_dir and name in self.from_file else Path.cwd()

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


def _checked(values: Mapping[str, Any], base: Path, file: Path | None = None) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        if value is not None:
            try:
                checked[name] = _convert(name, value, base)
            except (ValueError, RuntimeError) as error:  # RuntimeError: a ~name that has no home
                hint = f"It is: {OPTIONS[name].help}."
                if name == "model_option" and isinstance(error, RepeatedNameError):
                    hint = "It goes to every model. To give each its own: --model='A[NAME=1]' --model='B[NAME=2]'."
                elif file and re.search(r"\\[bfnrt]", str(error)):
                    hint = _WINDOWS_HINT
                raise ConfigError(f"{f'{file}: {name}' if file else flag_of(name)}: {error}.", hint) from error
    return checked


def _convert(name: str, value: Any, base: Path) -> Any:
    info = OPTIONS[name]
    if info.form == "pairs":
        return named_values(value)

    def one(item: Any) -> Any:
        if name == "model" and (callable(item) or hasattr(item, "predict")):
            return item
        converted = _of_kind(os.fspath(item) if isinstance(item, os.PathLike) else item, info)
        return base / Path(converted).expanduser() if info.is_path else converted

    if info.form == "many":
        return tuple(map(one, value if isinstance(value, list | tuple) else (value,)))
    return one(value)


def _of_kind(value: Any, info: OptionInfo) -> Any:
    kind = _FLAG if info.form == "flag" else info.kind
    if kind is _TEXT and isinstance(value, int | float) and not isinstance(value, bool):
        value = str(value)  # as in split = 2017
    refusal = ValueError(f"cannot use {redact(repr(value)):.80}; expected {kind.expected}")
    try:
        converted = msgspec.convert(value.item() if hasattr(value, "item") else value, kind.type, strict=False)
    except ValueError as error:
        raise refusal from error
    if kind is _PART and operator.gt(*map(int, converted.split("/"))):
        raise refusal
    return converted


class RepeatedNameError(ValueError):
    def __str__(self) -> str:
        return f'"{self.args[0]}" is given two values'


def named_values(given: Any) -> dict[str, Any]:
    """From a table, or from texts of the form NAME=VALUE. Its errors show no value, as that may be a key."""
    if isinstance(given, Mapping):
        parts = [(str(name), "=", value) for name, value in given.items()]
    else:
        parts = [str(text).partition("=") for text in (given if isinstance(given, list | tuple) else [given])]
    pairs: dict[str, Any] = {}
    for written, equals, value in parts:
        if not (name := written.strip().replace("-", "_")) or not equals:
            raise ValueError("expected NAME=VALUE")
        if pairs.setdefault(name, value) is not value and pairs[name] != value:
            raise RepeatedNameError(name)
    return pairs


def _known_keys(table: Any, known: Collection[str], where: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ConfigError(f"{where}: expected a table, got {type(table).__name__}.")
    settings = {}
    for written, value in table.items():
        if (key := written.lower().replace("-", "_")) not in known:
            below = " A setting for the whole file must stand above the first [table]." * (key in OPTIONS)
            raise ConfigError(f'{where}: unknown setting "{key}".', suggest(key, known) + below)
        if key in settings:
            raise ConfigError(f'{where}: "{key}" is set twice.', "Keep one.")
        settings[key] = value
    return settings


def _refuse_strays(table: Any, where: str) -> None:
    """In TOML, a line added at the end of the file joins the last table, where a gate would be lost unnoticed."""
    for key in table if isinstance(table, dict) else ():
        if key.replace("-", "_") in ("baseline", "save_baseline", "tolerance", "on_inconclusive"):
            raise ConfigError(f'{where}: "{key}" is a setting for the whole file.', "Move it above the first [table].")


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f'Cannot read "{path}": {error}.', f"Save it as UTF-8 TOML. {_WINDOWS_HINT}") from error
    settings = _known_keys(table, [*OPTIONS, "models", "datasets"], str(path))
    for table_name in ("set", "model_option"):
        _refuse_strays(settings.get(table_name), f"{path}, [{table_name}]")
    named: dict[str, Any] = {}
    for section, struct in (("models", NamedModel), ("datasets", NamedData)):
        entries = settings.pop(section, {})
        if not isinstance(entries, dict):
            raise ConfigError(
                f'{path}: "{section}" holds named tables.',
                f"Write [{section}.NAME]. To list what to run, write model = [...] or data = [...].",
            )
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
    return {**_checked(settings, path.parent, path), **named}
