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

    def _count(self, clicks: np.ndarray, others: np.ndarray, *columns: np.ndarray) -> None:
        """Take in rows as float64: their clicks, their non-clicks, and the columns held."""
        raise NotImplementedError

    def _hold(self, label: ArrayLike, weight: ArrayLike | None, *columns: ArrayLike) -> None:
        weight = np.ones(np.shape(label), np.bool_) if weight is None else weight
        arrays = [np.array(column).ravel() for column in (label, weight, *columns)]
        if len({array.size for array in arrays}) > 1:
            raise InputError("Labels, probabilities and weights must have the same length.")
        self._waiting.append(arrays)
        self._waiting_rows += arrays[0].size
        if self._waiting_rows >= self._batch_rows:
            self._flush()

    def _flush(self) -> None:
        waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        if not waiting:
            return
        label, weight, *columns = (
            np.concatenate(parts, dtype=np.float64) for parts in zip(*waiting, strict=True)
        )
        counted = slice(None) if weight.all() else weight > 0
        self._count(*(column[counted] for column in (*_split_rows(label, weight), *columns)))


def _split_rows(label: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The clicks and the non-clicks that each row stands for."""
    if not _all_within(label, 1):
        raise InputError("Labels must lie between 0 and 1.")
    if not _all_within(weight, np.finfo(np.float64).max):
        raise InputError("Weights must be finite and not negative.")
    clicks = label * weight
    if weight.max(initial=0) > 1:
        # An aggregated log's click share is a float32, so the product is only nearly whole.
        whole = np.minimum(np.rint(clicks), weight)
        clicks = np.where(np.abs(clicks - whole) < 1e-7 * clicks, whole, clicks)
    return clicks, weight - clicks


def checked_probabilities(values: np.ndarray) -> np.ndarray:
    """Values from 0 to 1, without -0.0, so that their bits sort as they do."""
    if not _all_within(values, 1):
        raise InputError("Probabilities must lie between 0 and 1.")
    return np.abs(values)


def _all_within(values: np.ndarray, highest: float) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= highest)
