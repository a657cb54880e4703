"""Errors with their standard errors, overall and by number of holes, and laid out for reading."""

from collections.abc import Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Floats, Ints, Mask
from uelm.engine.rows import weights_of
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.study import independent_units
from uelm.uncertainty.measures import NAMES

ALL_ROWS = "all"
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


def score(comparison: Comparison) -> list[Score]:
    """For each target, the main metric and then the others; each overall, and then by band."""
    study, tested = comparison.study, comparison.tested
    weights, units = weights_of(study.rows)[tested], independent_units(study, tested)
    y, bands = study.rows.y[tested], hole_bands(study.holes[tested].sum(axis=1))
    answers = [outcome.answers for outcome in comparison.outcomes.values()]
    measured = {
        band: [study.target.measure(own[rows], y[rows], weights[rows]) for own in answers]
        for band, rows in bands.items()
    }
    scores, targets = [], enumerate(study.target_names)
    for (t, target), metric, band in product(targets, measured[ALL_ROWS][0], bands):
        estimates, rows = [own[metric][t] for own in measured[band]], bands[band]
        if np.isnan(estimates[0].value):  # rows of one class cannot be ranked
            continue
        for method, own in zip(comparison.outcomes, estimates, strict=True):
            place = target, metric, band, int(rows.sum()), method
            error = own.value, _standard_error(own.influence, units[rows])
            paired = _standard_error(own.influence - estimates[0].influence, units[rows])
            scores.append(Score(*place, *error, own.value - estimates[0].value, paired))
    return scores


def score_frame(comparison: Comparison) -> pl.DataFrame:
    return pl.DataFrame([own._asdict() for own in score(comparison)])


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


def _standard_error(influence: Floats, units: Ints) -> float:
    """Rows of one unit may err together, so their terms are added before they are squared."""
    sums = np.bincount(np.unique(units, return_inverse=True)[1], influence)
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))) if len(sums) > 1 else np.nan


class TextTable(NamedTuple):
    header: list[str]
    lines: list[list[str]]  # each starts with a method's name


def overall_table(scores: Sequence[Score], target: str) -> TextTable:
    """The first two metrics, and the main one's paired difference from the first method."""
    main, second, *_ = _by_metric(scores, target)
    first = main[0]
    header = [NAMES[first.metric], f"against {first.method}", NAMES[second[0].metric]]
    lines = [
        [a.method, _error(a), "" if a is first else _difference(a), _error(b)]
        for a, b in zip(main, second, strict=True)
    ]
    return TextTable(["method", *header], lines)


def further_table(scores: Sequence[Score], target: str) -> TextTable | None:
    """The other metrics, if there are any."""
    others = _by_metric(scores, target)[2:]
    lines = [[own[0].method, *map(_error, own)] for own in zip(*others, strict=True)]
    return (
        TextTable(["method", *(NAMES[own[0].metric] for own in others)], lines) if others else None
    )


def _by_metric(scores: Sequence[Score], target: str) -> list[list[Score]]:
    overall = [s for s in scores if s.target == target and s.holes == ALL_ROWS]
    return [list(own) for _, own in groupby(overall, lambda s: s.metric)]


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
        [NAMES[metric], *header], [*lines, ["rows", *map("{:,}".format, sizes.values())]]
    )


def _error(score: Score) -> str:
    return with_error(score.error, score.error_se)


def _difference(score: Score) -> str:
    return with_error(score.difference, score.difference_se, "+")
