"""Matching names and labels that are spelt a little differently.

Users type a column's name in another letter case or spacing, which `match_names` and
`resolve_column` allow for. Spreadsheets and parsers respell labels, as when 02134 becomes 2134,
which `LabelCodes` allows for.
"""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from uelm.messages import InputError, listed, quoted

_FRACTION = r"[-+]?(?:[0-9]+[.,][0-9]+|[0-9]+(?:[.][0-9]+)?e-[0-9]+)"
# Its groups are the minus sign, the whole part and the fraction, without any padding of zeros.
_DECIMAL = r"\+?(-?)0*([0-9]+)(?:[.,]([0-9]*?)0*)?"
# The sizes between which a float32 holds a number's fraction.
_SMALLEST_FLOAT32_FRACTION = 1e-37
_LARGEST_FLOAT32_FRACTION = 1e6


def tidy(name: str) -> str:
    """A header cell as a column name: on one line, with no space around it."""
    lines = unicodedata.normalize("NFC", name).replace("\ufeff", "").splitlines()
    return " ".join(filter(None, map(str.strip, lines)))


def fold(name: str) -> str:
    """A name without its differences in letter case, spacing and Unicode form, for comparing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each wanted name that is present to its spelling in ``names``.

    Exact matches go first, and the rest are matched by `fold`. A wanted name that could mean
    several of the ``names`` raises `InputError`.
    """
    wanted = list(wanted)
    present = set(names)
    found = {name: name for name in wanted if name in present}
    unmatched: dict[str, list[str]] = {}  # by their folded form
    for name in names:
        if name not in found:
            unmatched.setdefault(fold(name), []).append(name)
    for name in wanted:
        if name in found:
            continue
        spellings = unmatched.pop(fold(name), [])
        if len(spellings) > 1:
            raise InputError(f"{quoted(name)} could be {listed(spellings)}", "rename one")
        if spellings:
            found[name] = spellings[0]
    return found


def nearest(name: str, names: Sequence[str]) -> str | None:
    """The one of ``names`` that ``name`` most likely misspells, or None if none is close."""
    folded = {fold(other): other for other in names}
    close = difflib.get_close_matches(fold(name), folded, n=1)
    return folded[close[0]] if close else None


def resolve_column(name: str, columns: Iterable[str], option: str) -> str:
    """The column that a user means by `name`, whatever its letter case and spacing.

    ``option`` is the argument that gave the name, for the error if no column has it.

    >>> resolve_column("Yield ", ["rain", "yield"], "target")
    'yield'
    """
    columns = list(columns)
    found = match_names([name], columns)
    if found:
        return found[name]
    close = nearest(name, columns)
    hint = f"did you mean {quoted(close)}?" if close else f"the columns are {listed(columns, 12)}"
    raise InputError(f"{quoted(name)} is not a column; {hint}", option=option)


def label_key(label: str) -> str:
    """A form of a label that stays the same when a spreadsheet or a parser respells it.

    >>> [label_key(label) for label in ("02134", "1,50", "7.0", " TRUE", "1.2.0")]
    ['2134', '1.5', '7', 'true', '1.2.0']

    A fraction counts only as far as a float32 holds it, since a table may come in either width.

    >>> label_key("0.10000000149011612"), label_key("0.30000000000000004")
    ('0.1', '0.3')
    """
    text = unicodedata.normalize("NFC", label).strip()
    if re.fullmatch(_FRACTION, text):
        value = float(text.replace(",", "."))
        if _SMALLEST_FLOAT32_FRACTION < abs(value) < _LARGEST_FLOAT32_FRACTION:
            return np.format_float_positional(np.float32(value), trim="-")
    number = re.fullmatch(_DECIMAL, text)
    if number:
        sign, whole, fraction = number.groups()
        return f"{sign}{whole}.{fraction}" if fraction else f"{sign}{whole}"
    return text.lower() if text.lower() in ("true", "false") else text


class LabelCodes(dict[Any, int]):
    """A map from each known label to its position, which gives -1 for a hole or a new label.

    Another spelling of a known label gets that label's position, where only one label can be meant.
    """

    def __init__(self, known: Sequence[Any] = ()) -> None:
        super().__init__((label, code) for code, label in enumerate(known))
        self._by_key: dict[str, int] = {}
        for code, label in enumerate(known):
            key = label_key(str(label))
            self._by_key[key] = -1 if key in self._by_key else code

    def __missing__(self, label: Any) -> int:
        return -1 if label is None else self._by_key.get(label_key(str(label)), -1)
