"""Rows to batches. Batch k depends only on the rows, the seed, the epoch and k."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from freshctr.config import Recipe
from freshctr.dataset.views import Block, Dataset
from freshctr.errors import InputError
from freshctr.features.encoder import Encoder, IdDropout
from freshctr.kernels.threads import ahead, in_pieces
from freshctr.recency import scheme_weights

_ENCODED_VALUES, _PIECES = 2**21, 8
"""What is encoded at once, and in how many pieces, each of which stays in a core's cache."""
_ROWS_FOR_THREADS = 2**15


class Batch(NamedTuple):
    """Encoded rows, and what to learn from them."""

    slots: np.ndarray
    numbers: np.ndarray
    labels: np.ndarray
    """[rows, labels]. NaN where one of several is missing."""
    weight: np.ndarray
    """What the row's loss is multiplied by."""
    views: np.ndarray
    """What the row counts for in a measurement."""
    number: np.ndarray
    """The row's place in its store."""

    @property
    def label(self) -> np.ndarray:
        """The first."""
        return self.labels[:, 0]

    def part(self, rows: slice) -> Batch:
        return Batch(*(array[rows] for array in self))


def run_weights(rows: Dataset, recipe: Recipe, weights: np.ndarray) -> np.ndarray:
    """The recency weight of each run, scaled so that a row's whole weight averages 1."""
    if not weights.any():
        raise InputError("Every row has a weight of 0, so there is nothing to learn from.")
    ticks = rows.runs["tick"]
    recency = scheme_weights(
        rows.runs["period"],
        recipe.recency,
        ages=None if rows.unit is None else ticks.max() - ticks,
        counts=weights,
        alpha=recipe.recency_alpha,
        scaled=recipe.scale_weights,
    )
    return recency * len(rows) / weights.sum()


@dataclass(frozen=True)
class DataLoader:
    """Orders, samples, weighs and encodes the rows of a fit."""

    rows: Dataset
    encoder: Encoder
    recipe: Recipe
    weights: np.ndarray
    """From `run_weights`."""
    first_periods: np.ndarray
    """For each embedding, the period in which its id is new."""
    threads: int = 1
    """Those that encode a window. Their number changes no batch."""
    is_ahead: bool = False
    """Whether the next windows are prepared while one is learned."""

    def batches(self, epoch: int) -> Iterator[Batch]:
        """This process's part of each batch."""
        stage: Any = ahead if self.is_ahead else iter
        encoded = chain.from_iterable(starmap(self._encoded, stage(self._windows(epoch))))
        return _cut(stage(encoded), self.rows.group.share(self.recipe.batch_size))

    def nothing(self) -> Batch:
        """A batch of no rows."""
        none, labels = np.empty(0, np.float32), np.empty((0, len(self.rows.schema.labels)), "f4")
        return Batch(*self.encoder.empty(0), labels, none, none, np.empty(0, np.int64))

    def _windows(self, epoch: int) -> Iterator[tuple[Block, np.ndarray]]:
        random = np.random.default_rng([self.recipe.seed, epoch])
        in_time = self.recipe.order == "time"
        order = random.permutation(len(self.rows.runs))
        if self.rows.store.in_sequence:
            order.sort()
        elif in_time:  # Within an hour, a file's order may follow anything.
            order = order[np.argsort(self.rows.runs["tick"][order], kind="stable")]
        if rank := self.rows.group.rank:
            random = random.spawn(rank)[-1]
        weights, done = self.weights[order], 0
        for part, block in self.rows.of(self.rows.runs[order]).own_blocks(self.recipe.shuffle_rows):
            sizes, recency = part.own_sizes, weights[done : done + len(part.runs)]
            ticks, done = part.runs["tick"].repeat(sizes) * in_time, done + len(part.runs)
            yield self._window(block, recency.repeat(sizes), ticks, random)

    def _window(
        self, block: Block, recency: np.ndarray, ticks: np.ndarray, random: np.random.Generator
    ) -> tuple[Block, np.ndarray]:
        """Sampled, weighed and shuffled rows, and a random number for each."""
        size, rate = len(ticks), self.recipe.negative_rate
        bounds = pairwise([0, *np.flatnonzero(np.diff(ticks)) + 1, size])
        order = np.concatenate([start + random.permutation(stop - start) for start, stop in bounds])
        label, weight, views = block.label, recency * block.weight * block.views, block.views
        labels = block.labels
        if rate < 1 and len(labels) > 1:  # No shift of the logits could suit every label.
            is_positive = (labels > 0).any(0)
            order = order[is_positive[order] | (random.random(size) < rate)]
            weight, views = (np.where(is_positive, each, each / rate) for each in (weight, views))
        elif rate < 1:
            order = order[(label[order] > 0) | (random.random(size) < rate)]
            kept = np.where(label > 0, label + (1 - label) * rate, 1)  # of an aggregated row
            views = np.where(label > 0, views, views / rate)
            labels, weight = labels / kept, weight * kept
        draws = random.integers(2**32, size=size, dtype=np.uint32)
        block = block._replace(labels=labels, weight=weight.astype(np.float32), views=views)
        others = (array.take(order, -1) for array in block[1:])
        return Block(self._reordered(block.keys, order), *others), draws[order]

    def _reordered(self, keys: np.ndarray, order: np.ndarray) -> np.ndarray:
        """`keys[:, order]`, in place."""

        def reorder(line: int, _: int) -> None:
            keys[line, : len(order)] = keys[line].take(order)

        in_pieces(reorder, len(keys), 1, self.threads if len(order) >= _ROWS_FOR_THREADS else 1)
        return keys[:, : len(order)]

    def _encoded(self, window: Block, draws: np.ndarray) -> Iterator[Batch]:
        """A few batches at a time, since encoded rows take several times the room of their keys."""
        width = len(window.keys) + self.encoder.slots + len(self.encoder.numbers)
        size = max(_ENCODED_VALUES // width, self.recipe.batch_size)
        for start in range(0, len(draws), size):
            rows = slice(start, start + size)
            yield self._encode(Block(*(array[..., rows] for array in window)), draws[rows])

    def _encode(self, block: Block, draws: np.ndarray) -> Batch:
        out, threshold = self.encoder.empty(len(draws)), int(self.recipe.new_id_rate * 2**32)

        def encode(start: int, stop: int) -> None:
            rows = slice(start, stop)
            id_dropout = IdDropout(self.first_periods, block.period[rows], draws[rows], threshold)
            piece = self.encoder.encode(np.ascontiguousarray(block.keys[:, rows]), id_dropout)
            out.slots[rows], out.numbers[rows] = piece

        in_pieces(encode, len(draws), -(-len(draws) // _PIECES), self.threads)
        labels = np.ascontiguousarray(block.labels.T)
        return Batch(*out, labels, block.weight, block.views, block.number)


def _cut(windows: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Batches of `size` rows, and a last one of what is left."""
    left = None
    for window in windows:
        start = 0
        if left is not None:
            start = size - len(left.label)
            left = Batch(*map(np.concatenate, zip(left, window.part(slice(start)), strict=True)))
            if len(left.label) < size:
                continue
            yield left
        while start + size <= len(window.label):
            yield window.part(slice(start, start + size))
            start += size
        left = window.part(slice(start, None))
    if left is not None and len(left.label):
        yield left
