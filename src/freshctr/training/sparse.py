"""The kernels of a table that learns. A step touches only the rows in its batch.

`stats` holds the rest of a row beside its embedding, in one cache line with three others.
"""

import numpy as np
from numba import prange

from freshctr.kernels.jit import borrowing, parallel_kernel
from freshctr.kernels.simd import LANES, load, prefetch, splat, store, total

LINEAR, EMBEDDING_SQUARES, LINEAR_SQUARES, PLACE = range(4)
"""The columns of `stats`. PLACE is an int32 that is 0 between steps."""
_AHEAD = 4


@borrowing
def _items(slots: np.ndarray, row: int, start: int, stop: int) -> int:
    count = 1
    for slot in range(start + 1, stop):
        count += slots[row, slot] >= 0
    return count


@parallel_kernel
def gather(
    embeddings: np.ndarray,
    stats: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    parts: int,
    out: np.ndarray,
    linear: np.ndarray,
) -> None:
    """Write each field's mean embedding to `out`, and each row's sum of linear weights."""
    for part in prange(parts):
        for row in range(len(slots) * part // parts, len(slots) * (part + 1) // parts):
            linear[row] = _gather_row(embeddings, stats, bounds, slots, row, out)


@borrowing
def _gather_row(
    embeddings: np.ndarray,
    stats: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    row: int,
    out: np.ndarray,
) -> np.float32:
    dim, embedded = embeddings.shape[1], out.shape[1]
    later, linear = min(row + _AHEAD, len(slots) - 1), np.float32(0)
    for field in range(len(bounds) - 1):
        start, stop = bounds[field], bounds[field + 1]
        prefetch(embeddings, slots[later, start] * dim)
        prefetch(stats, slots[later, start] * 4)
        first, at = np.int64(slots[row, start]), (row * embedded + field) * dim
        if stop - start == 1:
            linear += stats[first, LINEAR]
            for lane in range(0, dim if field < embedded else 0, LANES):
                _put(out, at + lane, dim - lane, _get(embeddings, first * dim + lane, dim - lane))
            continue
        share = np.float32(1 / _items(slots, row, start, stop))
        for slot in range(start, stop):
            linear += share * stats[slots[row, slot], LINEAR] if slots[row, slot] >= 0 else 0
        for lane in range(0, dim if field < embedded else 0, LANES):
            mean = splat(0)
            for slot in range(start, stop):
                if slots[row, slot] >= 0:
                    mean += load(embeddings, slots[row, slot] * dim + lane, dim - lane)
            store(out, at + lane, dim - lane, mean * splat(share))
    return linear


@borrowing
def _get(array: np.ndarray, index: int, count: int) -> np.ndarray:
    """A masked access is slow without AVX-512, so a whole vector takes the plain one."""
    return load(array, index, LANES) if count >= LANES else load(array, index, count)


@borrowing
def _put(array: np.ndarray, index: int, count: int, vector: np.ndarray) -> None:
    if count >= LANES:
        store(array, index, LANES, vector)
    else:
        store(array, index, count, vector)


@parallel_kernel
def sum_gradients(
    places: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    gradients: tuple,
    sums: tuple,
    spans: np.ndarray,
) -> None:
    """Add up the gradients of each table row in the batch, always in the batch's order.

    Each thread takes some fields, and fills the entries `spans[part]` of `sums`: the table rows,
    their embeddings' gradients and their linear weights'.
    """
    rows, vectors, scalars = sums
    of_embeddings, of_logits, first_linear = gradients
    fields, parts = len(bounds) - 1, len(spans)
    for part in prange(parts):
        first, last = fields * part // parts, fields * (part + 1) // parts
        spans[part, 0] = count = len(slots) * bounds[first]
        for row in range(len(slots)):
            for field in range(first, last):
                linear = of_logits[row] if field >= first_linear else np.float32(0)
                count = _add_field(
                    places, bounds, slots, row, field, of_embeddings, linear,
                    rows, vectors, scalars, count,
                )  # fmt: skip
        spans[part, 1] = count
        for place in range(spans[part, 0], count):
            places[rows[place], PLACE] = 0


@borrowing
def _add_field(
    places: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    row: int,
    field: int,
    gradients: np.ndarray,
    linear: np.float32,
    rows: np.ndarray,
    vectors: np.ndarray,
    scalars: np.ndarray,
    count: int,
) -> int:
    start, stop = bounds[field], bounds[field + 1]
    embedded, dim, width = gradients.shape[1], gradients.shape[2], vectors.shape[1]
    prefetch(places, slots[min(row + _AHEAD, len(slots) - 1), start] * 4)
    share = np.float32(1 if stop - start == 1 else 1 / _items(slots, row, start, stop))
    for slot in range(start, stop):
        table_row = slots[row, slot]
        if table_row < 0:
            continue
        if not places[table_row, PLACE]:
            rows[count], scalars[count] = table_row, 0
            for lane in range(0, width, LANES):
                store(vectors, count * width + lane, LANES, splat(0))
            places[table_row, PLACE] = count = count + 1
        place = places[table_row, PLACE] - 1
        scalars[place] += share * linear
        for lane in range(0, dim if field < embedded else 0, LANES):
            gradient = _get(gradients, (row * embedded + field) * dim + lane, dim - lane)
            at = place * width + lane
            store(vectors, at, LANES, load(vectors, at, LANES) + gradient * splat(share))
    return count


@parallel_kernel
def adagrad(
    embeddings: np.ndarray,
    stats: np.ndarray,
    sums: tuple,
    spans: np.ndarray,
    embedding_rate: float,
    linear_rate: float,
) -> None:
    """Row-wise Adagrad: one sum of squares for a row's embedding, and one for its linear weight."""
    rows, vectors, scalars = sums
    dim, width = embeddings.shape[1], vectors.shape[1]
    for part in prange(len(spans)):
        for place in range(spans[part, 0], spans[part, 1]):
            later = rows[min(place + 2 * _AHEAD, spans[part, 1] - 1)]
            prefetch(embeddings, later * dim)
            prefetch(stats, later * 4)
            row, gradient = np.int64(rows[place]), scalars[place]
            stats[row, LINEAR_SQUARES] += gradient * gradient
            stats[row, LINEAR] -= linear_rate * gradient / np.sqrt(stats[row, LINEAR_SQUARES])
            if dim:
                stats[row, EMBEDDING_SQUARES] += _squared_length(vectors, place) / dim
                step = embedding_rate / np.sqrt(stats[row, EMBEDDING_SQUARES])
                _subtract(embeddings, row * dim, dim, vectors, place * width, step)


@borrowing
def _squared_length(vectors: np.ndarray, row: int) -> np.float32:
    squares, width = splat(0), vectors.shape[1]
    for lane in range(0, width, LANES):
        vector = load(vectors, row * width + lane, LANES)
        squares += vector * vector
    return total(squares)


@borrowing
def _subtract(
    target: np.ndarray, at: int, dim: int, source: np.ndarray, start: int, scale: float
) -> None:
    for lane in range(0, dim, LANES):
        change = load(source, start + lane, LANES) * splat(scale)
        _put(target, at + lane, dim - lane, _get(target, at + lane, dim - lane) - change)
