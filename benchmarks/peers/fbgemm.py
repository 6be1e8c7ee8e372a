"""FBGEMM's fused table and row-wise Adagrad, the engine of TorchRec, under a plain network."""

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.plain import PlainDeepFM
from benchmarks.workload import BATCH, DIM, FIELDS, Result, Workload, in_batches


def step(workload: Workload, precision: str) -> Result:
    """DeepFM's training step. It is spared the ids' linear weights, which need a second table."""
    arrays = workload.arrays("steps")
    table = SplitTableBatchedEmbeddingBagsCodegen(
        [(int(size), DIM, EmbeddingLocation.HOST, ComputeDevice.CPU) for size in arrays["sizes"]],
        optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD,
    )
    network = PlainDeepFM()
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    offsets = torch.arange(BATCH * len(FIELDS) + 1)

    def learn(batch: tuple[torch.Tensor, ...]) -> None:
        ids, numbers, labels = batch
        embeddings = table(ids, offsets).view(BATCH, len(FIELDS), DIM)
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
            logits = network(embeddings, numbers)
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logits.float(), labels).backward()
        optimizer.step()

    columns = (torch.from_numpy(arrays[name]) for name in ("ids", "numbers", "labels"))
    batches = [(ids.T.flatten().long(), *rest) for ids, *rest in in_batches(BATCH, *columns)]
    return workload.rate(learn, batches, BATCH)
