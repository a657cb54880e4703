"""The distribution of a quantity's errors: its width, and its shape.

`Spread` gives each row's variance, from a sum of `VarianceParts` with fitted weights and from the
row's inputs. `Skew` gives the shape of the errors once they are divided by their standard
deviations, and the chances that the target lies exactly on its bounds. Both may change with the
prediction, and both are fitted on weighted rows that the network has not seen.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple, Self

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from uelm._shapes import Finite, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.uncertainty.inputs import Curve, Layout, Trend, fit_curves, log_factors
from uelm.uncertainty.measures import as_counts

_KNOT_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)  # of the outputs
_PRIOR_ROWS = 10.0  # of flat noise and unit weights, which steady a small table's fit
_OUTLIER = 16.0  # a squared error counts as at most this many variances
_FLOOR = 1e-14
_STEPS = 12  # each halves the distance left, on a logarithmic scale
_LEAST_VARIANCE = 1e-4  # of the mean one, so that no row's weight explodes
_LEAST_WEIGHT = 0.05  # of the prior's, so that a part can come back in a later step
_MOST_AUTOCORRELATION = 0.999

# Normal scores: the median, the quartiles, and the ends of 90% and 98% intervals. Two lie beyond.
_SCORES = np.array([-4, -2.326, -1.645, -0.674, 0, 0.674, 1.645, 2.326, 4])
_SYMMETRIC_ROWS = 40.0  # the weight of the prior of symmetry; fewer rows tell little of a skew
_POOLED_ROWS = 150.0  # the weight of all errors' quantiles, as a prior for those near one knot
_LEAST_SLOPE = 0.05  # so that tied errors leave the map rising
_POINT_MASS_BINS = 24  # its chance can fall from all to nothing within a tenth of the rows


class VarianceParts(NamedTuple):
    """A network's outputs, and what the variance of their errors depends on.

    Each but ``cells`` has the shape (n, targets), and is on the scale of the working response.
    """

    outputs: Floats
    over_holes: Floats  # the network's variance over what the holes could hold
    disagreement: Floats  # the variance between its blocks of neurons
    stretch: Floats | float = 1.0  # of the standard deviation, by the labels that have arrived
    cells: Floats = np.empty((0, 0))  # (n, columns), with a censored one at its limit


@dataclass(frozen=True)
class Spread:
    """A model of the errors' standard deviation.

    It is (√(noise(output) + a·over_holes + b·disagreement) · factor(cells) + shift(cells))·stretch.
    The noise is piecewise linear in the output, and level beyond its outer knots. The ``curves``
    give the factor, and the ``trend`` the shift, which is 0 within the training rows' range.
    """

    knots: Annotated[Floats, Shape("targets", "knots")]  # outputs
    weights: Annotated[Floats, Shape("targets", "knots + 2")]  # each knot's noise, then a and b
    curves: tuple[Curve, ...] = ()
    trend: Trend | None = None

    def deviations(self, parts: VarianceParts) -> Floats:
        """The standard deviation of each row's error, of shape (n, targets)."""
        by_target = [
            _terms(parts, t, knots) @ self.weights[t] for t, knots in enumerate(self.knots)
        ]
        deviations = np.sqrt(np.column_stack(by_target))
        if self.curves:
            deviations *= np.exp(log_factors(self.curves, parts.cells, len(self.knots)))
        if self.trend:
            deviations += self.trend.shifts(parts.cells)
        return np.asarray(deviations * parts.stretch).clip(min=_FLOOR**0.5)

    @property
    def noise(self) -> Floats:
        """Each target's standard deviation in an ordinary row without holes."""
        return np.asarray(np.sqrt(np.median(self.weights[:, :-2], axis=1) + _FLOOR))

    def renewed(self, parts: VarianceParts, errors: Floats, weights: Floats) -> "Spread":
        """Keep the spread's shape, and take its scale from these fresh rows, wherever they lie."""
        spread = replace(self, trend=self.trend and self.trend.reaching(parts.cells))
        return spread.times(_mean_squares(errors / spread.deviations(parts), weights))

    def times(self, factors: Floats) -> "Spread":
        """Multiply each target's variance by its factor."""
        return replace(self, weights=self.weights * factors[:, None])


def fit_spread(
    parts: VarianceParts, errors: Floats, weights: Floats, folds: Ints, layout: Layout
) -> tuple[Spread, Floats]:
    """Fit the spread to errors of shape (n, targets), of rows that the network has not seen.

    The blocks disagree more where the noise is high, but only roughly so. The curves therefore get
    the first chance to explain that noise, and the disagreement is weighed after them.

    Also returns these rows' standard deviations, each with the factor that the other ``folds`` give
    its inputs.
    """
    agreeing = parts._replace(disagreement=0 * parts.disagreement)
    sizes = np.abs(errors) / _fit_sum_of_parts(agreeing, errors, weights).deviations(agreeing)
    curves, logs = fit_curves(parts.cells, sizes, weights, folds, layout)
    factors = np.exp(logs)
    plain = _fit_sum_of_parts(parts, errors / factors, weights)
    return replace(plain, curves=curves), plain.deviations(parts) * factors


def _fit_sum_of_parts(parts: VarianceParts, errors: Floats, weights: Floats) -> Spread:
    """Fit a spread that reads no cell, under which the standardised errors' squares average 1."""
    knots = np.quantile(parts.outputs, _KNOT_QUANTILES, axis=0).T.copy()
    by_target = [
        _fit_weights(_terms(parts, t, knots[t]), errors[:, t] ** 2, as_counts(weights))
        for t in range(len(knots))
    ]
    return Spread(knots, np.array(by_target)).renewed(parts, errors, weights)


def mean_variance_ratio(variances: Floats, deviations: Floats) -> Floats:
    """For each target, the winsorised mean of ``variances / deviations²`` over rows without NaN.

    Uncapped, the ratio of one row far outside the data would decide the mean.
    """
    return np.asarray(np.nanmean(np.minimum(variances / deviations**2, _OUTLIER), axis=0))


def _mean_squares(values: Floats, weights: Floats) -> Floats:
    return np.asarray(np.maximum(np.average(values**2, axis=0, weights=weights), _FLOOR))


def _terms(parts: VarianceParts, target: int, knots: Floats) -> Floats:
    """The terms of one target's variance, of shape (n, knots + 2)."""
    noise = hat_functions(parts.outputs[:, target], knots)
    return np.column_stack([noise, parts.over_holes[:, target], parts.disagreement[:, target]])


def hat_functions(values: Floats, knots: Floats) -> Floats:
    """Each knot's share in a linear interpolation, of shape (values, knots)."""
    return np.column_stack([np.interp(values, knots, hat) for hat in np.eye(len(knots))])


def _fit_weights(terms: Floats, squares: Floats, row_weights: Floats) -> Floats:
    """Fit ``variances = terms @ weights`` to squared errors, with no weight negative.

    This is Gaussian maximum likelihood by iteratively reweighted least squares. Each step regresses
    squares / variances on terms / variances, and moves halfway there on a logarithmic scale. Extra
    rows draw the weights gently toward a prior: flat noise, and 1 for the last two terms.
    """
    n_knots = terms.shape[1] - 2
    roots = np.sqrt(row_weights)
    mean_square = np.average(squares, weights=row_weights) + _FLOOR
    variances = np.full(len(terms), mean_square)
    weights = np.ones(terms.shape[1])
    weights[:n_knots] = mean_square
    prior_rows = _PRIOR_ROWS * _variance_inflation(squares)
    for _ in range(_STEPS):
        variances = np.maximum(terms @ weights, _LEAST_VARIANCE * variances.mean()) + _FLOOR
        flat_noise = np.exp(np.log(weights[:n_knots] + _FLOOR).mean())
        prior = np.r_[np.full(n_knots, flat_noise), 1.0, 1.0]
        # The unknowns are the weights' ratios to the prior.
        penalties = np.sqrt(prior_rows) * prior / np.maximum(weights, prior)
        design = np.vstack([terms * prior * (roots / variances)[:, None], np.diag(penalties)])
        response = np.r_[roots * np.minimum(squares / variances, _OUTLIER), penalties]
        ratios, _ = scipy.optimize.nnls(design, response)
        weights = np.sqrt(weights * np.maximum(ratios, _LEAST_WEIGHT) * prior)
    return weights


def _variance_inflation(values: Floats) -> float:
    """How many of these rows tell as much as one independent row: (1 + r) / (1 - r).

    r is their autocorrelation at lag one. Under drift, neighbouring rows err alike.
    """
    offsets = values - values.mean()
    correlation = offsets[1:] @ offsets[:-1] / (offsets @ offsets + _FLOOR**2)
    lag_one = np.clip(correlation, 0, _MOST_AUTOCORRELATION)
    return float((1 + lag_one) / (1 - lag_one))


@dataclass(frozen=True)
class Skew:
    """A rising, piecewise linear map between one target's standardised errors and normal scores.

    Conformal prediction sets a threshold on the size of the score, so each tail gets half. The map
    is given at a few outputs, and is interpolated between them.
    """

    knots: Annotated[Floats, Shape("knots")]  # outputs
    errors: Annotated[Floats, Finite("knots", "scores")]  # the standardised error of each score
    pile_knots: Annotated[Floats, Shape("pile_knots")]  # the outputs at which piles are given
    # The chance that the target lies on its floor, and on its ceiling.
    piles: Annotated[Floats, Finite(2, "pile_knots")]
    std_ratio: float  # of the target's own standard deviation, to the one that the errors imply
    scores: Annotated[Floats, Shape("scores")] = field(default_factory=_SCORES.copy)

    @classmethod
    def fit(
        cls,
        outputs: Floats,
        errors: Floats,
        weights: Floats,
        *,
        knots: Floats,
        on_bounds: Mask,
        std_ratio: float,
    ) -> Self:
        """Fit the map to the standardised errors of rows that the network has not seen.

        The quantiles of all errors are shrunk toward symmetric ones, and those of the errors near
        each knot toward the result. ``on_bounds``, of shape (2, rows), says which targets lie on
        the floor and which on the ceiling.
        """
        inner_scores = _SCORES[1:-1]
        weights = as_counts(weights)
        row_worth = 1 / _variance_inflation(errors)

        def shrunk_quantiles(weights: Floats, prior: Floats, prior_rows: float) -> Floats:
            total = weights.sum()
            quantiles = _quantiles(errors, weights, ndtr(inner_scores))
            shrinkage = (prior - quantiles) * prior_rows / (prior_rows + row_worth * total)
            return np.asarray(quantiles + shrinkage)

        coverages = 2 * ndtr(np.abs(inner_scores)) - 1
        symmetric = np.sign(inner_scores) * _quantiles(np.abs(errors), weights, coverages)
        pooled = shrunk_quantiles(weights, symmetric, _SYMMETRIC_ROWS)
        table = [
            _with_tails(shrunk_quantiles(weights * shares, pooled, _POOLED_ROWS))
            for shares in hat_functions(outputs, knots).T
        ]
        point_mass_knots, point_masses = _fit_point_masses(outputs, on_bounds, weights)
        return cls(knots, np.array(table), point_mass_knots, point_masses, std_ratio)

    @property
    def middle_width(self) -> float:
        """The width of the errors' central 90%, over that of a standard normal distribution."""
        ends = ndtri([0.05, 0.95])
        return float(np.ptp(np.interp(ends, self.scores, self.errors.mean(axis=0))) / np.ptp(ends))

    def to_scores(self, outputs: Floats, errors: Floats) -> Floats:
        """The normal scores of standardised errors, in rows that have these outputs."""
        return _interpolate_rows(errors, self._errors_at(outputs), self.scores)

    def with_point_masses(
        self, outputs: Floats, scores: Floats, on_bounds: Mask, uniforms: Floats
    ) -> Floats:
        """Spread the targets that lie on a bound over all the scores that their point mass takes.

        These are randomised quantile residuals (Dunn and Smyth, 1996). Tied targets would leave one
        tail empty, and the other would get the misses of both. ``on_bounds`` is as in `fit`.
        """
        extreme = ndtr(_SCORES[0])

        def score_at(levels: Floats) -> Floats:
            return np.asarray(ndtri(np.clip(levels, extreme, 1 - extreme)))

        # The ceiling is a floor once the scores change sign.
        for sign, chances, is_on in zip(
            (1, -1), self.chances_on_bounds(outputs), on_bounds, strict=True
        ):
            within = score_at(uniforms * chances)
            beyond = np.maximum(sign * scores, score_at(chances))
            scores = np.where(chances > 0, sign * np.where(is_on, within, beyond), scores)
        return scores

    def to_errors(self, outputs: Floats, scores: Floats) -> Floats:
        """The standardised errors that have these normal scores: the inverse of `to_scores`."""
        return _interpolate_rows(scores, self.scores, self._errors_at(outputs))

    def chances_on_bounds(self, outputs: Floats) -> list[Floats]:
        """Each row's chance that its target lies on the floor, and that it lies on the ceiling."""
        return [np.interp(outputs, self.pile_knots, chances) for chances in self.piles]

    def _errors_at(self, outputs: Floats) -> Floats:
        """Each row's own map, as the errors of shape (rows, scores)."""
        return np.column_stack([np.interp(outputs, self.knots, column) for column in self.errors.T])

    def validate(self, sizes: Sizes) -> None:
        rise = np.diff(np.vstack([self.errors, self.scores]))
        require(sizes["knots"] and sizes["pile_knots"] and rise.min() > 0, "the errors' skew")


def _quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Weighted quantiles, interpolated between the values' midranks."""
    order = np.argsort(values)
    midranks = weights[order].cumsum() - weights[order] / 2
    return np.asarray(np.interp(levels * weights.sum(), midranks, values[order]))


def _with_tails(inner: Floats) -> Floats:
    """Extend the errors at the inner `_SCORES` to the outer two, and make them rise strictly.

    The median stays. Past the rows' reach a tail is no lighter than a normal one, which drift may
    well find.
    """
    gaps = np.diff(_SCORES)
    inner_slopes = np.maximum(np.diff(inner) / gaps[1:-1], _LEAST_SLOPE)
    slopes = np.r_[max(inner_slopes[0], 1), inner_slopes, max(inner_slopes[-1], 1)]
    heights = np.r_[0, slopes * gaps].cumsum()
    return np.asarray(heights - heights[len(heights) // 2] + inner[len(inner) // 2])


def _fit_point_masses(outputs: Floats, on_bounds: Mask, weights: Floats) -> tuple[Floats, Floats]:
    """Bin the rows by output, and return the bins' medians and their chances of each bound.

    Isotonic regression makes the floor's chance fall with the output, and the ceiling's rise.
    """
    bins = np.array_split(np.argsort(outputs), min(_POINT_MASS_BINS, len(outputs)))
    medians = np.array([np.median(outputs[rows]) for rows in bins])
    totals = np.array([weights[rows].sum() for rows in bins])
    on_floor, on_ceiling = (
        np.array([on_bounds[:, rows] @ weights[rows] for rows in bins]).T / totals
    )
    falling = scipy.optimize.isotonic_regression(on_floor, weights=totals, increasing=False).x
    rising = scipy.optimize.isotonic_regression(on_ceiling, weights=totals, increasing=True).x
    return medians, np.array([falling, rising])


def _interpolate_rows(values: Floats, knots: Floats, images: Floats) -> Floats:
    """Put each row's value through its own piecewise linear map, whose outer pieces go on.

    ``knots`` and ``images`` broadcast to the shape (rows, knots).
    """
    knots, images = np.broadcast_arrays(knots, images)
    rows = np.arange(len(values))
    pieces = (values[:, None] > knots[:, 1:-1]).sum(axis=1)
    low = rows, pieces
    high = rows, pieces + 1
    slopes = (images[high] - images[low]) / (knots[high] - knots[low])
    return np.asarray(images[low] + slopes * (values - knots[low]))
