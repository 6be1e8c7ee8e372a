"""The fused back end: a block of rows goes from table to probability without leaving the cache."""

from typing import NamedTuple, Self

import numpy as np

from freshctr.artifact.checks import require
from freshctr.artifact.quantised import INPUT_ZERO, QuantisedPerceptron
from freshctr.artifact.table import Table
from freshctr.artifact.tensors import aligned_bytes
from freshctr.features.encoded import Encoded
from freshctr.kernels.jit import inline, kernel
from freshctr.kernels.simd import LANES, first, load, splat, store, store_codes, total
from freshctr.scoring.lookup import Lookup, frozen, look_up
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
            _joined(weights, np.int8, 1),
            _joined([layer.scales for layer in layers], np.float32, TILE_OUTPUTS),
            _joined([layer.biases for layer in layers], np.float32, TILE_OUTPUTS),
            _joined([network.input_scales], np.float32, LANES),
            _joined([network.head], np.float32, LANES),
            frozen(network.number_weights, np.float32),
            bool(network.pairwise),
            float(network.bias + offset),
        )


def _joined(parts: list[np.ndarray], dtype: type, multiple: int) -> np.ndarray:
    """The parts end to end from the start of a cache line, each padded with zeros."""
    parts = [np.pad(part, (0, -len(part) % multiple)) for part in parts]
    joined: np.ndarray = np.concatenate([np.zeros(0, dtype), *parts], dtype=dtype)
    aligned: np.ndarray = aligned_bytes(joined.nbytes).view(dtype)
    aligned[:] = joined
    return frozen(aligned, dtype)


class FusedBackend:
    """Scores the perceptron family in INT8. Another kernel may call `score_rows` itself."""

    def __init__(
        self, table: Table, bounds: np.ndarray, network: QuantisedPerceptron, offset: float
    ) -> None:
        self.lookup = Lookup.of(table, bounds)
        given, read = (len(bounds) - 1, table.dim), (network.fields, network.dim)
        require(given == read, f"its table gives embeddings {given} to a network that reads {read}")
        self.network = PackedNetwork.of(network, offset)

    def score(self, encoded: Encoded, out: np.ndarray) -> None:
        """Write each row's probability. Serial, and safe to call from many threads."""
        slots = np.ascontiguousarray(encoded.slots, np.int32)
        numbers = np.ascontiguousarray(encoded.numbers, np.float32)
        score_rows(self.lookup, self.network, slots, numbers, out)


@inline
def _pairwise(values: np.ndarray, at: int, fields: int, dim: int) -> float:
    """Σ_{i<j} ⟨e_i, e_j⟩, as each embedding times the sum of those before it."""
    products = splat(0)
    for lane in range(0, dim, LANES):
        before = terms = splat(0)
        for field in range(fields):
            vector = load(values, at + field * dim + lane, LANES)
            terms += vector * before
            before += vector
        products += first(terms, dim - lane)
    return total(products)


@kernel
def _read_inputs(
    table: Lookup,
    network: PackedNetwork,
    numbers: np.ndarray,
    start: int,
    stop: int,
    values: np.ndarray,
    codes: np.ndarray,
    code_at: int,
    logits: np.ndarray,
) -> None:
    """Add the terms that stay in float, and quantise what the first layer reads."""
    fields, count, width = len(table.bounds) - 1, numbers.shape[1], network.widths[0]
    for row in range(start, stop):
        at = (row - start) * width
        terms = splat(0)
        for lane in range(0, count, LANES):
            vector = load(numbers, row * count + lane, count - lane)
            terms += vector * load(network.number_weights, lane, count - lane)
            store(values, at + fields * table.dim + lane, count - lane, vector)
        logits[row] += total(terms) + np.float32(network.bias)
        if network.pairwise:
            logits[row] += _pairwise(values, at, fields, table.dim)
        for lane in range(0, len(network.input_scales), LANES):
            scaled = load(values, at + lane, LANES) * load(network.input_scales, lane, LANES)
            store_codes(codes, code_at + at + lane, scaled + splat(INPUT_ZERO))


@kernel
def _add_mlp(
    network: PackedNetwork,
    codes: np.ndarray,
    sums: np.ndarray,
    start: int,
    stop: int,
    logits: np.ndarray,
) -> None:
    source, target = 0, len(codes) // 2
    weight_at = unit = 0
    for layer in range(len(network.widths) - 1):
        inputs, outputs = network.widths[layer], network.widths[layer + 1]
        for output in range(0, outputs, TILE_OUTPUTS):
            for row in range(0, stop - start, TILE_ROWS):
                multiply_tile(
                    codes, source + row * inputs, network.weights, weight_at, inputs, sums
                )
                for lane in range(0, TILE_OUTPUTS, LANES):
                    scales = load(network.scales, unit + lane, LANES)
                    biases = load(network.biases, unit + lane, LANES)
                    for line in range(TILE_ROWS):
                        value = load(sums, line * TILE_OUTPUTS + lane, LANES) * scales + biases
                        store_codes(codes, target + (row + line) * outputs + output + lane, value)
            weight_at += inputs * TILE_OUTPUTS
            unit += TILE_OUTPUTS
        source, target = target, source
    for row in range(start, stop):
        at = source + (row - start) * network.widths[-1]
        terms = splat(0)
        for lane in range(0, len(network.head), LANES):
            terms += load(codes, at + lane, LANES) * load(network.head, lane, LANES)
        logits[row] += total(terms)


@kernel
def score_rows(
    table: Lookup, network: PackedNetwork, slots: np.ndarray, numbers: np.ndarray, out: np.ndarray
) -> None:
    """Write the probability of each row of C-contiguous `slots` and `numbers` to `out`."""
    rows, width = len(slots), network.widths[0]
    fits = slots.shape[1] >= table.bounds[-1] and numbers.shape[1] == len(network.number_weights)
    if not (fits and len(numbers) == len(out) == rows):
        raise ValueError("The rows were encoded for another model.")
    widest = 0
    for size in network.widths:
        widest = max(widest, size)
    values = np.empty(TILE_ROWS * width + LANES, np.float32)
    codes = np.empty(2 * _BLOCK * widest, np.uint8)
    sums = np.empty(TILE_ROWS * TILE_OUTPUTS, np.int32)
    for block in range(0, rows, _BLOCK):
        end = min(block + _BLOCK, rows)
        for start in range(block, end, TILE_ROWS):
            stop = min(start + TILE_ROWS, end)
            look_up(table, slots, start, stop, values, width, out)
            _read_inputs(
                table, network, numbers, start, stop, values, codes, (start - block) * width, out
            )
        _add_mlp(network, codes, sums, block, end, out)
    to_probabilities(out)
