"""The periods of some rows, as people write them."""

from freshctr.recency import period_label
from freshctr.training.rows import Rows
from freshctr.training.staging import SLICES


def name_period(rows: Rows, period: int) -> str:
    """A period of some rows as people write it."""
    if rows.unit is None:
        return f"part {period + 1} of {SLICES}"
    return period_label(period, rows.unit, calendar=rows.schema.clock == "calendar")
