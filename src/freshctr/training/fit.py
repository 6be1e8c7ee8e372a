"""`fit`: the one training loop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from torch import nn

from freshctr.artifact.manifest import History, LabelHistory
from freshctr.artifact.model import Artifact
from freshctr.config import PeriodUnit, Recipe, RunSettings
from freshctr.dataset.batches import DataLoader, run_weights
from freshctr.dataset.scratch import MappedArray
from freshctr.dataset.statistics import Statistics, statistics
from freshctr.dataset.views import Dataset
from freshctr.features.counts import Counts
from freshctr.features.encoder import Encoder
from freshctr.features.index import NEVER
from freshctr.features.plan import plan_encoder
from freshctr.implications import Parents, head_probabilities
from freshctr.kernels.threads import has_spare_cores, helpers, thread_count
from freshctr.metrics import Quality
from freshctr.metrics.formulas import sigmoid
from freshctr.progress import task
from freshctr.training.calibration import CalibrationState, Calibrator
from freshctr.training.checkpoint import Checkpoints
from freshctr.training.curve import LearningCurve
from freshctr.training.device import placed
from freshctr.training.distributed.lockstep import ProgressiveValidation, SharedCheckpointer, steps
from freshctr.training.early_stopping import Check, EarlyStopping
from freshctr.training.heads import find_parents, first_offsets
from freshctr.training.label_scores import LabelScores, Qualities
from freshctr.training.learner import Learner, OwnParts
from freshctr.training.machine import configured
from freshctr.training.memory_check import check_memory
from freshctr.training.present import capped
from freshctr.training.validation import validation_start
from freshctr.training.warm_start import IdHistory, warm_start

_LEAST_LR_SCALE = 0.02
_ROWS_FOR_A_THREAD = 256
_ENOUGH_SAMPLE = 8192
_WARM_UP = {"order": "shuffled", "recency": "none", "epochs": 1, "final_decay": 0.0}


class Resources(NamedTuple):
    """What a fit may use."""

    threads: int | None = None
    device: str = "cpu"
    """`auto`, `cuda` or the name of a torch device."""
    checkpoints: Checkpoints | None = None
    """Where to keep a checkpoint, and to look for one of this very fit."""

    @classmethod
    def of(cls, settings: RunSettings, checkpoints: Checkpoints | None = None) -> Self:
        return cls(settings.threads, settings.device, checkpoints)


@dataclass(frozen=True, eq=False)
class Fitted:
    """A trained model, before it is converted for scoring."""

    learner: Learner
    memory: IdHistory
    history: History
    unit: PeriodUnit | None
    sample: np.ndarray
    """The keys of some of the rows, oldest first."""
    quality: Quality | None = None
    """On the validation rows or, in time order, on the newest rows before they were learned."""
    curve: tuple[Check, ...] = ()
    calibration: tuple[CalibrationState, ...] = ()
    qualities: Qualities = field(default_factory=dict)
    """Like `quality`, which is the first label's."""


def fit(
    rows: Dataset,
    recipe: Recipe,
    *,
    start: Artifact | None = None,
    teacher: MappedArray | None = None,
    validation: Dataset | None = None,
    calibrator: Calibrator | None = None,
    own: OwnParts | None = None,
    prepare: Callable[[Learner], None] | None = None,
    resources: Resources | None = None,
) -> Fitted:
    """Train on some rows. The same rows, recipe and threads give the same weights.

    Args:
        rows: All that the model learns from, its vocabulary and statistics included. They also say
            which processes do the work.
        recipe: Taken as it is; `workflows.defaults` fits one to a log.
        start: A model to go on from, with its training state. `rows` are then the new ones alone,
            read with its schema, and the recipe must give its network and table the same form.
        teacher: A teacher's logits, by each row's number in its store.
        validation: Later rows to score `recipe.checks` times an epoch.
        calibrator: What sets the calibration offset, if not `rows` and `start` alone.
        own: A user's network or loss.
        prepare: Called once on the untrained learner, to set its first weights.
        resources: By default every core, and no checkpoint.
    """
    threads, device, checkpoints = resources or Resources()
    recipe = recipe.replace(recency=recipe.recency_scheme)
    found = statistics(rows, recipe.max_rows, threads)
    history, parents = _history(rows, found), find_parents(rows, found, recipe, start)
    sample = found.sample.keys
    memory = IdHistory(found.value_counts.counts, sample, len(rows))
    if start is None:
        offsets = first_offsets(rows, found, parents, recipe)
        encoder = plan_encoder(rows.features, found.value_counts, recipe)
    else:
        warm, offsets = warm_start(start, rows.features, memory, recipe), [*start.manifest.offsets]
        encoder, memory, history = warm.encoder, warm.memory, warm.history(history)
        prepare = warm.carry_over
        sample = sample if len(rows) >= _ENOUGH_SAMPLE else np.hstack([memory.sample, sample])
    check_memory(encoder, recipe, is_update=start is not None)
    first_periods = _first_periods(encoder, memory.counts, history.first_period)
    threads = thread_count(threads)
    stepping = min(threads, max(rows.group.share(recipe.batch_size) // _ROWS_FOR_A_THREAD, 1))
    others = len(rows) - found.rows_with_clicks
    epoch_rows = found.rows_with_clicks + recipe.negative_rate * others
    calibrator = calibrator or Calibrator.of(rows, recipe, start)

    def loader(learner: Learner, part: Dataset, weights: np.ndarray) -> DataLoader:
        is_ahead = learner.runs_ahead or has_spare_cores(threads, stepping)
        encoding = helpers(threads) if is_ahead else threads
        return DataLoader(part, encoder, learner.recipe, weights, first_periods, encoding, is_ahead)

    def warm_up(network: nn.Module, epoch: int) -> None:
        """Embeddings overfit in a second epoch, and the network does not."""
        changes = _WARM_UP | {"seed": (recipe.seed + 1 + epoch) % 2**32}
        trainee = Learner(encoder, recipe.replace(**changes), offsets, own, parents)
        trainee.network.load_state_dict(network.state_dict())
        past = rows[: max(validation_start(rows), 1)]  # The newest rows stay unseen, to judge by.
        weights = run_weights(rows, trainee.recipe, found.weights)[: len(past.runs)]
        with placed(trainee, rows.group, device) as working:
            _learn(
                working, loader(working, past, weights), epoch_rows * len(past) / len(rows), teacher
            )
        network.load_state_dict(trainee.network.state_dict())

    with configured(stepping, recipe.seed):
        learner = Learner(encoder, recipe, offsets, own, parents)
        if prepare:
            prepare(learner)
        for epoch in range(0 if start else recipe.warmup_epochs):
            warm_up(learner.network, epoch)
        with placed(learner, rows.group, device) as working:
            batches = loader(working, rows, run_weights(capped(rows), recipe, found.weights))
            stopping = (
                None if validation is None else EarlyStopping(working, validation, calibrator)
            )
            report = learner.own.callback if rows.group.leads else None
            qualities = _learn(working, batches, epoch_rows, teacher, stopping, checkpoints, report)
            curve = tuple(stopping.checks) if stopping else ()
            qualities = stopping.finish() if stopping else qualities
        learner.offsets = calibrator.offsets(learner)
        first = qualities.get(rows.schema.labels[0])
        return Fitted(
            learner, memory, history, rows.unit, sample, first, curve, calibrator.states, qualities
        )


def _learn(
    learner: Learner,
    loader: DataLoader,
    epoch_rows: float,
    teacher: MappedArray | None,
    stopping: EarlyStopping | None = None,
    checkpoints: Checkpoints | None = None,
    report: Callable[[Check], object] | None = None,
) -> Qualities:
    """Run the epochs. In one pass in time order, returns the quality of the newest rows."""
    recipe, done, total = learner.recipe, 0, epoch_rows * learner.recipe.epochs
    is_honest = recipe.order == "time" and recipe.epochs == 1 and stopping is None
    newest = total * validation_start(loader.rows) / len(loader.rows) if is_honest else math.inf
    scores = LabelScores(learner)
    results = ProgressiveValidation(scores, newest, learner.group)
    inputs = loader.rows, loader.first_periods, teacher, stopping.rows if stopping else None
    tallies = {f"scores.{place}": each for place, each in enumerate(scores.scores.values())}
    checkpointer = SharedCheckpointer(
        checkpoints, learner, {**tallies, "stopping": stopping}, inputs
    )
    resumed = checkpointer.resume()
    curve = report and not stopping and LearningCurve(report, total, learner)

    def should_stop(stopping: EarlyStopping) -> bool:
        results.settle()
        stopping.check(done)
        if report:
            report(stopping.checks[-1])
        return stopping.should_stop

    with task("Training") as advance:
        for epoch in range(recipe.epochs):
            due = [epoch_rows * (epoch + k / recipe.checks) for k in range(1, recipe.checks)]
            for batch, size, follows_pause in steps(loader, epoch, learner):
                if done >= resumed:
                    if follows_pause:
                        results.settle()
                        checkpointer.keep(done)
                    lr_scale = _lr_schedule(done / total, recipe.final_decay)
                    lr_scale *= stopping.lr_scale if stopping else 1
                    taught = _taught(teacher, batch.number, learner.parents)
                    results.add(done, batch, logits := learner.step(batch, lr_scale, taught))
                    if curve:
                        curve.add(batch, logits, done + size)
                    advance(done + size, (done + size) / total)
                done += size
                is_due, due = due and due[0] <= done, [rows for rows in due if rows > done]
                if stopping and is_due and done > resumed and should_stop(stopping):
                    return {}
            if stopping and done > resumed and should_stop(stopping):
                return {}
    results.settle()
    return scores.summary() if done > newest else {}


def _lr_schedule(share_done: float, final_decay: float) -> float:
    """1, and then a straight line down, so that the last batches leave little noise."""
    return min(max((1 - share_done) / final_decay, _LEAST_LR_SCALE), 1.0) if final_decay else 1.0


def _taught(teacher: MappedArray | None, rows: np.ndarray, parents: Parents) -> np.ndarray | None:
    """Any teacher's logits for some rows' labels, as a learner's heads should give them."""
    if teacher is None:
        return None
    if (logits := teacher.take(rows)).ndim == 1:
        return logits
    heads = head_probabilities(sigmoid(logits.astype(float)), parents).clip(1e-30, 1 - 1e-7)
    return np.ascontiguousarray((np.log(heads) - np.log1p(-heads)).T, np.float32)


def _history(rows: Dataset, found: Statistics) -> History:
    names, periods, (views, positives, _) = rows.schema.labels, rows.periods(), found.pairs
    labels = {
        name: LabelHistory(
            rows=round(views[place, place]), positives=round(positives[place, place])
        )
        for place, name in enumerate(names)
    }
    return History(
        rows=round(found.views),
        clicks=round(found.clicks),
        first_period=periods[0],
        last_period=periods[-1],
        labels=labels if len(names) > 1 else {},
    )


def _first_periods(encoder: Encoder, counts: Mapping[str, Counts], log_start: int) -> np.ndarray:
    """When each id in a vocabulary was new. In the log's first period nobody can tell."""
    periods = np.full(encoder.rows, NEVER, np.int32)
    for index, each in enumerate(encoder.fields):
        if each.kind in ("id", "list"):
            known = counts[each.name]
            first = known.first[np.searchsorted(known.keys, encoder.vocabularies[index])]
            periods[encoder.vocabulary_rows(index)] = np.where(first > log_start, first, NEVER)
    return periods
