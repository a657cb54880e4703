"""Monotone, piecewise linear maps that bring each column to a common scale.

A `Warp` holds one map for each column, as knots and their images. `z_scores` fits straight lines,
and `fit_warp` bends skewed columns toward their normal scores. Under either, a column with censored
cells gets its map from a Tobit fit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import ndtri

from uelm._shapes import Shape
from uelm._typing import Floats, Mask
from uelm.cells import Cells
from uelm.density.evidence import truncated_moments
from uelm.kernels.compiler import kernel

KNOTS = 32  # a power of two, for the search
_REACH = 2.0  # standard deviations past the training range that a trend goes on
_ENDLESS = 1e6  # the reach of a map that stays straight
_LINEAR_Z = 4.0  # z-scores beyond this grow as a logarithm
# A warp starts at a skew of 0.2, which chance gives a normal sample, and is whole at 0.87.
_STRENGTH_PER_SKEW = 1.5
_STRENGTH_BY_CHANCE = 0.3

_LOG_REACH = np.array([-5.0, 4.0])  # standard deviations, over which a logarithm's knots are spread
_KNEES = np.geomspace(0.01, 1, 5)  # times a column's typical size
_NO_KNEE = 1e-9  # times the least value of a positive column
# These are enough for a column that is nine tenths censored.
_TOBIT_ROWS = 5000
_TOBIT_STEPS = 40

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)  # for a mean in a column's own units

Map = tuple[Floats, Floats]  # one column's knots, and their images


@dataclass(frozen=True)
class Warp:
    """A rising, piecewise linear map for each of p columns.

    Past its outer knots a map runs straight for ``reach`` units of its image, then grows as a
    logarithm.
    """

    knots: Annotated[Floats, Shape("features", KNOTS)]  # rising, padded with copies of the last
    images: Annotated[Floats, Shape("features", KNOTS)]
    slopes: Annotated[Floats, Shape("features", KNOTS + 1)]  # before each knot, and after the last
    reach: float

    def __call__(self, X: Floats) -> Floats:
        """Map values of shape (rows, p). Holes stay holes."""
        values = np.ascontiguousarray(X)
        out = np.empty(values.shape)
        _apply(values, self.knots, self.images, self.slopes, float(self.reach), out)
        return out

    def undo(self, j: int, z: Floats) -> Floats:
        """The values of column j that have these images, were the map straight past its knots."""
        images = self.images[j]
        end_slopes = self.slopes[j, [0, -1]]
        # A flat end stands for its last knot.
        slope_below, slope_above = np.where(end_slopes == 0, np.inf, end_slopes)
        beyond = z - np.clip(z, images[0], images[-1])
        inside = np.interp(z, images, self.knots[j])
        return np.asarray(inside + beyond / np.where(beyond < 0, slope_below, slope_above))

    def of_column(self, j: int, values: Floats) -> Floats:
        """The images of values of column j, in any shape. Infinities stay as they are."""
        column_warp = self.only(np.arange(len(self.knots)) == j)
        images = column_warp(values.reshape(-1, 1))
        return np.where(np.isinf(values), values, images.reshape(values.shape))

    def undo_mean(
        self, j: int, means: Floats, variances: Floats, ranges: Floats | None = None
    ) -> Floats:
        """The mean of column j in its own units, for rows whose images are normal.

        It is taken by Gauss-Hermite quadrature. The values are clipped to ``ranges``, of shape
        (2, rows).
        """
        values = self.undo(j, means[:, None] + np.sqrt(variances)[:, None] * _NODES)
        if ranges is not None:
            values = values.clip(*ranges[..., None])
        return np.asarray((values * _NODE_WEIGHTS).sum(axis=1) / _NODE_WEIGHTS.sum())

    def undo_all(self, Z: Floats) -> Floats:
        """Apply `undo` to every column."""
        return np.column_stack([self.undo(j, column) for j, column in enumerate(Z.T)])

    def only(self, kept: Mask) -> "Warp":
        """A warp of the kept columns alone."""
        return Warp(self.knots[kept], self.images[kept], self.slopes[kept], self.reach)


def z_scores(X: Cells) -> Warp:
    """Fit a warp that only centres and scales each column, unless it has censored cells."""
    return _assemble([_fit_map(X[:, j], _straight_map) for j in range(X.shape[1])], reach=_ENDLESS)


def fit_warp(X: Cells, strength: float) -> Warp:
    """Move skewed and heavy-tailed columns from their z-scores toward their normal scores.

    ``strength``, from 0 to 1, is the share of the way that the most skewed columns are moved.
    """
    bent_map = partial(_bent_map, strength=strength)
    return _assemble([_fit_map(X[:, j], bent_map) for j in range(X.shape[1])], reach=_REACH)


def fit_reversible_warp(X: Cells, strength: float) -> Warp:
    """Fit a warp that `Warp.undo` undoes everywhere. At no strength it gives z-scores."""
    return replace(fit_warp(X, strength), reach=_ENDLESS) if strength else z_scores(X)


def _fit_map(column: Cells, fit_uncensored: Callable[[Floats], Map]) -> Map:
    if column.limits:
        known = column[~column.missing]
        if np.ptp(known.at_limits()):
            return _censored_map(known)
    values = column.values[~np.isnan(column.values)]
    return fit_uncensored(values if len(values) else np.zeros(1))


def _standardise(points: Floats, values: Floats) -> Floats:
    """The z-scores of ``points``, by the mean and the standard deviation of ``values``."""
    size = np.abs(values).max() or 1.0  # so that squares neither overflow nor vanish
    scaled = values / size
    return np.asarray((points / size - scaled.mean()) / (scaled.std() or 1.0))


def _straight_map(values: Floats) -> Map:
    knots = np.unique([values.min(), values.max()])
    return knots, _standardise(knots, values)


def _bent_map(values: Floats, strength: float) -> Map:
    """Map the values to a standardised blend of their z-scores and their normal scores."""
    distinct, counts = np.unique(values, return_counts=True)
    shares = counts / len(values)
    z = _standardise(distinct, values)
    normal_scores = ndtri(shares.cumsum() - shares / 2)

    # A symmetric, light-tailed column stays as it is, and keeps its linear relations.
    skewness = shares @ (z * z * z)
    excess_kurtosis = shares @ (z * z) ** 2 - 3
    unevenness = max(abs(skewness), excess_kurtosis / 3)
    strength *= float(np.clip(_STRENGTH_PER_SKEW * unevenness - _STRENGTH_BY_CHANCE, 0, 1))

    log_excess = np.log(np.maximum(np.abs(z) - _LINEAR_Z + 1, 1))
    z = np.clip(z, -_LINEAR_Z, _LINEAR_Z) + np.sign(z) * log_excess
    blend = (1 - strength) * z + strength * normal_scores
    centred = blend - shares @ blend
    images = centred / (np.sqrt(shares @ centred**2) or 1.0)

    # The knots are the values whose normal scores are about evenly spaced.
    grid = np.linspace(normal_scores[0], normal_scores[-1], KNOTS)
    is_knot = np.zeros(len(distinct), bool)
    is_knot[np.searchsorted(normal_scores, grid)] = True
    return distinct[is_knot], images[is_knot]


def _censored_map(cells: Cells) -> Map:
    """Standardise a column with censored cells as a normal or, if that fits better, a log-normal.

    No cell shows the shape beyond a limit, so one of these two is assumed. A laboratory's blanks
    may leave a few values at zero or below. So the logarithm is an inverse hyperbolic sine, which
    turns straight below a *knee*, and several knees are tried.
    """
    values = cells.at_limits()
    ends = np.array([values.min(), values.max()])
    sample = cells[:: len(cells) // _TOBIT_ROWS + 1]
    normal = _fit_tobit(sample, np.ptp(ends))
    best_map = ends, (ends - normal.mean) / normal.deviation
    best_log_likelihood = normal.log_likelihood

    if ends[0] > 0:
        knees = np.array([_NO_KNEE * ends[0]])
    else:
        knees = _KNEES * np.median(np.abs(values[values != 0]))
    for knee in knees:
        log_ends = _soft_log(knee, ends)
        fit = _fit_tobit(sample.rescaled(partial(_soft_log, knee)), float(np.ptp(log_ends)))
        # The Jacobian brings the likelihood back to the column's own units.
        log_likelihood = fit.log_likelihood - np.nansum(np.log(np.hypot(sample.values, knee)))
        if log_likelihood > best_log_likelihood:
            covered = np.append(log_ends, fit.mean + fit.deviation * _LOG_REACH)
            log_knots = np.linspace(covered.min(), covered.max(), KNOTS)
            best_map = knee * np.sinh(log_knots), (log_knots - fit.mean) / fit.deviation
            best_log_likelihood = log_likelihood
    return best_map


def _soft_log(knee: float, values: Floats) -> Floats:
    return np.asarray(np.arcsinh(values / knee))


class _TobitFit(NamedTuple):
    mean: float
    deviation: float
    log_likelihood: float


def _fit_tobit(cells: Cells, span: float) -> _TobitFit:
    """Fit a normal to values and censored cells, by EM. This is the model of Tobin (1958).

    Each step gives a censored cell the mean and variance of the normal cut at its limit. The work
    is done in units of ``span``, the range of the cells.
    """
    values = cells.values[~cells.censored] / span
    ranges = cells[cells.censored].ranges() / span
    mean = float(cells.at_limits().mean() / span)
    deviation = 1.0
    for _ in range(_TOBIT_STEPS):
        lows, highs = (ranges - mean) / deviation
        log_masses, censored_means, censored_variances = truncated_moments(lows, highs)
        z = (values - mean) / deviation
        log_likelihood = log_masses.sum() - z @ z / 2 - len(values) * np.log(deviation * span)
        z = np.append(z, censored_means)
        mean += deviation * z.mean()
        deviation = max(deviation * np.sqrt(z.var() + censored_variances.sum() / len(z)), 1e-6)
    log_constant = len(values) * np.log(2 * np.pi) / 2
    return _TobitFit(mean * span, deviation * span, float(log_likelihood - log_constant))


def _assemble(maps: list[Map], reach: float) -> Warp:
    """Pad the maps to `KNOTS` knots. Past its ends, none is steeper than it is overall."""
    knots, images = np.empty((2, len(maps), KNOTS))
    slopes = np.zeros((len(maps), KNOTS + 1))
    for j, (x, y) in enumerate(maps):
        n_knots = len(x)
        knots[j, :n_knots] = x
        knots[j, n_knots:] = x[-1]
        images[j, :n_knots] = y
        images[j, n_knots:] = y[-1]
        if n_knots > 1:
            inner = np.diff(y) / np.diff(x)
            overall = (y[-1] - y[0]) / (x[-1] - x[0])
            slopes[j, 0] = min(inner[0], overall)
            slopes[j, 1:n_knots] = inner
            slopes[j, -1] = min(inner[-1], overall)
    return Warp(knots, images, slopes, reach)


@kernel
def _apply(  # noqa: PLR0917
    X: Floats, knots: Floats, images: Floats, slopes: Floats, reach: float, out: Floats
) -> None:
    """Write the image of each cell of X to ``out``.

    A binary search without branches finds k, the last knot at or below the cell, or else the first.
    """
    for i in range(len(X)):
        for j in range(X.shape[1]):
            x = X[i, j]
            k = np.uint64(0)
            for step in (16, 8, 4, 2, 1):
                k += np.uint64(step * (x >= knots[j, k + np.uint64(step)]))
            slope = slopes[j, k + np.uint64(not x < knots[j, 0])]
            rise = (x - knots[j, k]) * slope
            if abs(rise) > reach and (x < knots[j, 0] or k == KNOTS - 1):
                beyond = abs(rise) - reach if abs(rise) - reach < _ENDLESS else _ENDLESS
                rise = np.copysign(reach + np.log1p(beyond), rise)
            out[i, j] = images[j, k] + rise
