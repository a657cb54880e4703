"""The form in which a column writes its values, so that a filled cell fits among the seen ones."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from uelm.columns.date_formats import polars_format
from uelm.columns.dates import date_spelling
from uelm.columns.labels import as_text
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
