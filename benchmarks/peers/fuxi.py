"""FuxiCTR's DeepFM, from raw text to a saved model.

Its own pipeline starts a Ray cluster and passes the encoded rows through Parquet. Here the same
encoder and the same step run in one process with the rows in memory, which spares it both.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import torch
from fuxictr.features import FeatureMap
from fuxictr.preprocess import FeatureProcessor
from fuxictr.pytorch.layers import FactorizationMachine, FeatureEmbedding, MLP_Block
from fuxictr.pytorch.models import BaseModel

from benchmarks.workload import (
    BATCH,
    DIM,
    FIELDS,
    HIDDEN,
    MIN_COUNT,
    NUMBERS,
    Result,
    Workload,
    used_so_far,
)

Rows = dict[str, torch.Tensor]


class DeepFM(BaseModel):
    """DeepFM from FuxiCTR's layers, since its package holds no models."""

    def __init__(self, features: FeatureMap, folder: Path) -> None:
        super().__init__(features, verbose=0, model_root=folder, metrics=[])
        self.embedding = FeatureEmbedding(features, DIM)
        self.fm = FactorizationMachine(features)
        self.mlp = MLP_Block(features.num_fields * DIM, list(HIDDEN), output_dim=1)
        self._max_gradient_norm = 10  # What its `fit` sets.
        self.compile("adam", "binary_crossentropy", 1e-3)
        self.reset_parameters()

    def forward(self, batch: Rows) -> Rows:
        inputs = self.get_inputs(batch)
        embeddings = self.embedding(inputs)
        logits = self.fm(inputs, embeddings) + self.mlp(embeddings.flatten(1))
        return {"y_pred": self.output_activation(logits)}


def _read(processor: FeatureProcessor, days: Sequence[Path]) -> pl.LazyFrame:
    schema = dict.fromkeys(["label", *NUMBERS], pl.Float32) | dict.fromkeys(FIELDS, pl.String)
    rows = pl.scan_csv(days, separator="\t", has_header=False, schema=schema)
    bins = pl.col(NUMBERS).clip(0).log1p().cast(pl.Int32).cast(pl.String)
    return processor.preprocess(rows.with_columns(bins))


def _encode(processor: FeatureProcessor, rows: pl.LazyFrame) -> Rows:
    parts = [
        processor.transform({column.name: column.to_numpy() for column in part})
        for part in rows.collect().iter_slices(100_000)
    ]
    return {name: torch.from_numpy(np.hstack([part[name] for part in parts])) for name in parts[0]}


def _batches(rows: Rows, order: torch.Tensor) -> Iterator[Rows]:
    return ({name: rows[name][chosen] for name in rows} for chosen in order.split(BATCH))


def train(workload: Workload) -> Result:
    """One shuffled epoch, with the numbers in bins."""
    torch.manual_seed(0)
    columns = [{"name": NUMBERS + FIELDS, "dtype": str, "type": "categorical", "active": True}]
    label = {"name": "label", "dtype": float}
    processor = FeatureProcessor(columns, label, "fuxi", str(workload.work))
    raw = _read(processor, workload.train_days)
    processor.fit(raw, min_categr_count=MIN_COUNT)
    rows = _encode(processor, raw)
    model = DeepFM(processor.feature_map, workload.work)
    for batch in _batches(rows, torch.randperm(len(rows["label"]))):
        model.train_step(batch)
    model.save_weights(model.checkpoint)
    cost = workload.whole_process(*used_so_far())

    rows = _encode(processor, _read(processor, [workload.test_day]))
    return cost | workload.quality(model.predict(_batches(rows, torch.arange(len(rows["label"])))))
