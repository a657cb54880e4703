"""Matching the names that users type, and the labels that their files respell."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from uelm.messages import InputError, listed, quoted

_FRACTION = r"[-+]?(?:[0-9]+[.,][0-9]+|[0-9]+(?:[.][0-9]+)?e-[0-9]+)"
_FLOAT32_FRACTIONS = 1e-37, 1e6  # the sizes between which a float32 holds a number's fraction


def tidy(name: str) -> str:
    """A header cell as a column name: on one line, with no space around it."""
    lines = unicodedata.normalize("NFC", name).replace("\ufeff", "").splitlines()
    return " ".join(filter(None, map(str.strip, lines)))


def fold(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each wanted name that is present to its spelling in `names`. Exact matches go first."""
    wanted, present = list(wanted), set(names)
    found = {name: name for name in wanted if name in present}
    spare: dict[str, list[str]] = {}
    for name in names:
        if name not in found:
            spare.setdefault(fold(name), []).append(name)
    for name in wanted:
        if name not in found and (spellings := spare.pop(fold(name), None)):
            if len(spellings) > 1:
                raise InputError(f"{quoted(name)} could be {listed(spellings)}", "rename one")
            found[name] = spellings[0]
    return found


def nearest(name: str, names: Sequence[str]) -> str | None:
    folded = {fold(other): other for other in names}
    close = difflib.get_close_matches(fold(name), folded, n=1)
    return folded[close[0]] if close else None


def resolve_column(name: str, columns: Iterable[str], option: str) -> str:
    """The column that a user means by `name`, whatever its letter case and spacing.

    >>> resolve_column("Yield ", ["rain", "yield"], "target")
    'yield'
    """
    columns = list(columns)
    if found := match_names([name], columns):
        return found[name]
    close = nearest(name, columns)
    hint = f"did you mean {quoted(close)}?" if close else f"the columns are {listed(columns, 12)}"
    raise InputError(f"{quoted(name)} is not a column; {hint}", option=option)


def label_key(label: str) -> str:
    """What a label has in common with the same label after a spreadsheet or a parser has had it.

    >>> [label_key(label) for label in ("02134", "1,50", "7.0", " TRUE", "1.2.0")]
    ['2134', '1.5', '7', 'true', '1.2.0']

    A fraction counts only as far as a float32 holds it, since a table may come in either width.

    >>> label_key("0.10000000149011612"), label_key("0.30000000000000004")
    ('0.1', '0.3')
    """
    text = unicodedata.normalize("NFC", label).strip()
    if re.fullmatch(_FRACTION, text):
        value = float(text.replace(",", "."))
        smallest, largest = _FLOAT32_FRACTIONS
        if smallest < abs(value) < largest:
            return np.format_float_positional(np.float32(value), trim="-")
    if number := re.fullmatch(r"\+?(-?)0*([0-9]+)(?:[.,]([0-9]*?)0*)?", text):
        return f"{number[1]}{number[2]}.{number[3] or ''}".removesuffix(".")
    return text.lower() if text.lower() in ("true", "false") else text


class LabelCodes(dict[Any, int]):
    """Each label's position. Another spelling gets it too, where only one label can be meant."""

    def __init__(self, known: Sequence[Any] = ()) -> None:
        super().__init__((label, code) for code, label in enumerate(known))
        self._by_key: dict[str, int] = {}
        for code, key in enumerate(label_key(str(label)) for label in known):
            self._by_key[key] = -1 if key in self._by_key else code

    def __missing__(self, label: Any) -> int:
        """-1 for a hole, or for a label that is not known."""
        return -1 if label is None else self._by_key.get(label_key(str(label)), -1)
