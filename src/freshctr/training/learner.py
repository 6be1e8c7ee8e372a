"""A table and a network that learn together, a batch at a time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from freshctr.config import Recipe
from freshctr.errors import InputError
from freshctr.features.encoded import Encoded
from freshctr.features.encoder import Encoder
from freshctr.networks import NETWORKS, Inputs, build_network
from freshctr.training.adam import Adam
from freshctr.training.batches import Batch
from freshctr.training.losses import LOSSES, Loss, distillation
from freshctr.training.machine import has_fast_bf16
from freshctr.training.table import LearningTable

_SCORED_ROWS = 2048
_LEAST_BF16_BATCH = 512


@dataclass(frozen=True)
class OwnParts:
    """A user's code, which takes the place of the recipe's `model` or `loss`."""

    network: Callable[[Inputs], nn.Module] | None = None
    loss: Loss | None = None


class Learner:
    """logit = network(embeddings, numbers) + the rows' linear weights + `offset`."""

    def __init__(
        self, encoder: Encoder, recipe: Recipe, offset: float, own: OwnParts | None = None
    ) -> None:
        self.encoder, self.recipe, self.offset = encoder, recipe, offset
        self.own = own = own or OwnParts()
        dim = recipe.dim if own.network or NETWORKS[recipe.model].embeds else 0
        self.inputs = inputs = Inputs(encoder.embedded, dim, len(encoder.scaling))
        self.network = own.network(inputs) if own.network else build_network(recipe, inputs)
        self.table = LearningTable(encoder, dim, getattr(self.network, "wide", False), recipe)
        self.shift = -math.log(recipe.negative_rate * recipe.sampled_rate)
        """What dropping non-clicks adds to the log odds. Only the loss sees it."""
        self._loss = own.loss or LOSSES[recipe.loss]
        self._weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        self._adam = Adam(self._weights, recipe)
        self._bf16 = has_fast_bf16() and dim > 0 and recipe.batch_size >= _LEAST_BF16_BATCH

    @property
    def parameters(self) -> int:
        return self.encoder.rows * (self.inputs.dim + 1) + sum(w.numel() for w in self._weights)

    def step(
        self, batch: Batch, pace: float = 1.0, teacher_logits: np.ndarray | None = None
    ) -> np.ndarray:
        """Learn a batch at `pace` times the recipe's rates. Returns its logits from before."""
        embeddings, linear = self.table.gather(
            batch.slots, torch.bfloat16 if self._bf16 else torch.float32
        )
        with torch.autocast("cpu", torch.bfloat16, self._bf16):
            logits = self._logits(embeddings.requires_grad_(), batch.numbers, linear)
        loss = self._row_losses(logits + self.shift, batch.label, teacher_logits)
        of_logits, of_embeddings, *of_weights = torch.autograd.grad(
            loss,
            [logits, embeddings, *self._weights],
            torch.from_numpy(batch.weight),
            materialize_grads=True,
        )
        self.table.apply(self.table.sum_gradients(batch.slots, of_embeddings, of_logits), pace)
        self._adam.step(of_weights, pace)
        return logits.detach().numpy()

    @torch.no_grad()
    def logits(self, encoded: Encoded) -> np.ndarray:
        """In float32, and without dropout."""
        self.network.eval()
        out = np.empty(len(encoded.slots), np.float32)
        for start in range(0, len(out), _SCORED_ROWS):
            rows = slice(start, start + _SCORED_ROWS)
            embeddings, linear = self.table.gather(encoded.slots[rows], torch.float32)
            out[rows] = self._logits(embeddings, encoded.numbers[rows], linear).numpy()
        self.network.train()
        return out

    def state(self) -> dict[str, np.ndarray]:
        """Live arrays of every weight, and of the optimisers."""
        network = {name: value.numpy() for name, value in self.network.state_dict().items()}
        groups = {"table": self.table.state(), "network": network, "adam": self._adam.state()}
        return {
            f"{group}/{name}": array
            for group, arrays in groups.items()
            for name, array in arrays.items()
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Take the values of a `state` that was copied or saved."""
        for name, array in self.state().items():
            array[...] = state[name].reshape(array.shape)

    def _logits(self, embeddings: Tensor, numbers: np.ndarray, linear: Tensor) -> Tensor:
        logits = self.network(embeddings, torch.from_numpy(numbers))
        if logits.shape != linear.shape:
            raise InputError(
                f"The network must return a logit for each row, of shape {list(linear.shape)}, "
                f"but returned {list(logits.shape)}."
            )
        return logits.float() + linear.add_(self.offset)

    def _row_losses(
        self, logits: Tensor, label: np.ndarray, teacher_logits: np.ndarray | None
    ) -> Tensor:
        losses = self._loss(logits, torch.from_numpy(label))
        if losses.shape != logits.shape:
            raise InputError("The loss must return one value for each row, and not their mean.")
        if teacher_logits is None:
            return losses
        target = torch.from_numpy(teacher_logits) + self.shift
        taught = distillation(logits, target, self.recipe.temperature)
        return torch.lerp(losses, taught, self.recipe.teacher_weight)
