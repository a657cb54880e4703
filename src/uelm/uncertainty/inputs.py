"""What a row's inputs tell of the size of its error, beyond what its prediction does.

Within the training rows, each `Curve` multiplies the standard deviation by a factor that depends on
one column. Together they are an additive model of its logarithm. Beyond the training rows, where no
error was measured, a `Trend` adds to the standard deviation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
import scipy

from uelm._shapes import Finite, Indices, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.uncertainty.measures import as_counts

_KNOT_QUANTILES = (0.02, 0.2, 0.4, 0.6, 0.8, 0.98)  # of a column of numbers
_MOST_LABELS = 60  # of a column, the commonest; the others share one factor
_MOST_CURVES = 12  # of a target; the work grows as their cube
_MOST_ROWS = 12_000  # which tell a factor in a hundredth of the rows to within a tenth
_OUTLIER = 5.0  # an error counts as at most this many times its expected size
_STEPS = 6
_FIRST_PENALTY = 10.0  # a prior under which factors lie within a third or so of 1
_MOST_SHIFT = 4.0  # standard deviations of the target, which is about its whole range


class Layout(NamedTuple):
    """The columns on which the size of an error may depend, and their range in training."""

    labels: Mask
    numbers: Mask  # and dates
    unbounded: Mask  # those of the numbers that do not wrap round
    ranges: Floats  # (2, columns)


@dataclass(frozen=True)
class Curve:
    """The logarithm of a factor on one target's standard deviation, as a function of one column.

    It is piecewise linear, and level beyond its outer knots. A label's knot is its code.
    """

    column: Annotated[int, Indices(into="columns")]
    target: Annotated[int, Indices(into="targets")]
    knots: Annotated[Floats, Finite("points")]
    heights: Annotated[Floats, Finite("points + 1")]  # at each knot, and last at a hole

    def __call__(self, cells: Floats) -> Floats:
        values = cells[:, self.column]
        heights = np.interp(values, self.knots, self.heights[:-1])
        return np.where(np.isnan(values), self.heights[-1], heights)

    def validate(self, sizes: Sizes) -> None:
        require(sizes["points"], "Curve.knots")


def log_factors(curves: Sequence[Curve], cells: Floats, n_targets: int) -> Floats:
    """Add up the curves at these rows, in the shape (n, targets)."""
    total = np.zeros((len(cells), n_targets))
    for curve in curves:
        total[:, curve.target] += curve(cells)
    return total


def fit_curves(
    cells: Floats, sizes: Floats, weights: Floats, folds: Ints, layout: Layout
) -> tuple[tuple[Curve, ...], Floats]:
    """Fit the curves to the sizes of held-out errors, of shape (n, targets).

    Each fold's factors are also predicted from the other folds. The curves are flattened as far as
    those predictions ask, down to nothing. Returns the curves and the logarithms of those predicted
    factors, with which no row's conformal score has learnt from that row.
    """
    chosen = slice(None, None, len(cells) // _MOST_ROWS + 1)
    basis = _Basis.of(cells[chosen], layout)
    predicted = np.zeros(sizes.shape)
    if basis is None:
        return (), predicted
    curves: list[Curve] = []
    for t, target_sizes in enumerate(sizes.T):
        for fold in np.unique(folds):
            is_out = folds == fold
            fitted = basis.fit(target_sizes[chosen], (weights * ~is_out)[chosen])
            predicted[is_out, t] = log_factors(fitted, cells[is_out], 1)[:, 0]
        share = _supported_share(predicted[:, t], target_sizes, weights)
        predicted[:, t] *= share
        if share:
            fitted = basis.fit(target_sizes[chosen], weights[chosen])
            curves += [replace(curve, target=t, heights=share * curve.heights) for curve in fitted]
    return tuple(curves), predicted


def _supported_share(logs: Floats, sizes: Floats, weights: Floats) -> float:
    """The multiple of these log factors, from 0 to 1, under which the sizes are likeliest."""
    centred = logs - np.average(logs, weights=weights)
    shares = np.linspace(0, 1, 21)
    # With the level at its best, the gamma deviance rises with the mean of sizes over factors.
    losses = [weights @ (sizes * np.exp(-share * centred)) for share in shares]
    return float(shares[np.argmin(losses)])


class _Basis(NamedTuple):
    """Some rows' shares in the knots of each column that varies, and in that column's hole."""

    columns: list[int]
    knots: list[Floats]
    design: "scipy.sparse.csc_array"  # (rows, terms)
    owners: Ints  # each term's place in ``columns``

    @classmethod
    def of(cls, cells: Floats, layout: Layout) -> Self | None:
        columns = []
        all_knots = []
        blocks = []
        for j in np.flatnonzero(layout.labels | layout.numbers).tolist():
            values = cells[:, j]
            seen = values[~np.isnan(values)]
            if not len(seen):
                continue
            if layout.labels[j]:
                knots = np.unique(seen)[:_MOST_LABELS]
            else:
                knots = np.unique(np.quantile(seen, _KNOT_QUANTILES))
            columns.append(j)
            all_knots.append(knots)
            blocks.append(_shares_in_knots(values, knots))
        if not columns:
            return None
        owners = np.repeat(np.arange(len(columns)), [block.shape[1] for block in blocks])
        return cls(columns, all_knots, scipy.sparse.hstack(blocks, format="csc"), owners)

    def fit(self, sizes: Floats, weights: Floats) -> list[Curve]:
        """Fit one target's curves, for the columns that tell most of these sizes."""
        if not weights @ sizes:
            return []
        sizes = sizes / np.average(sizes, weights=weights)
        weights = as_counts(weights)
        places = self._most_telling(sizes, weights)
        if not len(places):
            return []
        is_kept = np.isin(self.owners, places)
        owners = np.searchsorted(places, self.owners[is_kept])
        heights = _fit_heights(self.design[:, is_kept].toarray(), owners, sizes, weights)
        return [
            Curve(self.columns[place], 0, self.knots[place], heights[owners == k])
            for k, place in enumerate(places.tolist())
        ]

    def _most_telling(self, sizes: Floats, weights: Floats) -> Ints:
        """The places of the columns whose score statistic passes its degrees of freedom by most."""
        residuals = np.minimum(sizes, _OUTLIER)
        residuals = residuals - np.average(residuals, weights=weights)
        dispersion = np.average(residuals**2, weights=weights) + 1e-12
        sums = (weights * residuals) @ self.design
        squares = weights @ self.design.power(2)
        statistics = np.bincount(self.owners, sums**2 / np.maximum(squares, 1e-12)) / dispersion
        freedom = np.maximum(np.bincount(self.owners, squares > 0) - 1, 1)
        evidence = (statistics - freedom) / np.sqrt(freedom)
        best = np.argsort(-evidence, kind="stable")[:_MOST_CURVES]
        return np.sort(best[evidence[best] > 0])


def _shares_in_knots(values: Floats, knots: Floats) -> "scipy.sparse.csc_array":
    """Each value's shares in a linear interpolation, as (values, knots + 1). Holes come last."""
    positions = np.interp(values, knots, np.arange(len(knots)))
    positions[np.isnan(values)] = len(knots)
    below = positions.astype(np.intp)
    above = np.minimum(below + 1, len(knots))
    shares = np.r_[1 - (positions - below), positions - below]
    places = np.tile(np.arange(len(values)), 2), np.r_[below, above]
    return scipy.sparse.csc_array((shares, places), shape=(len(values), len(knots) + 1))


def _fit_heights(design: Floats, owners: Ints, sizes: Floats, weights: Floats) -> Floats:
    """Fit E[sizes] = exp(level + design @ heights), with a ridge penalty for each column's terms.

    This is Fisher scoring for a gamma model with a log link, whose information matrix stays the
    same. After each step the penalties are set by empirical Bayes (MacKay, 1992): a column's is the
    number of its terms that the rows determine, over the sum of its squared heights. So a column
    that tells nothing fades away.
    """
    design = design - weights @ design / weights.sum()
    gram = design.T @ (design * weights[:, None])
    heights = np.zeros(len(owners))
    penalties = np.full(len(owners), _FIRST_PENALTY)
    for _ in range(_STEPS):
        ratios = sizes * np.exp(-design @ heights)
        ratios = np.minimum(ratios / np.average(ratios, weights=weights), _OUTLIER)
        residuals = ratios / np.average(ratios, weights=weights) - 1
        dispersion = np.average(residuals**2, weights=weights) + 1e-6
        covariance = np.linalg.inv(gram / dispersion + np.diag(penalties))
        heights = covariance @ (gram @ heights + (weights * residuals) @ design) / dispersion
        determined = np.bincount(owners, 1 - penalties * covariance.diagonal())
        squares = np.bincount(owners, heights**2) + 1e-12
        penalties = (np.maximum(determined, 1e-6) / squares)[owners]
    return heights


@dataclass(frozen=True)
class Trend:
    """The straight line through the targets, and the range of the inputs in which errors are known.

    Past that range the truth may follow the line or level off, and so may the networks. The
    distance by which the line moves out there is added to the standard deviation.
    """

    ranges: Annotated[Floats, Shape(2, "columns")]
    # Of the working response, for a unit of each column; 0 for labels and for what wraps round.
    slopes: Annotated[Floats, Finite("columns", "targets")]

    @classmethod
    def fit(cls, cells: Floats, responses: Floats, weights: Floats, layout: Layout) -> Self:
        """Fit the slopes by ridge regression on the columns' z-scores, with holes at the means.

        The penalty is the number of columns: a prior under which they explain as much as noise.
        """
        lows, highs = layout.ranges
        used = np.flatnonzero(layout.unbounded & (highs > lows) & ~np.isnan(cells).all(axis=0))
        chosen = slice(None, None, len(cells) // _MOST_ROWS + 1)
        spans = (highs - lows)[used]
        scaled = (cells[:, used] - lows[used]) / spans  # or squares may overflow
        deviations = np.nanstd(scaled, axis=0) + 1e-9
        Z = np.nan_to_num((scaled[chosen] - np.nanmean(scaled, axis=0)) / deviations)
        weights = weights[chosen] / weights.mean()
        weighted = (Z - np.average(Z, axis=0, weights=weights)).T * weights
        gram = weighted @ Z + len(used) * np.eye(len(used))
        slopes = np.zeros((cells.shape[1], responses.shape[1]))
        slopes[used] = np.linalg.solve(gram, weighted @ responses[chosen])
        slopes[used] /= (deviations * spans)[:, None]
        return cls(layout.ranges, slopes)

    def excess(self, cells: Floats) -> Floats:
        """How far each cell lies above its column's range or, if negative, below it."""
        lows, highs = self.ranges
        return np.asarray(np.fmax(cells - highs, 0) + np.fmin(cells - lows, 0))

    def shifts(self, cells: Floats) -> Floats:
        """How far the line moves between the range's edge and each row, as (n, targets)."""
        return np.asarray(np.fmin(np.abs(self.excess(cells) @ self.slopes), _MOST_SHIFT))

    def outrun(self, cells: Floats, least: Floats) -> Mask:
        """Which cells alone move the line by more than ``least``, for any of the targets."""
        return np.asarray(
            np.abs(self.excess(cells)) * (np.abs(self.slopes) / least).max(axis=1) > 1
        )

    def reaching(self, cells: Floats) -> Self:
        """Stretch the range to these rows, whose errors are now known."""
        both = np.vstack([self.ranges, cells])
        return replace(self, ranges=np.array([np.fmin.reduce(both), np.fmax.reduce(both)]))
