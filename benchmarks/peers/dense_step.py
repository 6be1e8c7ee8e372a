"""The training step of the PyTorch toolkits, whose Adam passes over whole tables."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy

from benchmarks.workload import BATCH, Result, Workload


def time_step(workload: Workload, model: torch.nn.Module, batches: Sequence[Any]) -> Result:
    """The rate of the bare step: no loader, no metrics and no L2 penalty."""
    optimizer = torch.optim.Adam(model.parameters())

    def learn(batch: tuple[Any, torch.Tensor]) -> None:
        inputs, labels = batch
        optimizer.zero_grad()
        binary_cross_entropy(model(inputs).flatten(), labels).backward()
        optimizer.step()

    return workload.rate(learn, batches, BATCH)
