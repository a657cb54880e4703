"""Things in a table that read well but may not mean what they seem."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from uelm._typing import Floats
from uelm.columns.kinds import FEW_LABELS, MOSTLY, are_censored_numbers
from uelm.columns.limit_words import file_advice, frame_advice, is_limit_word
from uelm.columns.names import fold, label_key
from uelm.columns.schema import Schema
from uelm.messages import InputWarning, listed, quoted

_SENTINEL = re.compile(
    r"-?9{2,}(?:\.9+)?|-?(?:7{3,}|8{3,})|-[19]|-[1-9]0{2,}|-9{2,}[0-8]"
    r"|-?3276[78]|65535|-?214748364[78]"
)
_KEY_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|index|serial)$)|[a-z]I[Dd]$")
_SUBJECT_NAME = re.compile(r"(?i:(?:^|[\W_])id$|^(?:patient|subject|participant)$)|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when|visit|birth")
_FEWEST_IDS = 3
_SHORT_SCALE = 10  # different values; on such a scale, -1 is an ordinary point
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
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        spelt = {repr(float(end)).removesuffix(".0"): float(end) for end in ends}
        candidates = {text: end for text, end in spelt.items() if _SENTINEL.fullmatch(text)}
        for text, value in candidates.items():
            if _lies_apart(value, _observed(values), list(candidates.values())):
                suspects.setdefault(text, []).append(name)
    return suspects


def suspected_ids(numbers: Numbers) -> list[str]:
    """The numbers that seem to name rows rather than describe them: more than a fit leaves out."""
    return [name for name, values in numbers.items() if _is_key(name, _observed(values))]


def _observed(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _lies_apart(value: float, values: Floats, candidates: list[float]) -> bool:
    rest = np.setdiff1d(values, candidates)
    if len(rest) < 2:
        return False
    low, high = rest[0], rest[-1]
    if value == -1:
        return bool(low >= 0 and len(rest) > _SHORT_SCALE and (values == value).sum() > 1)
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
