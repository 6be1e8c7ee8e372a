"""DeepFM's dense part as anyone would write it, for the peers that bring no network."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from benchmarks.workload import DIM, FIELDS, HIDDEN, NUMBERS

WIDTHS = (len(FIELDS) * DIM + len(NUMBERS), *HIDDEN)


class PlainDeepFM(nn.Module):
    """Embeddings [B, F, d] and numbers [B, N] to logits, less the ids' linear weights."""

    def __init__(self) -> None:
        super().__init__()
        hidden = [part for shape in pairwise(WIDTHS) for part in (nn.Linear(*shape), nn.ReLU())]
        self.mlp = nn.Sequential(*hidden, nn.Linear(WIDTHS[-1], 1))
        self.linear = nn.Linear(len(NUMBERS), 1, bias=False)

    def forward(self, embeddings: Tensor, numbers: Tensor) -> Tensor:
        total = embeddings.sum(1)
        pairs = (total * total - (embeddings * embeddings).sum(1)).sum(1) / 2
        deep = self.mlp(torch.cat([embeddings.flatten(1), numbers], 1))
        return pairs + (deep + self.linear(numbers))[:, 0]
