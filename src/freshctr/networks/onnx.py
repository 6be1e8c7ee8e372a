"""A network as an ONNX graph, which scores without torch."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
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
    ClearMetadataAndDocStringPass()(program.model)  # Stack traces name this machine's paths.
    return ir.to_proto(program.model).SerializeToString(deterministic=True)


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
