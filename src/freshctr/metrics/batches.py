"""The start of every accumulator: checking rows, and gathering them into batches worth sorting."""

import numpy as np
from numpy.typing import ArrayLike

from freshctr.errors import InputError


class Accumulator:
    """Holds copies of added rows until `batch_rows` wait, and then gives them to `_count`."""

    def __init__(self, batch_rows: int) -> None:
        self._batch_rows = batch_rows
        self._waiting: list[list[np.ndarray]] = []
        self._waiting_rows = 0

    def _count(self, clicks: np.ndarray, others: np.ndarray, scores: np.ndarray) -> None:
        """Take in rows: float64 clicks and non-clicks, and `scores` [models, rows]."""
        raise NotImplementedError

    def _hold(self, label: ArrayLike, weight: ArrayLike | None, *scores: ArrayLike) -> None:
        weight = np.ones(np.shape(label), np.float32) if weight is None else weight
        columns = [np.array(column).ravel() for column in (label, weight, *scores)]
        if len({column.size for column in columns}) > 1:
            raise InputError("Labels, probabilities and weights must have the same length.")
        self._waiting.append(columns)
        self._waiting_rows += columns[0].size
        if self._waiting_rows >= self._batch_rows:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        if not waiting:
            return
        label, weight, *scores = (
            np.concatenate(parts, dtype=np.float64) for parts in zip(*waiting, strict=True)
        )
        clicks, others = split_rows(label, weight)
        check_probabilities(*scores)
        counted = weight > 0
        self._count(clicks[counted], others[counted], np.stack([row[counted] for row in scores]))


def split_rows(label: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clicks and the non-clicks that each row stands for."""
    if not _all_within(label, 1):
        raise InputError("Labels must lie between 0 and 1.")
    if not _all_within(weight, np.finfo(np.float64).max):
        raise InputError("Weights must be finite and not negative.")
    clicks = label * weight
    # An aggregated log's click share is a float32, so its product is a whole number only nearly.
    whole = np.rint(clicks)
    clicks = np.where(np.abs(clicks - whole) < 1e-7 * clicks, np.minimum(whole, weight), clicks)
    return clicks, weight - clicks


def check_probabilities(*scores: np.ndarray) -> None:
    """Refuse NaN, and anything else outside 0 to 1."""
    if not all(_all_within(row, 1) for row in scores):
        raise InputError("Probabilities must lie between 0 and 1.")


def _all_within(values: np.ndarray, highest: float) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= highest)
