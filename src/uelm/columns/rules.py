"""A rule says how one column is read, and gives the same type for any chunk of it."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from uelm.columns.dates import (
    as_iso,
    century_warnings,
    check_year_is_last,
    order_shown,
    parse_dates,
    parse_times,
    require_zone,
    zone_shown,
)
from uelm.columns.kinds import Kind, infer_kind
from uelm.columns.labels import as_text, unguard
from uelm.columns.numbers import (
    NumberStyle,
    are_elapsed,
    mark_shown,
    parse_either_mark,
    parse_numbers,
    with_limit_words,
    with_limits,
    without_signs,
)
from uelm.columns.spellings import (
    MARKERS,
    NAMES_LIKE_MARKERS,
    PLAIN_NUMBER,
    VALUE_MARKERS,
    file_advice,
    is_limit_word,
)
from uelm.messages import InputError, quoted

_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
# A marker is a label where every other label fits the pattern: Namibia, or a negative test.
_LABELS_AMONG = {"NA": r"^[A-Z]{2}$", "-": r"^[-+/±]+$"} | dict.fromkeys(NAMES_LIKE_MARKERS, "")


@dataclass(frozen=True)
class Holes:
    """One column's departures from the usual markers."""

    extra: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()

    @cached_property
    def sentinels(self) -> list[float]:
        """The extra markers that are numbers. They match by value, so -200 covers -200.0."""
        numeric = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
        return [float(text.replace(",", ".")) for text in self.extra if re.fullmatch(numeric, text)]

    def keeping(self, markers: Iterable[str]) -> "Holes":
        """These holes, less some of the usual markers."""
        return Holes(self.extra, (*self.kept, *markers))

    def blank(self, text: pl.Series, markers: frozenset[str] = VALUE_MARKERS) -> pl.Series:
        """The text with null for each marker, in any letter case."""
        names = [kept for kept in self.kept if kept in NAMES_LIKE_MARKERS]  # NA stays a hole
        spellings = markers - {kept.lower() for kept in self.kept if kept not in names}
        spellings |= {extra.strip().lower() for extra in self.extra}
        pattern = f"^(?i:{'|'.join(map(pl.escape_regex, sorted(spellings)))})$"
        found = text.str.contains(pattern)
        if names := [name for name in names if name not in self.extra]:
            found &= ~text.is_in(names)
        return text.set(found, None) if found.any() else text


@dataclass(frozen=True)
class Rule:
    """How to read the column at `position`."""

    name: str
    position: int
    kind: Kind
    holes: Holes = field(default_factory=Holes)
    style: NumberStyle = field(default_factory=NumberStyle)
    day_first: bool | None = None
    zone: str | None = None  # of dates; text with offsets gives UTC
    compact: bool = False  # Int64, Date or Categorical, rather than Float64, Datetime or String
    carried: bool = False  # the column is only written out again
    verbatim: bool = False  # nothing in it is a hole or an error
    imposed: bool = False  # the kind is a model's, so that no option can change it
    limits: Mapping[str, str] = field(default_factory=dict)  # of words in lower case: nd is <0.5
    date_format: str | None = None  # the user's, if this column is in it

    def apply(self, column: pl.Series) -> pl.Series:
        """The typed column. Raises `InputError` for the first cell that does not fit."""
        parse = _carried if self.verbatim else _PARSERS[self.kind]
        return parse(column, self).alias(self.name)


def stored_kind(dtype: pl.DataType) -> Kind | None:
    """The kind of a typed column, or `None` for strings, whose cells must tell."""
    kinds: tuple[tuple[bool, Kind | None], ...] = (
        (dtype == pl.String, None),
        (dtype.is_numeric() or dtype in (pl.Duration, pl.Null), "number"),
        (dtype in (pl.Categorical, pl.Enum), "category"),
        (dtype == pl.Boolean, "boolean"),
        (dtype in (pl.Date, pl.Datetime), "date"),
        (dtype == pl.Time, "time"),
    )
    return next((kind for applies, kind in kinds if applies), "text")


def _numbers(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    if column.dtype == pl.Float64:
        values = _finite(column, rule)
    elif column.dtype.is_integer() and rule.compact:
        values = column.cast(pl.Int64, strict=False)
        _require(values, column, "too large", rule)
    elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = _finite(column.cast(pl.Float64), rule)
    else:
        values = _numbers_from_text(rule.holes.blank(as_text(column)), rule)
    for sentinel in rule.holes.sentinels:
        stored = pl.Series([sentinel]).cast(pl.Float32)[0] if column.dtype == pl.Float32 else None
        values = values.set(values == (stored or sentinel), None)
    return values.cast(pl.Int64) if rule.compact else values


def _numbers_from_text(text: pl.Series, rule: Rule) -> pl.Series:
    values = parse_numbers(text, rule.style)
    if values.null_count() == text.null_count():
        return _finite(values, rule)
    spelt = text.set(text.str.to_lowercase().is_in(list(rule.limits)), None)
    values = parse_numbers(without_signs(spelt), rule.style)
    _require(values, spelt, "not a number", rule)
    values = with_limits(_finite(values, rule), spelt)
    return with_limit_words(values, text, rule.limits) if rule.limits else values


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
    labels = unguard(rule.holes.blank(spellings, MARKERS)).str.normalize("NFC")
    if rule.holes.sentinels:
        labels = labels.set(parse_either_mark(labels).is_in(rule.holes.sentinels), None)
    if (changed := labels.ne_missing(spellings)).any():
        text = text.replace(spellings.filter(changed), labels.filter(changed))
    return text.cast(pl.Categorical) if rule.compact else text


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
        years = column.dt.year()
        _require(years.set(~years.is_between(1, 9999), None), column.to_physical(), "no date", rule)
        values = column
    else:
        values = _dates_from_text(rule.holes.blank(as_text(column)), rule)
    values = values.cast(pl.Datetime("us", rule.zone))
    if not rule.compact:
        return values
    days = values.dt.date()
    _require(days.set(days != values, None), values, "the first date with a time of day", rule)
    return days


def _dates_from_text(text: pl.Series, rule: Rule) -> pl.Series:
    if rule.date_format:
        spelt = as_iso(text, rule.date_format)
        fault = f"not a date in the format {quoted(rule.date_format)}"
    else:
        spelt = text
        fault = "not a date like the others, such as 2024-01-31"
    values = parse_dates(spelt, rule.day_first)
    _require(values, text, fault, rule)
    require_zone(spelt, rule.zone)
    return values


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
    cell = str(cells[index])
    if rule.kind == "number" and is_limit_word(cell):
        ways = file_advice(cell) + "; if nothing was measured, list it in {na_values}"
    elif rule.imposed:
        ways = "correct it, or list it in {na_values}"
    else:
        ways = "correct it, list it in {na_values}, or name the column in {categorical} or {drop}"
    raise InputError(f"{quoted(cell)} is {fault}", ways, row=index)


_PARSERS: dict[Kind, Callable[[pl.Series, Rule], pl.Series]] = {
    "number": _numbers,
    "category": _categories,
    "boolean": _booleans,
    "date": _dates,
    "time": _times,
    "text": _text,
}


def markers_among(text: pl.Series) -> list[str]:
    """The usual markers that a column of labels holds, as it spells them."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    return distinct.filter(distinct.str.to_lowercase().is_in(list(MARKERS - {""}))).to_list()


def markers_that_are_labels(text: pl.Series) -> tuple[str, ...]:
    """The usual markers that belong with this column's other labels."""
    distinct = text.unique()
    labels = Holes().blank(distinct, MARKERS).drop_nulls()
    return tuple(
        marker
        for marker, pattern in _LABELS_AMONG.items()
        if len(labels) and marker in distinct and labels.str.contains(pattern).all()
    )


def kind_of_text(cells: pl.Series) -> Kind:
    """`infer_kind`, for a file's cells that are not holes."""
    if cells.str.contains(PLAIN_NUMBER).all():  # which spares the count
        return "number"
    spellings = cells.unique(maintain_order=True)
    return infer_kind(dict(zip(spellings, cells.unique_counts(), strict=True)))


def habits_shown(cells: list[str | None]) -> tuple[str | None, bool | None]:
    """The decimal mark of a frame's text, and whether its day comes first."""
    text = pl.Series(cells, dtype=pl.String).str.strip_chars()
    return mark_shown(text, stored=False), order_shown(text)


def read_text(
    cells: list[str | None], kind: Kind, mark: str | None, day_first: bool | None
) -> pl.Series:
    """A frame's text, read as a file's would be."""
    text = pl.Series(cells, dtype=pl.String).str.strip_chars()
    style = NumberStyle(mark, mark != ",", elapsed=are_elapsed(Holes().blank(text)))
    zone = zone_shown(text) if kind == "date" else None
    return Rule("", 0, kind, style=style, day_first=day_first, zone=zone).apply(text)


def check_short_years(cells: list[str | None], column: str) -> None:
    """Refuse a frame's dates if the year may come first, and warn if its century is in doubt."""
    text = Holes().blank(pl.Series(cells, dtype=pl.String).str.strip_chars()).drop_nulls()
    remedy = "convert the column to dates, or read the table with {date_format}"
    check_year_is_last(text, column, remedy)
    dates = parse_dates(text, day_first=order_shown(text) is not False)
    for warning in century_warnings(text, dates, column):
        warning.warn()
