"""A dry run: a study's runs, and what they need, judged from the first rows of the log."""

import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from freshctr.artifact.table import Table as StoredTable
from freshctr.config import NetworkSettings, Recipe, Record
from freshctr.errors import FreshctrError
from freshctr.features.plan import plan_encoder
from freshctr.logs import open_log
from freshctr.reports import (
    Answer,
    Column,
    Document,
    Note,
    Table,
    format_bytes,
    format_seconds,
)
from freshctr.training.rows import OUTCOMES, Rows
from freshctr.training.survey import survey
from freshctr.workflows.reading import read_rows
from freshctr.workflows.study.data import Source, open_source
from freshctr.workflows.study.folder import StudyFolder
from freshctr.workflows.study.plan import Setup, digest, plan_study
from freshctr.workflows.study.spec import Study
from freshctr.workflows.study.trainer import resolve, timed_fit

_SAMPLE_ROWS = 2**16
_COUNTED_ROWS = 2**21
"""Enough that what the reader has fetched ahead hardly skews the share of the log read."""
_PROBE_BATCH, _PROBE_STEPS, _PROBE_BUCKETS = 1024, 5, 1024
_PROCESS_BYTES = 700_000_000
"""Python, torch and the compiled kernels."""
_SECONDS_PER_BYTE = 1e-9
"""A pass of dense Adam, or a copy, over a table."""
_SECONDS_FOR_A_SHAPE = 4
"""Exporting a model and timing it."""


class Need(Record):
    """The fits of one configuration, one for each seed."""

    name: str
    fits: int
    runs: int
    table_rows: int | None = None
    memory_bytes: int | None = None
    seconds: float | None = None
    error: str | None = None


class Forecast(Record):
    """What a whole study needs, roughly."""

    title: str
    rows: int
    runs: int
    fits: int
    memory_bytes: int
    disk_bytes: int
    """In the study's folder."""
    cache_bytes: int
    """In `cache_dir`, while it runs."""
    seconds: float
    needs: tuple[Need, ...]


class _Probe(NamedTuple):
    """What a few steps showed of a network."""

    seconds_per_row: float
    table_row_bytes: float
    network_bytes: int
    dim: int


def forecast(study: Study, logs: list[str], out: Path) -> Forecast:
    """Take a few steps of each network, and scale them to the log. Nothing is written."""
    StudyFolder(out).check_writable()
    source = open_source(study, logs)
    plan, sizer = plan_study(source.study), _Sizer(source)
    alike: dict[str, list[list[Setup]]] = {}
    for setups in plan.fits():
        first = setups[0]
        settings = first.given.model_dump(mode="json", exclude={"seed"})
        alike.setdefault(digest(first.name, settings, first.split.model_dump()), []).append(setups)
    needs = [sizer.need(fits, plan.teachers) for fits in alike.values()]
    return Forecast(
        title=study.title,
        rows=sizer.rows,
        runs=len(plan.setups),
        fits=len(plan.fits()),
        memory_bytes=max(need.memory_bytes or 0 for need in needs),
        disk_bytes=round(sum(sizer.files.values())),
        cache_bytes=sizer.rows * sizer.key_bytes,
        seconds=sizer.loading_seconds + sum(need.seconds or 0 for need in needs),
        needs=tuple(needs),
    )


class _Sizer:
    def __init__(self, source: Source) -> None:
        self._config = source.config
        self._sample, self.rows, self.loading_seconds = _first_rows(source)
        self.key_bytes = 4 * (self._sample.layout.size + len(OUTCOMES))
        self._probes: dict[str, _Probe] = {}
        self.files: dict[str, float] = {}
        """The bytes of each file that the study would keep."""

    def need(self, fits: list[list[Setup]], teachers: set[str]) -> Need:
        setups = [setup for fit in fits for setup in fit]
        need = Need(name=setups[0].name, fits=len(fits), runs=len(setups))
        try:
            recipe = resolve(setups[0], self._sample, self._config.threads, self.rows)
            probe, table_rows = self._probe(recipe), self._table_rows(recipe)
        except FreshctrError as error:
            return need.replace(error=str(error))
        table = table_rows * probe.table_row_bytes
        epochs = min(recipe.epochs, (recipe.patience or math.inf) / recipe.checks + 2)
        steps = epochs * self.rows / recipe.batch_size
        passes = steps if recipe.optimiser == "dense-adam" else recipe.checks
        seconds = epochs * self.rows * probe.seconds_per_row + passes * table * _SECONDS_PER_BYTE
        known, saved = len(self.files), 0.0
        for setup in setups:
            is_exact = "fp32" in (setup.given.table_precision, setup.given.precision)
            row_bytes = StoredTable.row_bytes(probe.dim, "fp32" if is_exact else "int8")
            saved = table_rows * row_bytes + probe.network_bytes / 3  # Less Adam's two moments.
            self.files[digest(_network(recipe), table_rows, is_exact)] = saved
            self.files |= {setup.id: saved} if setup.id in teachers else {}
        models = len(self.files) - known
        self.files |= {f"{setup.id}.scores": 4 * self.rows * _tested(setup) for setup in setups}
        # A window of rows is held as keys and encoded, and the next is made meanwhile.
        window = 4 * min(recipe.shuffle_rows, self.rows) * self.key_bytes
        held = (table + probe.network_bytes) * (1 + recipe.keep_best) + saved + window
        return need.replace(
            table_rows=table_rows,
            memory_bytes=round(_PROCESS_BYTES + held),
            seconds=len(fits) * seconds + models * _SECONDS_FOR_A_SHAPE,
        )

    def _probe(self, recipe: Recipe) -> _Probe:
        batch = min(recipe.batch_size, _PROBE_BATCH)
        if (key := digest(_network(recipe), batch, recipe.optimiser)) not in self._probes:
            buckets = recipe.buckets and _PROBE_BUCKETS
            small = recipe.replace(batch_size=batch, buckets=buckets, epochs=1, recency="none")
            fitted, steps = timed_fit(self._sample[: batch * _PROBE_STEPS], small, self._config)
            learner = fitted.learner
            sizes = {name: array.nbytes for name, array in learner.state().items()}
            table = sum(size for name, size in sizes.items() if name.startswith("table/"))
            self._probes[key] = _Probe(
                steps.p50 / min(batch, len(self._sample)),
                table / learner.encoder.rows,
                sum(sizes.values()) - table,
                learner.inputs.dim,
            )
        return self._probes[key]

    def _table_rows(self, recipe: Recipe) -> int:
        """By Heaps' law, whose exponent is the share of a field's ids that were seen once."""
        census = survey(self._sample, threads=self._config.threads).census
        encoder = plan_encoder(self._sample.layout, census, recipe.replace(min_count=1))
        growth, least, rows = self.rows / len(self._sample), recipe.min_count, 0.0
        for field in encoder.fields:
            power = min(float(np.mean(census.counts[field.name].rows == 1)), 0.99)
            frequent = math.lgamma(least - power) - math.lgamma(1 - power) - math.lgamma(least)
            owners = field.owners * growth**power * math.exp(frequent)
            rows += 1 + field.shared + min(owners, recipe.max_rows)
        return round(rows)


def _network(recipe: Recipe) -> dict[str, object]:
    return recipe.model_dump(mode="json", include={*NetworkSettings.model_fields, "number_inputs"})


def _tested(setup: Setup) -> float:
    """The share of the rows that are test rows; for a split by periods, that of the default."""
    return setup.split.shares[2] / sum(setup.split.shares)


def _first_rows(source: Source) -> tuple[Rows, int, float]:
    """The log's first rows, how many it seems to have, and the seconds to read them all."""
    log, schema, batches, kept, size = source.log, source.schema, [], 0, 0
    started = time.perf_counter()
    for chunk in log.chunks(schema):
        if kept < _SAMPLE_ROWS:
            label = {schema.label: np.ceil(chunk.label)}  # type: ignore[arg-type]
            batches.append(pa.record_batch(chunk.columns | label))
            kept += chunk.size
        if (size := size + chunk.size) >= _COUNTED_ROWS:
            break
    share, seconds = log.progress or 1, time.perf_counter() - started
    plain = schema.replace(time=None, clock="none", impressions=None, weight=None)
    sample = open_log(pa.Table.from_batches(batches))
    rows = read_rows(sample, plain, source.config, source.config.id_format, None)
    return rows, round(size / share), seconds / share


def forecast_document(needs: Forecast) -> Document:
    """The totals, and each configuration's part."""
    answer = Answer(
        f"{needs.runs:,} runs from {needs.fits:,} fits, on about {needs.rows:,} rows.",
        [
            f"Time: about {format_seconds(needs.seconds)}.",
            f"Memory: about {format_bytes(needs.memory_bytes)}.",
            f"Disk: about {format_bytes(needs.disk_bytes)} in --out, and while it runs "
            f"{format_bytes(needs.cache_bytes)} in --cache-dir.",
        ],
    )
    columns = [Column("Configuration"), Column("Fits", ","), Column("Runs", ",")]
    columns += [Column("Table rows", ","), Column("Memory", format_bytes)]
    rows = [[n.name, n.fits, n.runs, n.table_rows, n.memory_bytes, n.seconds] for n in needs.needs]
    table = Table("", [*columns, Column("Time", format_seconds)], rows)
    faults = [Note(f"{need.name} would fail: {need.error}") for need in needs.needs if need.error]
    rough = Note(
        "These are rough: they come from the log's first rows and a few steps of each network, "
        "and assume that early stopping finds the second epoch best. Finished runs are counted."
    )
    return Document(needs.title, [answer, table, *faults, rough], "A dry run")
