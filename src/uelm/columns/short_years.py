"""Years of two digits, which leave in doubt both their place in a date and their century."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from uelm._typing import Ints
from uelm.columns.dates import parse_dates
from uelm.messages import InputError, InputWarning, quoted

# Three numbers, of which the first or the last is the year.
_EITHER_END = r"^([0-9]{2})([-/.][0-9]{1,2}[-/.])([0-9]{2})([ T,].*)?$"
_FAR_SHORTER = 10  # times, for one reading's steps; a day taken for a year makes that 365
_LONG_RUN = 12  # steps, which are hardly all in order by chance


def check_year_is_last(text: pl.Series, column: str, remedy: str) -> None:
    """Refuse dates such as 24/07/20 whose rows run more evenly if the year comes first."""
    text = text.filter(text.str.contains(_EITHER_END))
    year_last = parse_dates(text, day_first=True)
    year_first = parse_dates(text.str.replace(_EITHER_END, "${3}${2}${1}${4}"), day_first=True)
    if not year_first.has_nulls() and _runs_more_evenly(year_first, year_last.drop_nulls()):
        problem = f"dates such as {quoted(text[0])} run more evenly if the year comes first"
        raise InputError(problem, remedy, column=column)


def century_warnings(text: pl.Series, dates: pl.Series, column: str) -> Iterator[InputWarning]:
    """Warn if neighbouring years such as 69 and 70 were put a century apart.

    ``dates`` are what the ``text`` was read as. On a circle of a hundred years, the century should
    turn in the widest gap between the column's years.
    """
    years = dates.dt.year()
    is_spelt_out = pl.lit(text).str.contains(pl.lit(years).cast(pl.String), literal=True)
    is_short = ~pl.select(is_spelt_out).to_series()
    found = years.filter(is_short).unique().sort().to_numpy()
    if len(found) > 1 and np.diff(found).max() > found[0] + 100 - found[-1]:
        first, last = int(found[0]), int(found[-1])
        yield InputWarning(
            f"years of two digits run from 1970 to 2069, so {first % 100:02} is read as {first} "
            f"and {last % 100:02} as {last}",
            "if that is wrong, write the years with four digits",
            column=column,
        )


def _runs_more_evenly(dates: pl.Series, others: pl.Series) -> bool:
    """Whether one reading takes far shorter steps than another, or alone is in order."""
    steps = np.diff(dates.dt.epoch("s").to_numpy())
    other_steps = np.diff(others.dt.epoch("s").to_numpy())
    if _FAR_SHORTER * abs(steps).sum() < abs(other_steps).sum():
        return True
    is_long = np.count_nonzero(steps) >= _LONG_RUN
    return bool(is_long and _is_one_way(steps) and not _is_one_way(other_steps))


def _is_one_way(steps: Ints) -> bool:
    return bool((steps >= 0).all() or (steps <= 0).all())
