"""The calibration offset: a shift of a head's logits that makes the next day's mean right.

In time order a model ends on its last rows, which may be a busy evening or a backfill. So the
offset is fitted to the present's click rate, less what earlier nights show that to overshoot by.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from freshctr.artifact.checks import require, tensor
from freshctr.artifact.model import Artifact
from freshctr.config import Recipe
from freshctr.dataset.statistics import statistics
from freshctr.dataset.views import Block, Dataset
from freshctr.features.outcomes import unsampled
from freshctr.implications import NO_PARENT, Parents, head_probabilities
from freshctr.metrics.formulas import sigmoid
from freshctr.scoring.backends.choice import open_backend
from freshctr.training.heads import head_targets, upstream_rates
from freshctr.training.learner import Learner
from freshctr.training.masking import masked, thinned
from freshctr.training.present import present

_SAMPLE_ROWS, _KEPT_ROWS = 2**14, 2**12
_USUAL_ERROR = 0.1
"""In the log odds. With 100 clicks the day's own rate is as uncertain, and counts for half."""
_KEPT_NIGHTS = 14
_MOST_OF_A_DAY = 0.5
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""Its multiples, modulo 2^64, put the rows in an order of which any start is evenly spread."""


class CalibrationState(NamedTuple):
    """What a saved model keeps for a head's next offset."""

    head: int
    sample: np.ndarray
    """The keys of rows like those of its present."""
    mean: float = 0
    """A saved model's mean prediction on them, before it was quantised."""
    rate: float = 0
    """The present's click rate, or 0 if that is not known."""
    overshoots: np.ndarray = np.empty(0)
    """For each recent night, how far a fitted offset was too high the next day, in log odds."""

    @property
    def correction(self) -> float:
        """The usual overshoot. The 0 keeps one odd night from counting in full."""
        return float(np.median([0, *self.overshoots]))

    def tensors(self, learner: Learner) -> dict[str, np.ndarray]:
        if not self.sample.shape[1]:  # The present has no row with its label.
            return {}
        sample, name = masked(self.sample, learner.encoder), _name(self.head)
        mean = sigmoid(_logits(learner, sample, self.head)).mean()
        return {
            f"{name}/sample": sample,
            f"{name}/rates": np.array([mean, self.rate]),
            f"{name}/overshoots": self.overshoots,
        }

    @classmethod
    def of(cls, model: Artifact, head: int = 0) -> Self:
        """A saved model's. Raises `ModelError` if it is unsound."""
        state, lines, name = model.state or {}, model.encoder.features.size, _name(head)
        if f"{name}/sample" not in state:
            sample = tensor(state, "sample", np.uint32, lines, None)
            return cls(head, sample, probabilities(model, sample, head).mean())
        sample = tensor(state, f"{name}/sample", np.uint32, lines, None)
        rates = tensor(state, f"{name}/rates", np.float64, 2)
        overshoots = tensor(state, f"{name}/overshoots", np.float64, None)
        is_sound = sample.shape[1] and np.isfinite([*rates, *overshoots]).all()
        require(is_sound, "its calibration state is out of range")
        return cls(head, sample, float(rates[0]), float(rates[1]), overshoots)


class _Target(NamedTuple):
    """Some rows, and the mean prediction that they should get; None for the one that they have."""

    keys: np.ndarray
    weights: np.ndarray
    """They add up to the rows' share of the present."""
    mean: float | None


class _Measured(NamedTuple):
    """The present's rows that bear on a head."""

    sample: Block
    rate: float
    """Of its target, or 0 if that is not known."""
    evidence: float
    """The inverse variance of the rate's log odds."""


class Calibrator(NamedTuple):
    """Fits each head's offset to the present.

    New rows count for their share of it. For the rest, the mean prediction stays as it was.
    """

    heads: list[_HeadCalibrator]

    @classmethod
    def of(
        cls, rows: Dataset, recipe: Recipe, start: Artifact | None = None, *, same_day: bool = False
    ) -> Self:
        """For a model that learns `rows`, going on from `start` if there is one.

        With `same_day` the model is for the next few hours, and needs no overnight correction.
        """
        parents: Parents = (NO_PARENT,)
        if rows.schema.other_labels:
            found = statistics(rows, recipe.max_rows)
            parents = start.manifest.parents if start else found.pairs.parents()
        now, rates = present(rows, start.seen if start else None), upstream_rates(recipe, parents)
        heads, newest = [], now.rows if now.share else rows[:1]
        for head, measured in enumerate(_measured(newest, parents, rates)):
            share, own = now.share, recipe.replace(sampled_rate=float(rates[head]))
            if not len(measured.sample.label):  # The newest rows all lack this label.
                share = 0.0
            none = CalibrationState(head, measured.sample.keys[:, :0])
            past = CalibrationState.of(start, head) if start else none
            heads.append(_HeadCalibrator.of(measured, share, past, own, start, same_day))
        return cls(heads)

    @property
    def states(self) -> tuple[CalibrationState, ...]:
        return tuple(head.state for head in self.heads)

    def offsets(self, learner: Learner) -> list[float]:
        """The offsets that a learner should have."""
        pairs = zip(learner.offsets, self.heads, strict=True)
        return [offset + head.shift(learner) for offset, head in pairs]


@dataclass(frozen=True, eq=False)
class _HeadCalibrator:
    targets: list[_Target]
    trust: float
    """From 0 to 1: how much of the fitted shift is taken."""
    state: CalibrationState

    @classmethod
    def of(
        cls,
        measured: _Measured,
        share: float,
        past: CalibrationState,
        recipe: Recipe,
        start: Artifact | None,
        same_day: bool,
    ) -> Self:
        """`share` is the new rows', of all in the present."""
        state, targets, trust = past, [], 1.0
        if start and share < 1:
            size = past.sample.shape[1]
            weights = np.full(size, (1 - share) / size)
            targets.append(_Target(past.sample, weights, past.mean))
        if not share:
            return cls(targets, trust, state)
        sample, rate, evidence = measured
        new = thinned(sample.keys, round(share * _KEPT_ROWS))
        state = past._replace(
            sample=np.hstack([thinned(past.sample, round((1 - share) * _KEPT_ROWS)), new])
        )
        if not rate:
            return cls(targets, trust, state)
        weights = _traffic(sample, recipe.sampled_rate)
        weights /= weights.sum()
        is_fitted = recipe.recalibrate and recipe.order == "time"
        if start and is_fitted and share >= _MOST_OF_A_DAY and past.rate:
            predicted = weights @ probabilities(start, sample.keys, past.head)
            overshoots = np.append(past.overshoots, _overshoot(predicted, rate, past))
            state = state._replace(overshoots=overshoots[-_KEPT_NIGHTS:])
        before = past.rate or rate
        state = state._replace(rate=before + share * (rate - before))
        mean = sigmoid(np.array(_log_odds(rate) - (0 if same_day else state.correction))).item()
        targets.append(_Target(sample.keys, share * weights, mean if is_fitted else None))
        if is_fitted:
            trust = 1 - share * _USUAL_ERROR**-2 / (evidence + _USUAL_ERROR**-2)
        return cls(targets, trust, state)

    def shift(self, learner: Learner) -> float:
        """What the head's offset should gain."""
        if learner.own.loss or all(target.mean is None for target in self.targets):
            return 0
        parts = [_logits(learner, target.keys, self.state.head) for target in self.targets]
        weights = np.concatenate([target.weights for target in self.targets])
        means = [
            np.broadcast_to(sigmoid(part) if target.mean is None else target.mean, part.shape)
            for target, part in zip(self.targets, parts, strict=True)
        ]
        wanted = _log_odds(np.average(np.concatenate(means), weights=weights))
        logits, shift = np.concatenate(parts), 0.0
        for _ in range(4):
            shift += wanted - _log_odds(np.average(sigmoid(logits + shift), weights=weights))
        return shift * self.trust


def probabilities(model: Artifact, keys: np.ndarray, head: int = 0) -> np.ndarray:
    """What a saved model's head makes of some rows' keys."""
    parents = model.manifest.parents
    scores = np.empty((keys.shape[1], len(parents)), np.float32)
    open_backend(model).score(model.encoder.encode(np.ascontiguousarray(keys)), scores)
    return head_probabilities(scores.T.astype(float), parents)[head]


def _name(head: int) -> str:
    return f"calibration.{head}" if head else "calibration"


def _logits(learner: Learner, keys: np.ndarray, head: int) -> np.ndarray:
    encoded = learner.encoder.encode(np.ascontiguousarray(keys))
    return learner.head_logits(encoded)[head].astype(float)


def _measured(rows: Dataset, parents: Parents, sampled_rates: np.ndarray) -> Iterator[_Measured]:
    """For each head, in one pass."""
    samples, totals = [list[Block]() for _ in parents], np.zeros((len(parents), 3))
    for _, whole in rows.own_blocks():
        for head, block in enumerate(_head_blocks(whole, parents)):
            samples[head] = [_drawn([*samples[head], _drawn([block])])]
            clicks = block.label * block.views.astype(float)
            traffic = _traffic(block, sampled_rates[head])
            totals[head] += clicks.sum(), clicks @ block.weight, traffic.sum()
    for own, sums, rate in zip(samples, rows.group.total(totals), sampled_rates, strict=True):
        sample = _drawn([each for found in rows.group.all_gather_object(own) for each in found])
        sample = sample.take(np.lexsort([sample.number, sample.time]))
        count, clicks, views = sums
        if 0 < clicks < views and _traffic(sample, rate).any():
            yield _Measured(sample, float(clicks / views), float(count * (1 - clicks / views)))
        else:
            yield _Measured(sample, 0, 0)


def _head_blocks(block: Block, parents: Parents) -> Iterator[Block]:
    """For each head, the rows with its target as their label, and its share of their views."""
    if len(parents) == 1:
        yield block
        return
    found = head_targets(torch.tensor(block.labels.T), torch.tensor(parents))
    for target, share in zip(*(each.numpy().T for each in found), strict=True):
        yield block._replace(labels=target[None], views=block.views * share)


def _drawn(blocks: list[Block]) -> Block:
    """A sample of the rows that count, which is the same however they are split."""
    block = Block.join(blocks) if len(blocks) > 1 else blocks[0]
    places = np.flatnonzero(block.views)
    if len(places) > _SAMPLE_ROWS:
        draws = block.number[places].astype(np.uint64) * _GOLDEN
        places = np.sort(places[np.argpartition(draws, _SAMPLE_ROWS)[:_SAMPLE_ROWS]])
    return block.take(places)


def _overshoot(predicted: float, rate: float, past: CalibrationState) -> float:
    """How far a mean prediction lay beyond both days' click rates, but for its correction.

    A miss that a change in the click rate explains says nothing of the next night.
    """
    uncorrected = _log_odds(predicted) + past.correction
    low, high = sorted(map(_log_odds, (past.rate, rate)))
    return uncorrected - min(max(uncorrected, low), high)


def _log_odds(probability: float) -> float:
    probability = np.clip(probability, 1e-12, 1 - 1e-12)
    return float(np.log(probability / (1 - probability)))


def _traffic(block: Block, sampled_rate: float) -> np.ndarray:
    """What each row weighs, with any sampling upstream undone."""
    impressions, _ = unsampled(block.labels[:1].astype(float), block.views, sampled_rate)
    return impressions[0] * block.weight
