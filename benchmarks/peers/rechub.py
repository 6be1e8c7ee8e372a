"""torch-rechub, with each network as near the shape of freshctr's default as it allows."""

import torch
from torch_rechub.basic.features import DenseFeature, SparseFeature
from torch_rechub.models import ranking

from benchmarks.peers.dense_step import time_step
from benchmarks.workload import BATCH, DIM, FIELDS, HIDDEN, NUMBERS, Result, Workload, in_batches


def step(workload: Workload, name: str) -> Result:
    """The training step on encoded rows."""
    arrays = workload.arrays("steps")
    sizes = zip(FIELDS, arrays["sizes"], strict=True)
    sparse = [SparseFeature(field, int(size), DIM) for field, size in sizes]
    dense = [DenseFeature(number) for number in NUMBERS]
    both, mlp = dense + sparse, {"dims": list(HIDDEN)}
    model = {
        "wide-deep": lambda: ranking.WideDeep(dense, both, mlp),
        "deepfm": lambda: ranking.DeepFM(both, sparse, mlp),
        "dcn": lambda: ranking.DCN(both, 3, mlp),
        "dcnv2": lambda: ranking.DCNv2(both, 3, mlp, use_low_rank_mixture=False),
        # It would attend over the numbers too, which is more work than freshctr does.
        "autoint": lambda: ranking.AutoInt(sparse, [], num_layers=2, mlp_params=mlp),
        "fibinet": lambda: ranking.FiBiNet(sparse, mlp),
    }[name]()
    columns = [*arrays["ids"].T.astype("int64", "C"), *arrays["numbers"].T.copy(), arrays["labels"]]
    batches = [
        (dict(zip(FIELDS + NUMBERS, values, strict=True)), labels)
        for *values, labels in in_batches(BATCH, *map(torch.from_numpy, columns))
    ]
    return time_step(workload, model, batches)
