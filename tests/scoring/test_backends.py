import numpy as np
import pytest
from scoring.examples import OFFSET, example, plain_scores, scores

from freshctr.artifact.table import FORMATS
from freshctr.scoring.fused import FusedBackend
from freshctr.scoring.onnx_backend import OnnxBackend
from freshctr.scoring.perceptron_graph import perceptron_graph

SHAPES = {
    **{format: {"format": format, "caps": (1, 4, 1, 2), "dim": 21} for format in FORMATS},
    "reference": {"caps": (1,) * 26, "numbers": 13, "hidden": (256, 128, 64)},
    "student": {"dim": 8, "hidden": (64, 32), "format": "int4"},
    "widening": {"caps": (1,), "dim": 1, "numbers": 0, "hidden": (1, 130, 3)},
    "long": {"dim": 256, "numbers": 37, "pairwise": False},
    "fm": {"hidden": (), "dim": 4},
    "lr": {"hidden": (), "dim": 0, "pairwise": False, "crosses": 3},
    "lr without numbers": {"hidden": (), "dim": 0, "numbers": 0, "format": "fp32"},
    "numbers alone": {"caps": ()},
    "no inputs": {"caps": (), "numbers": 0, "crosses": 1},
}


def fused(model):
    return FusedBackend(model.table, model.bounds, model.quantised, OFFSET)


def onnx(model, network=None):
    graph = perceptron_graph(network or model.quantised, len(model.bounds) - 1, model.table.dim)
    return OnnxBackend(model.table, model.bounds, graph, OFFSET)


@pytest.mark.parametrize("backend", [fused, onnx])
@pytest.mark.parametrize("shape", SHAPES)
def test_int8_scores_are_those_of_plain_numpy(backend, shape):
    model = example(**SHAPES[shape])
    expected = plain_scores(model, model.quantised)
    np.testing.assert_allclose(scores(backend(model), model.encoded), expected, rtol=2e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_float_graph_scores_are_those_of_plain_numpy(shape):
    model = example(**SHAPES[shape])
    found = scores(onnx(model, model.perceptron), model.encoded)
    np.testing.assert_allclose(found, plain_scores(model, model.perceptron), rtol=2e-5)
