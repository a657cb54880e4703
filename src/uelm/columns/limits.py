"""Columns of numbers that hold limits such as <0.5, in polars.

A file's column of numbers is plain Float64 in every part of the file that has no limit. In a part
that has one, it is of the type `WITH_LIMITS`, and `stacked` joins parts of both types. The
functions here take a column of any type.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from uelm.cells import SIGN_CODES

# The number is a value where the sign's code is 0, and else a limit. A hole is null as a whole.
WITH_LIMITS = pl.Struct({"number": pl.Float64, "limit_sign": pl.Int8})


def with_signs(numbers: pl.Series, signs: pl.Series) -> pl.Series:
    """Turn each number that has a sign, such as "<", into a limit. The other signs are null."""
    codes = signs.replace_strict(SIGN_CODES, default=0, return_dtype=pl.Int8)
    return _paired(numbers, codes) if (codes != 0).any() else numbers


def with_numbers(column: pl.Series, numbers: pl.Series) -> pl.Series:
    """Give a column other values, and keep its limits as they are."""
    if column.dtype != WITH_LIMITS:
        return numbers
    merged = at_limits(column).zip_with(are_limits(column), numbers)
    return _paired(merged, column.struct.field("limit_sign"))


def are_limits(column: pl.Series) -> pl.Series:
    """A mask of the censored cells."""
    if column.dtype != WITH_LIMITS:
        return pl.repeat(False, len(column), eager=True)
    return column.struct.field("limit_sign").fill_null(0) != 0


def at_limits(column: pl.Series) -> pl.Series:
    """The column with each censored cell at its limit."""
    if column.dtype != WITH_LIMITS:
        return column
    return column.struct.field("number").alias(column.name)


def exact_values(column: pl.Series) -> pl.Series:
    """The column with NaN for each censored cell. Its holes stay null."""
    if column.dtype != WITH_LIMITS:
        return column
    return at_limits(column).set(are_limits(column), np.nan)


def blanked(column: pl.Series, are_holes: pl.Series) -> pl.Series:
    """The column with null in these cells."""
    kept = pl.when(~are_holes.fill_null(False)).then(column)
    return pl.select(kept).to_series().alias(column.name)


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Stack parts of one table, in which a column may have limits in some parts only."""
    limited = {column.name for frame in frames for column in frame if column.dtype == WITH_LIMITS}

    def widened(frame: pl.DataFrame) -> pl.DataFrame:
        no_signs = pl.zeros(frame.height, pl.Int8, eager=True)
        plain = [frame[name] for name in limited if frame[name].dtype.is_numeric()]
        return frame.with_columns(_paired(column, no_signs) for column in plain)

    return pl.concat(map(widened, frames) if limited else frames)


def _paired(numbers: pl.Series, codes: pl.Series) -> pl.Series:
    fields = pl.DataFrame({"number": numbers.cast(pl.Float64), "limit_sign": codes})
    return blanked(fields.to_struct(numbers.name), numbers.is_null())
