"""Reading a column of text or of stored values as one kind, with polars.

A `Rule` holds all that was decided about a file's column: its kind, its markers of holes (`Holes`),
and how it writes numbers or dates. So it gives the same type for any chunk of that column.

The rules come first, and then the functions that help to choose them. `read_text` and its two
neighbours lend the same reading to frames, whose text Python alone cannot always read. Last comes
one parser for each kind.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from uelm.columns.dates import (
    as_iso,
    century_warnings,
    check_single_day,
    check_year_is_last,
    order_shown,
    parse_dates,
    parse_times,
    require_zone,
    zone_shown,
)
from uelm.columns.kinds import Kind, infer_kind
from uelm.columns.labels import as_text, unguard
from uelm.columns.limits import WITH_LIMITS, blanked, exact_values
from uelm.columns.numbers import (
    NumberStyle,
    are_elapsed,
    mark_shown,
    parse_either_mark,
    parse_numbers,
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

_TRUTH_VALUES = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
# A marker is a label where every other label fits the pattern: Namibia, or a negative test.
_LABELS_AMONG = {"NA": r"^[A-Z]{2}$", "-": r"^[-+/±]+$"} | dict.fromkeys(NAMES_LIKE_MARKERS, "")


@dataclass(frozen=True)
class Holes:
    """Which cells of one column are holes, as its departures from the usual markers."""

    extra: tuple[str, ...] = ()  # further markers, from `na_values`
    kept: tuple[str, ...] = ()  # usual markers that are values here, as with `not_na`

    @cached_property
    def sentinels(self) -> list[float]:
        """The extra markers that are numbers. They match by value, so -200 covers -200.0."""
        numeric = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
        return [float(text.replace(",", ".")) for text in self.extra if re.fullmatch(numeric, text)]

    def keeping(self, markers: Iterable[str]) -> "Holes":
        """A copy in which these usual markers are values too."""
        return Holes(self.extra, (*self.kept, *markers))

    def blank(self, text: pl.Series, markers: frozenset[str] = VALUE_MARKERS) -> pl.Series:
        """Replace each marker in the text by null, in any letter case.

        A kept name such as "Na" is spared only in that very spelling, so NA stays a hole.
        """
        kept_names = [kept for kept in self.kept if kept in NAMES_LIKE_MARKERS]
        spellings = markers - {kept.lower() for kept in self.kept if kept not in kept_names}
        spellings |= {extra.strip().lower() for extra in self.extra}
        pattern = f"^(?i:{'|'.join(map(pl.escape_regex, sorted(spellings)))})$"
        is_hole = text.str.contains(pattern)
        spared = [name for name in kept_names if name not in self.extra]
        if spared:
            is_hole &= ~text.is_in(spared)
        return text.set(is_hole, None) if is_hole.any() else text


@dataclass(frozen=True)
class Rule:
    """How to read the column at `position` in a file."""

    name: str
    position: int
    kind: Kind
    holes: Holes = field(default_factory=Holes)
    style: NumberStyle = field(default_factory=NumberStyle)
    day_first: bool | None = None  # None refuses a date whose day and month could swap
    zone: str | None = None  # of dates; text with offsets gives UTC
    compact: bool = False  # Int64, Date or Categorical, rather than Float64, Datetime or String
    carried: bool = False  # the column is only written out again
    verbatim: bool = False  # nothing in it is a hole or an error
    imposed: bool = False  # the kind is a model's, so that no option can change it
    limits: Mapping[str, str] = field(default_factory=dict)  # of words in lower case: nd is <0.5
    date_format: str | None = None  # the user's, if this column is in it

    def apply(self, column: pl.Series) -> pl.Series:
        """The typed column. Raises `InputError` for the first cell that does not fit."""
        parse = _read_verbatim if self.verbatim else _PARSERS[self.kind]
        return parse(column, self).alias(self.name)


def stored_kind(dtype: pl.DataType) -> Kind | None:
    """The kind of a typed column, or `None` for strings, whose cells must tell."""
    if dtype == pl.String:
        return None
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Null):
        return "number"
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    if dtype == pl.Boolean:
        return "boolean"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype == pl.Time:
        return "time"
    return "text"


def kind_of_text(cells: pl.Series) -> Kind:
    """Infer the kind of a file's column from those of its cells that are not holes."""
    if cells.str.contains(PLAIN_NUMBER).all():  # which spares the count
        return "number"
    spellings = cells.unique(maintain_order=True)
    return infer_kind(dict(zip(spellings, cells.unique_counts(), strict=True)))


def markers_among(text: pl.Series) -> list[str]:
    """The usual markers that a column of labels holds, as it spells them."""
    distinct = text.drop_nulls().unique(maintain_order=True)
    return distinct.filter(distinct.str.to_lowercase().is_in(list(MARKERS - {""}))).to_list()


def markers_that_are_labels(text: pl.Series) -> tuple[str, ...]:
    """The usual markers that are labels in this column, such as NA among codes of countries."""
    distinct = text.unique()
    labels = Holes().blank(distinct, MARKERS).drop_nulls()
    return tuple(
        marker
        for marker, pattern in _LABELS_AMONG.items()
        if len(labels) and marker in distinct and labels.str.contains(pattern).all()
    )


def spelling_shown(cells: list[str | None]) -> tuple[str | None, bool | None]:
    """The decimal mark of a frame's text, and whether its day comes first."""
    text = _stripped(cells)
    return mark_shown(text, stored=False), order_shown(text)


def read_text(
    cells: list[str | None], kind: Kind, mark: str | None, day_first: bool | None
) -> pl.Series:
    """Read a frame's text as a file's would be read, given its decimal mark and order of dates."""
    text = _stripped(cells)
    style = NumberStyle(mark, plain_points=mark != ",", elapsed=are_elapsed(Holes().blank(text)))
    zone = zone_shown(text) if kind == "date" else None
    rule = Rule(name="", position=0, kind=kind, style=style, day_first=day_first, zone=zone)
    return rule.apply(text)


def check_short_years(cells: list[str | None], column: str) -> None:
    """Refuse a frame's dates if the year may come first, and warn if its century is in doubt."""
    text = Holes().blank(_stripped(cells)).drop_nulls()
    remedy = "convert the column to dates, or read the table with {date_format}"
    check_year_is_last(text, column, remedy)
    check_single_day(text, column, remedy)
    dates = parse_dates(text, day_first=order_shown(text) is not False)
    for warning in century_warnings(text, dates, column):
        warning.warn()


def _stripped(cells: list[str | None]) -> pl.Series:
    return pl.Series(cells, dtype=pl.String).str.strip_chars()


def _read_numbers(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    if column.dtype == pl.Float64:
        values = _require_finite(column, rule)
    elif column.dtype.is_integer() and rule.compact:
        values = column.cast(pl.Int64, strict=False)
        _require_parsed(values, column, "too large", rule)
    elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = _require_finite(column.cast(pl.Float64), rule)
    else:
        values = _numbers_from_text(rule.holes.blank(as_text(column)), rule)
    for sentinel in rule.holes.sentinels:
        values = blanked(values, exact_values(values) == _as_stored(sentinel, column.dtype))
    return values.cast(pl.Int64) if rule.compact and values.dtype != WITH_LIMITS else values


def _as_stored(sentinel: float, dtype: pl.DataType) -> float:
    """A sentinel as a column of this type holds it: Float32 rounds one such as -999.9."""
    if dtype != pl.Float32:
        return sentinel
    rounded: float = pl.Series([sentinel]).cast(pl.Float32)[0]
    return sentinel if rounded == 0 else rounded  # A tiny one must not match true zeros.


def _numbers_from_text(text: pl.Series, rule: Rule) -> pl.Series:
    """Read numbers and, if some cells are left over, limits and the rule's words for limits."""
    values = parse_numbers(text, rule.style)
    if values.null_count() == text.null_count():
        return _require_finite(values, rule)
    without_words = text
    if rule.limits:
        without_words = text.set(text.str.to_lowercase().is_in(list(rule.limits)), None)
    values = parse_numbers(without_signs(without_words), rule.style)
    _require_parsed(values, without_words, "not a number", rule)
    return with_limits(_require_finite(values, rule), text, rule.limits)


def _require_finite(values: pl.Series, rule: Rule) -> pl.Series:
    """Turn NaN into null, and refuse an infinity unless the rule has it as a marker."""
    if math.isfinite(values.sum()):
        return values
    cells = as_text(values)
    finite = values.set(values.is_infinite(), None).fill_nan(None)
    _require_parsed(finite, rule.holes.blank(cells), "infinite", rule)
    return finite


def _read_categories(column: pl.Series, rule: Rule) -> pl.Series:
    """Read labels. Only the distinct spellings are cleaned, and then replaced in the column."""
    text = as_text(column)
    spellings = text.drop_nulls().unique()
    labels = unguard(rule.holes.blank(spellings, MARKERS)).str.normalize("NFC")
    if rule.holes.sentinels:
        labels = labels.set(parse_either_mark(labels).is_in(rule.holes.sentinels), None)
    changed = labels.ne_missing(spellings)
    if changed.any():
        text = text.replace(spellings.filter(changed), labels.filter(changed))
    return text.cast(pl.Categorical) if rule.compact else text


def _read_booleans(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.Boolean:
        return column
    text = rule.holes.blank(as_text(column))
    words = text.str.to_lowercase().str.strip_suffix(".0")
    values = words.replace_strict(_TRUTH_VALUES, default=None, return_dtype=pl.Boolean)
    _require_parsed(values, text, "neither true nor false", rule)
    return values


def _read_dates(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        years = column.dt.year()
        valid_years = years.set(~years.is_between(1, 9999), None)
        _require_parsed(valid_years, column.to_physical(), "not a date", rule)
        values = column
    else:
        values = _dates_from_text(rule.holes.blank(as_text(column)), rule)
    values = values.cast(pl.Datetime("us", rule.zone))
    if not rule.compact:
        return values
    days = values.dt.date()
    whole_days = days.set(days != values, None)
    _require_parsed(whole_days, values, "the first date with a time of day", rule)
    return days


def _dates_from_text(text: pl.Series, rule: Rule) -> pl.Series:
    if rule.date_format:
        cells = as_iso(text, rule.date_format)
        fault = f"not a date in the format {quoted(rule.date_format)}"
    else:
        cells = text
        fault = "not a date like the others, such as 2024-01-31"
    values = parse_dates(cells, rule.day_first)
    _require_parsed(values, text, fault, rule)
    require_zone(cells, rule.zone)
    return values


def _read_times(column: pl.Series, rule: Rule) -> pl.Series:
    if column.dtype == pl.Time:
        return column
    text = rule.holes.blank(as_text(column))
    values = parse_times(text)
    _require_parsed(values, text, "not a time of day", rule)
    return values


def _read_free_text(column: pl.Series, rule: Rule) -> pl.Series:
    return unguard(rule.holes.blank(as_text(column), MARKERS))


def _read_verbatim(column: pl.Series, rule: Rule) -> pl.Series:
    """Leave a column as it is, except that a decimal comma becomes a point."""
    if column.dtype == pl.String and rule.style.mark == ",":
        return column.str.replace(r"^(-?[0-9]+),([0-9]+)$", "${1}.${2}")
    return column


def _require_parsed(values: pl.Series, cells: pl.Series, fault: str, rule: Rule) -> None:
    """Raise `InputError` for the first cell that holds something, yet gave no value.

    ``fault`` completes the sentence "<cell> is ...".
    """
    if values.null_count() == cells.null_count():
        return
    row = int((values.is_null() & cells.is_not_null()).arg_true()[0])
    cell = str(cells[row])
    if rule.kind == "number" and is_limit_word(cell):
        remedy = file_advice(cell) + "; if nothing was measured, list it in {na_values}"
    elif rule.date_format:
        remedy = "correct it, list it in {na_values}, or give another {date_format}"
    elif rule.imposed:
        remedy = "correct it, or list it in {na_values}"
    else:
        remedy = "correct it, list it in {na_values}, or name the column in {categorical} or {drop}"
    raise InputError(f"{quoted(cell)} is {fault}", remedy, row=row)


_PARSERS: dict[Kind, Callable[[pl.Series, Rule], pl.Series]] = {
    "number": _read_numbers,
    "category": _read_categories,
    "boolean": _read_booleans,
    "date": _read_dates,
    "time": _read_times,
    "text": _read_free_text,
}
