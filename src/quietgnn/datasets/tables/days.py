"""Calendar days in text: the order of their parts, and the century of a year in two digits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

DAY = 86_400
_UNAMBIGUOUS = (
    *("ISO8601", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y"),
    *("%d/%b/%Y", "%b %d, %Y", "%B %d, %Y", "%b %Y", "%B %Y"),
)
_SHORT_UNAMBIGUOUS = ("%d-%b-%y", "%d %b %y", "%d/%b/%y")
_FORMATS = {"day": ("%d/%m/%Y", "%d-%m-%Y"), "month": ("%m/%d/%Y", "%m-%d-%Y"), "year": ()}
_SHORT_FORMATS = {
    "day": ("%d/%m/%y", "%d-%m-%y", "%d.%m.%y"),
    "month": ("%m/%d/%y", "%m-%d-%y"),
    "year": ("%y/%m/%d", "%y-%m-%d", "%y.%m.%d"),
}
"""By the part that comes first."""
_TRIED = 100
_USUAL_FIRST_YEAR = 1950
_LEAST_GAP_YEARS = 10
_ADVICE = "Write dates as 2024-01-31, or in a meta.yaml"


class DayStyle(NamedTuple):
    """How a column spells its days. None is for what is not known."""

    day_first: bool | None = None
    """Whether 01/02/2024 is in February."""
    year_first: bool | None = None
    """Whether 23/01/05 is in 2023."""
    first_year: int | None = None
    """The first of the hundred years that two digits stand for."""


class Days(NamedTuple):
    seconds: np.ndarray
    style: DayStyle
    doubt: str | None = None


def read_days(spelt: pd.Series, style: DayStyle) -> Days:
    """Read them in the order that fits most. Between equals, `style` decides."""
    certain = parse(spelt, _UNAMBIGUOUS)
    spelt = spelt.where(np.isnan(certain), "")
    day, month, year = (_read_in_order(spelt, certain, first, style) for first in _FORMATS)
    lead = _unread(month) - _unread(day)
    day_first = lead > 0 if lead else style.day_first
    chosen = day if day_first else month
    doubt = None
    if day_first is None and (example := _differing(spelt, day, month)):
        doubt = (
            f"either the day or the month of {example} could be first. {_ADVICE} day_first: true "
            "or false."
        )
    if style.year_first is not False and _unread(year) <= _unread(chosen):
        example = _differing(spelt, year, chosen)
        if _unread(year) < _unread(chosen) or (style.year_first and example):
            return year._replace(style=year.style._replace(year_first=True))
        is_told = style.day_first is not None and style.day_first == day_first
        if example and not is_told and _may_start_with_year(example, year, chosen):
            doubt = (
                f"the year of {example} could be first or last. {_ADVICE} year_first: true, or "
                "else day_first: true or false."
            )
    return Days(chosen.seconds, chosen.style._replace(day_first=day_first), doubt)


def _unread(days: Days) -> int:
    return int(np.isnan(days.seconds).sum())


def _differing(spelt: pd.Series, first: Days, second: Days) -> str | None:
    """Return a cell that both readings take, for different days."""
    rows = np.flatnonzero(abs(first.seconds - second.seconds) > 0)
    return str(spelt.iloc[rows[0]]) if len(rows) else None


def _may_start_with_year(example: str, year_first: Days, year_last: Days) -> bool:
    """Days that are taken for years scatter a column over decades, which tells the wrong reading.

    With points between the parts the day is usually first, so it takes more to raise a doubt.
    """
    first, last = (np.nanmax(d.seconds) - np.nanmin(d.seconds) for d in (year_first, year_last))
    return bool(2 * first < last if "." in example else first <= 2 * last)


def _read_in_order(spelt: pd.Series, certain: np.ndarray, first: str, style: DayStyle) -> Days:
    seconds = np.fmax(certain, parse(spelt, _FORMATS[first]))
    short = parse(spelt, [*_SHORT_FORMATS[first], *_SHORT_UNAMBIGUOUS])
    rows = np.flatnonzero(~np.isnan(short))
    if not len(rows):
        return Days(seconds, style)
    years = _years(short[rows])
    first_year = style.first_year or _first_year(years % 100, _years(seconds[~np.isnan(seconds)]))
    shifts = first_year + (years - first_year) % 100 - years
    dates = short[rows].astype("datetime64[s]")
    months = dates.astype("datetime64[M]")
    shifted = (months + 12 * shifts).astype("datetime64[s]") + (dates - months)
    seconds[rows] = shifted.astype(np.int64)
    return Days(seconds, style._replace(first_year=first_year))


def _years(seconds: np.ndarray) -> np.ndarray:
    return 1970 + seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(np.int64)


def _first_year(short_years: np.ndarray, full_years: np.ndarray) -> int:
    """Choose the hundred years for a column: around its full years, or else 1950 to 2049.

    If that would cut a run of years in two, as birthdays from 45 to 99, the widest gap is the cut.
    """
    if len(full_years):
        return int(np.median(full_years)) - 50
    years = np.unique(_USUAL_FIRST_YEAR + (short_years - _USUAL_FIRST_YEAR) % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    if gaps[0] > _LEAST_GAP_YEARS:
        return _USUAL_FIRST_YEAR
    widest = len(gaps) - 1 - gaps[::-1].argmax()
    cut = int(years[widest] - (gaps[widest] - 1) // 2)
    return _USUAL_FIRST_YEAR - 60 + (cut - _USUAL_FIRST_YEAR + 60) % 100


def parse(spelt: pd.Series, formats: Sequence[str]) -> np.ndarray:
    """Return seconds since 1970 by the first format that fits each cell, and NaN if none does."""
    seconds = np.full(len(spelt), np.nan)
    has_digit = spelt.str.contains(r"\d").to_numpy(bool)  # pandas reads "now" from the clock.
    for form in formats:
        left = np.flatnonzero(np.isnan(seconds) & has_digit)
        if not len(left):
            break
        tried = left[:: 1 + len(left) // _TRIED]
        if not np.isnan(_seconds(spelt.iloc[tried], form)).all():
            seconds[left] = _seconds(spelt.iloc[left], form)
    return seconds


def _seconds(spelt: pd.Series, form: str) -> np.ndarray:
    times = pd.to_datetime(spelt, "coerce", utc=True, format=form)
    microseconds = times.dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.where(np.isnat(microseconds), np.nan, microseconds.astype(np.int64) / 1e6)
