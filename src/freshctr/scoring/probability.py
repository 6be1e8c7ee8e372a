"""Logits to probabilities."""

import numpy as np

from freshctr.kernels.jit import kernel

_LOWEST_LOGIT = np.float32(-80)
_HIGHEST = np.nextafter(np.float32(1), np.float32(0))


@kernel
def to_probabilities(logits: np.ndarray) -> None:
    """The sigmoid, in place. It stays strictly inside (0, 1), so a log loss is always finite."""
    one = np.float32(1)
    for row in range(len(logits)):
        odds_against = np.exp(-np.maximum(logits[row], _LOWEST_LOGIT))
        logits[row] = np.minimum(one / (one + odds_against), _HIGHEST)
