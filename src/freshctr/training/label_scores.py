"""Each label's figures in training, and the one figure by which models of them are compared."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from freshctr.evaluation.result import Evaluation
from freshctr.features.outcomes import unsampled
from freshctr.implications import completed, whole_logits
from freshctr.metrics import Quality, Scores
from freshctr.metrics.formulas import sigmoid
from freshctr.training.learner import Learner

type Qualities = dict[str, Quality]
"""By label, in their order. One that no row has is left out."""


def qualities_of(evaluation: Evaluation, labels: Sequence[str]) -> Qualities:
    """The figures of each label that an evaluation has."""
    return {
        name: own.quality for name, own in (evaluation.labels or {labels[0]: evaluation}).items()
    }


def overall_loss(qualities: Iterable[Quality]) -> float:
    """The geometric mean of the log losses, in which 1% counts the same for every label."""
    losses = [quality.log_loss for quality in qualities]
    return math.prod(losses) ** (1 / len(losses))


class LabelScores:
    """Tallies the logits that a learner's steps give."""

    def __init__(self, learner: Learner) -> None:
        self._parents, self._rate = learner.parents, learner.recipe.sampled_rate
        names = learner.encoder.features.schema.labels
        self.scores: Mapping[str, Scores] = {
            name: Scores(sampled_rate=1 if len(names) > 1 else self._rate) for name in names
        }

    def add(self, labels: np.ndarray, logits: np.ndarray, views: np.ndarray) -> None:
        """Take a batch's labels and views, and its heads' logits."""
        if labels.shape[1] == 1:
            next(iter(self.scores.values())).add(labels[:, 0], sigmoid(logits), views)
            return
        labels, whole = completed(labels.T, self._parents), whole_logits(logits.T, self._parents)
        impressions, positives = unsampled(labels, views, self._rate)
        for place, scores in enumerate(self.scores.values()):
            if (known := impressions[place] > 0).any():
                shown = impressions[place, known]
                scores.add(positives[place, known] / shown, sigmoid(whole[place, known]), shown)

    def summary(self) -> Qualities:
        return {name: scores.summary() for name, scores in self.scores.items() if scores.rows}
