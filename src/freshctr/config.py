"""Typed settings. Flags, YAML and Python keywords all build one flat `Config`.

Each layer takes only the group that concerns it. A setting that the user did not give is absent
from `model_fields_set`, which leaves training free to choose it.
"""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from freshctr.errors import InputError, did_you_mean
from freshctr.presets import preset_settings

ModelName = Literal[
    "lr", "fm", "dnn", "wide-deep", "deepfm", "dcn", "dcnv2",
    "autoint", "fibinet", "pnn", "masknet", "finalmlp", "dlrm",
]  # fmt: skip
PeriodUnit = Literal["hour", "day", "week", "month"]

SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
RECENCY_SCHEMES = ("none", "linear", "log", "exp", "anti")
HALF_LIFE_PREFIX = "half-life:"


def parse_duration(text: str) -> float:
    """Seconds in a duration such as `90m`, `6h` or `1.5d`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip())
    if not match or float(match[1]) == 0:
        raise InputError(f"{text!r} is not a duration; write one such as 90m, 6h, 3d or 2w")
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


def _check_duration(text: str) -> str:
    parse_duration(text)
    return text


def _check_recency(scheme: str) -> str:
    if scheme.startswith(HALF_LIFE_PREFIX):
        parse_duration(scheme.removeprefix(HALF_LIFE_PREFIX))
    elif scheme not in ("auto", *RECENCY_SCHEMES):
        raise InputError(f"choose auto, {', '.join(RECENCY_SCHEMES)} or one such as half-life:3d")
    return scheme


def _split_widths(value: Any) -> Any:
    return str(value).split(",") if isinstance(value, str | int) else value


def _wrap_name(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


Positive = Annotated[int, Field(gt=0)]
Rate = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Duration = Annotated[str, AfterValidator(_check_duration)]
Widths = Annotated[tuple[Positive, ...], BeforeValidator(_split_widths), Field(min_length=1)]
Moment = Annotated[str | None, BeforeValidator(lambda when: None if when is None else str(when))]
Names = Annotated[tuple[str, ...], BeforeValidator(_wrap_name)]


class Record(BaseModel):
    """Immutable, validated data that refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=(), defer_build=True
    )

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Build from a user's values, or raise an `InputError` naming the first one at fault."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            name = ".".join(str(part) for part in fault["loc"])
            if fault["type"] in ("extra_forbidden", "invalid_key"):
                hint = "" if "." in name else did_you_mean(name, cls.model_fields)
                raise InputError(f"There is no setting {name!r}.{hint}") from None
            name = re.sub(r"\.\d+$", "", name)  # An item of a list goes by the list's name.
            reason = re.sub("^Value error, |, unable to parse .*", "", fault["msg"])
            reason = reason.replace("Input should", "it should")
            raise InputError(f"Setting {name!r} cannot be {fault['input']!r}: {reason}.") from None

    def stated(self) -> dict[str, Any]:
        """The values that were given, rather than left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some values changed."""
        return self.parse(self.stated() | changes)


class LogSettings(Record):
    """How to read a log, and what its columns mean where that cannot be inferred."""

    label: str | None = None
    """The column that says whether a row was clicked."""
    time: str | None = None
    """The column that says when a row was shown."""
    format: Literal["criteo", "avazu"] | None = None
    """A public data set's layout."""
    ignore: Names = ()
    """Columns to leave out."""
    use: Names = ()
    """Columns to keep although a check on the data would leave them out."""
    ids: Names = ()
    """Columns to read as text ids, whatever they look like."""
    numbers: Names = ()
    """Columns to read as quantities."""
    lists: dict[str, str] = {}
    """Text columns that hold several ids, each with its delimiter."""
    weight: str | None = None
    """A column of row weights."""
    impressions: str | None = None
    """In an aggregated log, the column that counts views; `label` then counts clicks."""
    position: str | None = None
    """The column that holds the slot in which a row was shown."""
    time_format: str | None = None
    """How times are written, where that is ambiguous."""
    timezone: str = "UTC"
    """The zone in which days are cut."""
    skip_bad_rows: bool = False
    """Count malformed rows and go on, rather than stop."""
    since: Moment = None
    """Keep the rows from this date, moment or day number on."""
    until: Moment = None
    """Keep the rows up to the end of this day, or before this moment."""
    last: Duration | None = None
    """Keep the log's newest rows: those of the last `14d`, say."""


class FeatureSettings(Record):
    """How raw values become table rows and numbers."""

    min_count: Positive = 10
    """How often a value must occur to own a row."""
    max_rows: Annotated[int, Field(gt=0, le=2**24)] = 2**18
    """The most values that own a row in one field."""
    owners: dict[str, Annotated[int, Field(ge=0, le=2**24)]] = {}
    """For the fields named, that limit instead. `shrink` sets it."""
    shared_rows: Positive | dict[str, Positive] = 1
    """Rows shared, by hash, among a field's ids that own none."""
    new_id_rate: Share = 0.5
    """How often training treats an id as unknown during its first period."""
    number_inputs: Literal["both", "rows", "dense"] = "both"
    """Whether a quantity reaches the network as a table row, as a scaled number, or as both."""
    bins: Positive = 32
    """Rows shared, by quantile, among the values of a quantity that own none."""
    buckets: Positive | dict[str, Positive] | None = None
    """The serving paper's table: no id owns a row, and each takes `(v mod buckets) + 1`."""
    id_format: Literal["text", "hex", "decimal"] = "text"
    """Where an id's `v` comes from: a hash of its text, or its digits."""
    calendar: tuple[Literal["hour", "weekday", "weekend"], ...] | None = None
    """Fields taken from the time; by default hour and weekday, where they recur."""


class NetworkSettings(Record):
    """Which network to train, and its shape."""

    model: ModelName = "deepfm"
    """The network."""
    dim: Annotated[int, Field(gt=0, le=256)] = 16
    """Numbers in an embedding."""
    hidden: Widths = (256, 128, 64)
    """Widths of the hidden layers."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Share of hidden units dropped in training."""
    batch_norm: bool = False
    """Normalise each hidden layer over the batch."""
    cross_layers: Positive = 3
    """DCN and DCN-V2: cross layers."""
    cross_rank: Positive | None = None
    """DCN-V2: rank of each cross layer; full by default."""
    cross_structure: Literal["parallel", "stacked"] = "parallel"
    """DCN-V2: whether the hidden layers run beside the cross layers or after them."""
    attention_layers: Positive = 2
    """AutoInt: attention layers."""
    attention_heads: Positive = 2
    """AutoInt: heads in a layer."""
    attention_dim: Positive = 8
    """AutoInt: width of a head."""
    attention_mlp: bool = True
    """AutoInt: add hidden layers beside the attention (AutoInt+)."""
    bilinear: Literal["all", "each", "interaction"] = "interaction"
    """FiBiNET: one matrix for all fields, one for each field, or one for each pair."""
    mask_structure: Literal["serial", "parallel"] = "parallel"
    """MaskNet: how its blocks are joined."""
    mask_blocks: Positive = 2
    """MaskNet: parallel blocks."""
    mask_width: Positive = 64
    """MaskNet: outputs of a parallel block."""
    mask_ratio: Rate = 0.25
    """MaskNet: width of a mask's hidden layer, relative to what it masks."""
    mask_layer_norm: bool = True
    """MaskNet: normalise the embeddings and each block."""
    second_hidden: Widths = (128,)
    """FinalMLP: widths of the second stream."""
    fusion_heads: Positive = 4
    """FinalMLP: heads of the bilinear fusion."""
    gates: bool = True
    """FinalMLP: gate each stream's input."""
    gate_fields: tuple[Names, Names] = ((), ())
    """FinalMLP: the fields that each stream's gate reads; with none, the gate is learned alone."""


class TrainingSettings(Record):
    """How the rows are ordered, weighted and learned."""

    batch_size: Positive = 1024
    """Rows in a step."""
    epochs: Positive = 1
    """Passes over the rows."""
    order: Literal["time", "shuffled"] = "time"
    """Oldest rows first, or all in random order."""
    recency: Annotated[str, AfterValidator(_check_recency)] = "auto"
    """How a row's weight follows its age."""
    recency_alpha: Rate = 1.0
    """The factor of linear weights; it matters only with `scale_weights` off."""
    scale_weights: bool = True
    """Scale recency weights to mean 1. Off gives the recency paper's form."""
    period: PeriodUnit | None = None
    """The step in which age is counted; by default it follows the log's span."""
    loss: Literal["bce", "focal", "squared"] = "bce"
    """The loss on each row."""
    optimiser: Literal["adagrad", "lazy-adam", "dense-adam"] = "adagrad"
    """How the table learns. Both Adams use `learning_rate`; the lazy one skips absent rows."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    """AdamW's decay, for the network and for a table that learns by Adam."""
    table_penalty: Annotated[float, Field(ge=0)] = 0.0
    """With Adam, adds this times half the table's squared size to the mean loss."""
    final_decay: Share = 0.3
    """The share of the steps over which rates fall towards zero at the end."""
    recalibrate: bool = True
    """In time order, end by shifting all scores so that their mean fits the newest day's rate."""
    shuffle_rows: Positive = 2**17
    """Rows held in memory, and shuffled together."""
    keep_best: bool = False
    """Hold out the validation period, and keep the weights with its lowest log loss."""
    checks: Positive = 1
    """How often in an epoch the validation period is scored."""
    patience: Positive | None = None
    """With `keep_best`, stop after this many checks in a row without a gain."""
    plateau_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    """With `keep_best`, what rates are multiplied by at each such check."""
    teacher_weight: Share = 0.5
    """In distillation, λ: the teacher's share of the loss."""
    temperature: Rate = 1.0
    """In distillation, T: what both logits are divided by."""
    learning_rate: Rate = 1e-3
    """The network's rate."""
    embedding_rate: Rate = 0.1
    """Adagrad's rate for embeddings."""
    linear_rate: Rate = 0.05
    """Adagrad's rate for each row's linear weight."""
    initial_accumulator: Rate = 10.0
    """Where Adagrad's sums start. Larger values hold rare ids nearer zero."""
    initial_scale: Rate = 0.01
    """Standard deviation of an untrained embedding."""
    negative_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Share of non-clicks to train on."""
    sampled_rate: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Share of non-clicks that the log kept, if it was sampled upstream."""
    maturity: Duration | None = None
    """How long clicks take to arrive. `train` and `update` leave newer rows for the next update."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the starting weights and the order of rows."""

    @property
    def recency_scheme(self) -> str:
        """`recency`, where `auto` adds no weights to time order, which favours new rows itself."""
        usual = "none" if self.order == "time" else "linear"
        return usual if self.recency == "auto" else self.recency


class Recipe(FeatureSettings, NetworkSettings, TrainingSettings):
    """All that decides a model, given its rows. A saved model keeps its recipe."""

    precision: Literal["auto", "fp32", "int8", "int4"] = "auto"
    """How the saved table and, where it can be, the network are stored."""
    table_precision: Literal["fp32", "int8", "int8-table", "int4"] | None = None
    """The table's own precision; `int8-table` is the serving paper's one scale a field."""
    network_precision: Literal["fp32", "int8"] | None = None
    """The network's own precision."""


class RunSettings(Record):
    """What a run may use."""

    search: bool = True
    """Choose the settings not given on the validation period."""
    threads: Positive | None = None
    """Threads in all; by default, every core that the process may use."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train."""
    cache_dir: Path | None = None
    """Where the encoded rows wait between passes; by default `TMPDIR`, or else /var/tmp."""
    cache: bool = True
    """Off, nothing waits on disk: each pass parses the log again, so it must be in time order."""
    out: Path | None = None
    """Where the model is saved. Until then, a long run keeps its checkpoint beside it."""
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 60.0
    """The least time between checkpoints."""

    def check_order(self, order: str | None) -> None:
        """Refuse to shuffle without the cache, which would mix only one window at a time."""
        if order == "shuffled" and not self.cache:
            raise InputError("Training with order shuffled needs the cache. Leave out --no-cache.")


class Config(LogSettings, Recipe, RunSettings):
    """Every setting of a training run."""

    preset: Names = ()
    """Named groups of settings, such as `serving-paper` and `C3`. Other settings override them."""

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """As `Record.parse`, with each preset's settings filled in."""
        names = super().parse({"preset": values.get("preset", ())}).preset
        return super().parse(preset_settings(*names) | values)

    @property
    def recipe(self) -> Recipe:
        return Recipe.parse({k: v for k, v in self.stated().items() if k in Recipe.model_fields})


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file."""
    import yaml

    try:
        with path.open("rb") as stream:
            values = yaml.safe_load(stream)
    except OSError as error:
        raise InputError(f"Cannot read the settings in {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold settings as `name: value` lines.")
    return values or {}
