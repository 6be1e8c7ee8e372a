"""Choosing the settings that the user did not give, by successive halving.

Round one tries each change to the defaults alone, cheaply. Round two gives the better half more
rows, and adds them up one by one. A change is kept only if it gains more than noise could.
"""

from collections.abc import Iterable
from math import inf
from typing import Any

from freshctr.config import Recipe, Record
from freshctr.errors import TrainingError
from freshctr.metrics import Comparison, Quality
from freshctr.progress import notes
from freshctr.training.learner import OwnParts
from freshctr.training.rows import Rows
from freshctr.workflows.changes import Change, changes_to_try
from freshctr.workflows.defaults import default_recipe
from freshctr.workflows.folds import Fold, Scored, newest_folds

_PASSES = 3
_LEAST_WORK = 20_000_000
"""The budget is counted in rows learned, not in seconds, so that a search repeats."""
_ROWS_IN_A_STEP = 256
"""What a step costs beside its rows."""
_FIRST_ROUND_SHARE = 0.45
_MOST_FOLDS = 3
_ERRORS_IN_AN_INTERVAL = 2 * 1.96


class Trial(Record):
    """A recipe's quality. Only the trials of one round share their rows."""

    round: int
    change: str
    quality: Quality
    kept: bool


def search(
    rows: Rows, given: Recipe, own: OwnParts | None = None, threads: int | None = None
) -> tuple[Recipe, list[Trial]]:
    """The best recipe found, and all that was tried."""
    recipe = default_recipe(rows, given)
    has_numbers = any(column.kind == "number" for column in rows.schema.columns)
    changes = changes_to_try(recipe, given, has_numbers)
    one_pass = _work(rows, recipe)
    budget = max(_PASSES * one_pass, _LEAST_WORK)
    # The fits that round one can afford for each change: a thinned one, or several folds.
    fits = _FIRST_ROUND_SHARE * budget / one_pass / (len(changes) + 1)
    count = min(max(round(2 * fits), 1), _MOST_FOLDS)
    if not changes or not (folds := newest_folds(rows, count, threads)):
        return recipe, []
    first = [fold.thinned(fits) for fold in folds[: max(int(fits), 1)]]
    contest = _Contest(budget, own, threads)
    notes.info(f"Trying {len(changes)} changes to the defaults; --no-search skips this.")
    if all(fold.can_judge(threads) for fold in first):
        changes = contest.screen(recipe, changes, first)
    return contest.combine(recipe, changes, folds), contest.trials


def _work(rows: Rows, recipe: Recipe) -> float:
    return len(rows) * recipe.epochs * (1 + _ROWS_IN_A_STEP / recipe.batch_size)


class _Contest:
    """Runs trials, and counts their work."""

    def __init__(self, budget: float, own: OwnParts | None, threads: int | None) -> None:
        self._budget, self._own, self._threads = budget, own, threads
        self.trials: list[Trial] = []

    def screen(self, recipe: Recipe, changes: list[Change], folds: list[Fold]) -> list[Change]:
        """The changes that gain alone, best first, and at most half of them."""
        baseline, gains = self._baseline(1, recipe, folds), {}
        for change in changes:
            settings = change(recipe)
            gain, _, quality = self._judge(recipe.replace(**settings), baseline, folds)
            self._note(1, _described(settings), quality, kept=False)
            gains[change] = gain
        best = sorted(changes, key=gains.__getitem__, reverse=True)[: (len(changes) + 1) // 2]
        return [change for change in best if gains[change] > 0]

    def combine(self, recipe: Recipe, changes: Iterable[Change], folds: list[Fold]) -> Recipe:
        """The recipe with each change that gains, applied for as long as it goes on gaining."""
        best, waiting = self._baseline(2, recipe, folds), list(changes)
        while waiting:
            settings = (change := waiting.pop(0))(recipe)
            rival = recipe.replace(**settings)
            if rival == recipe or self._cost(rival, folds) > self._budget:
                continue
            gain, noise, quality = self._judge(rival, best, folds)
            self._note(2, _described(settings), quality, kept=gain > noise)
            if gain > noise:
                recipe, best = rival, self._score(rival, folds)
                waiting.append(change)
        return recipe

    def _baseline(self, round_: int, recipe: Recipe, folds: list[Fold]) -> Scored:
        scored = self._score(recipe, folds)
        self._note(round_, "the defaults", self._judge(recipe, scored, folds)[2], kept=round_ > 1)
        return scored

    def _judge(
        self, recipe: Recipe, baseline: Scored, folds: list[Fold]
    ) -> tuple[float, float, Quality | None]:
        """A recipe's gain in log loss, the gain's standard error, and its quality."""
        try:
            scored = self._score(recipe, folds)
        except TrainingError:
            return -inf, 0, None
        paired = Comparison(sampled_rate=recipe.sampled_rate)
        paired.add(scored.label, scored.probability, baseline.probability, scored.views)
        quality, _, difference = paired.summary()
        low, high = difference.log_loss_interval or (0, inf)
        return -difference.log_loss, (high - low) / _ERRORS_IN_AN_INTERVAL, quality

    def _score(self, recipe: Recipe, folds: list[Fold]) -> Scored:
        self._budget -= self._cost(recipe, folds)
        return Scored.join([fold.score(recipe, self._own, self._threads) for fold in folds])

    def _cost(self, recipe: Recipe, folds: list[Fold]) -> float:
        return sum(_work(fold.past, recipe) for fold in folds if not fold.has_tried(recipe))

    def _note(self, round_: int, change: str, quality: Quality | None, *, kept: bool) -> None:
        if quality:
            self.trials.append(Trial(round=round_, change=change, quality=quality, kept=kept))


def _described(settings: dict[str, Any]) -> str:
    def shown(value: Any) -> str:
        return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)

    return ", ".join(f"{name} {shown(value)}" for name, value in settings.items())
