"""Many ids at once, where they are plain: ASCII that `id_text` would leave as it is."""

import numpy as np

from freshctr.kernels.jit import kernel
from freshctr.kernels.simd import read

SEPARATOR = "\0"


@kernel
def are_plain(text: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether no id is beyond ASCII, has a space at an end, or might be a float written out."""
    lowest = np.int8(ord("0"))
    for at in range(offsets[0], offsets[-1]):
        lowest = np.int8(min(lowest, read(text, at, np.int8)))  # Bytes beyond ASCII are negative.
    if not 0 <= lowest < ord("0"):
        return bool(lowest > 0)
    for entry in range(len(offsets) - 1):
        start, stop = offsets[entry], offsets[entry + 1]
        if stop > start and min(text[start], text[stop - 1]) <= ord(" "):
            return False
        if stop > start + 2 and (
            text[stop - 3] == ord("+") or (text[stop - 2], text[stop - 1]) == (ord("."), ord("0"))
        ):
            return False
    return True


@kernel
def split_plain(text: np.ndarray, offsets: np.ndarray) -> bool:
    """Take the separators out of `text`, and fill `offsets`. False unless the ids are plain."""
    last, entry, size = len(offsets) - 1, np.uintp(1), np.uintp(0)
    offsets[0] = 0
    for at in range(len(text)):
        byte = text[np.uintp(at)]
        if byte:
            text[size] = byte
            size += np.uintp(1)
        elif entry >= last:
            return False
        else:
            offsets[entry] = size
            entry += np.uintp(1)
    offsets[last] = size
    return are_plain(text, offsets)
