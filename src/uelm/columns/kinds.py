"""Which kind a column is. Files and frames both ask here, with the text of their cells.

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

FEW_LABELS = 20  # up to this many different cells may be labels, even if none recurs
MOSTLY = 0.9  # of the cells: what fewer show may be chance, and the rest are strays
_FEW_STRAYS = 3  # different words; more of them, in over a tenth of the cells, are labels
_VARIED = 10  # different values that show a quantity, even where a stray word outnumbers them
_SPELLINGS_JUDGED = 1000  # enough to tell a tenth from nothing, and quick in Python
LONG_DIGITS = 1e15  # from here on, a float or a sheet may lose a whole number's last digit
# Zero-padded, dialled, or too long for a float. Trailing zeros mark a large quantity instead.
_CODE = "(?m)^(?:0[0-9]{2,}|[+][0-9]{7,}|-?[0-9]{15,}[1-9])$"
_WORD = r"^[^\W\d_]\D*$"
_ID_NAME = re.compile(r"(?i:(^|[\W_])id|^index|^unnamed: 0)$|[a-z]I[dD]$")
_MISTYPED = r"^(?:~=? ?-?[0-9]*[.,]?[0-9]+|-?[0-9]+[.,]{2}[0-9]+)$"

Counts = Mapping[str, int]  # each spelling in order of appearance, with its number of cells


def infer_kind(counts: Counts) -> Kind:
    """A column of values with some strays keeps the values' kind, so that reading names them."""
    judged = list(counts.items())[:: len(counts) // _SPELLINGS_JUDGED + 1]
    cells = {text: n for text, n in judged if text.strip().lower() not in VALUE_MARKERS}
    numbers = _matching(cells, NUMBER)
    if len(numbers) == len(cells):
        return _kind_of_codes(counts) if _are_codes(counts) else "number"
    if _are_grades(cells, numbers):
        return "category"
    if _are_lettered_ids(cells):
        return kind_of_labels(counts)
    if are_censored_numbers(cells):
        return "number"
    if not numbers and any(map(_is_past_a_day, counts)):
        numbers = _matching(cells, ELAPSED)
    fitting: dict[Kind, Counts] = {
        "date": _matching(cells, DATE),
        "time": _matching(cells, TIME),
        "boolean": _matching(cells, BOOLEAN),
        "number": numbers and {**numbers, **_matching(cells, f"{LIMIT}|{OPEN_BAND}|{_MISTYPED}")},
    }
    kind = max(fitting, key=lambda kind: sum(fitting[kind].values()))
    # True, false and unknown make three labels.
    is_all = len(fitting[kind]) == len(cells)
    if is_all or (kind != "boolean" and _has_strays(cells, fitting[kind])):
        return kind
    return kind_of_labels(counts)


def kind_of_labels(counts: Counts) -> Kind:
    """Labels that hardly recur are ids or free text."""
    return "text" if len(counts) > max(FEW_LABELS, MOSTLY * sum(counts.values())) else "category"


def are_censored_numbers(cells: Counts) -> bool:
    """Whether some cells are numbers, and any others are limits or words for them, such as ND."""
    numbers = _matching(cells, NUMBER)
    limits = _matching(cells, f"{LIMIT}|{OPEN_BAND}|{LIMIT_WORD}")
    return bool(numbers) and len(numbers) + len(limits) == len(cells)


def is_numeric_id(name: str, values: Floats) -> bool:
    """Whether observed numbers name their rows: they are called so, whole, and all different."""
    is_key = _ID_NAME.search(name) is not None and not (values % 1).any()
    return is_key and FEW_LABELS < len(values) == len(set(values))


def _matching(cells: Counts, pattern: str) -> Counts:
    fits = re.compile(pattern).search
    return {text: n for text, n in cells.items() if fits(normalize("NFKC", text).strip())}


def _has_strays(cells: Counts, values: Counts) -> bool:
    """Whether the cells that are no values are too few to be labels."""
    count, total = sum(values.values()), sum(cells.values())
    if count >= MOSTLY * total:
        return True
    if len(cells) - len(values) > min(_FEW_STRAYS, (count + 1) // 2):
        return False
    return count >= total / 2 or len(values) >= _VARIED


def _are_codes(counts: Counts) -> bool:
    """Whether digits name things. A padded zero that recurs shows a count of fixed width."""
    text = "\n".join(own for own in map(str.strip, counts) if own.lower() not in VALUE_MARKERS)
    if re.search("[^-+0-9\n]", text) or not re.search(_CODE, text):
        return False
    return sum(counts.get(zero, 0) for zero in re.findall("(?m)^000+$", text)) < 2


def _kind_of_codes(counts: Counts) -> Kind:
    return "text" if len(counts) > MOSTLY * sum(counts.values()) else "category"


def _are_grades(cells: Counts, numbers: Counts) -> bool:
    """Whether a few numbers recur, beside a recurring word or band such as "other" or "10+"."""
    if not 0 < len(numbers) <= FEW_LABELS or sum(numbers.values()) < 2 * len(numbers):
        return False
    names = _matching(cells, f"{_WORD}|{BAND}")
    # Beside other bands, <5 is the lowest of them.
    end_bands = _matching(cells, LIMIT) if _matching(names, BAND) else {}
    is_all = len(cells) == len(numbers) + len(names) + len(end_bands)
    return is_all and max(names.values()) > 1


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
    return ":" in text and bool(re.search(ELAPSED, text)) and not re.search(TIME, text)
