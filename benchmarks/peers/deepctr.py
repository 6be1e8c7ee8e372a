"""DeepCTR-Torch, with each network in the shape of freshctr's default."""

import sys
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.peers.dense_step import time_step
from benchmarks.workload import BATCH, DIM, FIELDS, HIDDEN, NUMBERS, Result, Workload, in_batches

# Left alone, the import asks PyPI for the latest version.
sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)
from deepctr_torch import models  # noqa: E402
from deepctr_torch.inputs import DenseFeat, SparseFeat  # noqa: E402


def build(name: str, sizes: Sequence[int]) -> torch.nn.Module:
    """The model that freshctr calls `name`. It reads the ids and then the numbers, as floats."""
    both = [SparseFeat(field, int(size), DIM) for field, size in zip(FIELDS, sizes, strict=True)]
    both += [DenseFeat(number) for number in NUMBERS]
    deep = {"dnn_hidden_units": HIDDEN}
    return {
        "lr": lambda: models.WDL(both, []),
        "fm": lambda: models.DeepFM(both, both, dnn_hidden_units=()),
        "dnn": lambda: models.WDL([], both, **deep),
        "wide-deep": lambda: models.WDL(both, both, **deep),
        "deepfm": lambda: models.DeepFM(both, both, **deep),
        "dcn": lambda: models.DCN([], both, 3, "vector", **deep),
        "dcnv2": lambda: models.DCN([], both, 3, "matrix", **deep),
        "autoint": lambda: models.AutoInt(both[len(FIELDS) :], both, 2, **deep),
        "fibinet": lambda: models.FiBiNET(both, both, **deep),
        "pnn": lambda: models.PNN(both, **deep),
    }[name]()


def inputs(model: torch.nn.Module, ids: np.ndarray, numbers: np.ndarray) -> torch.Tensor:
    """The one float matrix that the model reads, with the columns in its own order."""
    columns = dict(zip(FIELDS + NUMBERS, [*ids.T, *numbers.T], strict=True))
    return torch.from_numpy(
        np.column_stack([columns[name] for name in model.feature_index])
    ).float()


def step(workload: Workload, name: str) -> Result:
    """The training step on encoded rows."""
    arrays = workload.arrays("steps")
    model = build(name, arrays["sizes"])
    rows = inputs(model, arrays["ids"], arrays["numbers"])
    return time_step(workload, model, in_batches(BATCH, rows, torch.from_numpy(arrays["labels"])))
