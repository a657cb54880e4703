"""Settling one rule for each column, from what the samples show and what the user says.

`settle` makes the rules. The other public functions draw on the same evidence: for warnings about
short years, for a faster way to parse plain numbers, and for the options that a model remembers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import polars as pl

from uelm.cells import SIGN
from uelm.columns.dates import (
    century_warnings,
    check_format,
    check_single_day,
    check_year_is_last,
    parse_dates,
)
from uelm.columns.kinds import FEW_LABELS
from uelm.columns.labels import as_text
from uelm.columns.names import resolve_column
from uelm.columns.numbers import NumberStyle, are_elapsed, has_fractions
from uelm.columns.rules import Rule
from uelm.columns.spellings import ISO_DAY, OTHER_MARK, ZONED
from uelm.files.formats.raw import Shortcut
from uelm.files.options import ReadOptions
from uelm.files.sampling import ReadingContext, SampledColumn, agreed
from uelm.messages import InputError, InputWarning, quoted

_Choice = TypeVar("_Choice")
# A time of day other than 00:00, in the text of a date.
_AFTER_MIDNIGHT = "[ T][0-9:.]*[1-9][0-9:.]*[:.]|:[0-9:.,]*[1-9]|[AaPp][Mm]"
_YEAR_FIRST_ADVICE = (
    "if it does, give {date_format}, starting with %y; if not, pass {day_first:True}"
)


def settle(columns: Sequence[SampledColumn]) -> list[Rule]:
    """Make the rule for each column.

    A column that does not show its own decimal mark or date order follows the used columns, where
    those agree, and else the habits of a saved model's training file.
    """
    if columns:
        _check_date_format(columns)
        _check_named_columns(columns)
    used = [column for column in columns if not column.is_carried]
    for column in used:
        known_order = _first(column.context.options.day_first, column.context.habits.day_first)
        if _may_have_short_years(column) and known_order is None:
            check_year_is_last(column.date_text, column.name, _YEAR_FIRST_ADVICE)
            if not column.context.is_for_model:  # A model reads even one row as training did.
                check_single_day(column.date_text, column.name, _YEAR_FIRST_ADVICE)
    file_mark = agreed(column.sure_decimal_mark for column in used)
    hinted_mark = agreed(column.decimal_mark for column in used)
    file_day_first = agreed(column.day_first for column in used)

    rules = []
    for column in columns:
        style = _number_style(column, file_mark, hinted_mark)
        rule = _general_rule(column, style, file_day_first)
        rules.append(_carrying(rule, column) if column.is_carried else _narrowed(rule, column))
    return rules


def _check_date_format(columns: Sequence[SampledColumn]) -> None:
    """Refuse an invalid format, or one that fits no column unless a model may have brought it."""
    context = columns[0].context
    date_format = context.options.date_format
    if date_format is None:
        return
    check_format(date_format)
    if not context.is_for_model and not any(column.fits_date_format for column in columns):
        problem = f"{quoted(date_format)} fits no column"
        raise InputError(problem, "it must match whole cells, with any time", option="date_format")


def _check_named_columns(columns: Sequence[SampledColumn]) -> None:
    """Refuse an option for a column that neither the table nor a saved model has."""
    context = columns[0].context
    names = dict.fromkeys([*(column.name for column in columns), *context.model_columns])
    for option, name in context.options.named_columns:
        resolve_column(name, names, option)


def _may_have_short_years(column: SampledColumn) -> bool:
    """Whether a column holds dates as text that is not all ISO, so a year may have two digits."""
    is_spelt = column.kind == "date" and not column.sample.dtype.is_temporal()
    return is_spelt and not column.observed.str.contains(ISO_DAY).all()


def doubted_centuries(columns: Sequence[SampledColumn]) -> Iterator[InputWarning]:
    """Give a warning for each used column whose years of two digits were put a century apart."""
    for column in columns:
        if _may_have_short_years(column) and not column.is_carried:
            dates = parse_dates(column.date_text, day_first=column.day_first is not False)
            yield from century_warnings(column.observed, dates, column.name)


def find_shortcut(columns: Sequence[SampledColumn], rules: Sequence[Rule]) -> Shortcut:
    """Find the columns of numbers that a CSV parser can read unaided, to judge by the sample.

    The parser takes one decimal mark for the whole file, and one marker of holes for each column.
    """
    numeric = [
        (column, rule)
        for column, rule in zip(columns, rules, strict=True)
        if rule.kind == "number" and column.is_text and not (rule.verbatim or rule.style.elapsed)
    ]
    decimal_comma = any(rule.style.mark == "," for _, rule in numeric)
    markers = {}
    for column, rule in numeric:
        style = rule.style
        if decimal_comma:
            suits_parser = style.mark == "," and not style.plain_points
        else:
            suits_parser = style.plain_points
        if not suits_parser or column.context.raw.separator == style.mark:
            continue
        text = column.sample.str.replace(",", ".", literal=True) if decimal_comma else column.sample
        unparsed = column.sample.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        if unparsed.n_unique() <= 1 and not rule.holes.blank(unparsed).count():
            markers[rule.position] = unparsed[0] if len(unparsed) else ""
    return Shortcut(markers, decimal_comma and bool(markers))


def _general_rule(column: SampledColumn, style: NumberStyle, file_day_first: bool | None) -> Rule:
    """Make the rule that reads a column into the widest type of its kind."""
    context = column.context
    return Rule(
        column.name,
        column.position,
        column.kind,
        holes=column.holes,
        style=style,
        day_first=_first(
            context.options.day_first, column.day_first, file_day_first, context.habits.day_first
        ),
        zone=column.zone,
        carried=column.is_carried,
        imposed=context.is_for_model,
        limits=column.named_limits,
        date_format=column.date_format,
    )


def _number_style(
    column: SampledColumn, file_mark: str | None, hinted_mark: str | None
) -> NumberStyle:
    """Settle a column's decimal mark, and whether a bare 1.234 is a fraction in it.

    ``file_mark`` is the mark that the used columns show for sure. ``hinted_mark`` also counts the
    columns whose commas may separate the items of lists.
    """
    if column.kind != "number" or not column.is_text:
        return NumberStyle()
    if are_elapsed(column.without_limit_words):
        return NumberStyle(elapsed=True)
    context = column.context
    given = context.options.decimal_mark
    habits = context.habits
    shown = _first(given, column.decimal_mark, file_mark)
    mark = shown or habits.decimal
    # To read 20,126 as thousands takes more than a memory of decimal points.
    groups_as_trained = bool(habits.thousands) and habits.separator == context.raw.separator
    may_group = bool(shown) or groups_as_trained
    stores_numbers = context.raw.separator is None
    groups_by_points = given == "," or (mark == "," and habits.thousands == ".")
    # Only a column's own cells, the user or training can say that a point parts thousands in these.
    keeps_points = context.raw.separator == "," or (
        stores_numbers and has_fractions(column.without_limit_words)
    )
    if keeps_points and not (column.decimal_mark or groups_by_points):
        return NumberStyle(mark, may_group=may_group)
    plain_points = (mark or hinted_mark or context.trained.decimal) != ","
    return NumberStyle(mark, plain_points, stores_numbers, may_group=may_group)


def _first(*choices: _Choice | None) -> _Choice | None:
    """Return the first choice that was made."""
    return next((choice for choice in choices if choice is not None), None)


def _narrowed(rule: Rule, column: SampledColumn) -> Rule:
    """Narrow a rule to integers, plain dates or Categorical, where no cell needs more."""
    if rule.kind == "category":
        labels_recur = column.observed.n_unique() <= max(FEW_LABELS, len(column.observed) / 2)
        return replace(rule, compact=column.declared_kind is not None or labels_recur)
    if not (column.is_text or column.date_format):
        dtype = column.sample.dtype
        compact = dtype.is_integer() if rule.kind == "number" else dtype == pl.Date
        return replace(rule, compact=compact)
    if rule.kind == "date":
        text = column.date_text
        has_times = text.str.contains(_AFTER_MIDNIGHT).any()
        has_zones = text.str.contains(ZONED).any()
        # Where the sample spells out midnights, other times may turn up in the other rows.
        may_have_times = text.str.contains(":").any() and not column.context.is_complete
        return replace(rule, compact=not (has_times or has_zones or may_have_times))
    # A fraction may yet turn up in rows that the sample has not seen.
    if rule.kind == "number" and column.context.is_complete and len(column.observed):
        return replace(rule, compact=column.observed.str.contains("^[-+]?[0-9]{1,15}$").all())
    return rule


def _carrying(rule: Rule, column: SampledColumn) -> Rule:
    """Adapt a rule to a column that is only written out again: typed only if nothing is lost."""
    if not column.is_text:
        return replace(rule, verbatim=True)
    if rule.kind == "number" and column.context.is_complete:
        typed = _narrowed(rule, column)
        if _is_lossless(typed, column):
            return typed
    # A model's target stands beside its predictions, and takes their decimal mark.
    style = NumberStyle(rule.style.mark if column.is_target else None)
    return replace(rule, kind="text", style=style, verbatim=True)


def _is_lossless(rule: Rule, column: SampledColumn) -> bool:
    """Whether the numbers, written again, are the same text. A target need only be readable."""
    try:
        text = as_text(rule.apply(column.observed))
    except InputError:
        return False
    if column.is_target:
        return True
    if text.str.contains(SIGN).any():  # a limit
        return False
    return text.equals(column.observed.str.strip_suffix(".0"))


def remembered_options(
    columns: Sequence[SampledColumn], rules: Sequence[Rule], context: ReadingContext
) -> ReadOptions:
    """Return the options that a model keeps, whether they were given or inferred.

    These say what cells mean. Those that say how one file was saved stay behind, but for the
    separator, which tells whether a later file was saved alike.
    """
    given = context.options
    labels = [f"{column.name}={label}" for column in columns for label in column.labels_like_holes]
    used = [column for column in columns if not column.is_carried]
    decimal = given.decimal_mark or agreed(column.sure_decimal_mark for column in used)
    thousands = (given.thousands or _thousands_read(columns, rules, decimal)) if decimal else None
    return ReadOptions(
        separator=context.raw.separator,
        decimal=decimal,
        thousands=thousands,
        day_first=_first(given.day_first, agreed(column.day_first for column in used)),
        date_format=given.date_format,
        na_values=given.na_values,
        not_na=(*given.not_na, *labels),
        limits=given.limits,
    )


def _thousands_read(
    columns: Sequence[SampledColumn], rules: Sequence[Rule], decimal: str
) -> str | None:
    """Return the mark other than ``decimal``, if some column is read with it between thousands."""
    mark = OTHER_MARK[decimal]
    for column, rule in zip(columns, rules, strict=True):
        keeps_points = mark == "." and rule.style.plain_points
        if rule.style.mark == decimal and not keeps_points and column.groups_by(mark):
            return mark
    return None
