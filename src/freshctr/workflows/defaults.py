"""The settings that follow from a log's size."""

from freshctr.config import Recipe
from freshctr.training.rows import Rows


def default_recipe(rows: Rows, given: Recipe) -> Recipe:
    """The recipe for some rows, with every setting that the user gave."""
    rules = {"batch_size": 256 if len(rows) < 200_000 else 1024, "hidden": (128, 64)}
    return given.replace(**{k: v for k, v in rules.items() if k not in given.model_fields_set})
