"""A table's cells on their way back out, as near to how they came in as each format allows.

The form in which a column writes its values, so that a filled cell fits among the seen ones.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl
from polars.datatypes import IntegerType

from uelm.columns.dates import date_spelling, polars_format
from uelm.columns.labels import are_limits, as_text
from uelm.columns.numbers import are_elapsed
from uelm.columns.rules import Rule
from uelm.files.sampling import SampledColumn

_DATES_JUDGED = 100
_SHORT_FIELDS = {"%B": "%b", "%d": "%-d", "%m": "%-m", "%H": "%-H", "%I": "%-I"}


@dataclass(frozen=True)
class Form:
    """How one column writes its values. The default is a decimal point and ISO dates."""

    decimal_comma: bool = False
    shows_comma: bool = False  # the column's own cells tell a reader that the comma is the mark
    is_percent: bool = False  # the value 80 is shown as 80%
    is_fraction: bool = False  # the value 0.8 is shown as 80%, in a workbook
    date_format: str | None = None  # for strftime
    has_short_years: bool = False  # of two digits, so that the century is a guess

    def spell(self, values: pl.Series) -> pl.Series:
        """The values as text in this form, but as ISO dates where it would lose some of one."""
        if values.dtype == pl.String:
            return values
        is_naive = isinstance(values.dtype, pl.Datetime) and not values.dtype.time_zone
        text = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f") if is_naive else as_text(values)
        if self.date_format:
            moments = values.cast(pl.Datetime("us"))
            spelt = moments.dt.to_string(self.date_format)
            read_back = spelt.str.to_datetime(self.date_format, time_unit="us", strict=False)
            return spelt.zip_with(read_back.eq_missing(moments), text)
        if self.decimal_comma:
            text = text.str.replace(".", ",", literal=True)
        return text + "%" if self.is_percent else text


def form_of(column: SampledColumn, rule: Rule) -> Form:
    """The form that a column's sample shows."""
    raw = column.setting.raw
    is_fraction = column.position in raw.fractions
    if rule.kind == "number" and column.is_text and not rule.style.elapsed:
        keeps_points = rule.style.plain_points and column.filled.str.contains("[.]").any()
        return Form(
            decimal_comma=rule.style.mark == "," and not keeps_points,
            shows_comma=column.mark == ",",
            is_percent=column.filled.str.contains("%").any(),
            is_fraction=is_fraction,
        )
    if rule.date_format:
        date_format = None if rule.zone else polars_format(rule.date_format)
        return Form(date_format=date_format, has_short_years="%y" in rule.date_format)
    if rule.kind == "date" and column.is_text:
        step = len(column.filled) // _DATES_JUDGED + 1
        seen = column.filled.gather_every(step)
        return Form(
            date_format=_format_of_filled_dates(seen, rule),
            has_short_years=any("%y" in template for template in _templates(seen)),
        )
    is_percent = rule.kind == "number" and column.position in raw.percentages
    return Form(is_percent=is_percent, is_fraction=is_fraction)


def _format_of_filled_dates(seen: pl.Series, rule: Rule) -> str | None:
    """The strftime format of most seen dates, or `None` where ISO is the safer form."""
    templates = _templates(seen)
    if not templates:
        return None
    [(template, _)] = templates.most_common(1)
    if rule.zone or "%#z" in template or ("{a}" in template and rule.day_first is None):
        return None
    first, second = ("%d", "%m") if rule.day_first else ("%m", "%d")
    return _as_typed(template.format(a=first, b=second), seen)


def _templates(seen: pl.Series) -> Counter[str]:
    """How many cells each format reads. ``{a}`` and ``{b}`` are day and month, in either order."""
    spellings = filter(None, map(date_spelling, seen))
    return Counter(template for _, template in spellings)


def _as_typed(date_format: str, seen: pl.Series) -> str:
    """The format with short month names, or without leading zeros, where the cells are so."""
    moments = seen.str.to_datetime(date_format, strict=False)

    def count_matches(candidate: str) -> int:
        return int((moments.dt.to_string(candidate) == seen).sum())

    candidates = [date_format]
    for long, short in _SHORT_FIELDS.items():
        if long in date_format:
            candidates += [candidate.replace(long, short) for candidate in candidates]
    return max(candidates, key=count_matches)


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
