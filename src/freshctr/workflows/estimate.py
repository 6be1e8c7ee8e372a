"""What a long run will take, told before it starts, from a trial on the log's first rows."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from freshctr import progress
from freshctr.config import Config
from freshctr.errors import InputError, TrainingError
from freshctr.features.keys import KeyLayout
from freshctr.logs import Log, Schema
from freshctr.progress import notes
from freshctr.reports.values import format_bytes, format_seconds
from freshctr.training.group import Group, current_group
from freshctr.training.rows import Rows
from freshctr.training.staging import first_rows
from freshctr.training.store import cache_folder, row_bytes
from freshctr.workflows.defaults import default_recipe

LONG_LOG_BYTES = 2 * 10**9
_TRIAL_ROWS = 2**18
_WARM_UP_ROWS = 2**14
_PASSES_WITHOUT_CACHE = 7
"""Reading, the checks, counting twice, training, and the digests of a checkpoint and a model."""
_SURELY_SHORT = 0.8


def foresee(
    log: Log, schema: Schema, config: Config, id_format: str, *, learns: bool = True
) -> None:
    """For a large log, note the rows, disk and time to expect. Refuse a cache that cannot fit."""
    group = current_group(config.device)
    if not group.leads or (size := log.size(schema)) < LONG_LOG_BYTES:
        return
    layout = KeyLayout(schema, id_format)
    with _timed_tasks() as seconds:
        rows, share = first_rows(log, layout, _TRIAL_ROWS, Group(group.device), config.cache_dir)
    if not len(rows):
        return
    count = len(rows) / share
    notes.info(f"The log has about {float(f'{count:.2g}'):,.0f} rows in {format_bytes(size)}.")
    if config.cache:
        _note_disk(count * row_bytes(layout) / group.size, config, group)
    if learns and notes.isEnabledFor(logging.INFO):
        passes = 1 if config.cache else _PASSES_WITHOUT_CACHE
        reading = passes * seconds["Reading"] / share / min(group.size, len(log.files))
        with suppress(InputError):  # The first rows may have no click.
            _note_time(reading, _learning_seconds(rows, round(count), config) / group.size, config)


def _note_disk(needed: float, config: Config, group: Group) -> None:
    folder = cache_folder(config.cache_dir)
    free, each = shutil.disk_usage(folder).free, " for each process" * (group.size > 1)
    fact = (
        f"The cache needs about {format_bytes(needed)}{each} in {folder}, "
        f"which has {format_bytes(free)} free."
    )
    # With a window of time, the first rows say too little of how many are kept.
    if free < _SURELY_SHORT * needed and not (config.since or config.until or config.last):
        raise TrainingError(
            f"{fact} Name a folder with room with --cache-dir or, for a log in time order, "
            "pass --no-cache."
        )
    notes.info(fact)


def _note_time(reading: float, learning: float, config: Config) -> None:
    search = ", and more for the search" * config.search
    notes.info(
        f"Expect about {format_seconds(reading + learning)}: {format_seconds(reading)} to read "
        f"and {format_seconds(learning)} to train{search}."
    )


def _learning_seconds(rows: Rows, size: int, config: Config) -> float:
    """What counting and training take on `size` rows like these, without the costs of starting."""
    from freshctr.training.fit import fit  # `inspect` needs no torch.

    recipe = default_recipe(rows, config.recipe, config.threads, size)
    once = recipe.replace(epochs=1)
    with _timed_tasks() as seconds:
        for part in (rows[:_WARM_UP_ROWS], rows):
            fit(part, once, threads=config.threads)
    return (2 * seconds["Counting"] + recipe.epochs * seconds["Training"]) * size / len(rows)


@contextmanager
def _timed_tasks() -> Iterator[dict[str, float]]:
    """Hide the tasks in this block, and give the seconds that the last of each name took."""
    seconds: dict[str, float] = {}

    @contextmanager
    def timed(description: str) -> Iterator[progress.Advance]:
        started = time.perf_counter()
        yield lambda rows, share=None: None
        seconds[description] = time.perf_counter() - started

    token = progress.listener.set(timed)
    try:
        yield seconds
    finally:
        progress.listener.reset(token)
