"""What a chart says. How it looks is left to `drawing`."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from freshctr.reports.values import Format, Number, estimate


@dataclass(frozen=True)
class Axis:
    """A quantity along one side of a chart. Its `format` serves the details shown on hover."""

    name: str
    format: Format = ""
    log: bool = False


@dataclass(frozen=True)
class Chart:
    """What every chart has."""

    title: str
    _: KW_ONLY
    caption: str = ""


@dataclass(frozen=True)
class Point:
    """One model on a frontier. Points of one `group` share a colour and a marker."""

    label: str
    cost: float
    quality: Number
    group: str = ""
    details: Mapping[str, str] = field(default_factory=dict)
    """More to show on hover."""


@dataclass(frozen=True)
class Frontier(Chart):
    """Quality against cost, with a line through the points that no other beats on both."""

    x: Axis
    y: Axis
    points: Sequence[Point]
    higher_is_better: bool = True
    budget: float | None = None
    """A limit on cost, to mark."""


@dataclass(frozen=True)
class Lines(Chart):
    """Named lines, each a mapping from x to y. An `Estimate` draws a band, and None a gap.

    Text for x, such as dates, is spaced evenly in the order first met.
    """

    x: Axis
    y: Axis
    series: Mapping[str, Mapping[float, Number] | Mapping[str, Number]]
    reference: float | None = None
    """A level of y to mark, such as that of no change."""


@dataclass(frozen=True)
class Bars(Chart):
    """A horizontal bar from zero for each label, first on top. An `Estimate` draws a whisker."""

    x: Axis
    bars: Mapping[str, Number]


@dataclass(frozen=True)
class Histogram(Chart):
    """Named distributions, each a list of (low, high, rows) for bins of equal width."""

    x: Axis
    series: Mapping[str, Sequence[tuple[float, float, float]]]


@dataclass(frozen=True)
class Reliability(Chart):
    """Named models, each a list of (mean prediction, click rate), against the diagonal."""

    series: Mapping[str, Sequence[tuple[float, float]]]


def non_dominated(
    qualities: Sequence[Number], *costs: Sequence[Number], higher_is_better: bool = True
) -> list[int]:
    """The positions that no other equals or beats on every count while beating on one.

    They come cheapest first, by the first of `costs`. One with an unknown figure is left out.
    """
    sign = -1 if higher_is_better else 1
    losses: dict[int, tuple[float, ...]] = {}
    for position, figures in enumerate(zip(*costs, qualities, strict=True)):
        known = [value for value, _ in map(estimate, figures) if value is not None]
        if len(known) == len(figures):
            losses[position] = (*known[:-1], sign * known[-1])
    kept: list[int] = []
    # Whatever dominates a point sorts before it.
    for position in sorted(losses, key=losses.__getitem__):
        if not any(_dominates(losses[other], losses[position]) for other in kept):
            kept.append(position)
    return kept


def _dominates(one: tuple[float, ...], other: tuple[float, ...]) -> bool:
    return one != other and all(a <= b for a, b in zip(one, other, strict=True))
