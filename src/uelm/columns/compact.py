"""Dates that are written as bare digits, such as 202401010030 for half past midnight.

Such digits could be any number, so they are dates only in a column that is named as a log's time.
Hour 24, which some loggers write for the end of a day, is the next midnight.
"""

import numpy as np

from uelm._typing import Floats
from uelm.columns.kinds import MOSTLY
from uelm.columns.table import label
from uelm.columns.zones import DAY
from uelm.messages import InputError

_FULL_FORM = "YYYYMMDDhhmmss"
LENGTHS = (6, 8, 10, 12, 14)  # from a month to a second


def digits_shown(values: Floats) -> int:
    """The number of digits of the dates that these numbers spell, or 0 if they spell none.

    A few impossible dates among them are slips, which reading will name. But numbers that take
    equal steps through an impossible date are a counter.
    """
    distinct = np.unique(values[np.isfinite(values)])
    if not len(distinct):
        return 0
    digits = len(str(int(distinct[len(distinct) // 2])))
    if digits not in LENGTHS:
        return 0
    are_dates = ~np.isnan(_seconds(distinct, digits))
    if are_dates.all():
        return digits
    is_counter = len(np.unique(np.diff(distinct))) == 1
    return digits if are_dates.mean() >= MOSTLY and not is_counter else 0


def compact_dates(values: Floats, digits: int) -> Floats:
    """Convert dates of so many digits to seconds since 1970, and refuse an impossible one.

    >>> compact_dates(np.array([197001010030.0, np.nan]), 12).tolist()
    [1800.0, nan]
    """
    seconds = _seconds(values, digits)
    is_impossible = np.isnan(seconds) & ~np.isnan(values)
    if is_impossible.any():
        row = int(is_impossible.argmax())
        problem = f"{label(values[row])} is not a date of the form {_FULL_FORM[:digits]}"
        raise InputError(f"{problem}, unlike the other times", "correct it", row=row)
    return seconds


def _seconds(values: Floats, digits: int) -> Floats:
    """The seconds since 1970, with NaN for a number that is no date from 1800 to 2199."""
    is_whole = (values > 0) & (values < 10**digits) & (values == np.floor(values))
    stamps = np.where(is_whole, values, 0).astype(np.int64) * 10 ** (len(_FULL_FORM) - digits)
    year = stamps // 10**10
    month, day, hour, minute, second = (stamps // 10**k % 100 for k in (8, 6, 4, 2, 0))
    if digits == len("YYYYMM"):
        day += 1
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    time_of_day = 3600 * hour + 60 * minute + second
    is_month = (year >= 1800) & (year < 2200) & (month >= 1) & (month <= 12)
    is_day = days.astype("datetime64[M]") == months
    is_time = (time_of_day <= DAY) & (minute < 60) & (second < 60)
    return np.where(is_month & is_day & is_time, days.astype(np.int64) * DAY + time_of_day, np.nan)
