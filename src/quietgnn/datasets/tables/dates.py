"""Dates and times: how they are spelt, and the features that they give."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.cells import Cells, distinct, is_text, sample, share
from quietgnn.datasets.tables.days import DAY, Days, DayStyle, parse, read_days
from quietgnn.datasets.tables.numbers import known
from quietgnn.datasets.tables.sheet import Sheet

CYCLES = {"time of year": 365.2425 * DAY, "weekday": 7 * DAY, "time of day": DAY}
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)\pL*,? )?"
_LOOKS = (
    rf"^{_WEEKDAY}"
    r"(\d{1,4}[-/. ](\d{1,2}|\pL{3,9})[-/. ]\d{1,4}|\d{4}-\d\d$|\pL{3,9} (\d{1,2}, )?\d{4})"
    r"(,? \d|T\d|$)"
)
_DAY_AND_CLOCK = (
    rf"^{_WEEKDAY}(?P<day>.*?)"
    r"(?:(?:,? +|T)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))? ?(?P<half>(?i:[ap]m))? ?(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?(?: UTC)?)?$"
)
_DATE_NAME = r"(?i:(^|[\W_])(date|born|since|joined|created)([\W_]|$)|_(at|on)$)|[a-z]Date$"
_SERIAL_DAYS = 10_000, 60_000
"""A spreadsheet's numbers for the days from 1927 to 2064."""
_OLD_FIRST_YEAR = 1969


class Dates(NamedTuple):
    seconds: np.ndarray
    """Since 1970 in UTC, and NaN where there is no date."""
    style: DayStyle
    """The given style, with what the column has settled."""
    doubt: str | None = None
    """Why the dates could be read in two ways, and what to write, if nothing settles it."""
    unread: Cells = ()
    """The cells that are neither blank nor dates."""

    def refuse_doubt(self, sheet: Sheet, column: int) -> None:
        if self.doubt:
            raise sheet.error(0, f"in '{sheet.columns[column]}', {self.doubt}")


def looks_like_dates(cells: Cells) -> bool:
    if is_text(cells):
        return share(known(sample(cells)).drop_null(), _LOOKS) > 0.5
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def look_like_serials(name: str, values: np.ndarray) -> bool:
    """Whether they are what a spreadsheet saves of dates that have lost their format."""
    first, last = _SERIAL_DAYS
    return bool(re.search(_DATE_NAME, name) and ((first <= values) & (values <= last)).all())


def read_later_dates(cells: Cells, given: DayStyle, saved: Mapping[str, Any]) -> Dates:
    """Read a column in its `saved` style, unless the user has `given` another.

    A style without a first year was saved by the old rules, which kept only whole seconds.
    """
    is_old = "first_year" not in saved
    style = DayStyle(
        saved.get("day_first") if given.day_first is None else given.day_first,
        saved.get("year_first", False) if given.year_first is None else given.year_first,
        saved.get("first_year", _OLD_FIRST_YEAR),
    )
    dates = read_dates(cells, style)
    return dates._replace(seconds=np.floor(dates.seconds)) if is_old else dates


def read_dates(cells: Cells, style: DayStyle) -> Dates:
    """`style` is for what the column itself does not settle."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        times = pc.cast(cells, pa.timestamp("us", getattr(cells.type, "tz", None)), safe=False)
        return Dates(np.asarray(pc.cast(times, pa.int64()).to_numpy(), float) / 1e6, style)
    cells = known(cells)
    values, numbers = distinct(cells.fill_null(""))
    seconds = parse(values.to_pandas(), ["ISO8601"])
    others = np.flatnonzero(np.isnan(seconds))
    days = _read_other_spellings(values.take(others), style)
    seconds[others] = days.seconds
    seconds = seconds[numbers]
    return Dates(seconds, days.style, days.doubt, cells.filter(np.isnan(seconds)).drop_null())


def _read_other_spellings(values: pa.Array, style: DayStyle) -> Days:
    """Each is a day, and perhaps a time of day. The days are few, and are read once each."""
    parts = pc.extract_regex(values, _DAY_AND_CLOCK)

    def text(name: str) -> pa.Array:
        return pc.struct_field(parts, name).fill_null("")

    def number(name: str) -> np.ndarray:
        digits = pc.utf8_lpad(pc.replace_substring(text(name), ",", "."), 1, "0")
        return np.asarray(pc.cast(digits, pa.float64()))

    spellings, numbers = distinct(text("day"))
    days = read_days(spellings.to_pandas(), style)
    half = pc.utf8_lower(text("half"))
    hours = np.where(pc.equal(half, ""), number("hour"), number("hour") % 12)
    hours += 12 * np.asarray(pc.equal(half, "pm"))
    zone_minutes = 60 * number("zone_hour") + number("zone_minute")
    minutes = number("minute") + np.where(pc.equal(text("sign"), "-"), zone_minutes, -zone_minutes)
    clock = 3600 * hours + 60 * minutes + number("second")
    return days._replace(seconds=days.seconds[numbers] + clock)


def cycles_in(seconds: np.ndarray) -> list[str]:
    """Return the names of the cycles in which the times differ."""
    days = seconds // DAY
    phases = pd.to_datetime(days, unit="D").day_of_year, days % 7, seconds % DAY
    return [name for name, phase in zip(CYCLES, phases, strict=True) if phase.min() < phase.max()]


def cycle_features(seconds: np.ndarray, cycles: list[str]) -> np.ndarray:
    """[rows, 2 * cycles]: a sine and a cosine for each, and zeros where there is no date."""
    angles = 2 * np.pi * seconds[:, None] / np.array([CYCLES[name] for name in cycles])
    return np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)])).astype(np.float32)
