"""The charts of a study's report."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from statistics import fmean

from freshctr.reports import (
    Axis,
    Bars,
    Block,
    Column,
    Frontier,
    Histogram,
    Lines,
    Point,
    Reliability,
    Table,
    non_dominated,
)
from freshctr.reports.evaluation import AUC, AUC_CHANGE, LOG_LOSS
from freshctr.reports.values import in_line
from freshctr.workflows.study.answers import memory_measure
from freshctr.workflows.study.results import PlannedTable, Results
from freshctr.workflows.study.spec import Figure
from freshctr.workflows.study.summary import Outcome, change, outcomes
from freshctr.workflows.study.tables import COSTS, by_period, cost_of, shown_name

_FIRST_SEED = "The first seed, on the test rows."


def frontiers(results: Results, rows: Sequence[Outcome]) -> Iterator[Block]:
    """Accuracy against memory and against latency, and the rows that nothing beats on all three."""
    memory, timing = memory_measure(results), results.study.timing
    latency = f"p95 for {timing.batch_size:,} encoded rows"
    caption = "Filled points are non-dominated: no other is both cheaper and more accurate."
    for title, measure, name in (
        ("memory", memory, COSTS[memory][0].name),
        ("latency", "p95", latency),
    ):
        points = [_point(outcome, measure) for outcome in rows]
        cost, quality = Axis(name, COSTS[measure][0].format, log=True), Axis("Test AUC", AUC.format)
        yield Frontier(f"Accuracy against {title}", cost, quality, points, caption=caption)
    costs = [[cost_of(outcome, measure) for outcome in rows] for measure in (memory, "p95")]
    shown = dict.fromkeys((memory, "memory", "p95", "rows_per_second"))
    cells = [
        [shown_name(rows[at]), rows[at].auc, *(cost_of(rows[at], measure) for measure in shown)]
        for at in non_dominated([outcome.auc for outcome in rows], *costs)
    ]
    yield Table(
        "The non-dominated set",
        [Column("Model"), AUC, *(COSTS[measure][0] for measure in shown)],
        cells,
        caption="No other model is at least as good on test AUC, memory and p95 at once.",
    )


def _point(outcome: Outcome, measure: str) -> Point:
    details = {
        "AUC interval": " to ".join(in_line(end, AUC.format) for end in outcome.auc.interval or ()),
        LOG_LOSS.name: in_line(outcome.mean(attrgetter("test.log_loss")), LOG_LOSS.format),
    }
    for other in ("embedding_memory", "memory", "p95", "rows_per_second"):
        if other != measure:
            details[COSTS[other][0].name] = in_line(cost_of(outcome, other), COSTS[other][0].format)
    details["Runtime"] = outcome.cost.runtime if outcome.cost else ""
    labels = outcome.row.labels
    group = "Ours" if outcome.row.origin == "ours" else labels[0] if len(labels) > 1 else ""
    return Point(outcome.name, cost_of(outcome, measure) or 0, outcome.auc.value, group, details)


def table_figure(results: Results, table: PlannedTable, kind: Figure, title: str) -> Block:
    """A chart of a table's rows."""
    every = outcomes(results, table)
    rows = {shown_name(outcome): outcome for outcome in every if outcome.runs}
    firsts = {name: outcome.measured[0] for name, outcome in rows.items()}
    period = Axis((results.data.unit or "part").capitalize())
    names = results.data.periods
    match kind:
        case "weights":
            schemes = {o.runs[0].config["recency"]: o.measured[0].weights for o in rows.values()}
            weights = {s: {names[p]: w for p, w in line.items()} for s, line in schemes.items()}
            return Lines(title, period, Axis("Weight of a row's loss", ".4f"), weights)
        case "changes":
            bars = {
                name: change(results, (outcome, every[outcome.row.baseline])).auc
                for name, outcome in rows.items()
                if outcome.row.baseline is not None
            }
            return Bars(title, Axis(AUC_CHANGE.name, AUC_CHANGE.format), bars)
        case "curves":
            curves = {name: _curve(outcome) for name, outcome in rows.items()}
            loss = Axis("Validation log loss", LOG_LOSS.format)
            return Lines(title, Axis("Rows learned", ","), loss, curves)
        case "scores":
            bins = {n: [(b.low, b.high, b.rows) for b in m.histogram] for n, m in firsts.items()}
            return Histogram(title, Axis("Probability", ".2%"), bins, caption=_FIRST_SEED)
        case "reliability":
            rates = {
                name: [(each.mean_prediction, each.click_rate) for each in measured.reliability]
                for name, measured in firsts.items()
            }
            return Reliability(title, rates, caption=_FIRST_SEED)
    aucs = {n: {names[p]: auc for p, auc in by_period(o, "auc").items()} for n, o in rows.items()}
    return Lines(title, period, Axis(AUC.name, AUC.format), aucs)


def _curve(outcome: Outcome) -> dict[float, float]:
    """The mean over the seeds, as far as they all went."""
    checks = zip(*(measured.curve for measured in outcome.measured), strict=False)
    return {marks[0].rows: fmean(mark.log_loss for mark in marks) for marks in checks}
