"""Things in a table that read well but may not mean what they seem."""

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
_DAY_COUNTS = 20_000, 60_000  # how a spreadsheet stores the days from 1954 to 2064

Numbers = Mapping[str, Floats]  # columns by name, with NaN at the holes


def suspicions(
    numbers: Numbers,
    labels: Mapping[str, Collection[str]],
    limit_advice: Callable[[str], str] = file_advice,
) -> Iterator[InputWarning]:
    """``labels`` has each category column's different labels."""
    for value, names in suspected_sentinels(numbers).items():
        problem = f"{value} may stand for a missing value in {listed(names)}"
        yield InputWarning(problem, f"if so, read the table with {{na_values:{value}}}")
    for name, levels in labels.items():
        words = sorted(filter(is_limit_word, levels))
        if words and are_censored_numbers(dict.fromkeys(levels, 1)):
            problem = f"the numbers in {quoted(name)} are labels, as {quoted(words[0])} is one"
            yield InputWarning(problem, limit_advice(words[0]))
        twins = _twin_labels(levels)
        if twins:
            problem = f"{listed(twins)} count as different labels in {quoted(name)}"
            yield InputWarning(problem, "if they are one, spell them alike")
    for name, values in numbers.items():
        if _DATE_NAME.search(name) and _are_day_counts(_observed(values)):
            problem = f"{quoted(name)} seems to hold a spreadsheet's counts of days, as numbers"
            yield InputWarning(problem, "if so, format it as dates and save it again")


def suspicions_of_cells(schema: Schema, cells: Floats) -> list[InputWarning]:
    pairs = zip(schema.columns, cells.T, strict=True)
    numbers = {column.name: values for column, values in pairs if column.kind == "number"}
    labels = {column.name: column.levels for column in schema.columns}
    return list(suspicions(numbers, labels, frame_advice))


def subject_warnings(schema: Schema, cells: Floats) -> Iterator[InputWarning]:
    """About inputs that seem to tell whose row it is, since random folds then flatter a model."""
    for column, values in zip(schema.columns, cells.T, strict=True):
        if column.kind in ("number", "category") and _SUBJECT_NAME.search(column.name):
            seen = _observed(values)
            if not (seen % 1).any() and _SHORT_SCALE <= len(np.unique(seen)) < len(seen):
                problem = f"{quoted(column.name)} looks like an id that repeats, and is an input"
                yield InputWarning(problem, "if its rows are one subject's, pass it as {groups}")


def suspected_sentinels(numbers: Numbers) -> dict[str, list[str]]:
    """Values such as -999 that lie apart from the rest, each with the columns in which it does."""
    suspects: dict[str, list[str]] = {}
    for name, values in numbers.items():
        for value in _codes_apart(values):
            suspects.setdefault(_spelt(value), []).append(name)
    return suspects


def suspected_ids(numbers: Numbers) -> list[str]:
    """The numbers that seem to name rows rather than describe them: more than a fit leaves out."""
    return [name for name, values in numbers.items() if _is_key(name, _observed(values))]


def _observed(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _spelt(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _looks_like_code(value: float) -> bool:
    return bool(_SENTINEL.fullmatch(_spelt(value)) or _SURVEY_CODE.fullmatch(_spelt(value)))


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
    return [code for code in apart if code != -1 and _SENTINEL.fullmatch(_spelt(code))]


def _lies_apart(value: float, rest: Floats) -> bool:
    """``rest`` holds the column's other values, distinct and in order."""
    low, high = rest[0], rest[-1]
    if value == -1:
        return bool(low >= 1 or (low >= 0 and len(rest) > _SHORT_SCALE))
    return bool(value < 0 <= low or max(low - value, value - high) > high - low)


def _is_key(name: str, values: Floats) -> bool:
    if (values % 1).any() or len(np.unique(values)) < max(MOSTLY * len(values), _FEWEST_IDS):
        return False
    counts_up = len(values) >= FEW_LABELS and (np.diff(values) == 1).all()
    return bool(counts_up or _KEY_NAME.search(name))


def _are_day_counts(values: Floats) -> bool:
    return bool(len(values) and _DAY_COUNTS[0] <= values.min() <= values.max() <= _DAY_COUNTS[1])


def _twin_labels(labels: Collection[str]) -> list[str]:
    """Labels that differ only in letter case, width, a final period or a number's zeros."""
    groups: dict[str, list[str]] = {}
    for label in sorted(labels):
        groups.setdefault(fold(label_key(label)).rstrip("."), []).append(label)
    twins = (own for key, own in groups.items() if len(own) > 1 and (key[1:] or key.isdigit()))
    return next(twins, [])
