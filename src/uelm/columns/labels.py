"""Cells as text, and category labels that do not depend on how a file was saved."""

import json

import polars as pl

# What a spreadsheet would run. Signed numbers, and labels such as "+", are safe.
_FORMULA = r"^(?:[=@].|[-+].*[(!|*/^&A-DF-Za-df-z]|[-+][0-9.]+[-+][0-9.]+$)"


def as_text(column: pl.Series) -> pl.Series:
    """Any column as strings."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, map(_describe, column.to_list()), dtype=pl.String)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.dtype == pl.Datetime:
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return column.cast(pl.String)


def canonical(labels: pl.Series, decimal_mark: str | None) -> pl.Series:
    """One spelling for each label: 1.0 is 1, TRUE is true, and accents are composed."""
    label = pl.first().str.normalize("NFC")
    if decimal_mark == ",":
        label = label.str.replace(r"^(-?[0-9]+),([0-9]+)$", "${1}.${2}")
    label = label.str.replace(r"^(-?[0-9]+)(?:\.0*|(\.[0-9]*[1-9])0+)$", "${1}${2}")
    label = label.str.replace("(?i)^true$", "true").str.replace("(?i)^false$", "false")
    return labels.to_frame().select(label).to_series()


def guard(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    risky = text.str.strip_chars_start().str.contains(f"(?s){_FORMULA}")
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def unguard(text: pl.Series) -> pl.Series:
    """The inverse of `guard`, so that a written table reads back the same."""
    if not text.str.starts_with("'").any():
        return text
    bare = text.str.strip_prefix("'")
    return bare.zip_with(bare.str.contains(f"(?s){_FORMULA}"), text)


def _describe(cell: object) -> str | None:
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=str, ensure_ascii=False)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)
