"""Numbers as people write them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from uelm.censoring import SIGN, censored
from uelm.columns.spellings import (
    CURRENCY,
    ELAPSED,
    GROUPING,
    LIMIT_FORMS,
    OTHER_MARK,
    digits_pattern,
)
from uelm.messages import InputError, quoted

_TIDYING = (
    ("[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    (rf"^([-+(]?) *{CURRENCY} *", "${1}"),
    (rf" *(?:{CURRENCY}|%)(\)?)$", "${1}"),
    (r"^\((.+)\)$", "-${1}"),
    (r"^([^-+].*)-$", "-${1}"),
    (r"^([-+]) +", "${1}"),
)
_TWO_READINGS = "^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"

_GROUPED = r"^[-+]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+$"


@dataclass(frozen=True)
class NumberStyle:
    """How a column writes its numbers. With no `mark`, any cell is read that has one reading."""

    mark: str | None = None
    plain_points: bool = True  # a bare 1.234 is a fraction, whatever the mark
    stored: bool = False  # the file stores numbers too, whose text is 1.5 or 1.2340 in any country
    elapsed: bool = False  # hours and minutes, to be read as seconds


def parse_numbers(text: pl.Series, style: NumberStyle) -> pl.Series:
    """Float64, with null where a cell is no number in this style."""
    if style.elapsed:
        return _seconds(text)
    if style.plain_points:
        values = text.cast(pl.Float64, strict=False)
    else:
        values = parse_either_mark(text.set(text.str.contains(_doubtful(style)), None))
    if values.null_count() == text.null_count():
        return values
    left = (values.is_null() & text.is_not_null()).arg_true()
    rest = _tidy(text.gather(left))
    if style.mark:
        return values.scatter(left, _read(rest, style.mark))
    point, comma = _read(rest, "."), _read(rest, ",")
    if (unsettled := (point != comma) & (rest.str.contains(",") | (not style.plain_points))).any():
        cell = text[index := int(left[unsettled.arg_true()[0]])]
        mark, word = (",", "comma") if "," in cell else (".", "point")
        raise InputError(
            f"the {word} in {quoted(cell)} could be a decimal mark or separate thousands",
            f"pass {{decimal:'{mark}'}} or {{thousands:'{mark}'}}",
            row=index,
        )
    return values.scatter(left, point.fill_null(comma))


def plain_limits(text: pl.Series) -> pl.Series:
    """The text with each limit as a sign and a number: ND (<0.5) as <0.5, and 90+ as >=90."""
    for pattern, sign in LIMIT_FORMS.items():
        text = text.str.replace(pattern, sign + "${1}")
    return text


def without_signs(text: pl.Series) -> pl.Series:
    """The limits of cells such as <0.5, and the other cells as they are."""
    return plain_limits(text).str.replace(f"^{SIGN} *", "")


def with_limits(values: pl.Series, text: pl.Series) -> pl.Series:
    """Censor the values whose text is a limit."""
    signs = plain_limits(text).str.extract(f"^({SIGN})")
    rows = (signs.is_not_null() & values.is_not_null()).arg_true()
    return values.scatter(rows, pl.Series(censored(values.gather(rows), signs.gather(rows))))


def with_limit_words(values: pl.Series, text: pl.Series, limits: Mapping[str, str]) -> pl.Series:
    """Put a censored value wherever the text is a word that ``limits`` has in lower case."""
    given = text.str.to_lowercase().replace_strict(limits, default=None, return_dtype=pl.String)
    bounds = with_limits(without_signs(given).cast(pl.Float64), given)
    return bounds.zip_with(given.is_not_null(), values)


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
    point, comma = (tidy.str.contains(_pattern(mark)) for mark in ".,")
    votes = Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})
    return votes.most_common(1)[0][0] if votes.total() else None


def are_elapsed(text: pl.Series) -> bool:
    """Whether most cells are hours and minutes."""
    return bool(text.str.contains(ELAPSED).sum() > text.count() / 2)


def may_be_lists(text: pl.Series) -> bool:
    """Whether every comma may as well part rising answers, as in 1,2 and 2,5."""
    pairs = [cell.split(",") for cell in text.filter(text.str.contains(",")).unique().head(100)]
    small = all(re.fullmatch("[1-9][0-9]?", part) for pair in pairs for part in pair)
    return len(pairs) > 1 and small and all(int(pair[0]) < int(pair[1]) for pair in pairs)


def has_fractions(text: pl.Series) -> bool:
    """Whether some bare point cannot part thousands."""
    return (text.str.contains(r"^[^,]*\.[^,]*$") & ~text.str.contains(_GROUPED)).any()


def _doubtful(style: NumberStyle) -> str:
    """The cells whose point cannot be taken for a decimal mark."""
    return _GROUPED if style.stored else "[.]" if style.mark else "[.,]"


def _seconds(text: pl.Series) -> pl.Series:
    sign, *parts = text.str.extract_groups(ELAPSED).struct.unnest()
    hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    size = hours * 3600 + minutes * 60 + seconds.fill_null(0)
    return size.zip_with(sign != "-", -size)


def _pattern(mark: str) -> str:
    return f"^[-+]?{digits_pattern(mark)}$"


def parse_either_mark(text: pl.Series) -> pl.Series:
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _tidy(text: pl.Series) -> pl.Series:
    """Text without currency and percent signs, and with any minus as a leading hyphen."""
    # Full-width digits become digits, but a raised 2 must not.
    expression = pl.first().str.replace_all(r"\p{No}", "^").str.normalize("NFKC")
    for pattern, replacement in _TIDYING:
        expression = expression.str.replace_all(pattern, replacement)
    return text.to_frame().select(expression).to_series()


def _read(tidy: pl.Series, mark: str) -> pl.Series:
    digits = tidy.str.replace_all(f"[{OTHER_MARK[mark]}{GROUPING}]", "").str.replace(",", ".")
    return digits.cast(pl.Float64, strict=False).set(~tidy.str.contains(_pattern(mark)), None)
