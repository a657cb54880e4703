"""Which kind a column is."""

import polars as pl

from uelm.files.cells.dates import DATE, TIME
from uelm.files.cells.numbers import are_numbers
from uelm.files.options import Kind

_FEW_STRAYS = 3
_FEW_LABELS = 20
_CENSORED = r"^(?:[<>≤≥~]=? ?-?[0-9]*[.,]?[0-9]+|-?[0-9]+[.,]{2}[0-9]+)$"


def stored_kind(dtype: pl.DataType) -> Kind | None:
    """The kind of a typed column, or `None` for strings, whose cells must tell."""
    kinds: tuple[tuple[bool, Kind | None], ...] = (
        (dtype == pl.String, None),
        (dtype.is_numeric() or dtype in (pl.Duration, pl.Null), "number"),
        (dtype in (pl.Categorical, pl.Enum), "category"),
        (dtype == pl.Boolean, "boolean"),
        (dtype in (pl.Date, pl.Datetime), "date"),
        (dtype == pl.Time, "time"),
    )
    return next((kind for applies, kind in kinds if applies), "text")


def infer_kind(cells: pl.Series) -> Kind:
    """The kind of a column, from the text of its cells that are not holes.

    A column of values with some strays keeps the values' kind, so that parsing names the strays.
    """
    numbers = are_numbers(cells)
    if numbers.all():
        return "text" if _are_codes(cells) else "number"
    times, dates = cells.str.contains(TIME), cells.str.contains(DATE)
    if times.all() and not dates.all():
        return "time"
    fitting: dict[Kind, pl.Series] = {
        "date": dates,
        "time": times,
        "boolean": cells.str.contains("(?i)^(?:true|false)$"),
        "number": numbers | cells.str.contains(_CENSORED) if numbers.any() else numbers,
    }
    kind = max(fitting, key=lambda kind: fitting[kind].sum())
    # True, false and unknown make three labels.
    if fitting[kind].all() or (kind != "boolean" and _has_only_strays(cells, fitting[kind])):
        return kind
    distinct = cells.n_unique()
    return "text" if distinct > max(_FEW_LABELS, len(cells) / 2) else "category"


def _has_only_strays(cells: pl.Series, fits: pl.Series) -> bool:
    count = int(fits.sum())
    if count >= 0.9 * len(cells):
        return True
    strays = cells.filter(~fits).n_unique()
    if strays > min(_FEW_STRAYS, (count + 1) // 2):
        return False
    return count >= len(cells) / 2 or cells.filter(fits).n_unique() >= 10


def _are_codes(cells: pl.Series) -> bool:
    """Whether digits name things: they are too long for a float, or zero-padded and distinct."""
    if not cells.str.contains("^[0-9]+$").all():
        return False
    padded = cells.str.contains("^0[0-9]{2}").any() and cells.n_unique() > 0.9 * len(cells)
    # Trailing zeros mark a large quantity, which a float holds well enough.
    return padded or cells.str.contains("^[0-9]{15,}[1-9]$").any()
