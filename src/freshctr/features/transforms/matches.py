"""Whether the candidate is in a sequence, how often and how recently.

Attention learns that only from a large log, and never for items out of the vocabulary.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from freshctr.features.hashing import MISSING
from freshctr.kernels.jit import kernel


def has_candidate_name(sequence: str) -> str:
    """The name of the feature that says whether the candidate is in a sequence."""
    return f"{sequence}:has_candidate"


class Matches:
    """Numbers from a sequence, whose newest entry is first, and the item column that it is of."""

    kind: Final = "number"

    def __init__(self, sequence: str, item: str) -> None:
        self.inputs = (sequence, item)
        others = (f"{sequence}:{part}" for part in ("repeats", "recency", "length"))
        self.outputs = (has_candidate_name(sequence), *others)

    def derive(self, keys: Sequence[np.ndarray], times: np.ndarray, out: np.ndarray) -> None:
        entries, items = map(np.ascontiguousarray, keys)
        _write_matches(np.atleast_2d(entries), items, out.view(np.float32))


@kernel
def _write_matches(entries: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    is_found, repeats, recency, length = out[0], out[1], out[2], out[3]
    out[:] = 0
    for place in range(len(entries)):
        for row in range(out.shape[1]):
            entry = entries[place, row if entries.shape[1] > 1 else 0]
            is_same = (entry == items[row if len(items) > 1 else 0]) & (entry != MISSING)
            repeats[row] += is_same * is_found[row]
            recency[row] = max(recency[row], is_same / np.float32(1 + place))
            is_found[row] = max(is_found[row], is_same)
            length[row] += entry != MISSING
