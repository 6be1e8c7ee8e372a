import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from freshctr.errors import InputError
from freshctr.recency import (
    choose_period,
    period_index,
    period_label,
    recency_weights,
    scheme_weights,
    usual_span,
)

DAY = 86_400


def seconds(*stamps):
    return np.array(stamps, "datetime64[s]").astype(np.int64)


def every(step, count, start="2024-03-01"):
    return seconds(start)[0] + step * np.arange(count)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (every(3600, 6), "hour"),
        (every(3600, 48, "2024-03-01T10"), "hour"),
        (every(3600, 72), "day"),
        (every(DAY // 2, 20), "day"),
        (every(DAY, 1), "day"),
        (every(DAY, 2), "day"),
        (every(DAY, 900), "day"),
        (every(7 * DAY, 9), "week"),
        (seconds("2024-01-31", "2024-02-29", "2024-03-31", "2024-07-31"), "month"),
        (every(30 * DAY, 4, "1970-01-01"), "day"),  # months would join days 0 and 30
    ],
)
def test_the_period_follows_the_stamps(times, unit):
    assert choose_period(times) == unit


@pytest.mark.parametrize(
    ("unit", "last", "first_of_next", "labels"),
    [
        ("hour", "2024-02-29T23:59:59", "2024-03-01", ["2024-02-29 23:00", "2024-03-01 00:00"]),
        ("day", "1969-12-31T23:59:59", "1970-01-01", ["1969-12-31", "1970-01-01"]),
        ("week", "2024-03-03T23:59:59", "2024-03-04", ["2024-02-26", "2024-03-04"]),
        ("month", "2023-12-31T23:59:59", "2024-01-01", ["2023-12", "2024-01"]),
    ],
)
def test_periods_change_where_the_calendar_does(unit, last, first_of_next, labels):
    index = period_index(seconds(last, first_of_next), unit)
    assert index[1] == index[0] + 1
    assert [period_label(number, unit) for number in index] == labels


@pytest.mark.parametrize(
    ("stamp", "rows", "is_stray"),
    [
        ("1970-01-01", 1, True),
        ("1970-01-01", 1500, True),
        ("2099-12-31", 1500, True),
        ("2024-05-01", 3, True),
        ("2023-03-04", 3, True),
        ("2024-05-01", 500, False),  # a real day after a pause
        ("2024-03-12", 1, False),
        ("1970-01-01", 8000, False),
    ],
)
def test_strays_are_few_and_far(stamp, rows, is_stray):
    days = every(DAY, 8)
    times = np.append(days, seconds(stamp))
    kept = days if is_stray else times
    assert usual_span(times, [1000] * 8 + [rows]) == (kept.min(), kept.max())


def test_strays_on_both_sides_of_a_single_day():
    times = seconds("2099-01-01", "2024-03-01", "1970-01-01", "1900-01-01")
    assert usual_span(times, [2, 1000, 2, 1]) == (times[1], times[1])
    assert usual_span(times[:1], [5]) == (times[0], times[0])


def test_unscaled_weights_are_the_papers():
    t = np.arange(1, 9)
    expected = {
        "none": np.ones(8),
        "linear": 3 * t / 8,
        "log": (np.log(t) + 1) / (np.log(8) + 1),
        "exp": (np.exp(t) - 1) / (np.exp(8) - 1),
        "anti": (8 - t + 1) / 8,
    }
    for scheme, weights in expected.items():
        actual = scheme_weights(t + 19_000, scheme, alpha=3, scaled=False)
        np.testing.assert_allclose(actual, weights, rtol=1e-12)


def test_a_missing_period_counts():
    np.testing.assert_allclose(scheme_weights([13, 10, 11], "linear", scaled=False), [1, 0.25, 0.5])


def test_a_half_life_halves():
    ages = np.array([0, 1.5, 3]) * DAY
    weights = scheme_weights([9, 9, 9], "half-life:36h", ages=ages, scaled=False)
    np.testing.assert_allclose(weights, [1, 0.5, 0.25])


@pytest.mark.parametrize("scheme", ["none", "linear", "log", "exp", "anti", "half-life:1s"])
@pytest.mark.parametrize("counts", [[5, 1, 70, 2], [5, 1, 0, 0]])
def test_scaled_weights_have_mean_one_over_any_span(scheme, counts):
    periods = np.array([0, 1, 99_999, 100_000])
    weights = scheme_weights(periods, scheme, ages=(100_000 - periods) * DAY, counts=counts)
    assert np.repeat(weights, counts).mean() == pytest.approx(1)


@pytest.mark.parametrize(("scheme", "message"), [("auto", "choose"), ("half-life:3d", "age")])
def test_a_scheme_that_cannot_be_used_is_named(scheme, message):
    with pytest.raises(InputError, match=message):
        scheme_weights([1, 2], scheme)


DATES = ["2024-03-04", "2024-03-01", "2024-03-02"]
STAMPS = np.array(DATES, "datetime64[s]")
COLUMNS = {
    "text": DATES,
    "numpy text": np.array(DATES),
    "iso": [f"{day}T13:30:00Z" for day in DATES],
    "days": STAMPS.astype("datetime64[D]"),
    "nanoseconds": STAMPS.astype("datetime64[ns]"),
    "dates": tuple(map(datetime.date.fromisoformat, DATES)),
    "datetimes": STAMPS.tolist(),
    "pandas": pd.Series(STAMPS, index=[7, 2, 5]),
    "pandas index": pd.DatetimeIndex(STAMPS, tz="UTC"),
    "polars": pl.Series(DATES).str.to_date(),
    "arrow": pa.chunked_array([STAMPS[:1], STAMPS[1:]]),
    "unix": seconds(*DATES),
    "unix milliseconds": seconds(*DATES) * 1000.0,
    "digits": [20240304, 20240301, 20240302],
    "day numbers": [3, 0, 1],
}


@pytest.mark.parametrize("form", COLUMNS)
def test_any_column_of_times_gives_the_same_weights(form):
    np.testing.assert_allclose(recency_weights(COLUMNS[form], scaled=False), [1, 0.25, 0.5])


@pytest.mark.parametrize("scheme", ["linear", "exp", "half-life:2d"])
def test_strays_count_as_oldest_and_flatten_nothing(scheme):
    clean = np.repeat(every(DAY, 8), 50)
    weights = recency_weights(np.append(clean, seconds("1970-01-01", "2099-01-01")), scheme)
    np.testing.assert_allclose(weights, recency_weights(np.append(clean, clean[:2]), scheme))
    assert weights.mean() == pytest.approx(1)


def test_the_period_and_the_zone_can_be_set():
    times = ["2024-03-01T21:00Z", "2024-03-01T23:30Z"]
    np.testing.assert_allclose(recency_weights(times), [0.5, 1.5])
    np.testing.assert_allclose(recency_weights(times, period="day"), [1, 1])
    in_paris = recency_weights(times, period="day", timezone="Europe/Paris")
    np.testing.assert_allclose(in_paris, [2 / 3, 4 / 3])
    assert recency_weights([]).size == 0


@pytest.mark.parametrize(
    ("times", "settings", "message"),
    [
        (["2024-03-01", None], {}, "row 2.*blank"),
        (["soon"], {}, "soon"),
        ("2024-03-01", {}, "column"),
        (DATES, {"period": "year"}, "period"),
        (DATES, {"alpha": -1}, "alpha"),
    ],
)
def test_bad_times_and_settings_are_named(times, settings, message):
    with pytest.raises(InputError, match=message):
        recency_weights(times, **settings)
