"""Things in a table that read well but may not mean what they seem."""

import re

import polars as pl

from uelm.files.names import fold, listed, quoted

_SENTINEL = re.compile(
    r"-?9{2,}(?:\.9+)?|-?(?:7{3,}|8{3,})|-[19]|-[1-9]0{2,}|-9{2,}[0-8]"
    r"|-?3276[78]|65535|-?214748364[78]"
)
_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|no|nr|index|serial)$)|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i)date|datum|day|time|when|visit|birth")
_ID_ROWS = 20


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
    """The columns that seem to name rows rather than describe them."""
    return [column.name for column in frame if _is_id(column.alias("").drop_nulls(), column.name)]


def find_warnings(frame: pl.DataFrame) -> list[str]:
    warnings = [
        f"{value} may stand for a missing value in {listed(names)}; if so, pass --na-values={value}"
        for value, names in suspected_sentinels(frame).items()
    ]
    for column in frame:
        if column.dtype == pl.Categorical and (twins := _twin_labels(column.alias(""))):
            warnings.append(
                f"{listed(twins)} count as different labels in {quoted(column.name)}; "
                "if they are one, spell them alike"
            )
        if _holds_day_counts(column):
            warnings.append(
                f"{quoted(column.name)} seems to hold a spreadsheet's counts of days, and is read "
                "as numbers; if so, format it as dates and save it again"
            )
    return warnings


def _lies_apart(value: float, values: pl.Series, candidates: list[float]) -> bool:
    rest = values.filter(~values.is_in(candidates)).sort()
    distinct = rest.n_unique()
    if distinct < 2:
        return False
    low, high = float(rest[0]), float(rest[-1])
    if value == -1:
        # It is also an ordinary point on a short scale.
        return low >= 0 and distinct > 10 and (values == value).sum() > 1
    gap = max(low - value, value - high)
    return (value < 0 <= low) or gap > high - low


def _is_id(values: pl.Series, name: str) -> bool:
    if len(values) < 3 or values.dtype.is_nested() or values.n_unique() < 0.9 * len(values):
        return False
    named = _ID_NAME.search(name) is not None
    if values.dtype in (pl.String, pl.Categorical):
        return named or len(values) >= _ID_ROWS
    if not values.dtype.is_numeric() or (values != values.floor()).any():
        return False
    return named or (len(values) >= _ID_ROWS and (values.diff().drop_nulls() == 1).all())


def _holds_day_counts(column: pl.Series) -> bool:
    """Whether a column is named like a date, and spans days from 1954 to 2064 as numbers."""
    if not (_DATE_NAME.search(column.name) and column.dtype.is_numeric() and column.count()):
        return False
    return column.alias("").is_between(20_000, 60_000).all()


def _twin_labels(column: pl.Series) -> list[str]:
    """Labels that differ only in letter case, width or a final period."""
    groups: dict[str, list[str]] = {}
    for label in sorted(column.drop_nulls().unique().to_list()):
        groups.setdefault(fold(label).rstrip("."), []).append(label)
    return next((group for key, group in groups.items() if len(group) > 1 and len(key) > 1), [])
