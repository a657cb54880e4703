"""A table's cells on their way back out, as near to how they came in as each format allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl
from polars.datatypes import IntegerType

from uelm.columns.labels import are_limits, as_text
from uelm.columns.numbers import are_elapsed
from uelm.columns.rules import Rule
from uelm.files.forms import Form


@dataclass(frozen=True)
class Echo:
    """Rows to be written. Where a format has no types, a cell's text goes before its value."""

    values: pl.DataFrame
    texts: Mapping[str, pl.Series] = field(default_factory=dict)
    forms: Mapping[str, Form] = field(default_factory=dict)

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        first = pieces[0]
        texts = {name: pl.concat([piece.texts[name] for piece in pieces]) for name in first.texts}
        return cls(pl.concat([piece.values for piece in pieces]), texts, first.forms)

    def form(self, name: str) -> Form:
        return self.forms.get(name, Form())

    def text(self, name: str) -> pl.Series:
        """Each cell of a column as it came or, failing that, in the column's form."""
        values = self.values[name].alias("")
        text = self.texts.get(name)
        if text is None:
            return self.form(name).spell(values)
        unspelt = pl.select(pl.when(text.is_null()).then(values)).to_series()
        return text.fill_null(self.form(name).spell(unspelt))

    def typed(self, name: str) -> pl.Series:
        """A column for a format that has types. Dates whose century is a guess stay text."""
        column = self.text(name) if self.form(name).has_short_years else self.values[name]
        return column.alias(name)

    def filled(self, read: pl.DataFrame, complete: pl.DataFrame) -> "Echo":
        """With each hole, and each limit, of the table as it was ``read`` taken from this one."""
        values, texts = [], dict(self.texts)
        for new in complete:
            limits = are_limits(read[new.name])
            seen = self.values[new.name].set(limits, None)
            values.append(_filled(seen, new, self.form(new.name)))
            if new.name in texts:
                texts[new.name] = texts[new.name].set(seen.is_null() & new.is_not_null(), None)
        return Echo(self.values.with_columns(values), texts, self.forms)


def echo_stored(stored: pl.Series, read: pl.Series, rule: Rule) -> pl.Series:
    """A column in the type that its file stores, with null for whatever was read as a hole."""
    if not rule.carried and read.null_count() > stored.null_count():
        stored = pl.select(pl.when(read.is_not_null()).then(stored)).to_series()
    return stored.alias(read.name)


def echo_text(
    text: pl.Series, read: pl.Series, rule: Rule, form: Form
) -> tuple[pl.Series, pl.Series]:
    """The values of a column of text, and the text that its cells keep."""
    if rule.carried or rule.kind in ("category", "text"):
        return read, text
    if rule.style.elapsed:
        read = _as_type(read, pl.Duration("us"))
    text = text.set(read.is_null(), None)
    if form.decimal_comma:
        text = text.set(_has_misleading_point(text, read, form), None)
    return read, text


def _has_misleading_point(text: pl.Series, read: pl.Series, form: Form) -> pl.Series:
    """Which cells of a column with decimal commas would be read otherwise from the output.

    There 1.234 is a fraction unless its own column shows the comma, and then 1.5, which a workbook
    may have stored among the text, is no number.
    """
    has_point = text.str.contains(".", literal=True)
    if form.shows_comma:
        has_point &= text.cast(pl.Float64, strict=False) == read
    return has_point.fill_null(False)


def _filled(column: pl.Series, complete: pl.Series, form: Form) -> pl.Series:
    if column.null_count() == complete.null_count():
        return column
    new = complete.set(column.is_not_null(), None)
    if column.dtype == pl.String and new.dtype.is_numeric() and are_elapsed(column):
        new = _as_type(new, pl.Duration("us"))
    # Dates such as 20240131 may be stored as numbers.
    if column.dtype == pl.String or (form.date_format and column.dtype.is_numeric()):
        new = form.spell(new)
    new = new if column.dtype == pl.String else _as_type(new, column.dtype)
    return column.cast(new.dtype).zip_with(column.is_not_null(), new).alias(column.name)


def _as_type(read: pl.Series, dtype: pl.DataType) -> pl.Series:
    if dtype == pl.Duration:
        return (read * 1e6).round().cast(pl.Int64).cast(pl.Duration("us")).cast(dtype)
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
