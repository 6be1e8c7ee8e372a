"""Figures that need no accumulator."""

import numpy as np
from numpy.typing import ArrayLike

SMALLEST_PROBABILITY = float(np.finfo(np.float32).eps)
"""Losses clip probabilities this far from 0 and 1, as scikit-learn does for float32."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Logits to probabilities, without overflow."""
    return np.exp(-np.logaddexp(0, -logits))


def losses(probability: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The log loss of each probability if its row is a click, and if it is not."""
    clipped = np.asarray(probability, np.float64).clip(
        SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY
    )
    return -np.log(clipped), -np.log1p(-clipped)


def cross_entropy(truth: ArrayLike, probability: ArrayLike) -> np.ndarray:
    """The log loss of each probability against a label, or against a true rate."""
    rate = np.asarray(truth, np.float64)
    of_click, of_other = losses(probability)
    return rate * of_click + (1 - rate) * of_other


def mean_kl(reference_probability: ArrayLike, probability: ArrayLike) -> float:
    """Mean KL divergence: the log loss that `probability` would add if the reference were true."""
    least = cross_entropy(reference_probability, reference_probability)
    return float(np.mean(cross_entropy(reference_probability, probability) - least))


def relative_improvement(auc: float | None, baseline_auc: float | None) -> float | None:
    """RelaImp, in percent: the gain in AUC above chance. None unless the baseline beats chance."""
    if auc is None or baseline_auc is None or baseline_auc <= 0.5:
        return None
    return 100 * ((auc - 0.5) / (baseline_auc - 0.5) - 1)


def auc_slope(
    periods: ArrayLike, aucs: ArrayLike, weights: ArrayLike | None = None
) -> float | None:
    """The least-squares change in AUC per period, or None with under two periods that have an AUC.

    Give each period's clicks as `weights`, so that a thin period does not sway the line.
    """
    x, y = np.asarray(periods, np.float64), np.asarray(aucs, np.float64)
    weight = np.ones(x.shape) if weights is None else np.asarray(weights, np.float64)
    known = ~np.isnan(y)
    if np.unique(x[known]).size < 2:
        return None
    return float(np.polyfit(x[known] - x.mean(), y[known], 1, w=np.sqrt(weight[known]))[0])
