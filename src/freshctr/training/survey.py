"""What must be known of some rows before training on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from freshctr.features.counts import Counts
from freshctr.features.plan import Census
from freshctr.kernels.threads import in_parts, thread_count
from freshctr.progress import task
from freshctr.recency import DAY
from freshctr.training.rows import Block, Rows

SAMPLE_ROWS = 2**16
_SAMPLE_KEYS = 2**23
_COUNTED_ROWS = 2**18
_LEAST_CANDIDATES = 2**19


@dataclass(frozen=True)
class Survey:
    """The counts, a sample, and totals for each run."""

    census: Census
    sample: Block
    """Rows drawn evenly, oldest first."""
    weights: np.ndarray
    """Each run's views, times the user's weights."""
    views: float
    clicks: float
    rows_with_clicks: float
    weighted_clicks: float


def survey(rows: Rows, max_rows: int = 0, threads: int | None = None) -> Survey:
    """Survey rows, or recall their survey. Counts are exact for twice `max_rows` keys a field."""
    candidates = max(2 * max_rows, _LEAST_CANDIDATES)
    if (key := ("survey", candidates)) not in rows.memo:
        rows.memo[key] = _survey(rows, candidates, thread_count(threads))
    return rows.memo[key]


def _survey(rows: Rows, candidates: int, threads: int) -> Survey:
    counter, random = _Counter(rows, candidates, threads), np.random.default_rng(0)
    size, done, totals = len(rows), 0, np.zeros(4)
    share = min(SAMPLE_ROWS, _SAMPLE_KEYS / max(rows.layout.size, 1)) / size
    samples, weights = [], []
    ends = np.cumsum(rows.sizes)
    with task("Counting") as advance:
        for block in _blocks_by_period(rows):
            counter.add(block)
            count = len(block.label)
            samples.append(block.take(np.flatnonzero(random.random(count) < share)))
            views = block.views.astype(np.float64)
            weight, clicks = views * block.weight, views * block.label
            starts = ends[slice(*np.searchsorted(ends, [done + 1, done + count]))] - done
            weights.append(np.add.reduceat(weight, np.append(0, starts)))
            totals += views.sum(), clicks.sum(), (clicks > 0).sum(), (clicks * block.weight).sum()
            done += count
            advance(done, done / size)
        counter.recount()
    sample = Block.join(samples)
    days = 1 + (np.diff(np.unique(rows.runs["tick"] // DAY)) == 1).sum()
    census = Census(counter.counts, sample.keys, int(days))
    return Survey(census, sample, np.concatenate(weights), *totals.tolist())


def _blocks_by_period(rows: Rows) -> Iterator[Block]:
    for runs in np.split(rows.runs, np.flatnonzero(np.diff(rows.runs["period"])) + 1):
        yield from rows.of(runs).blocks(_COUNTED_ROWS)


class _Counter:
    """Counts every field. One with too many keys is thinned, and its survivors counted again."""

    def __init__(self, rows: Rows, candidates: int, threads: int) -> None:
        self._rows, self._candidates, self._threads = rows, candidates, threads
        self.counts = dict.fromkeys(rows.layout.lines, Counts())
        self._thinned: set[str] = set()
        self._survivors: dict[str, np.ndarray] = {}

    def add(self, block: Block) -> None:
        names = list(self._survivors or self.counts)

        def count(part: int, _: int) -> None:
            for name in names[part::parts]:
                self._add(name, block)

        parts = min(self._threads, 1 + len(block.label) // 10_000)
        in_parts(count, parts, parts)

    def recount(self) -> None:
        self._survivors = {name: self.counts[name].keys for name in self._thinned}
        self.counts |= dict.fromkeys(self._thinned, Counts())
        for block in _blocks_by_period(self._rows) if self._thinned else ():
            self.add(block)

    def _add(self, name: str, block: Block) -> None:
        lines = self._rows.layout.lines[name]
        found = Counts.of(block.keys[lines[0] : lines[-1] + 1], block.period[0])
        if self._survivors:
            found = found.among(self._survivors[name])
        counts = self.counts[name].plus(found)
        if len(counts.keys) > 2 * self._candidates:
            counts = counts.thinned(self._candidates)
            self._thinned.add(name)
        self.counts[name] = counts
