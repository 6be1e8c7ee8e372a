"""Timing steps that return before a GPU has done them. Both environments import this."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from benchmarks.workload import BATCH, Result, Workload


def synchronised_rate(
    workload: Workload, step: Callable[[Any], object], batches: Sequence[Any], device: str
) -> Result:
    """Rows a second over all the batches, up to when the device has finished the last."""

    def steps(batches: Sequence[Any]) -> None:
        for batch in batches:
            step(batch)
        torch.get_device_module(device).synchronize()

    return workload.rate(steps, [batches], BATCH * len(batches))
