"""Whether a target holds classes or a quantity, where the user does not say."""

import numpy as np
import polars as pl

from uelm._typing import Ints

_MOST_CODES = 10  # numbers that count up from 0 or 1; more are a count or a score
# A count's tail fades out, where a list of codes stops short: its greatest value has at most this
# share of the rows, and the tail's fall leaves the next value at most this many.
_LAST_SHARE, _NEXT_ROWS = 0.04, 10
_NOISE = 3  # standard deviations, by which the rows of a count may rise again


def holds_whole_numbers(values: pl.Series) -> bool:
    return values.dtype.is_numeric() and (values == values.floor()).all()


def holds_classes(values: pl.Series) -> bool:
    """Labels do. So do two numbers, or a few codes that run up from 0 or 1, if they recur."""
    if not values.dtype.is_numeric():
        return not values.dtype.is_temporal()
    distinct, rows = np.unique(values.cast(pl.Float64).to_numpy(), return_counts=True)
    if not (
        2 <= len(distinct) <= min(_MOST_CODES, len(values) / 2) and holds_whole_numbers(values)
    ):
        return False
    runs_up = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return len(distinct) == 2 or (bool(runs_up) and not (distinct[0] == 0 and _fade_out(rows)))


def _fade_out(rows: Ints) -> bool:
    """Whether the rows of 0, 1, 2 and so on fall from one peak to nothing. Zero may be another."""
    tail = rows[1 + rows[1:].argmax() :]
    falls = (np.diff(tail) < _NOISE * np.sqrt(tail[1:] + tail[:-1])).all()
    return bool(
        falls and rows[-1] <= _LAST_SHARE * rows.sum() and rows[-1] ** 2 <= _NEXT_ROWS * rows[-2]
    )
