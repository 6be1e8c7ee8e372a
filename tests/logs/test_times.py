from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from logs.reading import read, refusal, schema_of, scored, seconds

from freshctr.errors import InputError
from freshctr.logs import Schema, time_value
from freshctr.logs.schema import sample
from freshctr.logs.sources import text
from freshctr.logs.values.times import to_times

MOMENTS = [datetime(2025, 3, 14, 15, tzinfo=UTC), datetime(2025, 3, 2, 9, tzinfo=UTC)]
UNIX = [int(moment.timestamp()) for moment in MOMENTS]
DAYS = seconds("2025-03-14", "2025-03-02")


def table(times):
    return {"click": [n % 2 for n in range(len(times))], "when": times}


def times(column, **settings):
    return read(table(column), time="when", **settings)["@time"]


def written(pattern, zone=UTC):
    return [moment.astimezone(zone).strftime(pattern) for moment in MOMENTS]


@pytest.mark.parametrize(
    "column",
    [
        *map(written, ["%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ"]),
        *map(written, ["%Y-%m-%d %H:%M:%S UTC", "%y%m%d%H", "%Y%m%d%H%M%S", "%Y/%m/%d %H:%M"]),
        *map(written, ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%d %b %Y %H:%M"]),
        written("%Y-%m-%dT%H:%M:%S%z", ZoneInfo("Asia/Kolkata")),
        written("%a, %d %b %Y %H:%M:%S %z", ZoneInfo("America/New_York")),
        ["2025-03-14T16:00:00+01:00", "2025-03-02 09:00:00"],
        *([time * 10**digits for time in UNIX] for digits in (0, 3, 6, 9)),
        [str(time * 10**9) for time in UNIX],
        [time + 0.75 for time in UNIX],
        [25031415, 25030209],
        MOMENTS,
        pd.Series(MOMENTS).dt.tz_convert("America/New_York"),
        np.array(UNIX, "datetime64[s]").astype("datetime64[ns]"),
    ],
)
def test_moments(column):
    assert times(column) == UNIX


@pytest.mark.parametrize(
    "column",
    [
        *map(written, ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y", "%B %d, %Y"]),
        [20250314, 20250302],
        [date(2025, 3, 14), date(2025, 3, 2)],
        pa.array([date(2025, 3, 14), date(2025, 3, 2)]),
    ],
)
def test_dates_stay_their_day_in_any_zone(column):
    assert times(column) == times(column, timezone="America/Los_Angeles") == DAYS


def test_day_numbers():
    assert times([3, 0]) == [3 * 86_400, 0]
    assert schema_of(table([3, 0]), time="when").clock == "counter"


@pytest.mark.parametrize(
    ("column", "time_format", "expected"),
    [
        (["01/02/2025", "03/02/2025"], "day-first", ["2025-02-01", "2025-02-03"]),
        (["01/02/2025", "03/02/2025"], "month-first", ["2025-01-02", "2025-03-02"]),
        ([20110305, 20110306], "%Y%m%d", ["2011-03-05", "2011-03-06"]),
        ([45730.5, 45731], "excel", ["2025-03-14 12:00", "2025-03-15"]),
    ],
)
def test_ambiguous_times_need_a_format(column, time_format, expected):
    assert "--time-format" in refusal(table(column), time="when")
    assert times(column, time_format=time_format) == seconds(*expected)


def test_a_later_row_settles_the_order_of_day_and_month(save, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 10)
    monkeypatch.setattr(text, "BLOCK_BYTES", 100)
    path = save("click,date\n" + "0,01/02/2025\n" * 50 + "1,13/02/2025\n")
    assert read(path)["@time"][-2:] == seconds("2025-02-01", "2025-02-13")


def test_scoring_reads_dates_saved_another_way_unless_they_are_ambiguous():
    schema = schema_of(table(written("%Y-%m-%d")), time="when")
    assert scored({"when": written("%m/%d/%Y")}, schema)["@time"] == DAYS
    with pytest.raises(InputError, match="--time-format"):
        scored({"when": ["01/02/2025"]}, schema)


@pytest.mark.parametrize("odd", ["", "2025-02-30", "soon", "12"])
def test_a_bad_time_is_refused_with_its_row(odd):
    column = ["2025-03-01", "2025-03-02", odd, "2025-03-03"]
    assert "row 3, column 'when'" in refusal(table(column), time="when")


def test_zones_agree_with_zoneinfo_across_clock_changes():
    unix = np.random.default_rng(0).integers(1_700_000_000, 1_750_000_000, 500)
    for zone in ("Europe/Paris", "Australia/Lord_Howe"):
        schema = Schema(columns=(), clock="calendar", timezone=zone)
        moments = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in unix]
        expected = [moment.replace(tzinfo=UTC).timestamp() for moment in moments]
        for column in (unix, [moment.isoformat() for moment in moments]):
            assert to_times(pa.array(column), schema).tolist() == expected
            assert [time_value(value, schema) for value in column] == expected


@pytest.mark.parametrize("day", ["12000-01-01", "-0100-01-01"])
def test_a_pandas_moment_beyond_the_years_that_python_has_is_refused(day):
    with pytest.raises(InputError, match="is not a time"):
        time_value(pd.Timestamp(np.datetime64(day, "s")), Schema(columns=(), clock="calendar"))


def test_unknown_zone_or_format_is_refused():
    assert "no time zone 'Mars'" in refusal(table(UNIX), time="when", timezone="Mars")
    assert "day-first" in refusal(table(UNIX), time="when", time_format="dd/mm/yyyy")


def test_a_time_column_is_found_by_name_and_content():
    assert schema_of({"click": [0, 1], "ts": UNIX}).time == "ts"
    assert schema_of({"click": [0, 1], "hour": [3, 23], "day": [0, 6]}).clock == "none"


def test_unix_times_that_a_spreadsheet_rounded_are_refused():
    assert "row 2, column 'when': '1.74107E+12' is a time that a spreadsheet rounded" in refusal(
        table(["1741064400000", "1.74107E+12"]), time="when"
    )
    assert times(["1.7410644E+12"]) == [1741064400]
