"""A paper's figure beside ours, with a verdict that is computed from the runs."""

import math
from typing import NamedTuple

import pandas as pd

HOLDS, FAILS, UNTESTED = "holds", "does not hold", "cannot be tested here"


class Claim(NamedTuple):
    claim: str
    theirs: str
    their_setting: str
    ours: str
    verdict: str


def at_least(
    claim: str, theirs: float, ours: float, form: str, setting: str, lacking: str | bool = False
) -> Claim:
    """It holds if ours reaches theirs. `lacking` names what a fair test would need."""
    return _judge(claim, theirs, ours, form, setting, lacking, ours >= theirs)


def at_most(
    claim: str, theirs: float, ours: float, form: str, setting: str, lacking: str | bool = False
) -> Claim:
    return _judge(claim, theirs, ours, form, setting, lacking, ours <= theirs)


def _judge(
    claim: str, theirs: float, ours: float, form: str, setting: str, lacking: str | bool, met: bool
) -> Claim:
    found = "no figure" if math.isnan(ours) else form.format(ours)
    if lacking or math.isnan(ours):
        verdict = f"{UNTESTED}: {lacking or 'runs are missing'}"
    else:
        verdict = HOLDS if met else FAILS
    return Claim(claim, form.format(theirs), setting, found, verdict)


def versus(table: pd.DataFrame, value: str, first: str, second: str) -> pd.Series:
    """One arm's `value` over another's, in each setting where both have finished."""
    keys = list(table.columns[: table.columns.get_loc("arm")])
    done = table[table["status"] == ""].set_index(keys)
    above, below = (done.loc[done["arm"] == arm, value] for arm in (first, second))
    return (above / below).dropna()
