from itertools import combinations

import matplotlib.style
import numpy as np
import pytest

from freshctr.reports import (
    Axis,
    Bars,
    Estimate,
    Frontier,
    Histogram,
    Lines,
    Point,
    Reliability,
    format_bytes,
    non_dominated,
)
from freshctr.reports.canvas import STYLE, Canvas
from freshctr.reports.drawing import draw, picture

X, Y = Axis("Memory", format_bytes, log=True), Axis("AUC", ".4f")


def drawn(chart, width=820):
    with matplotlib.style.context(["default", STYLE]):
        return draw(chart, Canvas(width))


def labels(canvas):
    return {text.get_text(): text.get_window_extent() for text in canvas.axes.texts}


@pytest.mark.parametrize(("width", "fewest"), [(820, 30), (360, 15)])
def test_labels_cover_no_point_and_no_other_label(width, fewest):
    random = np.random.default_rng(0)
    spots = np.c_[10 ** random.normal(7, 1, 30), random.normal(0.7, 0.01, 30)]
    points = [Point(f"model {index}", *spot) for index, spot in enumerate(spots)]
    canvas = drawn(Frontier("", X, Y, points), width)
    boxes = labels(canvas)
    assert len(boxes) >= fewest
    assert {points[at].label for at in non_dominated(spots[:, 1], spots[:, 0])} <= set(boxes)
    assert not any(one.overlaps(other) for one, other in combinations(boxes.values(), 2))
    for box in boxes.values():
        assert not box.padded(4).count_contains(canvas.axes.transData.transform(spots))
        assert canvas.axes.bbox.count_contains(box.corners()) == 4


def test_a_frontier_of_losses_runs_through_the_lowest():
    points = [Point("a", 1, 0.5), Point("b", 2, 0.6), Point("c", 3, 0.4), Point("failed", 1, None)]
    canvas = drawn(Frontier("", X, Y, [*points, Point("twin", 2, 0.6)], higher_is_better=False))
    assert canvas.axes.lines[0].get_xydata().tolist() == [[1, 0.5], [3, 0.4]]
    details = {spot.heading: dict(spot.details) for spot in canvas.hotspots}
    best = {name: shown["Non-dominated"] for name, shown in details.items()}
    assert best == {"a": "yes", "b": "no", "c": "yes", "twin": "no"}
    assert details["b"]["Also here"] == "twin"
    over_c = next(spot.box for spot in canvas.hotspots if spot.heading == "c")
    assert over_c.contains(*canvas.axes.transData.transform((3, 0.4)) / canvas.figure.bbox.size)


def test_lines_share_their_days_and_leave_gaps():
    days = [f"2024-03-{day:02}" for day in range(1, 31)]
    series = {"_all": dict.fromkeys(days, 0.7) | {days[1]: None}, "late": {days[5]: Estimate(0.6)}}
    canvas = drawn(Lines("", Axis("Day"), Y, series), 360)
    every, late = canvas.axes.lines
    assert np.isnan(every.get_ydata()).nonzero()[0].tolist() == [1]
    assert late.get_xydata().tolist() == [[5, 0.6]]
    assert canvas.hotspots[5][1:] == (days[5], [("_all", "0.7000"), ("late", "0.6000")])
    assert [text.get_text() for text in canvas.figure.legends[0].texts] == ["_all", "late"]
    ticks = [text.get_window_extent() for text in canvas.axes.get_xticklabels()]
    assert not any(one.overlaps(other) for one, other in combinations(ticks, 2))


def test_several_distributions_each_enclose_an_area_of_one():
    series = {"gap": [(0, 0.1, 30), (0.1, 0.2, 5), (0.5, 0.6, 10)], "wide": [(0, 0.5, 7)]}
    lines = drawn(Histogram("", Axis("p"), series)).axes.lines
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]
    assert areas == pytest.approx([1, 1])


def test_long_names_stay_inside_a_phones_chart():
    names = [f"{'very_long_' * 30}{end}" for end in "ab"]
    canvas = drawn(Bars("", Axis("x"), dict.fromkeys(names, 1)), 360)
    ticks = canvas.axes.get_yticklabels()
    assert [tick.get_text()[-1] for tick in ticks] == ["a", "b"]
    assert min(tick.get_window_extent().x0 for tick in ticks) >= 0
    assert canvas.axes.bbox.width > 180


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("chart", "hotspots"),
    [
        (Frontier("", X, Y, []), 0),
        (Frontier("", X, Y, [Point("free", 0, 0.5), Point("dear", 1e9, 0.6)]), 2),
        (Lines("", X, Y, {}), 0),
        (Lines("", X, Y, {"unknown": {1: None}}), 1),
        (Bars("", X, {}), 0),
        (Bars("", Y, {"unknown": None}), 1),
        (Histogram("", Y, {"constant": [(0.2, 0.2, 9)]}), 1),
        (Histogram("", Y, {"empty": [], "constant": [(0.2, 0.2, 9)]}), 1),
        (Reliability("", {"zero": [(0, 0)], "empty": []}), 1),
    ],
)
def test_a_chart_with_little_or_nothing_to_show_is_drawn(chart, hotspots):
    spots = picture(chart, "svg").hotspots
    assert len(spots) == hotspots
    assert all(0 <= side <= 1 for spot in spots for side in spot.box.extents)
