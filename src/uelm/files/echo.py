"""A table's cells on their way back out, as near to how they came in as each format allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl
from polars.datatypes import IntegerType

from uelm.censoring import DIGITS, at_limits
from uelm.columns.labels import are_limits, as_text
from uelm.columns.numbers import are_elapsed, without_signs
from uelm.columns.rules import Rule

# Dates and times that are already written as the output writes them.
_ISO = {
    "date": r"^[0-9]{4}-[0-9]{2}(?:-[0-9]{2}(?:[T ][0-9]{2}:[-+0-9:. ]+(?:Z|UTC)?)?)?$",
    "time": r"^[0-9]+:[0-9:.]+$",
}
_CLOSE = 10.0**-DIGITS  # a limit, to the number that it was read from


@dataclass(frozen=True)
class Echo:
    """Rows to be written. Where a format has no types, a cell's text goes before its value."""

    values: pl.DataFrame
    texts: Mapping[str, pl.Series] = field(default_factory=dict)

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        texts = {name: pl.concat([own.texts[name] for own in pieces]) for name in pieces[0].texts}
        return cls(pl.concat([own.values for own in pieces]), texts)

    def text(self, name: str) -> pl.Series:
        """Each cell of a column as it came or, failing that, in the output's own spelling."""
        values, text = self.values[name].alias(""), self.texts.get(name)
        values = values if text is None else pl.select(pl.when(text.is_null()).then(values))[:, 0]
        is_naive = isinstance(values.dtype, pl.Datetime) and not values.dtype.time_zone
        spelt = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f") if is_naive else as_text(values)
        return spelt if text is None else text.zip_with(text.is_not_null(), spelt)

    def filled(self, read: pl.DataFrame, complete: pl.DataFrame) -> "Echo":
        """With each hole, and each limit, of the table as it was ``read`` taken from this one."""
        values, texts = [], dict(self.texts)
        for new in complete:
            limits = are_limits(read[new.name])
            values.append(_filled(self.values[new.name].set(limits, None), new))
            if new.name in texts:
                texts[new.name] = texts[new.name].set(limits, None)
        return Echo(self.values.with_columns(values), texts)


def echo_stored(stored: pl.Series, read: pl.Series, rule: Rule) -> pl.Series:
    """A column in the type that its file stores, with null for whatever was read as a hole."""
    if not rule.carried and read.null_count() > stored.null_count():
        stored = pl.select(pl.when(read.is_not_null()).then(stored)).to_series()
    return stored.alias(read.name)


def echo_text(text: pl.Series, read: pl.Series, rule: Rule) -> tuple[pl.Series, pl.Series]:
    """The values of a column of text, and the text of the cells that need no other spelling."""
    stands = read.is_not_null()
    if rule.verbatim:
        stands &= text == read
    elif rule.style.elapsed:
        read = _as_type(read, pl.Duration("us"))
    elif rule.kind == "number":
        plain = text.cast(pl.Float64, strict=False) == read
        if are_limits(read).any():
            limits = without_signs(text).cast(pl.Float64, strict=False)
            plain |= (limits - pl.Series(at_limits(read.to_numpy()))).abs() <= limits.abs() * _CLOSE
        stands &= plain
    elif rule.kind in _ISO:
        stands &= text.str.contains(_ISO[rule.kind])
    if rule.carried:
        stands |= read.is_null()
    return read, text.set(~stands.fill_null(False), None)


def _filled(column: pl.Series, complete: pl.Series) -> pl.Series:
    if column.null_count() == complete.null_count():
        return column
    new = complete.set(column.is_not_null(), None)
    if column.dtype == pl.String and new.dtype.is_numeric() and are_elapsed(column):
        new = _as_type(new, pl.Duration("us"))
    new = _as_type(new, column.dtype)
    return column.cast(new.dtype).zip_with(column.is_not_null(), new).alias(column.name)


def _as_type(read: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Duration:
        return (read * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")).cast(dtype)
    if dtype == pl.String:
        return as_text(read)
    if isinstance(dtype, IntegerType) and read.dtype == pl.Int64:  # a draw may pass a type's end
        low, high = pl.select(low=dtype.min(), high=dtype.max()).row(0)
        read = read.cast(pl.Int128).clip(low, min(high, 2**63))
    if read.dtype == pl.Categorical:  # whose labels may be stored as numbers or dates
        read = read.cast(pl.String)
    if read.dtype == pl.String and dtype == pl.Boolean:
        return read == "true"
    # A label that only a file's reader can parse is better written as text than lost.
    typed = read.cast(dtype, strict=False)
    return typed if typed.null_count() == read.null_count() else as_text(read)
