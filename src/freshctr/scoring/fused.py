"""The fused back end: a block of rows goes from table to probability without leaving the cache."""

from typing import Any, NamedTuple, Self

import numpy as np

from freshctr.artifact.quantised import INPUT_ZERO, QuantisedPerceptron
from freshctr.artifact.table import Table
from freshctr.features.encoded import Encoded
from freshctr.kernels.jit import borrowing, kernel
from freshctr.kernels.simd import LANES, first, load, splat, store, store_codes, total
from freshctr.scoring.lookup import Lookup, look_up
from freshctr.scoring.operands import frozen, joined, scratch
from freshctr.scoring.probability import to_probabilities
from freshctr.scoring.products import TILE_OUTPUTS, TILE_ROWS, multiply_tile, padded, tiled

_BLOCK = 32
"""Rows that share one pass over the weights."""


class PackedNetwork(NamedTuple):
    """A `QuantisedPerceptron` padded to whole vectors and tiles, with its layers end to end."""

    widths: np.ndarray
    """Of the input, then of each layer."""
    weights: np.ndarray
    scales: np.ndarray
    biases: np.ndarray
    input_scales: np.ndarray
    head: np.ndarray
    number_weights: np.ndarray
    widest: int
    pairwise: bool
    bias: float

    @classmethod
    def of(cls, network: QuantisedPerceptron, offset: float) -> Self:
        layers = network.layers
        inputs = padded(network.fields * network.dim + len(network.number_weights), LANES)
        widths = [inputs, *(padded(len(layer.weights), TILE_OUTPUTS) for layer in layers)]
        weights = [tiled(layer.weights, size) for layer, size in zip(layers, widths, strict=False)]
        return cls(
            frozen(np.array(widths), np.int64),
            joined(weights, np.int8, 1),
            joined([layer.scales for layer in layers], np.float32, TILE_OUTPUTS),
            joined([layer.biases for layer in layers], np.float32, TILE_OUTPUTS),
            joined([network.input_scales], np.float32, LANES),
            joined([network.head], np.float32, LANES),
            frozen(network.number_weights, np.float32),
            max(widths),
            bool(network.pairwise),
            float(network.bias + offset),
        )


class FusedBackend:
    """Scores the perceptron family in INT8. Another kernel may pass `operands` to `score_rows`."""

    def __init__(
        self, table: Table, bounds: np.ndarray, network: QuantisedPerceptron, offset: float
    ) -> None:
        lookup = Lookup.of(table, bounds)
        lookup.require_shape([network.fields, network.dim])
        # Numba takes a plain tuple from Python much faster than a named one.
        self.operands = (tuple(lookup), tuple(PackedNetwork.of(network, offset)))

    def score(self, encoded: Encoded, out: np.ndarray) -> None:
        """Write each row's probability. Serial, and safe to call from many threads."""
        slots = np.ascontiguousarray(encoded.slots, np.int32)
        numbers = np.ascontiguousarray(encoded.numbers, np.float32)
        score_rows(self.operands, slots, numbers, out)


@kernel
def score_rows(operands: tuple, slots: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    """Write the probability of each row of C-contiguous `slots` and `numbers` to `out`."""
    table, network = Lookup(*operands[0]), PackedNetwork(*operands[1])
    fits = slots.shape[1] >= table.bounds[-1] and numbers.shape[1] == len(network.number_weights)
    if not (fits and len(slots) == len(numbers) == len(out)):
        raise ValueError("The rows were encoded for another model.")
    values = scratch(TILE_ROWS * network.widths[0] + LANES, np.float32)
    values[:] = 0  # Stale bytes in the padding could be subnormal, which some CPUs multiply slowly.
    codes = scratch(2 * _BLOCK * network.widest, np.uint8)
    sums = scratch(TILE_ROWS * TILE_OUTPUTS, np.int32)
    _write_logits(table, network, slots, numbers, (values, codes, sums), out)
    to_probabilities(out)


@borrowing
def _write_logits(
    table: Lookup,
    network: PackedNetwork,
    slots: np.ndarray,
    numbers: np.ndarray,
    room: tuple,
    out: np.ndarray,
) -> None:
    values, codes, sums = room
    width = network.widths[0]
    for block in range(0, len(out), _BLOCK):
        for row in range(block, min(block + _BLOCK, len(out)), TILE_ROWS):
            logits = out[row : row + TILE_ROWS]
            look_up(table, slots[row:], values, width, logits)
            _add_float_terms(table, network, numbers[row:], values, logits)
            _quantise(network, values, len(logits), codes[(row - block) * width :])
        _add_mlp(network, codes, sums, out[block : block + _BLOCK])


@borrowing
def _add_float_terms(
    table: Lookup,
    network: PackedNetwork,
    numbers: np.ndarray,
    values: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Add the bias, the numbers' linear term and FM, and put the numbers after the embeddings."""
    fields, count = len(table.bounds) - 1, numbers.shape[1]
    for row in range(len(logits)):
        at = row * network.widths[0]
        terms = _pairwise(values, at, fields, table.dim) if network.pairwise else splat(0)
        for lane in range(0, count, LANES):
            vector = load(numbers, row * count + lane, count - lane)
            terms += vector * load(network.number_weights, lane, count - lane)
            store(values, at + fields * table.dim + lane, count - lane, vector)
        logits[row] += total(terms) + np.float32(network.bias)


@borrowing
def _pairwise(values: np.ndarray, at: int, fields: int, dim: int) -> Any:
    """Lanes that add up to Σ_{i<j} ⟨e_i, e_j⟩: each embedding times the sum of those before it."""
    products = splat(0)
    for lane in range(0, dim, LANES):
        before = terms = splat(0)
        for field in range(fields):
            vector = load(values, at + field * dim + lane, LANES)
            terms += vector * before
            before += vector
        products += first(terms, dim - lane)
    return products


@borrowing
def _quantise(network: PackedNetwork, values: np.ndarray, rows: int, codes: np.ndarray) -> None:
    for row in range(rows):
        at = row * network.widths[0]
        for lane in range(0, len(network.input_scales), LANES):
            scaled = load(values, at + lane, LANES) * load(network.input_scales, lane, LANES)
            store_codes(codes, at + lane, scaled + splat(INPUT_ZERO))


@borrowing
def _add_mlp(
    network: PackedNetwork, codes: np.ndarray, sums: np.ndarray, logits: np.ndarray
) -> None:
    """Add the MLP's term. Layers read one half of `codes` and write the other, turn about."""
    source, target = codes, codes[len(codes) // 2 :]
    weights, unit = network.weights, 0
    for layer in range(len(network.widths) - 1):
        inputs, outputs = network.widths[layer], network.widths[layer + 1]
        for output in range(0, outputs, TILE_OUTPUTS):
            for row in range(0, len(logits), TILE_ROWS):
                multiply_tile(source[row * inputs :], weights, inputs, sums)
                _activate(network, unit, sums, target[row * outputs + output :], outputs)
            weights, unit = weights[inputs * TILE_OUTPUTS :], unit + TILE_OUTPUTS
        source, target = target, source
    for row in range(len(logits)):
        terms, at = splat(0), row * network.widths[-1]
        for lane in range(0, len(network.head), LANES):
            terms += load(source, at + lane, LANES) * load(network.head, lane, LANES)
        logits[row] += total(terms)


@borrowing
def _activate(
    network: PackedNetwork, unit: int, sums: np.ndarray, codes: np.ndarray, stride: int
) -> None:
    """Turn a tile of sums, for the units from `unit` on, into the next layer's codes."""
    for lane in range(0, TILE_OUTPUTS, LANES):
        scales = load(network.scales, unit + lane, LANES)
        biases = load(network.biases, unit + lane, LANES)
        for row in range(TILE_ROWS):
            value = load(sums, row * TILE_OUTPUTS + lane, LANES) * scales + biases
            store_codes(codes, row * stride + lane, value)
