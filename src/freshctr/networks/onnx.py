"""A network as an ONNX graph, which scores without torch."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from freshctr.networks.base import Inputs


def export_onnx(module: nn.Module, inputs: Inputs) -> bytes:
    """The float32 graph from `embeddings` [B, F, d] and `numbers` [B, N] to `logit` [B].

    The same weights give the same bytes. The module is left as it was.
    """
    example = (torch.zeros(2, len(inputs.fields), inputs.dim), torch.zeros(2, inputs.numbers))
    batch = {0: torch.export.Dim("batch")}
    with _quiet():
        program = torch.onnx.export(
            copy.deepcopy(module).cpu().float().eval(),
            example,
            input_names=["embeddings", "numbers"],
            output_names=["logit"],
            dynamic_shapes=(batch, batch),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _strip_notes(model)
    return model.SerializeToString(deterministic=True)


def _strip_notes(message: Any) -> None:
    """Drop the exporter's debugging notes, which name the source files on this machine."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                _strip_notes(child)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's remarks about its own workings."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
