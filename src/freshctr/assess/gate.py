"""Whether a candidate may replace a baseline."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field

from freshctr.config import Record
from freshctr.metrics import Difference, Quality
from freshctr.metrics.bootstrap import FEWEST_ROWS, Interval


def _check_range(bounds: Interval) -> Interval:
    if not 0 <= bounds[0] < bounds[1]:
        raise ValueError("give the lower bound and then the higher, such as 0.9 and 1.1")
    return bounds


class Verdict(Record):
    """A gate's answer."""

    passed: bool
    reasons: tuple[str, ...] = ()
    """A sentence for each check that failed."""

    def failing(self, reason: str) -> Self:
        """This verdict with one more failed check."""
        return self.replace(passed=False, reasons=(*self.reasons, reason))


class Gate(Record):
    """How much worse than the baseline a candidate may be."""

    tolerance: Annotated[float, Field(ge=0)] = 0.001
    """The rise in log loss that is allowed, as a share of the baseline's."""
    calibration: Annotated[Interval, AfterValidator(_check_range)] = (0.9, 1.1)
    """The range in which mean prediction over click rate must lie."""

    def judge(self, candidate: Quality, baseline: Quality, difference: Difference) -> Verdict:
        """Fail what is beyond both a limit and noise, and what has too few rows to tell."""
        verdict = Verdict(passed=True)
        if difference.log_loss_interval is None or candidate.calibration_interval is None:
            return verdict.failing(
                f"There are too few rows to judge: {candidate.clicks:,} of {candidate.rows:,} are "
                f"clicks, and it takes at least {FEWEST_ROWS} clicks and {FEWEST_ROWS} non-clicks."
            )
        rise = difference.log_loss / baseline.log_loss
        if rise > self.tolerance and difference.log_loss_interval[0] > 0:
            low, high = (bound / baseline.log_loss for bound in difference.log_loss_interval)
            verdict = verdict.failing(
                f"Log loss is {rise:.2%} worse than the baseline's (95% interval {low:.2%} to "
                f"{high:.2%}), and the tolerance is {100 * self.tolerance:g}%."
            )
        (low, high), (least, most) = candidate.calibration_interval, self.calibration
        if high < least or low > most:
            verdict = verdict.failing(
                f"Calibration is {candidate.calibration:.3f} (95% interval {low:.3f} to "
                f"{high:.3f}), outside {least:g} to {most:g}."
            )
        return verdict
