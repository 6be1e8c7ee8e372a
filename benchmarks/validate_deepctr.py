"""Check freshctr's networks against DeepCTR-Torch's on Criteo day files, the last of which tests.

    PYTHONPATH=src .venv-peers/bin/python -m benchmarks.validate_deepctr DAY... [--rows N]

Both start from DeepCTR-Torch's initial weights and take the same batches under Adam, it in its own
`fit`. Its trained weights are then loaded into freshctr's network to compare logits.
"""

import argparse
import contextlib
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.data import encode, read_days
from benchmarks.peers import deepctr
from benchmarks.workload import DIM, FIELDS, HIDDEN, NUMBERS, quality
from freshctr.config import NetworkSettings
from freshctr.networks import NETWORKS, Inputs, build_network

MODELS = ("lr", "fm", "deepfm", "dcnv2", "autoint")
BATCH = 1024
MAX_ROWS = 2**12
LOGIT_TOLERANCE = 1e-4
METRIC_TOLERANCE = 1e-3

Rows = dict[str, np.ndarray]


class Ours(nn.Module):
    """A freshctr network over a plain table, with the weights of a DeepCTR-Torch model."""

    def __init__(self, name: str, theirs: nn.Module, sizes: np.ndarray) -> None:
        super().__init__()
        inputs = Inputs(tuple(FIELDS), DIM if NETWORKS[name].embeds else 0, len(NUMBERS))
        self.network = build_network(NetworkSettings(model=name, hidden=HIDDEN), inputs)
        self.network.load_state_dict(network_weights(name, theirs.state_dict()))
        self.starts = torch.from_numpy(sizes.cumsum() - sizes)
        self.vectors = _one_table(theirs.embedding_dict, sizes)
        self.linear = _one_table(theirs.linear_model.embedding_dict, sizes)

    def forward(self, ids: Tensor, numbers: Tensor) -> Tensor:
        rows = ids + self.starts
        return self.network(self.vectors[rows], numbers) + self.linear[rows].sum((1, 2))


def _one_table(tables: nn.ModuleDict, sizes: np.ndarray) -> nn.Parameter:
    """The fields' tables one under another; of no width where the model has none."""
    weights = [table.weight.detach() for table in tables.values()]
    return nn.Parameter(torch.cat(weights) if weights else torch.zeros(sizes.sum(), 0))


def network_weights(name: str, theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    """DeepCTR-Torch's dense weights under freshctr's names."""
    head = [
        theirs[key].flatten()
        for key in ("dnn_linear.weight", "linear_model.weight")
        if key in theirs
    ]
    ours = {"head.weight": torch.cat(head), "head.bias": theirs["out.bias"]}
    ours |= {
        key.replace("dnn.linears", "mlp"): theirs[key] for key in theirs if "dnn.linears" in key
    }
    for layer in range(3 if name == "dcnv2" else 0):
        ours[f"cross.{layer}.weight"] = theirs["crossnet.kernels"][layer]
        ours[f"cross.{layer}.bias"] = theirs["crossnet.bias"][layer, :, 0]
    for layer in range(2 if name == "autoint" else 0):
        ours[f"attention.{layer}.residual"] = theirs[f"int_layers.{layer}.W_Res"]
        for role, key in {"query": "W_Query", "key": "W_key", "value": "W_Value"}.items():
            heads = theirs[f"int_layers.{layer}.{key}"].chunk(2, 1)
            ours[f"attention.{layer}.{role}"] = torch.stack(heads)
    return ours


def fit_ours(model: Ours, rows: Rows) -> None:
    """One pass in order, on the summed loss as DeepCTR-Torch does."""
    optimizer = torch.optim.Adam(model.parameters())
    columns = (torch.from_numpy(rows[key]).split(BATCH) for key in ("ids", "numbers", "labels"))
    for ids, numbers, labels in zip(*columns, strict=True):
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(model(ids, numbers), labels, reduction="sum").backward()
        optimizer.step()


def fit_theirs(model: nn.Module, rows: Rows) -> None:
    """One pass in order, without the default L2 penalty."""
    model.regularization_weight.clear()
    model.compile("adam", "binary_crossentropy")
    columns = list(deepctr.inputs(model, rows["ids"], rows["numbers"]).numpy().T)
    with contextlib.redirect_stdout(None):
        model.fit(columns, rows["labels"], batch_size=BATCH, shuffle=False, verbose=0)


@torch.no_grad()
def logits(model: nn.Module, *columns: Tensor) -> Tensor:
    """The model's output, a batch at a time."""
    batches = zip(*(column.split(BATCH) for column in columns), strict=True)
    return torch.cat([model(*batch).flatten() for batch in batches])


def validate(name: str, sizes: np.ndarray, train: Rows, test: Rows) -> bool:
    """Print one model's row of the table, and say whether it is within the tolerances."""
    theirs = deepctr.build(name, sizes)
    ours = Ours(name, theirs, sizes)
    fit_ours(ours, train)
    fit_theirs(theirs, train)
    theirs.out.task = "regression"  # Leaves out the sigmoid.
    expected = logits(theirs.eval(), deepctr.inputs(theirs, test["ids"], test["numbers"]))
    columns = torch.from_numpy(test["ids"]), torch.from_numpy(test["numbers"])
    gap = (logits(Ours(name, theirs, sizes), *columns) - expected).abs().max().item()
    a, b = (
        quality(test["labels"], z.sigmoid().numpy()) for z in (logits(ours, *columns), expected)
    )
    print(f"| `{name}` | {gap:.0e} |", *(f"{a[key]:.5f} / {b[key]:.5f} |" for key in a), flush=True)
    return gap < LOGIT_TOLERANCE and all(abs(a[key] - b[key]) < METRIC_TOLERANCE for key in a)


def main() -> int:
    """Validate each model; the exit status is 1 if any is out of tolerance."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("days", nargs="+", type=Path, metavar="DAY")
    parser.add_argument("--rows", type=int, default=100_000, help="the most to take from a day")
    arguments = parser.parse_args()
    if len(arguments.days) < 2:
        parser.error("give at least one day to train on and one to test on")
    days = [read_days([day], arguments.rows) for day in arguments.days]
    rows = encode(pa.concat_tables(days), MAX_ROWS)
    sizes, cut = rows.pop("sizes"), -len(days[-1])
    train, test = ({key: rows[key][part] for key in rows} for part in (np.s_[:cut], np.s_[cut:]))
    print("| Model | Largest logit gap | AUC, ours / theirs | Log loss, ours / theirs |")
    print("|---|---|---|---|")
    passed = [validate(name, sizes, train, test) for name in MODELS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
