from datetime import date

import pytest
from logs.reading import opened, read, refusal, scored, seconds, values

from freshctr.config import LogSettings
from freshctr.logs import open_log

DAYS = range(1, 10)
BROKEN = b"PAR1, and an error if it is opened"


def rows(days, hours=(0, 23)):
    lines = (f"1,2025-03-0{day}T{hour:02}:30Z,d{day}\n" for day in days for hour in hours)
    return "click,ts,site\n" + "".join(lines)


def days_read(data, **settings):
    return sorted({int(site[1:]) for site in read(data, **settings)["site"]})


@pytest.mark.parametrize(
    ("limits", "days"),
    [
        ({"since": "2025-03-07"}, [7, 8, 9]),
        ({"until": date(2025, 3, 2)}, [1, 2]),
        ({"since": "2025-03-04", "until": "2025-03-04"}, [4]),
        ({"last": "2d"}, [8, 9]),
        ({"last": "1w"}, [3, 4, 5, 6, 7, 8, 9]),
        ({"last": "2d", "until": "2025-03-05"}, [4, 5]),
    ],
)
def test_the_same_days_however_the_log_is_laid_out(limits, days, save, tmp_path):
    save(rows(reversed(DAYS)), "single/export-2025-03-10.csv")
    for day in DAYS:
        save(rows([day]), f"daily/2025-03-0{day}.csv")
        save(rows([day]), f"next-morning/2025-03-{day + 1:02}.csv")
        only_wanted = f"click,site\n1,d{day}\n" if day in days else BROKEN
        save(only_wanted, f"hive/day=2025-03-0{day}/0.csv")
    for first in (1, 4, 7):
        save(rows(range(first, first + 3)), f"by-start/2025-03-0{first}.csv")
        save(rows(range(first, first + 3)), f"by-end/2025-03-0{first + 2}.csv")
    for folder in tmp_path.iterdir():
        assert days_read(folder, **limits) == days, folder.name


def test_files_far_from_the_window_are_never_opened(save, tmp_path):
    for day in DAYS:
        save(rows([day]) if day >= 7 else BROKEN, f"2025-03-0{day}.csv")
    log, schema = opened(tmp_path, last="2d")
    assert set(values(log.chunks(schema))["site"]) == {"d8", "d9"}
    assert log.size(schema) == 3 * len(rows([1]))


def test_day_numbers(save, tmp_path):
    for day in range(12):
        save(f"click,site\n1,d{day}\n" if day > 8 else BROKEN, f"day_{day}")
    assert days_read(tmp_path, since=9, until=10) == [9, 10]
    assert days_read(tmp_path, last="2d") == [10, 11]
    assert days_read({"click": [1, 0], "n": [4, 5], "site": ["d4", "d5"]}, time="n", since=5) == [5]


def test_moments_hours_and_zones(save):
    path = save(rows([1, 2], range(24)))
    found = read(path, since="2025-03-01T22:30", until="2025-03-02T01:30+01:00")["@time"]
    assert found == seconds("2025-03-01 22:30", "2025-03-01 23:30")
    assert read(path, last="2h")["@time"] == seconds("2025-03-02 22:30", "2025-03-02 23:30")
    assert len(read(path, until="2025-03-01", timezone="Asia/Tokyo")["site"]) == 15


def test_values_outside_the_window_are_not_checked(save):
    path = save(rows([1]).replace("\n1,", "\n?,") + "0,2025-03-02,d2\n")
    assert days_read(path, since="2025-03-02") == [2]


def test_scoring_needs_no_other_use_of_the_time(save):
    path = save(rows([1, 2]))
    schema = opened(path)[1]
    chunks = open_log(path, last="1d").chunks(schema, labelled=False, timed=False)
    assert values(chunks)["site"] == scored(path, schema)["site"][2:]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"since": "2026-01-01"}, "no rows within --since 2026-01-01"),
        ({"since": "03/04/2025"}, "--since cannot be '03/04/2025'"),
        ({"since": "2025-03-02", "until": "2025-03-01"}, "is not before"),
        ({"since": "2025-03-02", "last": "1d"}, "not both"),
        ({"last": "14"}, "not a duration"),
        ({"since": 3}, "whose times are dates"),
        ({"last": "1d", "ignore": "ts"}, "--time"),
    ],
)
def test_limits_that_cannot_be_met_are_refused(limits, message, save):
    assert message in refusal(save(rows([1, 2])), **limits)


def test_yaml_dates_and_numbers_are_settings():
    settings = LogSettings.parse({"since": date(2025, 3, 1), "until": 0})
    assert (settings.since, settings.until) == ("2025-03-01", "0")
