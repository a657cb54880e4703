"""A rule says how one column is read, and gives the same type for any chunk of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from uelm.files.cells.dates import parse_dates, parse_times
from uelm.files.cells.holes import MARKERS, Holes
from uelm.files.cells.labels import as_text, canonical, unguard
from uelm.files.cells.numbers import NumberStyle, parse_numbers
from uelm.files.errors import CellError
from uelm.files.names import quoted
from uelm.files.options import Kind

_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


@dataclass(frozen=True)
class Rule:
    """How to read the column at `position`."""

    name: str
    position: int
    kind: Kind
    holes: Holes = field(default_factory=Holes)
    style: NumberStyle = field(default_factory=NumberStyle)
    day_first: bool | None = None
    whole: bool = False
    """Integers rather than floats; dates rather than datetimes."""
    verbatim: bool = False
    """The column is only carried through, so nothing in it is a hole or an error."""
    imposed: bool = False
    """The kind is a model's, so that no option can change it."""

    def apply(self, column: pl.Series) -> pl.Series:
        """The typed column. Raises `CellError` for the first cell that does not fit."""
        parse = _carried if self.verbatim else _PARSERS[self.kind]
        return parse(column, self).alias(self.name)


def _numbers(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    if column.dtype == pl.Float64:
        values = _finite(column, rule)
    elif column.dtype.is_integer() and rule.whole:
        values = column.cast(pl.Int64, strict=False)
        _require(values, column, "too large", rule)
    elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = _finite(column.cast(pl.Float64), rule)
    else:
        text = rule.holes.blank(as_text(column))
        values = parse_numbers(text, rule.style)
        _require(values, text, "not a number", rule)
        values = _finite(values, rule)
    for sentinel in rule.holes.sentinels:
        stored = pl.Series([sentinel]).cast(pl.Float32)[0] if column.dtype == pl.Float32 else None
        values = values.set(values == (stored or sentinel), None)
    return values.cast(pl.Int64) if rule.whole else values


def _finite(values: pl.Series, rule: Rule) -> pl.Series:
    if math.isfinite(values.sum()):
        return values
    spelt = as_text(values)
    finite = values.set(values.is_infinite(), None).fill_nan(None)
    _require(finite, rule.holes.blank(spelt), "infinite", rule)
    return finite


def _categories(column: pl.Series, rule: Rule) -> pl.Series:
    text = as_text(column)
    spellings = text.drop_nulls().unique()
    labels = canonical(unguard(rule.holes.blank(spellings, MARKERS)), rule.style.mark)
    if rule.holes.sentinels:
        labels = labels.set(labels.cast(pl.Float64, strict=False).is_in(rule.holes.sentinels), None)
    if (changed := labels.ne_missing(spellings)).any():
        text = text.replace(spellings.filter(changed), labels.filter(changed))
    return text.cast(pl.Categorical)


def _booleans(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.Boolean:
        return column
    text = rule.holes.blank(as_text(column))
    words = text.str.to_lowercase().str.strip_suffix(".0")
    values = words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
    _require(values, text, "neither true nor false", rule)
    return values


def _dates(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        values = column.cast(pl.Datetime("us", "UTC")).dt.replace_time_zone(None)
    else:
        text = rule.holes.blank(as_text(column))
        values = parse_dates(text, rule.day_first)
        _require(values, text, "not a date like the others, such as 2024-01-31", rule)
    if not rule.whole:
        return values
    days = values.dt.date()
    _require(days.set(days != values, None), values, "the first date with a time of day", rule)
    return days


def _times(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.Time:
        return column
    text = rule.holes.blank(as_text(column))
    values = parse_times(text)
    _require(values, text, "not a time of day", rule)
    return values


def _text(column: pl.Series, rule: Rule) -> pl.Series:
    return unguard(rule.holes.blank(as_text(column), MARKERS))


def _carried(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.String and rule.style.mark == ",":
        return column.str.replace(r"^(-?[0-9]+),([0-9]+)$", "${1}.${2}")
    return column


def _require(values: pl.Series, cells: pl.Series, fault: str, rule: Rule) -> None:
    """Raise for the first cell that holds something, yet gave no value."""
    if values.null_count() == cells.null_count():
        return
    index = int((values.is_null() & cells.is_not_null()).arg_true()[0])
    ways = "correct it, or list it in --na-values"
    if not rule.imposed:
        ways = "correct it, list it in --na-values, or name the column in --categorical or --drop"
    raise CellError(index, f"{quoted(str(cells[index]))} is {fault}; {ways}")


_PARSERS: dict[Kind, Callable[[pl.Series, Rule], pl.Series]] = {
    "number": _numbers,
    "category": _categories,
    "boolean": _booleans,
    "date": _dates,
    "time": _times,
    "text": _text,
}
