"""Table rows to embeddings and linear terms. Only the rows looked up are dequantised."""

from typing import NamedTuple, Self

import numpy as np

from freshctr.artifact.checks import require
from freshctr.artifact.table import FORMATS, Table
from freshctr.features.encoded import PADDING
from freshctr.kernels.jit import inline, kernel
from freshctr.kernels.simd import LANES, load, load_packed, prefetch, read, splat, store

_FP32, _INT8, _INT8_TABLE = map(FORMATS.index, ("fp32", "int8", "int8-table"))
_ROWS_AHEAD = 4


def frozen(array: np.ndarray, dtype: type) -> np.ndarray:
    """A plain read-only view, so that mapped and fresh arrays share one compiled kernel."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class Lookup(NamedTuple):
    """A `Table` and the fields' slot bounds, as kernels take them."""

    records: np.ndarray
    bounds: np.ndarray
    field_starts: np.ndarray
    field_steps: np.ndarray
    format: int
    dim: int
    row_bytes: int
    linear_step: float

    @classmethod
    def of(cls, table: Table, bounds: np.ndarray) -> Self:
        bounds = frozen(bounds, np.int64)
        ordered = bounds[:1].tolist() == [0] and (bounds[:-1] < bounds[1:]).all()
        require(ordered, "its fields' slots are out of order")
        return cls(
            frozen(table.records, np.uint8),
            bounds,
            frozen(table.field_starts, np.int64),
            frozen(table.field_steps, np.float32),
            FORMATS.index(table.format),
            table.dim,
            Table.row_bytes(table.dim, table.format),
            table.linear_step,
        )

    def gather(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Embeddings [rows, fields, dim], and each row's sum of linear weights."""
        rows, fields = len(slots), len(self.bounds) - 1
        if slots.shape[1] < self.bounds[-1]:
            raise ValueError("The rows were encoded for another model.")
        width = fields * self.dim
        values, linear = np.empty(rows * width + LANES, np.float32), np.empty(rows, np.float32)
        look_up(self, np.ascontiguousarray(slots, np.int32), 0, rows, values, width, linear)
        return values[:-LANES].reshape(rows, fields, self.dim), linear


def gather(table: Table, bounds: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Embeddings [rows, fields, dim], and each row's sum of linear weights. Lists are averaged."""
    return Lookup.of(table, bounds).gather(slots)


@inline
def _field_step(table: Lookup, row: int, field: int) -> float:
    """The step of the field that owns `row`: nearly always the field that asks."""
    last = len(table.field_starts) - 1
    owner = min(field, last)
    while row < table.field_starts[owner]:
        owner -= 1
    while owner < last and row >= table.field_starts[owner + 1]:
        owner += 1
    return table.field_steps[owner]


@inline
def _vector(table: Lookup, row: int, field: int, lane: int) -> np.ndarray:
    """A row's values from `lane` on. Lanes past its end hold rubbish."""
    at = row * table.row_bytes
    if table.format == _FP32:
        return load_packed(table.records, at + 4 * lane, 32)
    if table.format == _INT8_TABLE:
        return load_packed(table.records, at + lane, 8) * splat(_field_step(table, row, field))
    bits = read(table.records, at + table.row_bytes - 4, np.uint32)
    step = splat(np.uint32(bits << 16).view(np.float32))
    if table.format == _INT8:
        return load_packed(table.records, at + lane, 8) * step
    return load_packed(table.records, at + lane // 2, 4) * step


@inline
def _linear(table: Lookup, row: int) -> np.float32:
    end = (row + 1) * table.row_bytes
    if table.format == _FP32:
        return read(table.records, end - 4, np.float32)
    return np.float32(read(table.records, end - 2, np.int16))


@kernel
def look_up(
    table: Lookup,
    slots: np.ndarray,
    start: int,
    stop: int,
    values: np.ndarray,
    stride: int,
    linear: np.ndarray,
) -> None:
    """Write rows `start` to `stop`: embeddings `stride` apart in `values`, and `linear[start:]`.

    Whole vectors are stored, each over the last one's excess, so `values` needs `LANES` to spare.
    """
    fields, width = len(table.bounds) - 1, slots.shape[1]
    for row in range(start, stop):
        if row + _ROWS_AHEAD < len(slots):
            for slot in range(width):
                at = slots[row + _ROWS_AHEAD, slot] * table.row_bytes
                prefetch(table.records, at)
                prefetch(table.records, at + table.row_bytes - 1)
        weight = np.float32(0)
        for field in range(fields):
            begin, end = table.bounds[field], table.bounds[field + 1]
            place = (row - start) * stride + field * table.dim
            item = slots[row, begin]
            field_weight = _linear(table, item)
            for lane in range(0, table.dim, LANES):
                store(values, place + lane, LANES, _vector(table, item, field, lane))
            count = 1
            while begin + count < end and slots[row, begin + count] != PADDING:
                item = slots[row, begin + count]
                field_weight += _linear(table, item)
                for lane in range(0, table.dim, LANES):
                    sums = load(values, place + lane, LANES) + _vector(table, item, field, lane)
                    store(values, place + lane, LANES, sums)
                count += 1
            if count > 1:
                field_weight /= np.float32(count)
                for lane in range(0, table.dim, LANES):
                    mean = load(values, place + lane, LANES) * splat(1 / count)
                    store(values, place + lane, LANES, mean)
            weight += field_weight
        for slot in range(table.bounds[fields], width):
            if slots[row, slot] != PADDING:
                weight += _linear(table, slots[row, slot])
        linear[row] = weight * table.linear_step
