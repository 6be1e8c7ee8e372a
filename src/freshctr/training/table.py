"""The table in training: float32 rows, and the optimiser that moves them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from freshctr.artifact.tensors import aligned_bytes
from freshctr.config import Recipe
from freshctr.features.encoder import Encoder
from freshctr.kernels.simd import LANES
from freshctr.training import sparse
from freshctr.training.adam import Adam


class RowGradients(NamedTuple):
    """The summed gradients of distinct table rows. Only the entries within `spans` are in use."""

    rows: np.ndarray
    embeddings: np.ndarray
    """Padded with zeros to whole vectors."""
    linear: np.ndarray
    spans: np.ndarray

    def compact(self) -> list[np.ndarray]:
        """The rows, embeddings and linear weights, with nothing between them."""
        return [np.concatenate([each[a:b] for a, b in self.spans]) for each in self[:3]]


def _floats(rows: int, columns: int) -> np.ndarray:
    return aligned_bytes(4 * rows * columns).view(np.float32).reshape(rows, columns)


class LearningTable:
    """An embedding and a linear weight for each of an encoder's rows.

    Args:
        encoder: Says how many rows there are, and which slots make a field.
        dim: Numbers in an embedding.
        wide: Whether embedded fields learn linear weights too. The position always does.
        recipe: The optimiser and its rates.
    """

    def __init__(self, encoder: Encoder, dim: int, wide: bool, recipe: Recipe) -> None:
        self.recipe, self.dim, self._fields = recipe, dim, len(encoder.embedded)
        self._bounds = np.union1d(encoder.bounds, [encoder.slots])
        self._first_linear = 0 if wide else self._fields
        self.embeddings, self.stats = _floats(encoder.rows, dim), _floats(encoder.rows, 4)
        np.random.default_rng(recipe.seed).standard_normal(dtype=np.float32, out=self.embeddings)
        self.embeddings *= recipe.initial_scale
        self.stats[:] = 0, recipe.initial_accumulator, recipe.initial_accumulator, 0
        self._sums = self._room_for(recipe.batch_size)
        self._adam = None
        if recipe.optimiser != "adagrad":
            self._weights = [torch.from_numpy(self.embeddings), torch.from_numpy(self.linear)]
            self._adam = Adam(self._weights, recipe)

    @property
    def linear(self) -> np.ndarray:
        return self.stats[:, sparse.LINEAR]

    def state(self) -> dict[str, np.ndarray]:
        """Live arrays, each with an entry for every row but for Adam's count of steps."""
        state = {"embeddings": self.embeddings, "stats": self.stats}
        return state | self._adam.state() if self._adam else state

    def gather(self, slots: np.ndarray, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Embeddings [B, F, d], and each row's sum of linear weights."""
        embeddings = torch.empty(len(slots), self._fields, self.dim, dtype=dtype)
        linear = np.empty(len(slots), np.float32)
        table = self.embeddings, self.stats, self._bounds
        sparse.gather(*table, slots, torch.get_num_threads(), _array(embeddings), linear)
        return embeddings, torch.from_numpy(linear)

    def sum_gradients(self, slots: np.ndarray, embeddings: Tensor, logits: Tensor) -> RowGradients:
        """From the gradients of what `gather` gave. The result lasts until the next call."""
        if len(self._sums[0]) < slots.size:
            self._sums = self._room_for(len(slots))
        spans = np.empty((torch.get_num_threads(), 2), np.int64)
        gradients = _array(embeddings), _array(logits), self._first_linear
        places = self.stats.view(np.int32)
        sparse.sum_gradients(places, self._bounds, slots, gradients, self._sums, spans)
        return RowGradients(*self._sums, spans)

    def apply(self, gradients: RowGradients, pace: float) -> None:
        """Take one step, at `pace` times the recipe's rates."""
        recipe = self.recipe
        if self._adam is None:
            rates = pace * recipe.embedding_rate, pace * recipe.linear_rate
            sparse.adagrad(self.embeddings, self.stats, gradients[:3], gradients.spans, *rates)
            return
        rows, embeddings, linear = map(torch.from_numpy, gradients.compact())
        self._adam.step_rows(
            rows.long(),
            [embeddings[:, : self.dim], linear],
            pace,
            penalty=recipe.table_penalty * recipe.batch_size,
            lazy=recipe.optimiser == "lazy-adam",
        )

    def _room_for(self, batch_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, width = batch_size * int(self._bounds[-1]), -self.dim // LANES * -LANES
        return np.empty(size, np.int32), _floats(size, width), np.empty(size, np.float32)


def _array(tensor: Tensor) -> np.ndarray:
    """A tensor's memory, with bfloat16 as uint16."""
    is_half = tensor.dtype == torch.bfloat16
    return (tensor.contiguous().view(torch.uint16) if is_half else tensor.contiguous()).numpy()
