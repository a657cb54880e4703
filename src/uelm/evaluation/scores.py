"""Errors with their standard errors, overall and by number of holes, and laid out for reading."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.engine.rows import weights_of
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.study import independent_units

ALL_ROWS = "all"
METRICS = {"rmse": "RMSE", "mae": "MAE", "log_loss": "log loss", "error_rate": "error rate"}
_MOST_BANDS, _SMALLEST_BAND = 4, 10  # columns that fit a terminal; rows for a standard error


class Score(NamedTuple):
    target: str
    metric: str
    holes: str  # ALL_ROWS, or a band such as "0" or "3 to 5"
    rows: int
    method: str
    error: float
    error_se: float
    difference: float  # from the first method's error, on the same rows
    difference_se: float


class _Estimate(NamedTuple):
    value: float
    influence: Floats  # each row's term in the first-order error of the value


def score(comparison: Comparison) -> list[Score]:
    """For each target, a main metric and a second one; each overall, and then by band."""
    study, tested = comparison.study, comparison.tested
    weights, units = weights_of(study.rows)[tested], independent_units(study, tested)
    bands = hole_bands(study.holes[tested].sum(axis=1))
    scores = []
    for (target, metric, losses), (band, rows) in product(_losses(comparison), bands.items()):
        estimates = [_estimate(own[rows], weights[rows], metric == "rmse") for own in losses]
        for method, own in zip(comparison.outcomes, estimates, strict=True):
            place = target, metric, band, int(rows.sum()), method
            error = own.value, _standard_error(own.influence, units[rows])
            paired = _standard_error(own.influence - estimates[0].influence, units[rows])
            scores.append(Score(*place, *error, own.value - estimates[0].value, paired))
    return scores


def hole_bands(n_holes: Ints) -> dict[str, Mask]:
    """All rows, and then a few bands of rows with about equally many holes.

    Complete rows get a band of their own, if there are enough of them to score.
    """
    starts, holed = [int(n_holes.min())], n_holes[n_holes > 0]
    quantiles = np.arange(_MOST_BANDS) / _MOST_BANDS
    marks = np.quantile(holed, quantiles, method="lower") if len(holed) else holed
    # Where most rows have one hole, every quantile is 1; the rows with more still get a band.
    for mark in np.unique([*marks, *marks[:1] + 1]).tolist():
        below, above = (n_holes >= starts[-1]) & (n_holes < mark), n_holes >= mark
        if min(below.sum(), above.sum()) >= _SMALLEST_BAND and len(starts) <= _MOST_BANDS:
            starts.append(mark)
    band = np.searchsorted(starts, n_holes, side="right") - 1
    masks = [band == b for b in range(len(starts))] if len(starts) > 1 else []
    everything = {ALL_ROWS: np.ones(len(n_holes), bool)}
    return everything | {_span(n_holes[rows]): rows for rows in masks}


def with_error(value: float, standard_error: float, sign: str = "") -> str:
    """Both to the digits that the standard error leaves meaningful.

    >>> with_error(3.14159, 0.0271), with_error(-1234.5, 150.0, "+"), with_error(2.0, np.nan)
    ('3.142 ± 0.027', '-1,234 ± 150', '2')
    """
    if not 0 < standard_error < np.inf:
        return f"{value:{sign}.3g}"
    decimals = max(0, 1 - int(np.floor(np.log10(standard_error))))
    if decimals > 6 or abs(value) >= 1e9:
        return f"{value:{sign}.3g} ± {standard_error:.2g}"
    return f"{value:{sign},.{decimals}f} ± {standard_error:,.{decimals}f}"


def _span(n_holes: Ints) -> str:
    low, high = n_holes.min(), n_holes.max()
    return f"{low}" if low == high else f"{low} to {high}"


def _losses(comparison: Comparison) -> Iterator[tuple[str, str, Floats]]:
    """A target, a metric, and the loss of each method on each tested row."""
    study, y = comparison.study, comparison.study.rows.y[comparison.tested]
    each = [study.target.losses(outcome.answers, y) for outcome in comparison.outcomes.values()]
    for (t, name), metric in product(enumerate(study.target_names), each[0]):
        yield name, metric, np.array([own[metric][:, t] for own in each])


def _estimate(losses: Floats, weights: Floats, root: bool) -> _Estimate:
    mean = float(np.average(losses, weights=weights))
    influence = (losses - mean) * weights / weights.sum()
    if root and mean > 0:
        return _Estimate(mean**0.5, influence / (2 * mean**0.5))
    return _Estimate(mean, influence)


def _standard_error(influence: Floats, units: Ints) -> float:
    """Rows of one unit may err together, so their terms are added before they are squared."""
    sums = np.bincount(np.unique(units, return_inverse=True)[1], influence)
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))) if len(sums) > 1 else np.nan


class TextTable(NamedTuple):
    header: list[str]
    lines: list[list[str]]  # each starts with a method's name


def overall_table(scores: Sequence[Score], target: str) -> TextTable:
    """Both metrics, and the main one's paired difference from the first method."""
    own = [s for s in scores if s.target == target and s.holes == ALL_ROWS]
    main, second = own[: len(own) // 2], own[len(own) // 2 :]
    first = main[0]
    header = [METRICS[first.metric], f"against {first.method}", METRICS[second[0].metric]]
    lines = [
        [a.method, _error(a), "" if a is first else _difference(a), _error(b)]
        for a, b in zip(main, second, strict=True)
    ]
    return TextTable(["method", *header], lines)


def holes_table(scores: Sequence[Score], target: str) -> TextTable | None:
    """The main metric in each band, or None if the rows make up one band only."""
    metric = scores[0].metric
    own = [s for s in scores if (s.target, s.metric) == (target, metric) and s.holes != ALL_ROWS]
    if not own:
        return None
    sizes = {s.holes: s.rows for s in own}
    lines = [
        [method, *(_error(s) for s in own if s.method == method)]
        for method in dict.fromkeys(s.method for s in own)
    ]
    header = [f"{band} hole{'s' * (band != '1')}" for band in sizes]
    return TextTable(
        [METRICS[metric], *header], [*lines, ["rows", *map("{:,}".format, sizes.values())]]
    )


def _error(score: Score) -> str:
    return with_error(score.error, score.error_se)


def _difference(score: Score) -> str:
    return with_error(score.difference, score.difference_se, "+")
