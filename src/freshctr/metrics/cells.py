"""Counts of clicks and non-clicks by score, in bounded memory."""

from bisect import bisect_left
from typing import Self

import numpy as np

from freshctr.metrics.batches import checked_probabilities

DROPPED = np.uint64(2**64 - 1)


class Cells:
    """A sparse histogram that is as fine as its limit allows.

    Every distinct uint64 key has its own cell until there are over `limit`. Keys are then coarsened
    to the lowest level at which they fit. That level depends only on the set of keys, so the cells
    are the same however the rows were ordered, split or merged.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.level = 0
        self.keys = np.empty(0, np.uint64)
        """Ascending."""
        self.clicks = np.empty(0)
        self.others = np.empty(0)
        """The non-clicks."""

    def coarsen(self, keys: np.ndarray, level: int) -> np.ndarray:
        """The cell of each key at a level of 0 to 63, or `DROPPED`. Each level joins the last's."""
        return keys >> level << level

    def add(self, keys: np.ndarray, clicks: np.ndarray, others: np.ndarray) -> None:
        keys = self.coarsen(np.concatenate([self.keys, keys]), self.level)
        if self._count(keys) > self.limit:
            self.level = bisect_left(
                range(64), True, key=lambda at: self._count(self.coarsen(keys, at)) <= self.limit
            )
            keys = self.coarsen(keys, self.level)
        cells, cell = np.unique(keys, return_inverse=True)
        kept = cells != DROPPED
        self.keys = cells[kept]
        self.clicks = np.bincount(cell, np.concatenate([self.clicks, clicks]))[kept]
        self.others = np.bincount(cell, np.concatenate([self.others, others]))[kept]

    def merge(self, other: Self) -> None:
        self.level = max(self.level, other.level)
        self.add(other.keys, other.clicks, other.others)

    @staticmethod
    def _count(keys: np.ndarray) -> int:
        ordered = np.sort(keys)
        return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1


def score_bits(probability: np.ndarray) -> np.ndarray:
    """The float32 bits of each probability as uint64; they sort as the probabilities do."""
    return checked_probabilities(probability).astype(np.float32).view(np.uint32).astype(np.uint64)


def placements(clicks: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For cells in order of score: the share of its pairs that a click, or a non-click, wins.

    A tie counts half. The AUC is the mean of either over its own rows (DeLong's components).
    """
    others_below = np.cumsum(others) - others / 2
    clicks_below = np.cumsum(clicks) - clicks / 2
    return others_below / others.sum(), 1 - clicks_below / clicks.sum()
