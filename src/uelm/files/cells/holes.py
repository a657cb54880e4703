"""The spellings of a missing value."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "\\n")
_SIGNS = ("", "?", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
_SPREADSHEET_ERRORS = ("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MARKERS = frozenset((*_WORDS, *_SIGNS, *_SPREADSHEET_ERRORS))
# "None" is an answer among labels, and a hole among values.
VALUE_MARKERS = MARKERS | {"none"}

# A marker is a label where every other label fits the pattern: Namibia, or a negative test.
_LABELS_AMONG = {"NA": r"^[A-Z]{2}$", "-": r"^[-+/±]+$"}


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

    def blank(self, text: pl.Series, markers: frozenset[str] = VALUE_MARKERS) -> pl.Series:
        """The text with null for each marker, in any letter case."""
        spellings = markers - {kept.lower() for kept in self.kept}
        spellings |= {extra.strip().lower() for extra in self.extra}
        pattern = f"^(?i:{'|'.join(map(pl.escape_regex, sorted(spellings)))})$"
        found = text.str.contains(pattern)
        return text.set(found, None) if found.any() else text


def markers_that_are_labels(text: pl.Series) -> tuple[str, ...]:
    """The usual markers that belong with this column's other labels."""
    distinct = text.unique()
    labels = Holes().blank(distinct, MARKERS).drop_nulls()
    return tuple(
        marker
        for marker, pattern in _LABELS_AMONG.items()
        if len(labels) and marker in distinct and labels.str.contains(pattern).all()
    )
