"""The arguments and flags that commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from freshctr.errors import InputError

Logs = Annotated[list[str], typer.Argument(metavar="LOG", help="Files, folders, globs or URLs.")]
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


TIME_FORMAT = (Flag("time_format", str, "FORMAT", "How times are written, such as %d/%m/%Y."),)
COLUMNS = (
    Flag("label", str, "COL", "The column that says whether a row was clicked."),
    Flag("time", str, "COL", "The column that says when a row was shown."),
    Flag("format", str, "NAME", "A public layout: criteo or avazu."),
    Flag("ignore", list[str], "COL", "Leave a column out."),
    Flag("use", list[str], "COL", "Keep a column that a check would leave out."),
    Flag("ids", list[str], "COL", "Read a column as ids.", "--id"),
    Flag("numbers", list[str], "COL", "Read a column as quantities.", "--number"),
    Flag("lists", list[str], "COL=SEP", "Split a column's text into several ids.", "--list"),
    Flag("weight", str, "COL", "A column of row weights."),
    Flag("impressions", str, "COL", "In an aggregated log, the column that counts views."),
    Flag("position", str, "COL", "The slot in which a row was shown; optional when scoring."),
    *TIME_FORMAT,
    Flag("timezone", str, "ZONE", "The zone in which days are cut. Default: UTC."),
)
WINDOW = (
    Flag("since", str, "TIME", "Use the rows from this date on."),
    Flag("until", str, "TIME", "Use the rows up to the end of this date."),
    Flag("last", str, "SPAN", "Use only the newest rows, such as 14d."),
)
BAD_ROWS = (Flag("skip_bad_rows", bool, None, "Count malformed rows and go on."),)
SAMPLED = (Flag("sampled_rate", float, "SHARE", "The share of non-clicks that the log kept."),)
PERIOD = (Flag("period", str, "UNIT", "The step of time: hour, day, week or month."),)
MATURITY = (Flag("maturity", str, "SPAN", "Leave rows this new, such as 6h, for the next update."),)
RECIPE = (
    Flag(
        "model",
        str,
        "NAME",
        "lr, fm, dnn, wide-deep, deepfm, dcn, dcnv2, autoint, fibinet, pnn, masknet, finalmlp "
        "or dlrm.",
    ),
    Flag("preset", list[str], "NAME", "A group of settings: serving-paper, or C0 to C3."),
    Flag("dim", int, "N", "Numbers in an embedding."),
    Flag("hidden", str, "N,N", "Widths of the hidden layers, such as 256,128,64."),
    Flag("batch_size", int, "N", "Rows in a step."),
    Flag("epochs", int, "N", "Passes over the rows."),
    Flag("order", str, "ORDER", "time or shuffled."),
    Flag("recency", str, "SCHEME", "auto, none, linear, log, exp, anti or half-life:3d."),
    *PERIOD,
    Flag("precision", str, "NAME", "auto, fp32, int8 or int4."),
    Flag("negative_rate", float, "SHARE", "Train on this share of the non-clicks."),
    *SAMPLED,
    *MATURITY,
    Flag("seed", int, "N", "Seeds the starting weights and the order of rows."),
)
SEARCH = (Flag("search", bool, None, "Choose the other settings.", "--search/--no-search"),)
THREADS = (Flag("threads", int, "N", "The most cores to use. Default: all."),)
READING = (
    Flag("cache_dir", Path, "DIR", "Where encoded rows wait between passes."),
    Flag("cache", bool, None, "Or parse a sorted log for each pass.", "--cache/--no-cache"),
    Flag("config", Path, "FILE", "A YAML file of settings. Flags override it."),
)
RUN = (*THREADS, Flag("device", str, "NAME", "auto, cpu or cuda."), *READING)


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
    option = typer.Option(name, metavar=flag.metavar, help=flag.help)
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
