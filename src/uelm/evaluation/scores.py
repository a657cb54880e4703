"""Errors with their standard errors, overall and by number of holes, and laid out for reading.

`score` turns a comparison into a flat list of `Score` records. The functions that end in
``_table`` arrange such a list as text, for the terminal and the report alike.
"""

from collections.abc import Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import polars as pl

from uelm._typing import Floats, Ints, Mask
from uelm.engine.rows import weights_of
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.study import independent_units
from uelm.targets.survival import Survival
from uelm.uncertainty.measures import HIGHER_IS_BETTER, NAMES

ALL_ROWS = "all"
_MOST_BANDS = 4  # of rows with holes; more columns would not fit a terminal
_SMALLEST_BAND = 10  # rows, for a standard error


class Score(NamedTuple):
    """One method's error, by one metric of one target, on one band of the tested rows."""

    target: str
    metric: str
    holes: str  # ALL_ROWS, or a band such as "0" or "3 to 5"
    rows: int
    method: str
    error: float
    error_se: float
    difference: float  # from the first method's error, on the same rows
    difference_se: float


class TextTable(NamedTuple):
    """A table whose cells are ready to be shown."""

    header: list[str]
    lines: list[list[str]]  # each starts with a method's name


def score(comparison: Comparison) -> list[Score]:
    """Score every method that ran.

    The list is ordered by target, then by metric with the main one first, then by band with all
    rows first, and then by method.
    """
    study = comparison.study
    tested = comparison.tested
    y = study.rows.y[tested]
    weights = weights_of(study.rows)[tested]
    units = independent_units(study, tested)
    bands = hole_bands(study.holes[tested].sum(axis=1))
    # measured[band][method][metric][target] is an estimate with each row's influence on it.
    measured = {}
    for band, rows in bands.items():
        measured[band] = [
            study.target.measure(outcome.answers[rows], y[rows], weights[rows])
            for outcome in comparison.outcomes.values()
        ]
    metrics = list(measured[ALL_ROWS][0])

    scores = []
    for (t, target), metric, band in product(enumerate(study.target_names), metrics, bands):
        rows = bands[band]
        estimates = [measures[metric][t] for measures in measured[band]]
        reference = estimates[0]
        if np.isnan(reference.value):  # rows of one class cannot be ranked
            continue
        for method, estimate in zip(comparison.outcomes, estimates, strict=True):
            paired_influence = estimate.influence - reference.influence
            scores.append(
                Score(
                    target=target,
                    metric=metric,
                    holes=band,
                    rows=int(rows.sum()),
                    method=method,
                    error=estimate.value,
                    error_se=_standard_error(estimate.influence, units[rows]),
                    difference=estimate.value - reference.value,
                    difference_se=_standard_error(paired_influence, units[rows]),
                )
            )
    return scores


def score_frame(comparison: Comparison) -> pl.DataFrame:
    """Return the scores as a frame, with a column for each field of `Score`."""
    return pl.DataFrame([record._asdict() for record in score(comparison)])


def _standard_error(influence: Floats, units: Ints) -> float:
    """Return an estimate's cluster-robust standard error, from each row's influence on it.

    Rows of one unit may err together, so their terms are added before they are squared. With the
    sum s_g for each of G units, the variance is G / (G - 1) Σ s_g². One unit alone gives NaN.
    """
    codes = np.unique(units, return_inverse=True)[1]
    sums = np.bincount(codes, influence)
    if len(sums) < 2:
        return np.nan
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)))


def hole_bands(n_holes: Ints) -> dict[str, Mask]:
    """Return named masks: all rows, and then a few bands of rows with about equally many holes.

    Complete rows get a band of their own, if there are enough of them to score. A single band
    would only repeat all rows, and is left out.
    """
    starts = _band_starts(n_holes)
    bands = {ALL_ROWS: np.ones(len(n_holes), bool)}
    if len(starts) > 1:
        band_of_row = np.searchsorted(starts, n_holes, side="right") - 1
        for band in range(len(starts)):
            rows = band_of_row == band
            bands[_band_name(n_holes[rows])] = rows
    return bands


def _band_starts(n_holes: Ints) -> list[int]:
    """Return the least number of holes of each band, cut at quantiles of the incomplete rows."""
    starts = [int(n_holes.min())]
    incomplete = n_holes[n_holes > 0]
    if not len(incomplete):
        return starts
    quantiles = np.quantile(incomplete, np.arange(_MOST_BANDS) / _MOST_BANDS, method="lower")
    # Where most rows have one hole, every quantile is 1; the rows with more still get a band.
    for cut in np.unique([*quantiles, quantiles[0] + 1]).tolist():
        n_below = ((n_holes >= starts[-1]) & (n_holes < cut)).sum()
        n_above = (n_holes >= cut).sum()
        if min(n_below, n_above) >= _SMALLEST_BAND and len(starts) <= _MOST_BANDS:
            starts.append(cut)
    return starts


def _band_name(n_holes: Ints) -> str:
    low = n_holes.min()
    high = n_holes.max()
    return f"{low}" if low == high else f"{low} to {high}"


def how_to_read(comparison: Comparison) -> str:
    """Say which way the measures point and, for a censored target, how they were taken."""
    target = comparison.study.target
    rising = [NAMES[name] for name in target.measures if name in HIGHER_IS_BETTER]
    text = "Lower is better" + (f", except for {' and '.join(rising)}" if rising else "")
    if isinstance(target, Survival):
        times = ", ".join(f"{time:g}" for time in target.times)
        return f"The risks are those by {times}. {text}"
    if target.known(comparison.study.rows.y).limits:
        return f"The error at a limit is the distance by which a prediction passes it. {text}"
    return text


def with_error(value: float, standard_error: float, sign: str = "") -> str:
    """Write a value and its standard error, to the digits that the error leaves meaningful.

    >>> with_error(3.14159, 0.0271), with_error(-1234.5, 150.0, "+"), with_error(2.0, np.nan)
    ('3.142 ± 0.027', '-1,234 ± 150', '2')
    """
    if not 0 < standard_error < np.inf:
        return f"{value:{sign}.3g}"
    decimals = max(0, 1 - int(np.floor(np.log10(standard_error))))
    if decimals > 6 or abs(value) >= 1e9:
        return f"{value:{sign}.3g} ± {standard_error:.2g}"
    return f"{value:{sign},.{decimals}f} ± {standard_error:,.{decimals}f}"


def overall_table(scores: Sequence[Score], target: str) -> TextTable:
    """Lay out the first two metrics, and the main one's paired difference from the first method."""
    main_scores, second_scores, *_ = _by_metric(scores, target)
    reference = main_scores[0]
    header = [
        "method",
        NAMES[reference.metric],
        f"against {reference.method}",
        NAMES[second_scores[0].metric],
    ]
    lines = []
    for main, second in zip(main_scores, second_scores, strict=True):
        difference = ""
        if main is not reference:
            difference = with_error(main.difference, main.difference_se, "+")
        lines.append([main.method, _error_text(main), difference, _error_text(second)])
    return TextTable(header, lines)


def further_table(scores: Sequence[Score], target: str) -> TextTable | None:
    """Lay out the metrics after the first two, or return None if there are none."""
    columns = _by_metric(scores, target)[2:]
    if not columns:
        return None
    header = ["method", *(NAMES[column[0].metric] for column in columns)]
    lines = [[line[0].method, *map(_error_text, line)] for line in zip(*columns, strict=True)]
    return TextTable(header, lines)


def holes_table(scores: Sequence[Score], target: str) -> TextTable | None:
    """Lay out the main metric in each band, or return None if the rows make up one band only.

    The last line counts each band's rows.
    """
    metric = scores[0].metric
    banded = [s for s in scores if (s.target, s.metric) == (target, metric) and s.holes != ALL_ROWS]
    if not banded:
        return None
    sizes = {s.holes: s.rows for s in banded}
    header = [NAMES[metric], *(f"{band} missing" for band in sizes)]
    lines = []
    for method in dict.fromkeys(s.method for s in banded):
        errors = [_error_text(s) for s in banded if s.method == method]
        lines.append([method, *errors])
    lines.append(["rows", *(f"{size:,}" for size in sizes.values())])
    return TextTable(header, lines)


def _by_metric(scores: Sequence[Score], target: str) -> list[list[Score]]:
    """Return, for each metric in turn, every method's score of one target on all rows."""
    overall = [s for s in scores if s.target == target and s.holes == ALL_ROWS]
    return [list(group) for _, group in groupby(overall, lambda s: s.metric)]


def _error_text(score: Score) -> str:
    return with_error(score.error, score.error_se)
