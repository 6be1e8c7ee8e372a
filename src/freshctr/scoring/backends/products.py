"""The integer matrix product at the heart of the fused kernel, for each kind of CPU."""

from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from freshctr.kernels.simd import (
    LANES,
    address,
    broadcast,
    call_llvm,
    intrinsic,
    lanes_of,
    load_from,
)

TILE_ROWS = 4
TILE_OUTPUTS = 64
GROUP = 4
"""Inputs that one instruction multiplies and adds into each lane."""

_I32 = ir.IntType(32)
_WORDS = lanes_of(_I32)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)


def padded(size: int, multiple: int) -> int:
    """`size`, rounded up to a multiple."""
    return -(-size // multiple) * multiple


def tiled(weights: np.ndarray, inputs: int) -> np.ndarray:
    """Weights [outputs, ≤ inputs], padded with zeros, in the order that `multiply_tile` reads."""
    outputs = padded(len(weights), TILE_OUTPUTS)
    full = np.zeros((outputs, inputs), np.int8)
    full[: weights.shape[0], : weights.shape[1]] = weights
    return full.reshape(outputs // LANES, LANES, inputs // GROUP, GROUP).swapaxes(1, 2).ravel()


# Each of the three adds to a lane of `sums` the products of its four codes and its four weights.


def _vnni(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    as_bytes = ir.VectorType(ir.IntType(8), GROUP * LANES)
    codes, weights = (builder.bitcast(value, as_bytes) for value in (codes, weights))
    return call_llvm(builder, "llvm.x86.avx512.vpdpbusd.512", _WORDS, sums, codes, weights)


def _avx2(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    words, shorts, as_bytes = (ir.VectorType(ir.IntType(bits), 256 // bits) for bits in (32, 16, 8))

    def half(start: int) -> Any:
        lanes = words(list(range(start, start + words.count)))
        own, *factors = (builder.shuffle_vector(v, v, lanes) for v in (sums, codes, weights))
        operands = (builder.bitcast(value, as_bytes) for value in factors)
        pairs = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *operands)
        fours = call_llvm(builder, "llvm.x86.avx2.pmadd.wd", words, pairs, shorts(1))
        own = builder.add(own, fours)
        # An empty instruction keeps the sums in order. LLVM would regroup them, run out of
        # registers, and then be up to 30% slower, depending on how the stack is aligned.
        return builder.asm(ir.FunctionType(words, [words]), "", "=x,0", [own], side_effect=True)

    return builder.shuffle_vector(half(0), half(words.count), _WORDS(list(range(LANES))))


def _portable(builder: Any, sums: Any, codes: Any, weights: Any) -> Any:
    def halves(value: Any, lanes: ir.VectorType, shift_down: Any) -> tuple[Any, Any]:
        value, bits = builder.bitcast(value, lanes), lanes(lanes.element.width // 2)
        return shift_down(builder.shl(value, bits), bits), shift_down(value, bits)

    codes, weights = halves(codes, _SHORTS, builder.lshr), halves(weights, _SHORTS, builder.ashr)
    pairs = builder.add(*map(builder.mul, codes, weights, strict=False))
    return builder.add(sums, builder.add(*halves(pairs, _WORDS, builder.ashr)))


class _Instructions(NamedTuple):
    accumulate: Callable[[Any, Any, Any, Any], Any]
    vectors: int
    """How many vectors of sums for each row fit in the registers."""


_INSTRUCTIONS = {
    "avx512vnni": _Instructions(_vnni, 4),
    "avx2": _Instructions(_avx2, 1),
    "portable": _Instructions(_portable, 1),
}


def usable_instructions() -> list[str]:
    """The instruction sets that Numba's target has, the fastest first."""
    context = numba.core.registry.cpu_target.target_context
    _, _, features = context.codegen().magic_tuple()
    usable = {"portable", *(name[1:] for name in features.split(",") if name.startswith("+"))}
    settings = vars(numba.config)
    if settings["CPU_NAME"] and settings["CPU_FEATURES"] is None:
        usable.discard("avx512vnni")  # Given only another CPU's name, Numba lists this one's.
    return [name for name in _INSTRUCTIONS if name in usable]


def tile_multiplier(rows: int, instructions: str | None = None) -> Any:
    """A product for tiles of `rows`, built on the named instructions or else the fastest."""

    @intrinsic
    def multiply(
        _: Any, codes: Any, weights: Any, inputs: Any, strips: Any, start: Any, sums: Any
    ) -> Any:
        """sums[rows, TILE_OUTPUTS] = start + codes[rows, inputs] @ `tiled` weights.

        Only the inputs in `strips` count. A strip is `LANES` inputs, named by its first.
        """

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            chosen = _INSTRUCTIONS[instructions or usable_instructions()[0]]
            pointers = [
                address(context, builder, kind, value, _I32(0)) if kind != types.intp else value
                for kind, value in zip(signature.args, args, strict=True)
            ]
            count = context.make_array(strips)(context, builder, args[3]).nitems
            width = min(chosen.vectors * TILE_ROWS // rows, TILE_OUTPUTS // LANES)
            for first in range(0, TILE_OUTPUTS // LANES, width):
                cells = list(product(range(rows), range(first, first + width)))
                _sweep(builder, chosen.accumulate, cells, pointers, count)

        return types.void(codes, weights, types.intp, strips, start, sums), generate

    return multiply


def _sweep(
    builder: Any, accumulate: Any, cells: list[tuple[int, int]], operands: list[Any], count: Any
) -> None:
    """Emit one pass over the strips, with the sums of each (row, vector) cell in a register."""
    codes, weights, inputs, strips, start, out = operands
    size = inputs.type

    def at(array: Any, line: int, strip: Any, lane: int, width: int) -> Any:
        """In three moves, so that the first leaves the loop and the last is a displacement."""
        for offset in builder.mul(inputs, size(line)), strip, size(lane):
            array = builder.gep(array, [builder.mul(offset, size(width))])
        return array

    sums = {
        (row, vector): cgutils.alloca_once_value(
            builder, load_from(builder, builder.gep(start, [size(vector * LANES)]), _WORDS)
        )
        for row, vector in cells
    }
    with cgutils.for_range(builder, count) as loop:
        strip = builder.load(builder.gep(strips, [loop.index]))
        for lane, ((row, vector), register) in product(range(0, LANES, GROUP), sums.items()):
            group = broadcast(builder, load_from(builder, at(codes, row, strip, lane, 1), _I32))
            factors = load_from(builder, at(weights, vector, strip, lane, LANES), _WORDS)
            builder.store(accumulate(builder, builder.load(register), group, factors), register)
    for (row, vector), register in sums.items():
        place = builder.gep(out, [size(row * TILE_OUTPUTS + vector * LANES)])
        builder.store(builder.load(register), builder.bitcast(place, _WORDS.as_pointer()), align=4)


multiply_tile, multiply_row = tile_multiplier(TILE_ROWS), tile_multiplier(1)
