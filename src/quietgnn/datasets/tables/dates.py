"""Dates and times: how they are spelt, and the features that they give."""

import re
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quietgnn.datasets.cells import Cells, distinct, is_text, sample, share
from quietgnn.datasets.tables.numbers import known
from quietgnn.datasets.tables.sheet import Sheet

DAY = 86_400
CYCLES = {"time of year": 365.2425 * DAY, "weekday": 7 * DAY, "time of day": DAY}
_LOOKS = (
    r"^(\d{1,4}[-/. ](\d{1,2}|\pL{3,9})[-/. ]\d{1,4}|\d{4}-\d\d$|\pL{3,9} (\d{1,2}, )?\d{4})"
    r"([ T]\d|$)"
)
_DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %Y", "%B %Y"),
)
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_TRIED = 100
_DATE_NAME = r"(?i:(^|[\W_])(date|born|since|joined|created)([\W_]|$)|_(at|on)$)|[a-z]Date$"
_SERIAL_DAYS = 10_000, 60_000
"""A spreadsheet's numbers for the days from 1927 to 2064."""


class Dates(NamedTuple):
    seconds: np.ndarray
    """Since 1970 in UTC, and NaN where there is no date."""
    day_first: bool | None = None
    """The order that cells such as 31/01/2024 have, if there are any."""
    doubtful: str | None = None
    """A cell such as 01/02/2024, if nothing settles the order."""
    unread: Cells = ()
    """The cells that are neither blank nor dates."""

    def refuse_doubt(self, sheet: Sheet, column: int) -> None:
        if self.doubtful:
            raise sheet.error(
                0,
                f"in '{sheet.columns[column]}', either the day or the month of {self.doubtful} "
                "could be first. Write dates as 2024-01-31, or in a meta.yaml day_first: true or "
                "false.",
            )


def looks_like_dates(cells: Cells) -> bool:
    if is_text(cells):
        return share(known(sample(cells)).drop_null(), _LOOKS) > 0.5
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def look_like_serials(name: str, values: np.ndarray) -> bool:
    """Whether they are what a spreadsheet saves of dates that have lost their format."""
    first, last = _SERIAL_DAYS
    return bool(re.search(_DATE_NAME, name) and ((first <= values) & (values <= last)).all())


def read_dates(cells: Cells, day_first: bool | None) -> Dates:
    """`day_first` is for where the column itself does not settle the order."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        times = pc.cast(cells, pa.timestamp("s", getattr(cells.type, "tz", None)), safe=False)
        return Dates(np.asarray(pc.cast(times, pa.int64()).to_numpy(), float))
    values, numbers = distinct(known(cells).fill_null(""))
    spelt = values.to_pandas()
    common = _parse(spelt, ["ISO8601", *_with_times(_DAYS)], np.full(len(spelt), np.nan))
    days, months = (_parse(spelt, _with_times(own), common) for own in (_DAY_FIRST, _MONTH_FIRST))
    lead, doubtful = int(np.isnan(months).sum() - np.isnan(days).sum()), None
    if lead:
        day_first = lead > 0
    elif day_first is None and len(differing := np.flatnonzero(abs(days - months) > 0)):
        doubtful = spelt[differing[0]]
    seconds = (days if day_first else months)[numbers]
    unread = known(cells).filter(np.isnan(seconds)).drop_null()
    return Dates(seconds, day_first, doubtful, unread)


def _with_times(days: tuple[str, ...]) -> list[str]:
    return [day + time for time, day in product(_TIMES, days)]


def _parse(spelt: pd.Series, formats: list[str], seconds: np.ndarray) -> np.ndarray:
    """`seconds`, with the gaps filled that these formats fit."""
    seconds = seconds.copy()
    for form in formats:
        if not len(left := np.flatnonzero(np.isnan(seconds) & (spelt != ""))):
            break
        if not np.isnan(_seconds(spelt.iloc[left[:: 1 + len(left) // _TRIED]], form)).all():
            seconds[left] = _seconds(spelt.iloc[left], form)
    return seconds


def _seconds(spelt: pd.Series, form: str) -> np.ndarray:
    # pandas would read "now" and "today" from the clock.
    times = pd.to_datetime(spelt.where(spelt.str.contains(r"\d")), "coerce", utc=True, format=form)
    whole = times.dt.tz_localize(None).to_numpy("datetime64[s]")
    return np.where(np.isnat(whole), np.nan, whole.astype(np.int64))


def cycles_in(seconds: np.ndarray) -> list[str]:
    """Those in which the times differ."""
    days = seconds // DAY
    phases = pd.to_datetime(days, unit="D").day_of_year, days % 7, seconds % DAY
    return [name for name, own in zip(CYCLES, phases, strict=True) if own.min() < own.max()]


def cycle_features(seconds: np.ndarray, cycles: list[str]) -> np.ndarray:
    """[rows, 2 * cycles]: a sine and a cosine for each, and zeros where there is no date."""
    angles = 2 * np.pi * seconds[:, None] / np.array([CYCLES[name] for name in cycles])
    return np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)])).astype(np.float32)
