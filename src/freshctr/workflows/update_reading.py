"""From a log to the rows that are new to a model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import pyarrow as pa

from freshctr.artifact.model import Artifact
from freshctr.artifact.seen import Seen
from freshctr.config import Config, LogSettings, Recipe, parse_duration
from freshctr.errors import InputError
from freshctr.logs import Chunk, Log, Schema
from freshctr.logs.convert import to_feature
from freshctr.logs.names import find_name
from freshctr.progress import notes
from freshctr.recency import DAY, HOUR
from freshctr.training.maturity import mature
from freshctr.training.record import record, unlearned
from freshctr.training.rows import Rows
from freshctr.workflows.reading import open_configured, read_rows
from freshctr.workflows.update_checks import departures, repetition

_READING = {"label", "time", "format", "weight", "impressions", "time_format", "timezone"}


class NewRows(NamedTuple):
    """The part of a log that an update learns."""

    rows: Rows
    seen: Seen | None
    """Their record, unless there are none."""
    skipped: int


def read_update(model: Artifact, data: Any, config: Config, recipe: Recipe, force: bool) -> NewRows:
    """The mature rows that are no exact repeats. Unless forced, they must pass the checks."""
    manifest = model.manifest
    log = _with_columns(open_configured(data, config), manifest.log, config, force)
    given = read_rows(log, manifest.log, config, recipe.id_format, manifest.period)
    ripe = mature(given, recipe.maturity)
    rows = ripe if model.seen is None else unlearned(ripe, model.seen)
    if skipped := len(ripe) - len(rows):
        notes.info(f"Skipped {skipped:,} rows that the model has learned already.")
    if not len(rows):
        return NewRows(rows, None, skipped)
    if rows.unit is None:
        rows = _after(rows, manifest.history.last_period)
    seen = record(rows, recipe.sampled_rate)
    if reason := repetition(model, rows):
        remedy = "Give only the new rows, or update the model from before it learned these."
        _stop([reason], remedy, force)
    _stop(list(departures(model, rows, seen)), "Mend the log.", force)
    _note_lost_rows(model, given)
    return NewRows(rows, seen, skipped)


def _stop(reasons: list[str], remedy: str, force: bool) -> None:
    if reasons and not force:
        raise InputError(" ".join([*reasons, remedy, "To learn it as it is, pass --force."]))
    for reason in reasons:
        notes.warning(reason)


def _after(rows: Rows, last_period: int) -> Rows:
    """Rows without times, placed after all that the model has learned."""
    runs = rows.runs.copy()
    runs["period"] += last_period + 1 - runs["period"][0]
    runs["tick"] = runs["period"] * DAY
    return rows.of(runs)


def _note_lost_rows(model: Artifact, given: Rows) -> None:
    maturity = model.manifest.recipe.maturity
    if maturity and model.seen:
        gap = given.runs["tick"][0] - model.seen.pieces["tick"][-1]
        if gap > max(parse_duration(maturity), HOUR):
            notes.warning(
                f"The rows that the last run left for this one (--maturity {maturity}) are not in "
                "the log, so they stay unlearned. Give each update the day before as well."
            )


def _with_columns(log: Log, schema: Schema, config: Config, force: bool) -> Log:
    """The log, once its columns are compared with the model's. If forced, absent ones are empty."""
    settings = LogSettings.parse(schema.model_dump(include=_READING))
    own = [column.name for column in schema.columns]
    if ignored := [name for name in config.ignore if find_name(name, own)]:
        raise InputError(f"An update cannot leave out {ignored[0]!r}. Train a new model.")
    try:
        found = log.infer_schema(settings)
    except InputError:  # Reading will name the fault, if it is one for this model.
        return log
    usable = [column.name for column in found.columns]
    if added := [name for name in usable if not find_name(name, [*own, *schema.ignored])]:
        notes.info(f"Not in the model, and so left out: {', '.join(added)}.")
    names = [*usable, *found.ignored, *filter(None, [found.time])]
    if not (absent := [name for name in own if not find_name(name, names)]):
        return log
    lack = f"The log lacks the model's column{'s' * (len(absent) > 1)} {', '.join(absent)}."
    _stop([lack], "Mend the log.", force)
    return cast(Log, _Padded(log, absent))


class _Padded:
    """A log in which some columns that it lacks are empty."""

    def __init__(self, log: Log, absent: list[str]) -> None:
        self._log, self._absent = log, absent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    def chunks(self, schema: Schema, **options: Any) -> Iterator[Chunk]:
        absent = [column for column in schema.columns if column.name in self._absent]
        present = tuple(column for column in schema.columns if column not in absent)
        for chunk in self._log.chunks(schema.replace(columns=present), **options):
            empty = {c.name: to_feature(pa.nulls(chunk.size, pa.string()), c) for c in absent}
            yield replace(chunk, columns=chunk.columns | empty)
