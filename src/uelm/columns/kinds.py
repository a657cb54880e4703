"""Inferring a column's kind from the text of its cells, for files and frames alike.

`infer_kind` is given each distinct spelling with its count, and matches them against the patterns
in `spellings`. A *stray* is a cell that does not fit the kind of the rest, such as "error" among
numbers. A few strays do not turn a column into labels: it keeps its kind, and reading it then
raises an error that names the stray.

Nothing here uses polars, whose threads do not survive a fork.
"""

import re
from collections.abc import Mapping
from string import ascii_lowercase
from typing import Literal
from unicodedata import normalize

from uelm._typing import Floats
from uelm.columns.spellings import (
    BAND,
    BOOLEAN,
    DATE,
    ELAPSED,
    LIMIT,
    LIMIT_WORD,
    NUMBER,
    OPEN_BAND,
    TIME,
    VALUE_MARKERS,
)

# A model leaves out "text", which is ids and free text, and a column that is "empty".
Kind = Literal["number", "category", "boolean", "date", "time", "text", "empty"]
Counts = Mapping[str, int]  # each spelling in order of appearance, with its number of cells

FEW_LABELS = 20  # up to this many different cells may be labels, even if none recurs
MOSTLY = 0.9  # of the cells: what fewer show may be chance, and the rest are strays
_FEW_STRAYS = 3  # different words; more of them, in over a tenth of the cells, are labels
_VARIED = 10  # different values that show a quantity, even where a stray word outnumbers them
_SPELLINGS_JUDGED = 1000  # enough to tell a tenth from nothing, and quick in Python
LONG_DIGITS = 1e15  # from here on, a float or a sheet may lose a whole number's last digit

# Digits that name something: zero-padded, a phone number, or too long for a float. Trailing zeros
# mark a large quantity instead.
_CODE = "(?m)^(?:0[0-9]{2,}|[+][0-9]{7,}|-?[0-9]{15,}[1-9])$"
_WORD = r"^[^\W\d_]\D*$"  # starts with a letter, and has no digit
_ID_NAME = re.compile(r"(?i:(^|[\W_])id|^index|^unnamed: 0)$|[a-z]I[dD]$")
# A number with a slip, such as ~5 or 12..3.
_MISTYPED = r"^(?:~=? ?-?[0-9]*[.,]?[0-9]+|-?[0-9]+[.,]{2}[0-9]+)$"


def infer_kind(counts: Counts) -> Kind:
    """The kind of a column, given its distinct spellings and their counts.

    A column of values with some strays keeps the values' kind, so that reading names the strays.
    Where there are very many spellings, most tests look only at an evenly spaced sample of them.
    """
    stride = len(counts) // _SPELLINGS_JUDGED + 1
    judged = list(counts.items())[::stride]
    cells = {text: n for text, n in judged if text.strip().lower() not in VALUE_MARKERS}
    numbers = _matching(cells, NUMBER)
    if len(numbers) == len(cells):
        return _kind_of_codes(counts) if _are_codes(counts) else "number"
    if _are_grades(cells, numbers):
        return "category"
    if _are_lettered_ids(cells):
        return kind_of_labels(counts)
    if numbers and are_censored_numbers(cells):
        return "number"
    if not numbers and any(map(_is_past_a_day, counts)):
        numbers = _matching(cells, ELAPSED)
    if numbers:  # Limits and mistyped numbers count only beside true numbers.
        numbers = {**numbers, **_matching(cells, f"{LIMIT}|{OPEN_BAND}|{_MISTYPED}")}
    fitting: dict[Kind, Counts] = {
        "date": _matching(cells, DATE),
        "time": _matching(cells, TIME),
        "boolean": _matching(cells, BOOLEAN),
        "number": numbers,
    }
    kind = max(fitting, key=lambda kind: sum(fitting[kind].values()))
    if len(fitting[kind]) == len(cells):
        return kind
    # Booleans have no strays, since true, false and unknown make three labels.
    if kind != "boolean" and _rest_are_strays(cells, fitting[kind]):
        return kind
    return kind_of_labels(counts)


def kind_of_labels(counts: Counts) -> Kind:
    """The kind of a column of labels: "text" if they hardly recur, and otherwise "category"."""
    return "text" if len(counts) > max(FEW_LABELS, MOSTLY * sum(counts.values())) else "category"


def are_censored_numbers(cells: Counts) -> bool:
    """Whether some cells are numbers, and any others are limits or words for them, such as ND."""
    numbers = _matching(cells, NUMBER)
    limits = _matching(cells, f"{LIMIT}|{OPEN_BAND}|{LIMIT_WORD}")
    return bool(numbers) and len(numbers) + len(limits) == len(cells)


def is_numeric_id(name: str, values: Floats) -> bool:
    """Whether a column of numbers is an id: named like one, whole, and all different.

    ``values`` holds the observed cells only.
    """
    is_key = _ID_NAME.search(name) is not None and not (values % 1).any()
    return is_key and FEW_LABELS < len(values) == len(set(values))


def _matching(cells: Counts, pattern: str) -> Counts:
    """The spellings that fit a pattern, with their counts."""
    fits = re.compile(pattern).search
    return {text: n for text, n in cells.items() if fits(normalize("NFKC", text).strip())}


def _rest_are_strays(cells: Counts, values: Counts) -> bool:
    """Whether the cells that are not among the ``values`` are too few to be labels."""
    n_values = sum(values.values())
    n_cells = sum(cells.values())
    if n_values >= MOSTLY * n_cells:
        return True
    n_other_spellings = len(cells) - len(values)
    if n_other_spellings > min(_FEW_STRAYS, (n_values + 1) // 2):
        return False
    return n_values >= n_cells / 2 or len(values) >= _VARIED


def _are_codes(counts: Counts) -> bool:
    """Whether a column of digits holds codes, such as postcodes, rather than quantities.

    A padded zero that recurs, such as 000, shows a count of fixed width instead.
    """
    text = "\n".join(cell for cell in map(str.strip, counts) if cell.lower() not in VALUE_MARKERS)
    if re.search("[^-+0-9\n]", text) or not re.search(_CODE, text):
        return False
    return sum(counts.get(zero, 0) for zero in re.findall("(?m)^000+$", text)) < 2


def _kind_of_codes(counts: Counts) -> Kind:
    """The kind of a column of codes. Unlike labels, even a few are ids unless they recur."""
    return "text" if len(counts) > MOSTLY * sum(counts.values()) else "category"


def _are_grades(cells: Counts, numbers: Counts) -> bool:
    """Whether a few numbers recur, beside a recurring word or band such as "other" or "10+"."""
    if not 0 < len(numbers) <= FEW_LABELS or sum(numbers.values()) < 2 * len(numbers):
        return False
    names = _matching(cells, f"{_WORD}|{BAND}")
    # Beside other bands, <5 is the lowest of them.
    end_bands = _matching(cells, LIMIT) if _matching(names, BAND) else {}
    covers_all = len(cells) == len(numbers) + len(names) + len(end_bands)
    return covers_all and max(names.values()) > 1


def _are_lettered_ids(cells: Counts) -> bool:
    """Whether whole numbers are told apart by letters, as 207, 207a and 207b are.

    Such letters run from the start of the alphabet. Units and slips, as in 5k and 3O, do not, and
    a letter in one cell alone shows nothing.
    """
    whole = _matching(cells, "^[0-9]+$")
    lettered = _matching(cells, "^[0-9]+[A-Za-z]$")
    if len(whole) + len(lettered) < len(cells) or sum(lettered.values()) < 2:
        return False
    letters = {"a"} | {text.strip()[-1].lower() for text in lettered}
    return letters == set(ascii_lowercase[: len(letters)])


def _is_past_a_day(text: str) -> bool:
    """Whether a cell such as 25:30 is an elapsed time that cannot be a time of day."""
    return ":" in text and bool(re.search(ELAPSED, text)) and not re.search(TIME, text)
