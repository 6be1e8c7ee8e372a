"""A finding for each of a log's columns, from a bounded sample of its keys."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from freshctr.config import LogSettings
from freshctr.dataset.views import Block, Dataset
from freshctr.features.counts import Counts
from freshctr.features.keys import MISSING
from freshctr.features.numbers import present_values
from freshctr.features.transforms.matches import has_candidate_name
from freshctr.logs import Column
from freshctr.logs.schema.names import find_name
from freshctr.logs.schema.profile import FLOAT32_EXACT
from freshctr.workflows.checks.derived import is_group_rate, is_named_as_outcome, report_outcome
from freshctr.workflows.checks.leaks import Filling, Labels
from freshctr.workflows.checks.lifetime_totals import lifetime_totals
from freshctr.workflows.checks.time_proxies import only_dates_rows
from freshctr.workflows.joins import check_coverage

GIVES_AWAY, SUSPECT = 0.85, 0.5
"""The shares of the log loss that one column explains when it is left out, and when it is named."""
_MOST_ROWS, _MOST_KEYS = 2**19, 2**24
_ROWS_FOR_AN_UPDATE = 2**16
_ROWS_TO_JUDGE_UNIQUE = 1000
_NEARLY_ALL, _AT_MOST_HALF, _NEWEST_POSITIVES = 0.98, 0.5, 100
_SLACK = 0.01
"""The share of a unique column's rows that may be repeated or empty, as retries leave them."""


class Finding(NamedTuple):
    """What the checks make of one column."""

    column: Column
    keys: np.ndarray
    """In the sample; of a list, its first item's."""
    explains: float | None
    """The share of the log loss that it saves alone, if there are rows enough to tell."""
    fault: str | None = None
    """Why it is left out."""
    doubt: str | None = None
    """Why it deserves a look, although it is kept."""
    is_telling: bool = False
    """Whether it gives the label away or nearly so, vouched for or not."""


def check_columns(rows: Dataset, settings: LogSettings) -> list[Finding]:
    """A finding for each column. One that the user has vouched for has no fault."""
    sample = _sample(rows)
    check_coverage(rows, sample)
    return list(_findings(rows, sample, settings))


def without_faulty(rows: Dataset, findings: list[Finding]) -> Dataset:
    """The same rows, with a schema that leaves out each column at fault and says why."""
    schema = rows.schema
    faults = {found.column.name: found.fault for found in findings if found.fault}
    telling = tuple(f.column.name for f in findings if f.is_telling and not f.fault)
    if not (faults or telling):
        return rows
    kept = tuple(column for column in schema.columns if column.name not in faults)
    changed = schema.replace(columns=kept, ignored=schema.ignored | faults, telling=telling)
    return rows.reading(changed)


def new_leaks(rows: Dataset) -> Iterator[str]:
    """A sentence for each of a model's columns that has begun to give the label away."""
    sample = _sample(rows, _ROWS_FOR_AN_UPDATE)
    for found in _findings(rows, sample, LogSettings(use=rows.schema.telling)):
        if found.is_telling and found.fault:
            yield f"Column {found.column.name!r} now {found.fault.rpartition('; --use')[0]}."


def _sample(rows: Dataset, most: int = _MOST_ROWS) -> Block:
    """Whole runs drawn from all over the log, oldest first."""
    order = np.random.default_rng(0).permutation(len(rows.runs))
    wanted = min(most, _MOST_KEYS // max(rows.features.size, 1))
    drawn = order[: np.searchsorted(np.cumsum(rows.sizes[order]), wanted) + 1]
    block = next(rows.of(rows.runs[np.sort(drawn)]).blocks(len(rows)))
    if not rows.schema.impressions:
        return block
    is_copy = (np.diff(block.keys) == 0).all(0) & (np.diff(block.label) == 0)
    firsts = np.flatnonzero(np.append(True, ~is_copy))
    return block.take(firsts)._replace(views=np.add.reduceat(block.views, firsts))


class _Label:
    """A sample's rows that have one of the labels."""

    def __init__(self, rows: Dataset, sample: Block, place: int) -> None:
        is_known = ~np.isnan(sample.labels[place])
        self._known = slice(None) if is_known.all() else is_known
        self._values, self._views = sample.labels[place][self._known], sample.views[self._known]
        self._labels, self._is_whole = Labels(self._values > 0), len(is_known) == len(rows)
        self._is_aggregated = bool(rows.schema.impressions)
        self._name = rows.schema.labels[place] if rows.schema.other_labels else None

    def evidence(self, column: Column, keys: np.ndarray) -> _Evidence:
        keys, is_number = keys[self._known], column.kind in ("number", "vector")
        explains = filling = None
        # Whether an aggregated row has a click follows its size, which an honest id may tell.
        if self._labels.are_enough and (is_number or not self._is_aggregated):
            filling = self._labels.filled_after_clicks(keys)
        if self._labels.are_enough and not self._is_aggregated:
            explains = self._labels.explained_by(keys, is_number)
        outcome = _describe(filling, is_number) if filling else self._outcome(column, keys)
        return _Evidence(outcome, explains, f" for {self._name}" if self._name else "")

    def match_evidence(self, column: Column, has_candidate: np.ndarray) -> _Evidence:
        """Whether a sequence was put together after its rows, and so holds what they led to."""
        found = self.evidence(Column(name=column.name, kind="id"), has_candidate)
        positives = np.flatnonzero(self._values > 0)
        if self._is_aggregated or not self._labels.are_enough:
            return found._replace(outcome="")
        # A list of limited length has lost the older clicks, so the newest rows tell most.
        start = positives[-min(max(len(positives) // 10, _NEWEST_POSITIVES), len(positives))]
        is_in = has_candidate[self._known][start:].view(np.float32) > 0
        clicked = self._values[start:] > 0
        own, others = (is_in[rows].sum() / max(rows.sum(), 1) for rows in (clicked, ~clicked))
        if not (found.outcome or (own >= _NEARLY_ALL and others <= _AT_MOST_HALF)):
            return found
        shares = f"{own:.0%} of the newest positives and {others:.0%} of the other rows"
        return found._replace(outcome=f"it already holds the row's {column.of} in {shares}")

    def _outcome(self, column: Column, keys: np.ndarray) -> str:
        """How a numeric column is made from the label, if it is."""
        if column.kind != "number":
            return ""
        values = np.where(keys == MISSING, np.nan, keys.view(np.float32))
        if self._is_aggregated:
            return report_outcome(column.name, values, self._values, self._views)
        # In only a part of the log, rates differ from those of all of it by chance.
        is_rate = self._is_whole and is_group_rate(values, self._values)
        return "it is the click rate of the rows that share its value" * is_rate


class _Evidence(NamedTuple):
    """What a column tells of one label."""

    outcome: str
    explains: float | None
    of_label: str
    """Words that name the label, where there are several."""


def _findings(rows: Dataset, sample: Block, settings: LogSettings) -> Iterator[Finding]:
    schema = rows.schema
    labels = [_Label(rows, sample, place) for place in range(len(sample.labels))]
    names = [column.name for column in schema.columns]
    vouched = {schema.position, *(find_name(name, names) for name in settings.use)}
    declared = {find_name(name, names) for name in (*settings.ids, *settings.numbers)}
    ignored = {join.key for join in schema.joins if find_name(join.key, settings.ignore)}
    totals = lifetime_totals(rows, sample)
    for column in schema.columns:
        name, is_number = column.name, column.kind in ("number", "vector")
        keys, fault, doubt = sample.keys[rows.features.lines[name][0]], None, None
        evidence = [label.evidence(column, keys) for label in labels]
        for line in rows.features.lines.get(has_candidate_name(name), ()):
            evidence += [label.match_evidence(column, sample.keys[line]) for label in labels]
        outcome, explains, of_label = max(
            evidence, key=lambda each: (bool(each.outcome), each.explains or 0)
        )
        if outcome:
            fault = f"gives the label away{of_label}: {outcome}"
        elif name in totals:
            fault = totals[name]
        elif schema.impressions and is_named_as_outcome(name):
            fault = "is named as an outcome, which is known only after the impressions"
        elif explains and explains >= GIVES_AWAY:
            fault = (
                f"gives the label away{of_label}: alone it explains {explains:.0%} of the log loss"
            )
        elif name not in declared and _is_unique(column, keys, len(rows)):
            fault = "unique in every row"
        elif explains and explains >= SUSPECT:
            doubt = (
                f"{name} alone explains {explains:.0%} of the log loss{of_label}. If it is not "
                f"known when a row is shown, leave it out with --ignore {name}."
            )
        elif (
            is_number and name not in declared and rows.unit and only_dates_rows(keys, sample.time)
        ):
            fault = "has one value a day and moves slowly, so it only dates a row"
        if name in vouched:
            fault = doubt = None
        fault = fault and f"{fault}; --use {name} keeps it"
        fault = "as asked" if name in ignored else fault  # A table's key is read all the same.
        is_telling = bool(outcome) or name in totals or (explains or 0) >= SUSPECT
        yield Finding(column, keys, explains, fault, doubt, is_telling)


def _describe(filling: Filling, is_number: bool) -> str:
    if filling.blank == MISSING:
        rows = "in which it is filled"
    elif is_number:
        rows = f"in which it is not {filling.blank.view(np.float32):g}"
    else:
        rows = "without its usual value"
    return f"{filling.clicks / filling.rows:.0%} of the rows {rows} are clicks"


def _is_unique(column: Column, keys: np.ndarray, log_rows: int) -> bool:
    """Whether a column numbers or names its rows. Fractions are unique by nature, and are kept."""
    size = len(keys)
    if column.role not in ("id", "number") or size < _ROWS_TO_JUDGE_UNIQUE:
        return False
    if len(np.unique(keys[:_ROWS_TO_JUDGE_UNIQUE])) < 0.9 * _ROWS_TO_JUDGE_UNIQUE:
        return False  # As for most columns, which are then spared a sort.
    if np.count_nonzero(keys == MISSING) > _SLACK * size:
        return False
    if column.kind == "number":
        return _is_counter(present_values(keys))
    counts = Counts.of(keys, 0)
    repeats = counts.rows.sum() - len(counts.keys)
    collisions = size**2 / 2**33
    # Both rows of a repeat must be drawn, so a sample shows far fewer than its share of them.
    return repeats <= collisions + 5 * np.sqrt(collisions) + _SLACK * size**2 / log_rows


def _is_counter(values: np.ndarray) -> bool:
    """Whether whole numbers lie so close that chance would repeat many, and hardly any repeat."""
    values = np.sort(values[np.abs(values) < FLOAT32_EXACT])
    size = len(values)
    if size < _ROWS_TO_JUDGE_UNIQUE or (values != np.floor(values)).any():
        return False
    repeats = np.count_nonzero(np.diff(values) == 0)
    by_chance = size**2 / (4 * float(values[3 * size // 4] - values[size // 4] + 1))
    return bool(repeats <= _SLACK * size and by_chance >= 10 * (repeats + 5))
