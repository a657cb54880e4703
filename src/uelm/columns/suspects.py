"""Things in a table that read well but may not mean what they seem."""

import re
from collections.abc import Iterator

import polars as pl

from uelm.columns.kinds import FEW_LABELS, MOSTLY
from uelm.columns.names import fold
from uelm.messages import InputWarning, listed, quoted

_SENTINEL = re.compile(
    r"-?9{2,}(?:\.9+)?|-?(?:7{3,}|8{3,})|-[19]|-[1-9]0{2,}|-9{2,}[0-8]"
    r"|-?3276[78]|65535|-?214748364[78]"
)
_KEY_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|index|serial)$)|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when|visit|birth")
_FEWEST_IDS = 3
_SHORT_SCALE = 10  # different values; on such a scale, -1 is an ordinary point
_DAY_COUNTS = 20_000, 60_000  # how a spreadsheet stores the days from 1954 to 2064


def suspected_sentinels(frame: pl.DataFrame) -> dict[str, list[str]]:
    """Values such as -999 that lie apart from the rest, each with the columns in which it does."""
    suspects: dict[str, list[str]] = {}
    for column in frame:
        if column.dtype.is_numeric() and column.count():
            values = column.alias("").drop_nulls().cast(pl.Float64)
            extremes = (repr(value).removesuffix(".0") for value in (values.min(), values.max()))
            candidates = [text for text in dict.fromkeys(extremes) if _SENTINEL.fullmatch(text)]
            for text in candidates:
                if _lies_apart(float(text), values, list(map(float, candidates))):
                    suspects.setdefault(text, []).append(column.name)
    return suspects


def suspected_ids(frame: pl.DataFrame) -> list[str]:
    """The columns that seem to name rows rather than describe them: more than a fit leaves out."""
    return [column.name for column in frame if _is_id(column.alias("").drop_nulls(), column.name)]


def find_warnings(frame: pl.DataFrame) -> Iterator[InputWarning]:
    for value, names in suspected_sentinels(frame).items():
        problem = f"{value} may stand for a missing value in {listed(names)}"
        yield InputWarning(problem, f"if so, pass {{na_values:{value}}}")
    for column in frame:
        name = quoted(column.name)
        if column.dtype == pl.Categorical and (twins := _twin_labels(column.alias(""))):
            problem = f"{listed(twins)} count as different labels in {name}"
            yield InputWarning(problem, "if they are one, spell them alike")
        if _holds_day_counts(column):
            problem = f"{name} seems to hold a spreadsheet's counts of days, and is read as numbers"
            yield InputWarning(problem, "if so, format it as dates and save it again")


def _lies_apart(value: float, values: pl.Series, candidates: list[float]) -> bool:
    rest = values.filter(~values.is_in(candidates)).sort()
    distinct = rest.n_unique()
    if distinct < 2:
        return False
    low, high = float(rest[0]), float(rest[-1])
    if value == -1:
        return low >= 0 and distinct > _SHORT_SCALE and (values == value).sum() > 1
    gap = max(low - value, value - high)
    return (value < 0 <= low) or gap > high - low


def _is_id(values: pl.Series, name: str) -> bool:
    if values.dtype.is_nested() or values.n_unique() < max(MOSTLY * len(values), _FEWEST_IDS):
        return False
    named, many = _KEY_NAME.search(name) is not None, len(values) >= FEW_LABELS
    if values.dtype in (pl.String, pl.Categorical):
        return named or many
    if not values.dtype.is_numeric() or (values != values.floor()).any():
        return False
    return named or (many and (values.diff().drop_nulls() == 1).all())


def _holds_day_counts(column: pl.Series) -> bool:
    """Whether a column is named like a date, and holds numbers that could be days."""
    if not (_DATE_NAME.search(column.name) and column.dtype.is_numeric() and column.count()):
        return False
    return column.alias("").is_between(*_DAY_COUNTS).all()


def _twin_labels(column: pl.Series) -> list[str]:
    """Labels that differ only in letter case, width or a final period."""
    groups: dict[str, list[str]] = {}
    for label in sorted(column.drop_nulls().unique().to_list()):
        groups.setdefault(fold(label).rstrip("."), []).append(label)
    return next((group for key, group in groups.items() if len(group) > 1 and len(key) > 1), [])
