"""DeepCTR-Torch on a GPU, with its batches already there."""

import torch
from torch.nn.functional import binary_cross_entropy

from benchmarks.on_device import synchronised_rate
from benchmarks.peers.deepctr import build, inputs
from benchmarks.workload import BATCH, Result, Workload, in_batches


def step(workload: Workload, device: str) -> Result:
    """DeepFM's bare step."""
    arrays = workload.arrays("steps")
    model = build("deepfm", arrays["sizes"]).to(device)
    model.device = model.linear_model.device = device
    optimizer = torch.optim.Adam(model.parameters())
    rows = inputs(model, arrays["ids"], arrays["numbers"]).to(device)
    batches = in_batches(BATCH, rows, torch.from_numpy(arrays["labels"]).to(device))

    def learn(batch: tuple[torch.Tensor, torch.Tensor]) -> None:
        optimizer.zero_grad()
        binary_cross_entropy(model(batch[0]).flatten(), batch[1]).backward()
        optimizer.step()

    return synchronised_rate(workload, learn, batches, device)
