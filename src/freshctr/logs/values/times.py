"""Times, as whole seconds since 1970 on the wall clock of the log's time zone."""

import math
import re
import time
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache
from itertools import product
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from freshctr.errors import InputError
from freshctr.logs.schema.roles import Schema
from freshctr.logs.values.arrays import SPACES, count_matches, decode, map_distinct, show, simplify
from freshctr.logs.values.ids import is_missing
from freshctr.logs.values.numbers import number_value

DAY = 86_400
EPOCH = datetime(1970, 1, 1)
SPREADSHEET_DAYS_BEFORE_EPOCH = 25_569
MAX_DAY_NUMBER = 30_000
UNIX_FROM = 10**8
"""1973. A smaller number is not taken for a Unix time unasked: it may be `YYMMDDHH`."""
CLOCK_STEP = 900
"""Clocks change only on a quarter hour."""

_EARLIEST, _LATEST = -62_135_510_400, 253_402_128_000  # the years 1 and 9999
_UNIX_UNITS = ((10**17, 10**9), (10**14, 10**6), (10**11, 10**3), (0, 1))  # (from, per second)
_ROUNDED = re.compile(r"[0-9][.,][0-9]{1,5}E\+(?:09|1[0-9])")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_PUNCTUATION, _OFFSET = re.compile("[-/.,:]"), re.compile(" [-+][0-9:]+$")
_CLOCKS = (" %H:%M:%S", "", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S %z")
_CLEAR_DATES = (
    "%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y",
    "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y", "%Y.%m.%d", "%Y-%m",
)  # fmt: skip
NAMED_FORMATS = {
    "day-first": ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y"),
    "month-first": ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y"),
}
"""Dates that can be read two ways. Each may be followed by a time of day."""
NUMBER_FORMATS = ("unix", "days", "excel")


@lru_cache
def time_zone(name: str) -> tzinfo:
    """The zone with an IANA name."""
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InputError(f"There is no time zone {name!r}; name one like Europe/Paris.") from None


def wall_clock_now(schema: Schema) -> int:
    """The present moment, as a time in this log."""
    return _on_wall_clock(int(time.time()), schema.timezone)


def time_value(value: Any, schema: Schema) -> int:
    """One time. Text without an offset is taken to be on the zone's wall clock already."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]").item()
    if isinstance(value, bytes):
        value = decode(value)
    if is_missing(value) or (isinstance(value, str) and not value.strip(SPACES)):
        raise InputError("the time is blank")
    if isinstance(value, str) and _ROUNDED.fullmatch(value):
        raise InputError(f"{show(value)} is a time that a spreadsheet rounded; save all its digits")
    try:
        seconds = _read(value, schema)
    except ValueError, OverflowError, OSError:
        seconds = None
    if seconds is None or not _EARLIEST <= seconds <= _LATEST:
        written = f" written as {schema.time_format}" if schema.time_format else ""
        what = "a day number" if schema.clock == "counter" else f"a time{written}"
        raise InputError(f"{show(value)} is not {what}; --time-format says how times are written")
    return seconds


def _read(value: Any, schema: Schema) -> int | None:
    if isinstance(value, date) and schema.clock != "counter":
        return moment_seconds(value, schema.timezone)
    if isinstance(value, bool):
        return None
    text = str(value).strip(SPACES)
    pattern = schema.time_format or ""
    if "%" in pattern and (moment := parse_pattern(text.removesuffix(".0"), pattern)):
        return moment_seconds(moment, schema.timezone)
    if (number := as_number(text)) is not None:
        return _number_seconds(number, schema)
    moment = None if schema.clock == "counter" else parse_date(text, pattern)
    return None if moment is None else moment_seconds(moment, schema.timezone)


def as_number(text: str) -> float | None:
    """The number that a time is written as, if it is one. Integers keep every digit."""
    if text.isascii() and text.isdigit():
        return int(text[:40])
    try:
        number = number_value(text)
    except InputError:
        return None
    return None if math.isnan(number) or text.isalpha() else number


def _number_seconds(number: float, schema: Schema) -> int | None:
    if schema.clock == "counter":
        return round(number * DAY) if abs(number) < UNIX_FROM else None
    if schema.time_format == "excel" and number < UNIX_FROM:
        return round((number - SPREADSHEET_DAYS_BEFORE_EPOCH) * DAY)
    # Zero is the stray 1970 of a time never set. A number that fails a pattern is no Unix time.
    if number < UNIX_FROM and number != 0 and schema.time_format != "unix":
        return None
    if len(str(int(number))) in _lengths(schema.time_format or ""):
        return None
    per_second = next(unit for least, unit in _UNIX_UNITS if abs(number) >= least)
    return _on_wall_clock(int(number // per_second), schema.timezone)


@lru_cache
def _lengths(pattern: str) -> range:
    """How long a time may be in a pattern that writes only digits. `%f` takes one to six."""
    example = datetime(2020, 10, 10).strftime(pattern)
    if "%" not in pattern or not example.isdigit():
        return range(0)
    return range(len(example) - 5 * ("%f" in pattern), len(example) + 1)


def parse_pattern(text: str, pattern: str) -> datetime | None:
    """The moment that `text` names in a `strptime` pattern, if it fits."""
    if _lengths(pattern) and len(text) not in _lengths(pattern):
        return None
    try:
        return datetime.strptime(text, pattern)
    except ValueError:
        return None


def parse_date(text: str, named_format: str = "") -> datetime | None:
    """The moment in ISO 8601, in another form that has one reading, or in a named format."""
    try:
        return datetime.fromisoformat(text.replace(" UTC", "Z"))
    except ValueError:
        if len(text) > 40 or not any(map(str.isdigit, text)):
            return None
    text = text.replace("T", " ", 1) if text[:1].isdigit() and ":" in text else text
    patterns = _patterns(named_format if named_format in NAMED_FORMATS else "")
    fitting = patterns.get(_outline(_OFFSET.sub(" Z", text)), ())
    return next(filter(None, (parse_pattern(text, pattern) for pattern in fitting)), None)


def _outline(text: str) -> tuple[str | int, ...]:
    """A date's punctuation and count of words, which rule out most patterns for little cost."""
    return *_PUNCTUATION.findall(text), len(text.split())


@lru_cache
def _patterns(named_format: str) -> dict[tuple, list[str]]:
    by_outline: dict[tuple, list[str]] = {}
    for day, clock in product((*NAMED_FORMATS.get(named_format, ()), *_CLEAR_DATES), _CLOCKS):
        by_outline.setdefault(_outline(day + clock), []).append(day + clock)
    return by_outline


def moment_seconds(moment: date, zone: str) -> int:
    """A date or a moment on a zone's wall clock. One without an offset is there already."""
    seconds = 0
    if isinstance(moment, datetime):
        moment = moment.astimezone(time_zone(zone)) if moment.tzinfo else moment
        seconds = (moment.hour * 60 + moment.minute) * 60 + moment.second
    # By its parts, since arithmetic on pandas' kind of moment is slow.
    return (date(moment.year, moment.month, moment.day) - EPOCH.date()).days * DAY + seconds


def _on_wall_clock(unix: int, zone: str) -> int:
    return unix if zone == "UTC" else moment_seconds(datetime.fromtimestamp(unix, UTC), zone)


def to_times(array: pa.Array, schema: Schema) -> np.ndarray:
    """A column of times as int64."""
    array = simplify(array)
    if len(array) and not array.null_count and schema.clock != "counter":
        seconds = _times_by_kernel(array, schema)
        if seconds is not None:
            return seconds
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.string())  # Python's datetime cannot hold every timestamp
    return map_distinct(array, lambda value: time_value(value, schema), pa.int64()).to_numpy()


def _times_by_kernel(array: pa.Array, schema: Schema) -> np.ndarray | None:
    """Timestamps, ISO text and Unix times in one unit, without a Python call for each value."""
    if not pa.types.is_timestamp(array.type) and schema.time_format not in (None, "unix"):
        return None
    if isinstance(array, pa.StringArray):
        array = _cast_text(array)
    if pa.types.is_timestamp(array.type):
        seconds = array.view(pa.int64()).to_numpy() // _TICKS_PER_SECOND[array.type.unit]
        is_utc = array.type.tz is not None
    elif array.type in (pa.int64(), pa.int32(), pa.float64()):
        numbers = array.to_numpy()
        low, high = numbers.min(), numbers.max()
        if not UNIX_FROM <= low <= high < 2**63:
            return None
        least, per_second = next(unit for unit in _UNIX_UNITS if high >= unit[0])
        if low < least:
            return None
        seconds, is_utc = (numbers // per_second).astype(np.int64), True
    else:
        return None
    if seconds.min() < _EARLIEST or seconds.max() > _LATEST:
        return None
    return _shift_to_zone(seconds, schema.timezone) if is_utc else seconds


def _cast_text(text: pa.Array) -> pa.Array:
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.int64(), pa.float64()):
        try:
            pc.cast(text[:1], kind)  # a cast that fails is slow, so try one value first
            if kind == pa.float64() and count_matches(text, _ROUNDED.pattern):
                break
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    return text


def _shift_to_zone(unix: np.ndarray, zone: str) -> np.ndarray:
    if zone == "UTC":
        return unix
    quarters, index = np.unique(unix // CLOCK_STEP * CLOCK_STEP, return_inverse=True)
    shifts = [_on_wall_clock(quarter, zone) - quarter for quarter in quarters.tolist()]
    return unix + np.array(shifts)[index]
