"""The arguments and flags that commands share."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from freshctr.errors import InputError
from freshctr.presets import PRESETS


def _refuse_models(logs: list[str] | None) -> list[str] | None:
    """Arguments in the wrong order would otherwise have a model's own JSON read as a log."""
    from freshctr.artifact.listing import LISTING

    for log in logs or ():
        if os.access(Path(log, LISTING), os.R_OK):
            raise InputError(
                f"{log} is a saved model, and not a log. A model to read comes before the log, "
                "and one to write comes after --out."
            )
    return logs


def log_argument(text: str) -> Any:
    """The argument that names one or more logs."""
    return typer.Argument(metavar="LOG", help=text, callback=_refuse_models)


Logs = Annotated[
    list[str],
    log_argument("CSV, TSV, JSON Lines, Parquet or Arrow: files, folders, globs or URLs."),
]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved model's folder.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="MODEL", help="Where to save the model.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a report, as .html or .docx.")
]


class Flag(NamedTuple):
    """A flag that sets one of `Config`'s settings."""

    setting: str
    kind: Any
    metavar: str | None
    help: str
    name: str | None = None
    heading: str | None = None


def _under(heading: str, *flags: Flag) -> tuple[Flag, ...]:
    return tuple(flag._replace(heading=heading) for flag in flags)


TIME_FORMAT = _under(
    "Columns",
    Flag("time_format", str, "FORMAT", "How times are written, such as day-first or %d/%m/%Y."),
)
COLUMNS = _under(
    "Columns",
    Flag("label", str, "COL", "Whether a row was clicked. Default: a name such as click or label."),
    Flag("time", str, "COL", "When a row was shown. Default: a name such as time or date."),
    Flag("ignore", list[str], "COL", "Leave a column out. Repeat it for more."),
    Flag("use", list[str], "COL", "Keep a column that a check would leave out."),
    Flag("ids", list[str], "COL", "Read a column as ids, whatever it looks like.", "--id"),
    Flag("numbers", list[str], "COL", "Read a column as quantities.", "--number"),
    Flag("lists", list[str], "COL=SEP", "Split text into several ids, as in 'tags=|'.", "--list"),
    Flag("weight", str, "COL", "A column of row weights."),
    Flag("impressions", str, "COL", "In an aggregated log, the column that counts views."),
    Flag("position", str, "COL", "The slot in which a row was shown; optional when scoring."),
    *TIME_FORMAT,
    Flag("timezone", str, "ZONE", "The zone in which days are cut. Default: UTC."),
    Flag("format", str, "NAME", "Take the columns from a public log's layout: criteo or avazu."),
)
WINDOW = _under(
    "Rows",
    Flag("since", str, "TIME", "Use the rows from this date on, such as 2025-03-14."),
    Flag("until", str, "TIME", "Use the rows up to the end of this date."),
    Flag("last", str, "SPAN", "Use only the newest rows, such as 14d."),
)
BAD_ROWS = _under("Rows", Flag("skip_bad_rows", bool, None, "Count malformed rows and go on."))
SAMPLED = _under(
    "Rows",
    Flag("sampled_rate", float, "SHARE", "The share of non-clicks that the log kept, such as 0.1."),
)
PERIOD = _under(
    "Rows",
    Flag("period", str, "UNIT", "hour, day, week or month. Default: by the log's span."),
)
RECIPE = (
    *_under(
        "Training",
        Flag(
            "model",
            str,
            "NAME",
            "The network: lr, fm, dnn, wide-deep, deepfm, dcn, dcnv2, autoint, fibinet, pnn, "
            "masknet, finalmlp or dlrm.",
        ),
        Flag("preset", list[str], "NAME", f"A group of settings: {', '.join(PRESETS)}."),
        Flag("dim", int, "N", "Numbers in an embedding."),
        Flag("hidden", str, "N,N", "Widths of the hidden layers, such as 256,128,64."),
        Flag("batch_size", int, "N", "Rows in a step."),
        Flag("epochs", int, "N", "Passes over the rows."),
        Flag("order", str, "ORDER", "time, for the oldest rows first, or shuffled."),
        Flag(
            "recency",
            str,
            "SCHEME",
            "How a row's weight follows its age: auto, none, linear, log, exp, anti, or one such "
            "as half-life:3d.",
        ),
        Flag("precision", str, "NAME", "How the model is stored: auto, fp32, int8 or int4."),
        Flag("negative_rate", float, "SHARE", "Train on this share of non-clicks, such as 0.1."),
        Flag("maturity", str, "SPAN", "Leave rows this new, such as 6h, for the next update."),
        Flag("seed", int, "N", "Seeds the starting weights and the order of rows. Default: 0."),
    ),
    *PERIOD,
    *SAMPLED,
)
SEARCH = _under(
    "Training",
    Flag(
        "search",
        bool,
        None,
        "Try out the settings that are not given. On by default; --no-search is quicker.",
        "--search/--no-search",
    ),
)
THREADS = _under("Resources", Flag("threads", int, "N", "The most cores to use. Default: all."))
READING = (
    *_under(
        "Resources",
        Flag("cache_dir", Path, "DIR", "Where encoded rows wait. Default: TMPDIR, or /var/tmp."),
        Flag(
            "cache",
            bool,
            None,
            "--no-cache needs no disk, but parses the log on each pass. It must be in time order.",
            "--cache/--no-cache",
        ),
    ),
    Flag("config", Path, "FILE", "A YAML file of settings. Flags override it."),
)
RUN = (
    *THREADS,
    *_under("Resources", Flag("device", str, "NAME", "cpu or cuda. Default: a GPU, if any.")),
    *READING,
)


def only(flags: tuple[Flag, ...], *settings: str) -> tuple[Flag, ...]:
    """The flags of these settings."""
    return tuple(flag for flag in flags if flag.setting in settings)


def without(flags: tuple[Flag, ...], *settings: str) -> tuple[Flag, ...]:
    """The flags of all other settings."""
    return tuple(flag for flag in flags if flag.setting not in settings)


def with_settings(*groups: tuple[Flag, ...]) -> Callable[[Callable[..., None]], Any]:
    """Give a command some flags. Its parameter `config` receives them as one `Config`."""
    flags = [flag for group in groups for flag in group]

    def decorate(command: Callable[..., None]) -> Any:
        @wraps(command)
        def run(**arguments: Any) -> None:
            given = {flag.setting: arguments.pop(flag.setting) for flag in flags}
            if command.__annotations__.get("out") == OutFolder:
                given["out"] = arguments["out"]
            command(**arguments, config=_config(given))

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "config"]
        parameters = [*own, *map(_parameter, flags)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(flag: Flag) -> inspect.Parameter:
    name = flag.name or "--" + flag.setting.replace("_", "-")
    option = typer.Option(name, metavar=flag.metavar, help=flag.help, rich_help_panel=flag.heading)
    annotation: Any = Annotated[flag.kind | None, option]
    return inspect.Parameter(
        flag.setting, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _config(flags: dict[str, Any]) -> Any:
    from freshctr.config import Config, read_yaml

    given = {name: value for name, value in flags.items() if value not in (None, [])}
    if "lists" in given:
        given["lists"] = dict(map(_column_and_delimiter, given["lists"]))
    path = given.pop("config", None)
    return Config.parse((read_yaml(path) if path else {}) | given)


def _column_and_delimiter(text: str) -> tuple[str, str]:
    column, _, delimiter = text.partition("=")
    if not delimiter:
        raise InputError(f"--list takes a column and its delimiter, such as --list '{column}=|'.")
    return column, delimiter
