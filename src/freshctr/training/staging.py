"""The one pass over a log's text, after which training reads only keys."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from freshctr.config import PeriodUnit
from freshctr.errors import InputError
from freshctr.features.cells import chunk_cells
from freshctr.features.keys import KeyLayout
from freshctr.kernels.threads import ahead
from freshctr.logs import Chunk, Log, Schema
from freshctr.progress import notes, task
from freshctr.recency import DAY, choose_period, period_index, usual_span
from freshctr.training.rows import Rows
from freshctr.training.store import DiskStore

SLICES = 10
"""The periods of a log without times."""
_MOST_COPIES = 32
_AGGREGATED_ROWS = 4096


def stage(
    log: Log,
    schema: Schema,
    *,
    id_format: str = "text",
    unit: PeriodUnit | None = None,
    cache_dir: Path | None = None,
) -> Rows:
    """Read a labelled log. `unit` is the period's; by default it follows the log's span."""
    layout = KeyLayout(schema, id_format)
    store = DiskStore(layout, cache_dir)
    with task("Reading") as advance:
        read = 0
        for chunk in ahead(log.chunks(schema)):
            for piece in _pieces(chunk, layout):
                store.add(*piece)
            read += chunk.size
            advance(read, log.progress)
    runs = store.finish()
    if log.skipped_rows:
        notes.info(f"Skipped {log.skipped_rows:,} rows that could not be read.")
    if not len(runs):
        raise InputError("The log has no rows to learn from.")
    rows = Rows(store, runs, layout, None)
    if schema.clock != "none":
        return _by_time(rows, unit)
    return _dealt(rows, cache_dir) if _is_sorted_by_label(rows) else _in_slices(rows)


def _pieces(chunk: Chunk, layout: KeyLayout) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A chunk's keys, outcomes and times.

    An aggregated row is repeated, as if written out: as one heavy row it would get a single step
    and count as one sighting of its ids.
    """
    keys = layout.keys(chunk_cells(chunk, layout), 0, chunk.size)
    outcomes = np.ones((3, chunk.size), np.float32)
    for line, given in zip(outcomes, (chunk.label, chunk.weight, chunk.impressions), strict=True):
        if given is not None:
            line[:] = given
    times = np.zeros(chunk.size, np.int64) if chunk.time is None else chunk.time
    if chunk.impressions is None:
        yield keys, outcomes, times
        return
    copies = np.minimum(np.ceil(chunk.impressions), _MOST_COPIES).astype(np.int64)
    outcomes[2] /= np.maximum(copies, 1)
    for start in range(0, chunk.size, _AGGREGATED_ROWS):
        counts = copies[start : start + _AGGREGATED_ROWS]
        rows = start + np.arange(len(counts)).repeat(counts)
        yield keys[:, rows], outcomes[:, rows], times[rows]


def _by_time(rows: Rows, unit: PeriodUnit | None) -> Rows:
    """The runs in time order. Stray dates count as the oldest, so they decide nothing."""
    runs = rows.runs.copy()
    first, last = usual_span(runs["tick"], rows.sizes)
    stray = (runs["tick"] < first) | (runs["tick"] > last)
    if stray.any():
        count = rows.sizes[stray].sum()
        notes.info(f"{count:,} rows have dates far from the others, and count as the oldest.")
    runs["tick"][stray] = first
    unit = unit or choose_period(runs["tick"])
    runs["period"] = period_index(runs["tick"], unit)
    return Rows(rows.store, runs[np.lexsort([~stray, runs["tick"]])], rows.layout, unit)


def _in_slices(rows: Rows) -> Rows:
    size, slices = len(rows), []
    for number in range(SLICES):
        runs = rows[size * number // SLICES : size * (number + 1) // SLICES].runs
        runs["period"], runs["tick"] = number, number * DAY
        slices.append(runs)
    return rows.of(np.concatenate(slices))


def _is_sorted_by_label(rows: Rows) -> bool:
    clicks = changes = 0
    for block in rows.blocks():
        clicked = block.label > 0
        clicks += clicked.sum()
        changes += (clicked[1:] != clicked[:-1]).sum()
    by_chance = 2 * clicks * (1 - clicks / len(rows))
    return changes < by_chance / 10 and not rows.schema.impressions


def _dealt(rows: Rows, cache_dir: Path | None) -> Rows:
    """The rows dealt to the slices at random."""
    notes.info("The rows are grouped by their label, so their order is not taken as time.")
    store, random = DiskStore(rows.layout, cache_dir), np.random.default_rng(0)
    for block in rows.blocks():
        times = DAY * random.integers(SLICES, size=len(block.label))
        store.add(block.keys, np.array([block.label, block.weight, block.views]), times)
    runs = np.sort(store.finish(), order=["tick", "first"])
    runs["period"] = runs["tick"] // DAY
    return Rows(store, runs, rows.layout, None)
