"""Writing polars columns as text, and keeping spreadsheets from running that text.

`as_text` gives the cells of any column as strings. `guard` marks the strings that a spreadsheet
would take for formulas, and `unguard` removes the mark when such a file is read again.
"""

import json
from datetime import timedelta

import polars as pl

from uelm.censoring import is_censored, limit_texts
from uelm.columns.table import elapsed_text

# What a spreadsheet would run. Signed numbers, and labels such as "+", are safe.
_FORMULA = r"^(?:[=@].|[-+].*[(!|*/^&A-DF-Za-df-z]|[-+][0-9.]+[-+][0-9.]+$)"


def as_text(column: pl.Series) -> pl.Series:
    """Convert a column of any type to strings, with null at its holes."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, map(_object_as_text, column.to_list()), dtype=pl.String)
    if column.dtype.is_float():
        return _floats_as_text(column)
    if isinstance(column.dtype, pl.Datetime):
        zone = "%:z" if column.dtype.time_zone else ""
        return column.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}").str.strip_suffix(" 00:00:00")
    if column.dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    return column.cast(pl.String)


def are_limits(column: pl.Series) -> pl.Series:
    """A mask of the censored cells, such as <0.5."""
    if column.dtype == pl.Float64 and column.is_nan().any():
        return pl.Series(is_censored(column.to_numpy()))
    return pl.repeat(False, len(column), eager=True)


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


def _floats_as_text(column: pl.Series) -> pl.Series:
    # Counts that are held as floats should not come back as 3.0.
    text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    censored_rows = are_limits(column).arg_true()
    if censored_rows.is_empty():
        return text
    return text.scatter(censored_rows, limit_texts(column.gather(censored_rows).to_numpy()))


def _object_as_text(cell: object) -> str | None:
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str, ensure_ascii=False)
    if isinstance(cell, timedelta):
        return elapsed_text(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)
