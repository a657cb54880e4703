"""Writing polars columns as text, and keeping spreadsheets from running that text.

`as_text` gives the cells of any column as strings. `guard` marks the strings that a spreadsheet
would take for formulas, and `unguard` removes the mark when such a file is read again.
"""

import json
from datetime import timedelta

import polars as pl

from uelm.columns.limits import WITH_LIMITS, are_limits, at_limits
from uelm.columns.table import as_array, elapsed_text, numbers

# What a spreadsheet would run. Signed numbers, and labels such as "+", are safe.
_FORMULA = r"^(?:[=@].|[-+].*[(!|*/^&A-DF-Za-df-z]|[-+][0-9.]+[-+][0-9.]+$)"


def as_text(column: pl.Series) -> pl.Series:
    """Convert a column of any type to strings, with null at its holes."""
    if column.dtype == WITH_LIMITS:
        limit_texts = numbers(as_array(column)).limit_texts()
        text = as_text(at_limits(column))
        return text.scatter(are_limits(column).arg_true(), pl.Series(limit_texts, dtype=pl.String))
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, map(_object_as_text, column.to_list()), dtype=pl.String)
    if column.dtype.is_float():
        # Counts that are held as floats should not come back as 3.0.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(column.dtype, pl.Datetime):
        zone = "%:z" if column.dtype.time_zone else ""
        return column.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}").str.strip_suffix(" 00:00:00")
    if column.dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    return column.cast(pl.String)


def guard(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    risky = text.str.strip_chars_start().str.contains(f"(?s){_FORMULA}")
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def unguard(text: pl.Series) -> pl.Series:
    """Remove the apostrophes that `guard` added, so that a written table reads back the same."""
    if not text.str.starts_with("'").any():
        return text
    bare = text.str.strip_prefix("'")
    return bare.zip_with(bare.str.contains(f"(?s){_FORMULA}"), text)


def _object_as_text(cell: object) -> str | None:
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str, ensure_ascii=False)
    if isinstance(cell, timedelta):
        return elapsed_text(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)
