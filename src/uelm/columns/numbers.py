"""Reading numbers as people write them, with polars.

A number may have a decimal point or a decimal comma, separators of thousands, a currency or percent
sign, and an accountant's minus. `parse_numbers` reads a column in a given `NumberStyle`, and
`mark_shown` and its neighbours gather the evidence from which that style is chosen. Limits such as
<0.5 are read in two steps: `without_signs` leaves the number, and `with_limits` adds its sign.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from uelm.cells import SIGN
from uelm.columns.limits import with_signs
from uelm.columns.spellings import (
    CURRENCY,
    ELAPSED,
    GROUPING,
    LIMIT_FORMS,
    OTHER_MARK,
    digits_pattern,
)
from uelm.messages import InputError, quoted

# Patterns and their replacements, which are applied in this order.
_TIDYING = (
    ("[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    (rf"^([-+(]?) *{CURRENCY} *", "${1}"),  # $5 to 5
    (rf" *(?:{CURRENCY}|%)(\)?)$", "${1}"),  # 5% to 5
    (r"^\((.+)\)$", "-${1}"),  # (5) to -5
    (r"^([^-+].*)-$", "-${1}"),  # 5- to -5
    (r"^([-+]) +", "${1}"),  # - 5 to -5
)
# Such as 1,234, whose mark may start a fraction or separate thousands.
_TWO_READINGS = "^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Such as 1.234 or 1.234.567, whose points may separate thousands.
_GROUPED_BY_POINTS = r"^[-+]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+$"


@dataclass(frozen=True)
class NumberStyle:
    """How a column writes its numbers. With no `mark`, any cell is read that has one reading."""

    mark: str | None = None  # the decimal mark
    plain_points: bool = True  # a bare 1.234 is a fraction, whatever the mark
    stored: bool = False  # the file stores numbers too, whose text is 1.5 or 1.2340 in any country
    elapsed: bool = False  # hours and minutes, to be read as seconds
    may_group: bool = True  # 1,234 with the other mark is a thousand and more, and not in doubt


def parse_numbers(text: pl.Series, style: NumberStyle) -> pl.Series:
    """Read text as Float64, with null where a cell is no number in this style.

    A plain cast reads most cells, and only the rest are tidied and matched. A cell whose value
    depends on the mark raises `InputError`, unless the style settles it.
    """
    if style.elapsed:
        return _elapsed_seconds(text)
    if style.plain_points:
        values = text.cast(pl.Float64, strict=False)
    else:
        values = parse_either_mark(text.set(text.str.contains(_ambiguous_pattern(style)), None))
    if values.null_count() == text.null_count():
        return values

    unread = (values.is_null() & text.is_not_null()).arg_true()
    rest = _tidy(text.gather(unread))
    if style.mark and style.may_group:
        return values.scatter(unread, _parse_with_mark(rest, style.mark))

    readings = {mark: _parse_with_mark(rest, mark) for mark in OTHER_MARK}
    is_ambiguous = readings["."] != readings[","]
    if style.mark:
        is_ambiguous &= rest.str.contains(OTHER_MARK[style.mark], literal=True)
    elif style.plain_points:
        is_ambiguous &= rest.str.contains(",")
    if is_ambiguous.any():
        row = int(unread[is_ambiguous.arg_true()[0]])
        raise _ambiguous_mark_error(text[row], row)
    if style.mark:
        return values.scatter(unread, readings[style.mark])
    return values.scatter(unread, readings["."].fill_null(readings[","]))


def parse_either_mark(text: pl.Series) -> pl.Series:
    """Read plain numbers, taking both a point and a comma for the decimal mark."""
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def without_signs(text: pl.Series) -> pl.Series:
    """Reduce each limit to its number, such as <0.5 to 0.5, and leave the other cells alone."""
    return _plain_limits(text).str.replace(f"^{SIGN} *", "")


def with_limits(values: pl.Series, text: pl.Series, words: Mapping[str, str]) -> pl.Series:
    """Censor each cell whose text is a limit, or a word for one.

    ``values`` were read from `without_signs`. ``words`` maps each word, in lower case, to its
    limit, as in ``{"nd": "<0.5"}``.
    """
    if words:
        given = text.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.String)
        values = without_signs(given).cast(pl.Float64).fill_null(values)
        text = given.fill_null(text)
    signs = _plain_limits(text).str.extract(f"^({SIGN})")
    return with_signs(values, signs.set(values.is_null(), None))


def mark_shown(text: pl.Series, *, stored: bool) -> str | None:
    """The decimal mark of the cells that can be read one way only, if there are any.

    Where the format has `stored` numbers, their points say nothing about the typed-in text.
    """
    marked = without_signs(text.filter(text.str.contains("[.,]")))
    if stored:
        marked = marked.filter(marked.cast(pl.Float64, strict=False).is_null())
    if marked.is_empty():
        return None
    for mark in OTHER_MARK:
        if marked.str.contains(f"^[-+]?[0-9]*[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?$").all():
            return None if marked.str.contains(_TWO_READINGS).all() else mark
    tidy = _tidy(marked)
    fits_point = tidy.str.contains(_number_pattern("."))
    fits_comma = tidy.str.contains(_number_pattern(","))
    point_votes = int((fits_point & ~fits_comma).sum())
    comma_votes = int((fits_comma & ~fits_point).sum())
    if not point_votes and not comma_votes:
        return None
    return "." if point_votes >= comma_votes else ","


def are_elapsed(text: pl.Series) -> bool:
    """Whether most cells are hours and minutes."""
    return bool(text.str.contains(ELAPSED).sum() > text.count() / 2)


def may_be_lists(text: pl.Series) -> bool:
    """Whether the commas may separate answers in rising order, as in 1,2 and 2,5."""
    pairs = [cell.split(",") for cell in text.filter(text.str.contains(",")).unique().head(100)]
    small = all(re.fullmatch("[1-9][0-9]?", part) for pair in pairs for part in pair)
    return len(pairs) > 1 and small and all(int(pair[0]) < int(pair[1]) for pair in pairs)


def has_fractions(text: pl.Series) -> bool:
    """Whether some cell without a comma has a point that cannot separate thousands."""
    return (text.str.contains(r"^[^,]*\.[^,]*$") & ~text.str.contains(_GROUPED_BY_POINTS)).any()


def _plain_limits(text: pl.Series) -> pl.Series:
    """The text with each limit as a sign and a number: ND (<0.5) as <0.5, and 90+ as >=90."""
    for pattern, sign in LIMIT_FORMS.items():
        text = text.str.replace(pattern, sign + "${1}")
    return text


def _ambiguous_mark_error(cell: str, row: int) -> InputError:
    mark = "," if "," in cell else "."
    word = "comma" if mark == "," else "point"
    return InputError(
        f"the {word} in {quoted(cell)} could be a decimal mark or separate thousands",
        f"pass {{decimal:'{mark}'}} or {{thousands:'{mark}'}}",
        row=row,
    )


def _ambiguous_pattern(style: NumberStyle) -> str:
    """A pattern for the cells whose mark cannot simply be taken for a decimal mark."""
    if style.stored:
        return _GROUPED_BY_POINTS
    return "[.]" if style.mark else "[.,]"


def _elapsed_seconds(text: pl.Series) -> pl.Series:
    """Read cells such as 25:30 or -3:15:01.5 as seconds."""
    sign, *parts = text.str.extract_groups(ELAPSED).struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    size = hours * 3600 + minutes * 60 + seconds.fill_null(0)
    return size.zip_with(sign != "-", -size)


def _number_pattern(mark: str) -> str:
    return f"^[-+]?{digits_pattern(mark)}$"


def _tidy(text: pl.Series) -> pl.Series:
    """Text without currency and percent signs, and with any minus as a leading hyphen."""
    # Full-width digits become digits, but a raised 2 must not.
    expression = pl.first().str.replace_all(r"\p{No}", "^").str.normalize("NFKC")
    for pattern, replacement in _TIDYING:
        expression = expression.str.replace_all(pattern, replacement)
    return text.to_frame().select(expression).to_series()


def _parse_with_mark(tidy: pl.Series, mark: str) -> pl.Series:
    """Read tidied text with this decimal mark, with null where a cell does not fit it."""
    digits = tidy.str.replace_all(f"[{OTHER_MARK[mark]}{GROUPING}]", "").str.replace(",", ".")
    return digits.cast(pl.Float64, strict=False).set(
        ~tidy.str.contains(_number_pattern(mark)), None
    )
