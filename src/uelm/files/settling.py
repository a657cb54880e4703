"""Settling one rule for each column, from what the samples show and what the user says."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import polars as pl

from uelm.censoring import SIGN
from uelm.columns.dates import century_warnings, check_format, check_year_is_last, parse_dates
from uelm.columns.kinds import FEW_LABELS
from uelm.columns.labels import as_text
from uelm.columns.names import resolve_column
from uelm.columns.numbers import NumberStyle, are_elapsed, has_fractions
from uelm.columns.rules import Rule
from uelm.columns.spellings import ISO_DAY, ZONED
from uelm.files.formats.raw import Shortcut
from uelm.files.options import ReadOptions
from uelm.files.sampling import SampledColumn, Setting, agreed
from uelm.messages import InputError, InputWarning, quoted

_Choice = TypeVar("_Choice")
_AFTER_MIDNIGHT = "[ T][0-9:.]*[1-9][0-9:.]*[:.]|:[0-9:.]*[1-9]|[AaPp][Mm]"
_YEAR_FIRST_ADVICE = (
    "if it does, give {date_format}, starting with %y; if not, pass {day_first:True}"
)


def settle(columns: Sequence[SampledColumn]) -> list[Rule]:
    """A column that does not show its own decimal mark or date order follows the others."""
    _check_options(columns)
    used = [column for column in columns if not column.is_carried]
    for column in filter(_may_have_short_years, used):
        if column.setting.options.day_first is None:
            check_year_is_last(column.date_text, column.name, _YEAR_FIRST_ADVICE)
    mark, hint = agreed(own.sure_mark for own in used), agreed(own.mark for own in used)
    day_first = agreed(column.day_first for column in used)
    rules = (_rule(column, _style(column, mark, hint), day_first) for column in columns)
    return [
        _carrying(rule, column) if column.is_carried else _narrowed(rule, column)
        for rule, column in zip(rules, columns, strict=True)
    ]


def _check_options(columns: Sequence[SampledColumn]) -> None:
    """Refuse an option that applies to no column, unless a model may have brought it along."""
    if not columns:
        return
    options = columns[0].setting.options
    if options.date_format is not None:
        check_format(options.date_format)
    if columns[0].setting.imposed is not None:
        return
    if options.date_format and not any(column.fits_date_format for column in columns):
        problem = f"{quoted(options.date_format)} fits no column"
        raise InputError(problem, "it must match whole cells, with any time", option="date_format")
    for entry in options.limit_entries:
        if entry.column:
            resolve_column(entry.column, [column.name for column in columns], "limits")


def _may_have_short_years(column: SampledColumn) -> bool:
    is_spelt = column.kind == "date" and not column.sample.dtype.is_temporal()
    return is_spelt and not column.filled.str.contains(ISO_DAY).all()


def doubted_centuries(columns: Sequence[SampledColumn]) -> Iterator[InputWarning]:
    """A warning for each used column whose years of two digits were put a century apart."""
    for column in columns:
        if _may_have_short_years(column) and not column.is_carried:
            dates = parse_dates(column.date_text, day_first=column.day_first is not False)
            yield from century_warnings(column.filled, dates, column.name)


def find_shortcut(columns: Sequence[SampledColumn], rules: Sequence[Rule]) -> Shortcut:
    """The number columns that a CSV parser can read unaided, to judge by the sample."""
    numeric = [
        (column, rule)
        for column, rule in zip(columns, rules, strict=True)
        if rule.kind == "number" and column.is_text and not (rule.verbatim or rule.style.elapsed)
    ]
    comma = any(rule.style.mark == "," for _, rule in numeric)
    holes = {}
    for column, rule in numeric:
        text = column.sample.str.replace(",", ".", literal=True) if comma else column.sample
        odd = column.sample.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        mark = rule.style.mark
        agrees = (mark == ",") == comma and rule.style.plain_points != comma
        alike = agrees and column.setting.raw.separator != mark
        if alike and odd.n_unique() <= 1 and not rule.holes.blank(odd).count():
            holes[rule.position] = odd[0] if len(odd) else ""
    return Shortcut(holes, comma and bool(holes))


def _rule(column: SampledColumn, style: NumberStyle, file_order: bool | None) -> Rule:
    setting = column.setting
    return Rule(
        column.name,
        column.position,
        column.kind,
        column.holes,
        style,
        _choose(setting, setting.options.day_first, column.day_first, file_order),
        column.zone,
        carried=column.is_carried,
        imposed=setting.imposed is not None,
        limits=column.named_limits,
        date_format=column.date_format,
    )


def _style(column: SampledColumn, file_mark: str | None, hint: str | None) -> NumberStyle:
    """The other columns show ``file_mark``, or at least give a ``hint`` of it."""
    setting, options = column.setting, column.setting.options
    if column.kind != "number" or not column.is_text:
        return NumberStyle()
    if are_elapsed(column.without_limit_words):
        return NumberStyle(elapsed=True)
    mark = _choose(setting, options.decimal_mark, column.mark, file_mark)
    is_stored = setting.raw.separator is None
    is_told = options.thousands == "." or (options.decimal == "," and setting.imposed is None)
    # Only a column's own cells, or the user, can say that a point parts thousands in these.
    keeps_points = setting.raw.separator == "," or (
        is_stored and has_fractions(column.without_limit_words)
    )
    if keeps_points and not (column.mark or is_told):
        return NumberStyle(mark)
    return NumberStyle(mark, (mark or hint) != ",", is_stored)


def _choose(setting: Setting, given: _Choice | None, *shown: _Choice | None) -> _Choice | None:
    """An option beats what a file shows, unless a model brought it along from another file."""
    choices = (given, *shown) if setting.imposed is None else (*shown, given)
    return next((choice for choice in choices if choice is not None), None)


def _narrowed(rule: Rule, column: SampledColumn) -> Rule:
    """The rule for integers, plain dates or Categorical, where no cell needs more."""
    if rule.kind == "category":
        n_labels, is_declared = column.filled.n_unique(), column.declared_kind is not None
        recurs = n_labels <= max(FEW_LABELS, len(column.filled) / 2)
        return replace(rule, compact=is_declared or recurs)
    if not (column.is_text or column.date_format):
        dtype = column.sample.dtype
        compact = dtype.is_integer() if rule.kind == "number" else dtype == pl.Date
        return replace(rule, compact=compact)
    if rule.kind == "date":
        clock = column.date_text.str.contains(_AFTER_MIDNIGHT)
        zoned = column.date_text.str.contains(ZONED)
        midnights = column.date_text.str.contains(":").any() and not column.setting.is_complete
        return replace(rule, compact=not (clock.any() or zoned.any() or midnights))
    # A fraction may yet turn up in rows that the sample has not seen.
    if rule.kind == "number" and column.setting.is_complete and len(column.filled):
        return replace(rule, compact=column.filled.str.contains("^[-+]?[0-9]{1,15}$").all())
    return rule


def _carrying(rule: Rule, column: SampledColumn) -> Rule:
    """The rule for a column that is only written out again: typed only if that loses nothing."""
    if not column.is_text:
        return replace(rule, verbatim=True)
    may_be_typed = rule.kind == "number" and column.setting.is_complete
    if may_be_typed and _is_lossless(typed := _narrowed(rule, column), column):
        return typed
    # A model's target stands beside its predictions, and takes their decimal mark.
    style = NumberStyle(rule.style.mark if column.is_target else None)
    return replace(rule, kind="text", style=style, verbatim=True)


def _is_lossless(rule: Rule, column: SampledColumn) -> bool:
    """Whether the numbers, written again, are the same text. A target need only be readable."""
    try:
        text = as_text(rule.apply(column.filled))
    except InputError:
        return False
    if column.is_target or text.str.contains(SIGN).any():
        return column.is_target
    return text.equals(column.filled.str.strip_suffix(".0"))


def remembered_options(columns: Sequence[SampledColumn], given: ReadOptions) -> ReadOptions:
    """The options that say what cells mean. Those that say how one file was saved stay behind."""
    labels = [f"{c.name}={label}" for c in columns for label in c.labels_like_holes]
    columns = [column for column in columns if not column.is_carried]
    shown_order = agreed(column.day_first for column in columns)
    return ReadOptions(
        decimal=given.decimal_mark or agreed(column.sure_mark for column in columns),
        thousands=given.thousands if given.decimal_mark else None,
        day_first=shown_order if given.day_first is None else given.day_first,
        date_format=given.date_format,
        na_values=given.na_values,
        not_na=(*given.not_na, *labels),
        limits=given.limits,
    )
