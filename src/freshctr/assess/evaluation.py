"""What an evaluation reports. `model_dump(mode="json")` gives the form that `--json` prints."""

from freshctr.assess.gate import Verdict
from freshctr.config import PeriodUnit, Record
from freshctr.metrics import Difference, GroupedAuc, Quality, ScoreBin


class Figures(Quality):
    """A model's quality on some rows and, in a comparison, the baseline's on the same rows."""

    baseline: Quality | None = None
    difference: Difference | None = None


class Slice(Figures):
    """The figures of one period, or of one value of a column."""

    value: str


class Importance(Record):
    """What a model loses when one column is shuffled."""

    column: str
    difference: Difference
    """The shuffled figures less the intact ones."""


class Evaluation(Figures):
    """A model's figures on a whole log, and on its parts."""

    period: PeriodUnit | None = None
    periods: tuple[Slice, ...] = ()
    """Oldest first."""
    period_note: str | None = None
    """Why there are no periods, where the model's own log had times."""
    auc_slope: float | None = None
    """The change in AUC per period."""
    slices: dict[str, tuple[Slice, ...]]
    """By column, largest first."""
    grouped: GroupedAuc | None = None
    baseline_grouped: GroupedAuc | None = None
    reliability: tuple[ScoreBin, ...]
    histogram: tuple[ScoreBin, ...]
    importance: tuple[Importance, ...] = ()
    """The column that matters most first."""
    verdict: Verdict | None = None
    """The gate's answer, in a comparison."""
