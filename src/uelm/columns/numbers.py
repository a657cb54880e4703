"""Numbers as people write them."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from uelm.columns.spellings import CURRENCY, GROUPING, OTHER_MARK, digits_pattern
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


@dataclass(frozen=True)
class NumberStyle:
    """How a column writes its numbers.

    With no `mark`, any cell is read that has a single reading. `plain_points` says that a bare
    1.234 is a fraction whatever the mark, as where a workbook has stored a number.
    """

    mark: str | None = None
    plain_points: bool = True


def parse_numbers(text: pl.Series, style: NumberStyle) -> pl.Series:
    """Float64, with null where a cell is no number in this style."""
    if style.plain_points:
        values = text.cast(pl.Float64, strict=False)
    else:
        values = _either_mark(text.set(text.str.contains(".", literal=True), None))
    if values.null_count() == text.null_count():
        return values
    left = (values.is_null() & text.is_not_null()).arg_true()
    rest = _tidy(text.gather(left))
    if style.mark:
        return values.scatter(left, _read(rest, style.mark))
    point, comma = _read(rest, "."), _read(rest, ",")
    if (unsettled := (point != comma) & rest.str.contains(",")).any():
        index = int(left[unsettled.arg_true()[0]])
        raise InputError(
            f"the comma in {quoted(text[index])} could be a decimal mark or separate thousands",
            "pass {decimal:','} or {thousands:','}",
            row=index,
        )
    return values.scatter(left, point.fill_null(comma))


def mark_shown(text: pl.Series, *, stored: bool) -> str | None:
    """The decimal mark of the cells that can be read one way only, if there are any.

    Where the format has `stored` numbers, their points say nothing about the typed-in text.
    """
    marked = text.filter(text.str.contains("[.,]"))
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


def _pattern(mark: str) -> str:
    return f"^[-+]?{digits_pattern(mark)}$"


def _either_mark(text: pl.Series) -> pl.Series:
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
