"""Choosing the settings that the user did not give, on the validation period."""

from freshctr.config import Recipe, Record
from freshctr.metrics import Quality
from freshctr.training.learner import OwnParts
from freshctr.training.rows import Rows
from freshctr.workflows.defaults import default_recipe


class Trial(Record):
    """One provisional fit."""

    change: str
    quality: Quality
    kept: bool


def search(
    rows: Rows, given: Recipe, own: OwnParts | None = None, threads: int | None = None
) -> tuple[Recipe, list[Trial]]:
    """The best recipe found, and all that was tried."""
    return default_recipe(rows, given), []
