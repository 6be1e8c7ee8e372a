"""Keys to table rows.

A field's owners are sorted by their `scatter`, and an owner's place in that order is its row. A
directory of where each bucket of about four begins makes a lookup one vector comparison, for a
byte an owner.
"""

import numpy as np
from numpy import uint32

from freshctr.features.hashing import avalanche
from freshctr.features.keys import MISSING
from freshctr.features.numbers import scale_numbers
from freshctr.kernels.jit import borrowing, kernel
from freshctr.kernels.simd import LANES, find, read

NEVER = np.iinfo(np.int32).min
"""The first period of a row that training never treats as new."""
_ODD = uint32(0x9E3779B1)
_BLOCK = 256


def scatter(keys: np.ndarray) -> np.ndarray:
    """Keys spread evenly, one to one. Those of quantities and numbered ids are not hashes."""
    return keys * _ODD


def directory(owners: np.ndarray) -> np.ndarray:
    """Where each bucket of a field's owners begins, and where the last ends."""
    buckets = len(owners) // 4 + 1
    return np.searchsorted(scatter(owners).astype(np.int64) * buckets >> 32, np.arange(buckets + 1))


@kernel
def encode_keys(
    operands: tuple,
    keys: np.ndarray,
    disguise: tuple | None,
    slots: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Fill `slots` and `numbers`. See `Encoder` for the operands and the disguise."""
    plans, owners, buckets, edges, number_lines, scaling = operands
    scaled = np.empty(_BLOCK, np.float32)
    for start in range(0, len(slots), _BLOCK):
        stop = min(start + _BLOCK, len(slots))
        for slot in range(len(plans)):
            plan = plans[slot]
            line, out = keys[plan[0]][start:stop], slots[start:stop, slot]
            _look_up(plan, owners, buckets, edges, line, out)
            if disguise is not None:
                _disguise(plan, edges, line, disguise, start, out)
        for number in range(len(number_lines)):
            scale_numbers(keys[number_lines[number]][start:stop], scaling[number], scaled)
            for row in range(stop - start):
                numbers[start + row, number] = scaled[row]


@borrowing
def _shared_row(plan: np.ndarray, edges: np.ndarray, key: uint32) -> int:
    """The row of a value that owns none: a quantity's bin, or an id's hashed row."""
    first, count, first_edge = plan[2], plan[3], plan[7]
    if count == 1:
        return first
    if first_edge < 0:
        return first + np.int64(uint32(key) % uint32(count))
    value, bin = uint32(key).view(np.float32), 0
    for edge in range(count - 1):
        bin += value >= read(edges, first_edge + edge, np.float32)
    return first + bin


@borrowing
def _look_up(
    plan: np.ndarray,
    owners: np.ndarray,
    buckets: np.ndarray,
    edges: np.ndarray,
    keys: np.ndarray,
    out: np.ndarray,
) -> None:
    missing, shared, place_to_row, first_bucket, count = plan[1], plan[2], plan[4], plan[5], plan[6]
    is_plain = plan[3] == 1
    for row in range(len(keys)):
        key = keys[row]
        bucket = first_bucket + (np.int64(uint32(key * _ODD)) * count >> 32)
        start, end = read(buckets, bucket, np.int32), read(buckets, bucket + 1, np.int32)
        place = start + find(owners, start, key)
        while end - start > LANES and place == start + LANES:
            start = place
            place = start + find(owners, start, key)
        if is_plain:  # No branch that depends on the key, so lookups overlap.
            found = place + place_to_row if place < end else shared
        else:
            found = place + place_to_row if place < end else _shared_row(plan, edges, key)
        out[row] = missing if key == MISSING else found


@borrowing
def _disguise(
    plan: np.ndarray,
    edges: np.ndarray,
    keys: np.ndarray,
    disguise: tuple,
    start: int,
    out: np.ndarray,
) -> None:
    """Send some of the owners that are in their first period to the row that they would share."""
    first_periods, periods, draws, threshold = disguise
    for row in range(len(keys)):
        if out[row] >= 0 and first_periods[out[row]] == periods[start + row]:
            draw = avalanche(uint32(draws[start + row] + plan[0] * _ODD))
            if draw < threshold:
                out[row] = _shared_row(plan, edges, keys[row])
