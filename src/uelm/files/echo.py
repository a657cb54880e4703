"""Keeping a table's cells, so that they are written out as near as possible to how they came in.

`predict` and `impute` write the user's table again, with columns added or holes filled. An `Echo`
holds some of its rows twice: as typed values and, where the file had text, as that text. A cell
that has no text, such as a filled hole, is written in its column's `Form`, so that it fits among
the seen ones.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import polars as pl
from polars.datatypes import IntegerType

from uelm.columns.dates import date_spelling, polars_format
from uelm.columns.labels import as_text
from uelm.columns.limits import WITH_LIMITS, are_limits, exact_values, stacked
from uelm.columns.numbers import are_elapsed
from uelm.columns.rules import Rule
from uelm.files.sampling import SampledColumn

_DATES_JUDGED = 100  # the most cells from which a column's date format is found
# Fields of strftime, each with its variant: a short month name, or no leading zero.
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
        """Write values as text in this form. A date that the form would cut short stays ISO."""
        if values.dtype == pl.String:
            return values
        is_naive = isinstance(values.dtype, pl.Datetime) and not values.dtype.time_zone
        text = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f") if is_naive else as_text(values)
        if self.date_format:
            timestamps = values.cast(pl.Datetime("us"))
            spelt = timestamps.dt.to_string(self.date_format)
            read_back = spelt.str.to_datetime(self.date_format, time_unit="us", strict=False)
            return spelt.zip_with(read_back.eq_missing(timestamps), text)
        if self.decimal_comma:
            text = text.str.replace(".", ",", literal=True)
        return text + "%" if self.is_percent else text


def form_of(column: SampledColumn, rule: Rule) -> Form:
    """Find from a column's sample how it writes its values."""
    raw = column.context.raw
    is_fraction = column.position in raw.fractions
    if rule.kind == "number" and column.is_text and not rule.style.elapsed:
        keeps_points = rule.style.plain_points and column.observed.str.contains("[.]").any()
        return Form(
            decimal_comma=rule.style.mark == "," and not keeps_points,
            shows_comma=column.decimal_mark == ",",
            is_percent=column.observed.str.contains("%").any(),
            is_fraction=is_fraction,
        )
    if rule.date_format:
        date_format = None if rule.zone else polars_format(rule.date_format)
        return Form(date_format=date_format, has_short_years="%y" in rule.date_format)
    if rule.kind == "date" and column.is_text:
        step = len(column.observed) // _DATES_JUDGED + 1
        seen = column.observed.gather_every(step)
        templates = _templates(seen)
        return Form(
            date_format=_format_of_filled_dates(seen, templates, rule),
            has_short_years=any("%y" in template for template in templates),
        )
    is_percent = rule.kind == "number" and column.position in raw.percentages
    return Form(is_percent=is_percent, is_fraction=is_fraction)


def _format_of_filled_dates(seen: pl.Series, templates: Counter[str], rule: Rule) -> str | None:
    """Return the strftime format of most seen dates, or `None` where ISO is the safer form."""
    if not templates:
        return None
    [(template, _)] = templates.most_common(1)
    if rule.zone or "%#z" in template or ("{a}" in template and rule.day_first is None):
        return None
    first, second = ("%d", "%m") if rule.day_first else ("%m", "%d")
    return _closest_variant(template.format(a=first, b=second), seen)


def _templates(seen: pl.Series) -> Counter[str]:
    """Count the cells in each date format.

    In a format, ``{a}`` and ``{b}`` stand for the day and the month, in either order.
    """
    spellings = filter(None, map(date_spelling, seen))
    return Counter(template for _pattern, template in spellings)


def _closest_variant(date_format: str, seen: pl.Series) -> str:
    """Shorten a format's month names, or drop its leading zeros, where the seen cells do so."""
    timestamps = seen.str.to_datetime(date_format, strict=False)

    def count_matches(candidate: str) -> int:
        return int((timestamps.dt.to_string(candidate) == seen).sum())

    candidates = [date_format]
    for long, short in _SHORT_FIELDS.items():
        if long in date_format:
            candidates += [candidate.replace(long, short) for candidate in candidates]
    return max(candidates, key=count_matches)


@dataclass(frozen=True)
class Echo:
    """Rows to be written out.

    ``values`` holds every column. ``texts`` holds the original text of those that came as text,
    with null for a cell that is to be written from its value, in the form that ``forms`` gives. An
    output format that has no types takes a cell's text before its value.
    """

    values: pl.DataFrame
    texts: Mapping[str, pl.Series] = field(default_factory=dict)
    forms: Mapping[str, Form] = field(default_factory=dict)

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """Stack pieces of one table, in order."""
        first = pieces[0]
        texts = {name: pl.concat([piece.texts[name] for piece in pieces]) for name in first.texts}
        return cls(stacked([piece.values for piece in pieces]), texts, first.forms)

    def form(self, name: str) -> Form:
        return self.forms.get(name, Form())

    def text(self, name: str) -> pl.Series:
        """Return each cell of a column as it came or, failing that, in the column's form."""
        values = self.values[name].alias("")
        text = self.texts.get(name)
        if text is None:
            return self.form(name).spell(values)
        without_text = pl.select(pl.when(text.is_null()).then(values)).to_series()
        return text.fill_null(self.form(name).spell(without_text))

    def typed(self, name: str) -> pl.Series:
        """Return a column for a format that has types. Dates of a guessed century stay text."""
        column = self.text(name) if self.form(name).has_short_years else self.values[name]
        return column.alias(name)

    def filled(self, read: pl.DataFrame, complete: pl.DataFrame) -> "Echo":
        """Return these rows with their holes and limits filled.

        ``read`` is the frame that the rows were read as, which shows where the limits are.
        ``complete`` holds some of its columns after imputation.
        """
        columns = []
        texts = dict(self.texts)
        for completed in complete:
            name = completed.name
            seen = exact_values(self.values[name]).set(are_limits(read[name]), None)
            columns.append(_fill_holes(seen, completed, self.form(name)))
            if name in texts:
                was_filled = seen.is_null() & completed.is_not_null()
                texts[name] = texts[name].set(was_filled, None)
        return Echo(self.values.with_columns(columns), texts, self.forms)


def echo_stored(stored: pl.Series, read: pl.Series, rule: Rule) -> pl.Series:
    """Return a column in the type that its file stores, with null wherever a hole was read."""
    if not rule.carried and read.null_count() > stored.null_count():
        stored = pl.select(pl.when(read.is_not_null()).then(stored)).to_series()
    return stored.alias(read.name)


def echo_text(
    text: pl.Series, read: pl.Series, rule: Rule, form: Form
) -> tuple[pl.Series, pl.Series]:
    """Return the values of a column that came as text, and the text that its cells keep.

    ``read`` is what the rule made of ``text``.
    """
    if rule.carried or rule.kind in ("category", "text"):
        return read, text
    if rule.style.elapsed and read.dtype != WITH_LIMITS:
        read = _as_type(read, pl.Duration("us"))
    text = text.set(read.is_null(), None)
    if form.decimal_comma:
        text = text.set(_has_misleading_point(text, read, form), None)
    return read, text


def limits_as_text(column: pl.Series) -> pl.Series:
    """Turn a column that holds limits into text, which is how other programs know them."""
    return as_text(column) if column.dtype == WITH_LIMITS else column


def _has_misleading_point(text: pl.Series, read: pl.Series, form: Form) -> pl.Series:
    """Find the cells of a column with decimal commas that would be misread from the output.

    There 1.234 is a fraction unless its own column shows the comma, and then 1.5, which a workbook
    may have stored among the text, is no number.
    """
    has_point = text.str.contains(".", literal=True)
    if form.shows_comma:
        has_point &= text.cast(pl.Float64, strict=False) == exact_values(read)
    return has_point.fill_null(False)


def _fill_holes(column: pl.Series, complete: pl.Series, form: Form) -> pl.Series:
    """Fill a column's holes from ``complete``, keeping its type if that can hold the new values."""
    if column.null_count() == complete.null_count():
        return column
    fillings = complete.set(column.is_not_null(), None)
    if column.dtype == pl.String:
        if fillings.dtype.is_numeric() and are_elapsed(column):
            fillings = _as_type(fillings, pl.Duration("us"))
        fillings = form.spell(fillings)
    else:
        # Dates such as 20240131 may be stored as numbers.
        if form.date_format and column.dtype.is_numeric():
            fillings = form.spell(fillings)
        fillings = _as_type(fillings, column.dtype)
    return column.cast(fillings.dtype).zip_with(column.is_not_null(), fillings).alias(column.name)


def _as_type(read: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Convert values from the reader's type to a stored one, or to text if some would be lost.

    The reader holds a duration as seconds.
    """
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
