"""Warnings about cells that can be read, but may not mean what they seem.

These are sentinels such as -999 that stand for a hole, ids among the inputs, labels that are spelt
in two ways, numbers that a word such as ND has turned into labels, and dates that a spreadsheet
saved as counts of days. They are only guesses, so nothing here changes a cell.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import takewhile

import numpy as np

from uelm._typing import Floats
from uelm.columns.kinds import FEW_LABELS, MOSTLY, are_censored_numbers
from uelm.columns.names import fold, label_key
from uelm.columns.schema import Schema
from uelm.columns.spellings import file_advice, frame_advice, is_limit_word
from uelm.messages import InputWarning, listed, quoted

# Well-known stand-ins for a hole: -999 and its like, and the ends of the integer types.
_SENTINEL = re.compile(
    r"-?9{2,}(?:\.9+)?|-?(?:7{3,}|8{3,})|-[19]|-[1-9]0{2,}|-9{2,}[0-8]"
    r"|-?3276[78]|65535|-?214748364[78]"
)
# Surveys' codes for answers such as "refused". They are everyday numbers too, so need more proof.
_SURVEY_CODE = re.compile(r"-?(?:66|77|88|9+[4-8])|-[78]")
_KEY_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|index|serial)$)|[a-z]I[Dd]$")
_SUBJECT_NAME = re.compile(r"(?i:(?:^|[\W_])id$|^(?:patient|subject|participant)$)|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when|visit|birth")
_FEWEST_IDS = 3
_SHORT_SCALE = 10  # different values; on such a scale, -1 beside 0 is an ordinary point
# How a spreadsheet stores the days from 1954 to 2064.
_LEAST_DAY_COUNT = 20_000
_GREATEST_DAY_COUNT = 60_000

Numbers = Mapping[str, Floats]  # columns by name, with NaN at the holes


def suspicions(
    numbers: Numbers,
    labels: Mapping[str, Collection[str]],
    limit_advice: Callable[[str], str] = file_advice,
) -> Iterator[InputWarning]:
    """Warn of sentinels, limit words among labels, near-duplicate labels and counts of days.

    ``labels`` has each category column's distinct labels. ``limit_advice`` gives the remedy for a
    limit word, which differs between files and frames.
    """
    for value, names in suspected_sentinels(numbers).items():
        problem = f"{value} may stand for a missing value in {listed(names)}"
        yield InputWarning(problem, f"if so, read the table with {{na_values:{value}}}")
    for name, levels in labels.items():
        words = sorted(filter(is_limit_word, levels))
        if words and are_censored_numbers(dict.fromkeys(levels, 1)):
            problem = (
                f"the numbers in {quoted(name)} are labels, as {quoted(words[0])} is not a number"
            )
            yield InputWarning(problem, limit_advice(words[0]))
        duplicates = _near_duplicate_labels(levels)
        if duplicates:
            problem = f"{listed(duplicates)} count as different labels in {quoted(name)}"
            yield InputWarning(problem, "if they are one, spell them alike")
    for name, values in numbers.items():
        if _DATE_NAME.search(name) and _are_day_counts(_observed(values)):
            problem = f"{quoted(name)} seems to hold a spreadsheet's counts of days, as numbers"
            yield InputWarning(problem, "if so, format it as dates and save it again")


def suspicions_of_cells(schema: Schema, cells: Floats) -> list[InputWarning]:
    """The `suspicions` about a table in memory, whose (n, p) ``cells`` the schema has read."""
    pairs = zip(schema.columns, cells.T, strict=True)
    numbers = {column.name: values for column, values in pairs if column.kind == "number"}
    labels = {column.name: column.levels for column in schema.columns}
    return list(suspicions(numbers, labels, frame_advice))


def subject_warnings(schema: Schema, cells: Floats) -> Iterator[InputWarning]:
    """Warn of inputs that seem to tell whose row it is, as random folds then flatter a model."""
    for column, values in zip(schema.columns, cells.T, strict=True):
        if column.kind in ("number", "category") and _SUBJECT_NAME.search(column.name):
            seen = _observed(values)
            if not (seen % 1).any() and _SHORT_SCALE <= len(np.unique(seen)) < len(seen):
                problem = f"{quoted(column.name)} looks like an id that repeats, and is an input"
                yield InputWarning(problem, "if it tells subjects apart, pass it as {groups}")


def suspected_sentinels(numbers: Numbers) -> dict[str, list[str]]:
    """Values such as -999 that lie apart from the rest, each with the columns in which it does."""
    suspects: dict[str, list[str]] = {}
    for name, values in numbers.items():
        for value in _codes_apart(values):
            suspects.setdefault(_number_text(value), []).append(name)
    return suspects


def suspected_ids(numbers: Numbers) -> list[str]:
    """The names of the columns of numbers that seem to identify rows rather than describe them.

    This test is looser than `kinds.is_numeric_id`, by which a fit leaves a column out.
    """
    return [name for name, values in numbers.items() if _is_key(name, _observed(values))]


def _observed(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _looks_like_code(value: float) -> bool:
    text = _number_text(value)
    return bool(_SENTINEL.fullmatch(text) or _SURVEY_CODE.fullmatch(text))


def _codes_apart(values: Floats) -> list[float]:
    """The values at a column's two ends that look like codes, and lie apart from all the rest."""
    if not any(map(_looks_like_code, (np.fmin.reduce(values), np.fmax.reduce(values)))):
        return []  # which spares the sort
    distinct = np.unique(_observed(values))
    codes = [*takewhile(_looks_like_code, distinct), *takewhile(_looks_like_code, distinct[::-1])]
    rest = np.setdiff1d(distinct, codes)
    if len(rest) < 2:
        return []
    apart = [code for code in sorted(codes) if _lies_apart(code, rest)]
    if np.isin(values, apart).sum() > 1:
        return apart
    # One cell alone may be an honest extreme, unless its value is a well-known marker.
    return [code for code in apart if code != -1 and _SENTINEL.fullmatch(_number_text(code))]


def _lies_apart(value: float, rest: Floats) -> bool:
    """Whether a value is negative unlike the rest, or further from them than their range.

    ``rest`` holds the column's other values, distinct and in order.
    """
    low = rest[0]
    high = rest[-1]
    if value == -1:
        return bool(low >= 1 or (low >= 0 and len(rest) > _SHORT_SCALE))
    distance = max(low - value, value - high)
    return bool(value < 0 <= low or distance > high - low)


def _is_key(name: str, values: Floats) -> bool:
    """Whether values are whole and mostly distinct, and either count up or are named as a key."""
    if (values % 1).any() or len(np.unique(values)) < max(MOSTLY * len(values), _FEWEST_IDS):
        return False
    counts_up = len(values) >= FEW_LABELS and (np.diff(values) == 1).all()
    return bool(counts_up or _KEY_NAME.search(name))


def _are_day_counts(values: Floats) -> bool:
    if not len(values):
        return False
    return bool(_LEAST_DAY_COUNT <= values.min() <= values.max() <= _GREATEST_DAY_COUNT)


def _near_duplicate_labels(labels: Collection[str]) -> list[str]:
    """The first group of labels that differ only in case, width, a final period or zeros.

    Single letters do not count, since "a" and "A" may well be two labels.
    """
    groups: dict[str, list[str]] = {}
    for label in sorted(labels):
        key = fold(label_key(label)).rstrip(".")
        groups.setdefault(key, []).append(label)
    for key, group in groups.items():
        if len(group) > 1 and (len(key) > 1 or key.isdigit()):
            return group
    return []
