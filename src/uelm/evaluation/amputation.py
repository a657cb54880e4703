"""Make holes in a table, by one of the three mechanisms of Rubin (1976).

`ampute` turns the table into ranks between 0 and 1, so that units and skew do not matter. One of
six functions, for each mechanism by cell and by row, then draws the mask of new holes from those
ranks. A *driver* is the rank that a hole's log-odds rise with.
"""

from collections.abc import Callable
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import rankdata

from uelm._typing import Floats, Mask, Seed

_SLOPE = 4.0  # log-odds of a hole gained from a driver's lowest value to its highest


def ampute(
    X: Any,
    rate: float,
    *,
    mechanism: Literal["mcar", "mar", "mnar"] = "mcar",
    per: Literal["cell", "row"] = "cell",
    random_state: Seed = None,
) -> Any:
    """Return a copy of a table in which some values are made missing, to test a method.

    Parameters
    ----------
    X : array or data frame of shape (n_rows, n_columns)
        The table, which is left unchanged. Values that are already missing stay so.
    rate : float
        The expected share of all cells that are hit or, with ``per="row"``, the share of rows.
    mechanism : {"mcar", "mar", "mnar"}, default="mcar"
        ``"mcar"`` (missing completely at random) hits every cell alike. Under ``"mar"`` (missing
        at random) a third of the columns (one, with ``per="row"``) stay whole, and their high
        values raise the odds that the others go missing. Under ``"mnar"`` (missing not at random) a
        cell's own high value raises its odds.
    per : {"cell", "row"}, default="cell"
        What ``rate`` counts. With ``"row"``, each chosen row loses from one cell up to half of
        its cells.
    random_state : int, Generator, RandomState or None, default=None
        Decides which values go. An integer gives the same ones at every call.

    Returns
    -------
    array or data frame of shape (n_rows, n_columns)
        A float array with NaN for an array; a frame of the same library with nulls for a frame.

    Raises
    ------
    ValueError
        If an argument is out of range, or if under ``"mar"`` too few columns can lose values to
        reach the rate.

    Examples
    --------
    >>> import numpy as np
    >>> from uelm import ampute
    >>> incomplete = ampute(np.ones((100, 4)), 0.3, per="row", random_state=0)
    >>> int(np.isnan(incomplete).any(axis=1).sum())
    30
    """
    if not 0 <= rate <= 1:
        raise ValueError(f"rate must lie between 0 and 1, got {rate}.")
    if (mechanism, per) not in _MECHANISMS:
        raise ValueError(
            "mechanism must be 'mcar', 'mar' or 'mnar', and per 'cell' or 'row'; "
            f"got {mechanism!r} and {per!r}."
        )
    draw_holes = _MECHANISMS[mechanism, per]
    rng = np.random.default_rng(random_state)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        values: Floats = np.ma.filled(np.ma.array(X, dtype=float, copy=True), np.nan)
        if values.ndim != 2:
            raise ValueError(f"X must have rows and columns, got the shape {values.shape}.")
        holes = draw_holes(_ranks(values), rate, rng)
        return np.where(holes, np.nan, values)
    columns = [frame.get_column(name) for name in frame.columns]
    values = np.column_stack([_as_numbers(column) for column in columns])
    holes = draw_holes(_ranks(values), rate, rng)
    return frame.with_columns(map(_with_holes, columns, holes.T)).to_native()


def _as_numbers(column: nw.Series[Any]) -> Floats:
    """Return a column as floats that can be ranked. What is not numeric is ordered as text."""
    if not column.dtype.is_numeric():
        column = column.cast(nw.String).rank("dense")
    return np.asarray(column.cast(nw.Float64).to_numpy(), dtype=float)


def _with_holes(column: nw.Series[Any], holes: Mask) -> Any:
    if column.implementation.is_pandas_like():
        # pandas widens an integer or boolean column as needed only through its own method.
        return nw.from_native(column.to_native().mask(holes), series_only=True)
    kept = nw.new_series("kept", ~holes, backend=column.implementation)
    return column.to_frame().select(nw.when(kept).then(nw.col(column.name)))[column.name]


def _ranks(values: Floats) -> Floats:
    """Return each cell's rank in its column, from 0 to 1. A hole stands in the middle."""
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    ranks: Floats = rankdata(values, axis=0, nan_policy="omit")
    return np.asarray(np.nan_to_num((ranks - 0.5) / counts, nan=0.5))


def _chances(drivers: Floats, rate: float) -> Floats:
    """Return the probabilities expit(slope * driver + shift), shifted so their mean is the rate."""
    if rate in (0, 1):
        return np.full(drivers.shape, float(rate))
    shift = brentq(
        lambda s: expit(_SLOPE * drivers + s).mean() - rate,
        logit(rate) - _SLOPE - 1,
        logit(rate) + 1,
    )
    return np.asarray(expit(_SLOPE * drivers + shift))


def _split_columns(
    n_columns: int, n_staying: int, rng: np.random.Generator
) -> list[NDArray[np.intp]]:
    """Split the columns at random into those that stay complete and those that may take holes."""
    if n_columns < 2:
        raise ValueError(
            "mechanism='mar' needs two columns or more: one decides what goes missing."
        )
    return np.split(rng.permutation(n_columns), [n_staying])


def _mcar_cells(ranks: Floats, rate: float, rng: np.random.Generator) -> Mask:
    return rng.random(ranks.shape) < rate


def _mar_cells(ranks: Floats, rate: float, rng: np.random.Generator) -> Mask:
    """Draw holes in two thirds of the columns, each driven by one of the columns that stay."""
    n_columns = ranks.shape[1]
    staying, exposed = _split_columns(n_columns, max(1, round(n_columns / 3)), rng)
    highest_rate = len(exposed) / n_columns
    if rate > highest_rate:
        raise ValueError(
            f"Under 'mar' {len(staying)} of {n_columns} columns stay; "
            f"rate is at most {highest_rate:.2f}."
        )
    drivers = ranks[:, rng.choice(staying, len(exposed))]
    holes = np.zeros(ranks.shape, dtype=bool)
    holes[:, exposed] = rng.random(drivers.shape) < _chances(drivers, rate / highest_rate)
    return holes


def _mnar_cells(ranks: Floats, rate: float, rng: np.random.Generator) -> Mask:
    return rng.random(ranks.shape) < _chances(ranks, rate)


def _hit_rows(drivers: Floats, order: Floats, rate: float, rng: np.random.Generator) -> Mask:
    """Draw a share of the rows, and let each lose from one cell up to half of its cells.

    A row's odds rise with its entry in ``drivers``, of shape (rows,). It loses the cells with the
    lowest entries in ``order``, of shape (rows, columns).
    """
    n_rows, n_columns = order.shape
    # The largest Gumbel-perturbed log-odds are a weighted draw without replacement.
    keys = -_SLOPE * drivers - rng.gumbel(size=n_rows)
    rows = np.argsort(keys)[: round(rate * n_rows)]
    n_lost = np.zeros(n_rows, dtype=int)
    n_lost[rows] = rng.integers(1, max(1, n_columns // 2) + 1, len(rows))
    place_in_order = np.argsort(np.argsort(order, axis=1), axis=1)
    return place_in_order < n_lost[:, None]


def _mcar_rows(ranks: Floats, rate: float, rng: np.random.Generator) -> Mask:
    return _hit_rows(np.zeros(len(ranks)), rng.random(ranks.shape), rate, rng)


def _mar_rows(ranks: Floats, rate: float, rng: np.random.Generator) -> Mask:
    """Draw rows by the rank of one column, which never loses a cell itself."""
    (driver,), _ = _split_columns(ranks.shape[1], 1, rng)
    order = rng.random(ranks.shape)
    order[:, driver] = np.inf
    return _hit_rows(ranks[:, driver], order, rate, rng)


def _mnar_rows(ranks: Floats, rate: float, rng: np.random.Generator) -> Mask:
    """Let high cells tend to go first, and draw rows by the rank of the first that would go."""
    order = -_SLOPE * ranks - rng.gumbel(size=ranks.shape)
    first_lost = ranks[np.arange(len(ranks)), order.argmin(axis=1)]
    return _hit_rows(first_lost, order, rate, rng)


_MECHANISMS: dict[tuple[str, str], Callable[[Floats, float, np.random.Generator], Mask]] = {
    ("mcar", "cell"): _mcar_cells,
    ("mar", "cell"): _mar_cells,
    ("mnar", "cell"): _mnar_cells,
    ("mcar", "row"): _mcar_rows,
    ("mar", "row"): _mar_rows,
    ("mnar", "row"): _mnar_rows,
}
