"""Monotone, piecewise linear maps that bring each column to a common scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from uelm._shapes import shaped
from uelm._typing import Floats, Mask
from uelm.censoring import at_limits, is_censored, is_missing, ranges_of, rescaled
from uelm.density.evidence import truncated_moments
from uelm.kernels.compiler import kernel

KNOTS = 32  # a power of two, for the search
_TAME = 4.0  # z-scores beyond this grow as a logarithm
_REACH, _ENDLESS = 2.0, 1e6  # standard deviations past the training range that a trend goes on
# A warp starts at a skew of 0.2, which chance gives a normal sample, and is whole at 0.87.
_STRENGTH_PER_SKEW, _STRENGTH_BY_CHANCE = 1.5, 0.3
_LOG_REACH = np.array([-5.0, 4.0])  # standard deviations, over which a logarithm's knots are spread
_KNEES, _NO_KNEE = np.geomspace(0.01, 1, 5), 1e-9  # of the typical size; of the least value
_TOBIT_ROWS, _TOBIT_STEPS = 5000, 40  # enough for a column that is nine tenths censored
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)  # for a mean in a column's own units

Map = tuple[Floats, Floats]  # one column's knots, and their images


@dataclass(frozen=True)
class Warp:
    """Past its last knots a map runs straight for ``reach`` units, then grows as a logarithm."""

    knots: Floats  # (p, 32), rising, padded with copies of the last
    images: Floats  # (p, 32)
    slopes: Floats  # (p, 33): before each knot, and after the last
    reach: float

    def __call__(self, X: Floats) -> Floats:
        return rescaled(np.ascontiguousarray(X), self._of_values)

    def _of_values(self, values: Floats) -> Floats:
        out = np.empty(values.shape)
        _apply(values, self.knots, self.images, self.slopes, float(self.reach), out)
        return out

    def undo(self, j: int, z: Floats) -> Floats:
        """The values of column j that have these images, were the map straight past its knots."""
        images, slopes = self.images[j], self.slopes[j, [0, -1]]
        slopes = np.where(slopes, slopes, np.inf)  # a flat end stands for its last knot
        beyond = z - np.clip(z, images[0], images[-1])
        inside = np.interp(z, images, self.knots[j])
        return np.asarray(inside + beyond / np.where(beyond < 0, slopes[0], slopes[-1]))

    def of_column(self, j: int, values: Floats) -> Floats:
        """The images of values of column j, in any shape. An open end stays one."""
        images = self.only(np.arange(len(self.knots)) == j)(values.reshape(-1, 1))
        return np.where(np.isinf(values), values, images.reshape(values.shape))

    def undo_mean(
        self, j: int, means: Floats, variances: Floats, ranges: Floats | None = None
    ) -> Floats:
        """The expectation of `undo` over normal images, whose values lie in these ranges."""
        values = self.undo(j, means[:, None] + np.sqrt(variances)[:, None] * _NODES)
        values = values if ranges is None else values.clip(*ranges[..., None])
        return np.asarray((values * _NODE_WEIGHTS).sum(axis=1) / _NODE_WEIGHTS.sum())

    def undo_all(self, Z: Floats) -> Floats:
        return np.column_stack([self.undo(j, column) for j, column in enumerate(Z.T)])

    def only(self, kept: Mask) -> "Warp":
        return Warp(self.knots[kept], self.images[kept], self.slopes[kept], self.reach)

    def check(self, n_columns: int) -> None:
        shaped(self, (n_columns, KNOTS), "knots", "images")
        shaped(self, (n_columns, KNOTS + 1), "slopes")


def z_scores(X: Floats) -> Warp:
    return _assemble([_fit_map(column, _line) for column in X.T], reach=_ENDLESS)


def fit_warp(X: Floats, strength: float) -> Warp:
    """Move skewed and heavy-tailed columns from their z-scores toward their normal scores."""
    return _assemble(
        [_fit_map(column, partial(_bend, strength=strength)) for column in X.T], reach=_REACH
    )


def fit_reversible_warp(X: Floats, strength: float) -> Warp:
    """One that `Warp.undo` undoes everywhere. At no strength it gives z-scores."""
    return replace(fit_warp(X, strength), reach=_ENDLESS) if strength else z_scores(X)


def _fit_map(column: Floats, plain: Callable[[Floats], Map]) -> Map:
    values = column[~np.isnan(column)]
    if is_censored(column).any() and np.ptp(at_limits(known := column[~is_missing(column)])):
        return _censored_map(known)
    return plain(values if len(values) else np.zeros(1))


def _censored_map(cells: Floats) -> Map:
    """No cell shows the shape beyond a limit. It is normal or, if that fits better, log-normal.

    A laboratory's blanks may leave a few values at zero or below. So the logarithm is an inverse
    hyperbolic sine, which turns straight below a *knee*.
    """
    values, some = at_limits(cells), cells[:: len(cells) // _TOBIT_ROWS + 1]
    ends = np.array([values.min(), values.max()])
    centre, spread, best = _fit_tobit(some, np.ptp(ends))
    result = ends, (ends - centre) / spread
    for knee in (
        [_NO_KNEE * ends[0]] if ends[0] > 0 else _KNEES * np.median(np.abs(values[values != 0]))
    ):
        logs, logged = _softly_logged(knee, ends), rescaled(some, partial(_softly_logged, knee))
        mean, deviation, fit = _fit_tobit(logged, float(np.ptp(logs)))
        if (fit := fit - np.nansum(np.log(np.hypot(some, knee)))) > best:
            span = np.append(logs, mean + deviation * _LOG_REACH)
            knots = np.linspace(span.min(), span.max(), KNOTS)
            best, result = fit, (knee * np.sinh(knots), (knots - mean) / deviation)
    return result


def _softly_logged(knee: float, values: Floats) -> Floats:
    return np.asarray(np.arcsinh(values / knee))


def _fit_tobit(cells: Floats, span: float) -> tuple[float, float, float]:
    """A censored normal's mean, standard deviation and log-likelihood, by EM."""
    values, ranges = cells[~np.isnan(cells)] / span, ranges_of(cells[np.isnan(cells)]) / span
    mean, spread = float(at_limits(cells).mean() / span), 1.0
    for _ in range(_TOBIT_STEPS):
        masses, means, variances = truncated_moments(*(ranges - mean) / spread)
        scores = (values - mean) / spread
        fit = masses.sum() - scores @ scores / 2 - len(values) * np.log(spread * span)
        scores = np.append(scores, means)
        mean += spread * scores.mean()
        spread = max(spread * np.sqrt(scores.var() + variances.sum() / len(scores)), 1e-6)
    return mean * span, spread * span, float(fit - len(values) * np.log(2 * np.pi) / 2)


def _standardise(points: Floats, values: Floats) -> Floats:
    size = np.abs(values).max() or 1.0  # so that squares neither overflow nor vanish
    unit = values / size
    return np.asarray((points / size - unit.mean()) / (unit.std() or 1.0))


def _line(values: Floats) -> Map:
    knots = np.unique([values.min(), values.max()])
    return knots, _standardise(knots, values)


def _bend(values: Floats, strength: float) -> Map:
    distinct, counts = np.unique(values, return_counts=True)
    shares = counts / len(values)
    z, normal = _standardise(distinct, values), ndtri(shares.cumsum() - shares / 2)
    # A symmetric, light-tailed column stays as it is, and keeps its linear relations.
    skew, excess = shares @ (z * z * z), shares @ (z * z) ** 2 - 3
    unevenness = max(abs(skew), excess / 3)
    strength *= float(np.clip(_STRENGTH_PER_SKEW * unevenness - _STRENGTH_BY_CHANCE, 0, 1))
    z = np.clip(z, -_TAME, _TAME) + np.sign(z) * np.log(np.maximum(np.abs(z) - _TAME + 1, 1))
    images = (1 - strength) * z + strength * normal
    images = (images - shares @ images) / (np.sqrt(shares @ (images - shares @ images) ** 2) or 1.0)
    kept = np.zeros(len(normal), bool)
    kept[np.searchsorted(normal, np.linspace(normal[0], normal[-1], KNOTS))] = True
    return distinct[kept], images[kept]


def _assemble(maps: list[Map], reach: float) -> Warp:
    knots, images = np.empty((2, len(maps), KNOTS))
    slopes = np.zeros((len(maps), KNOTS + 1))
    for j, (x, y) in enumerate(maps):
        knots[j], images[j] = x[-1], y[-1]
        knots[j, : len(x)], images[j, : len(x)] = x, y
        if len(x) > 1:
            inner, overall = np.diff(y) / np.diff(x), (y[-1] - y[0]) / (x[-1] - x[0])
            slopes[j, 1 : len(x)] = inner
            slopes[j, 0], slopes[j, -1] = min(inner[0], overall), min(inner[-1], overall)
    return Warp(knots, images, slopes, reach)


@kernel
def _apply(
    X: Floats, knots: Floats, images: Floats, slopes: Floats, reach: float, out: Floats
) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            x, k = X[i, j], np.uint64(0)
            for step in (16, 8, 4, 2, 1):
                k += np.uint64(step * (x >= knots[j, k + np.uint64(step)]))
            slope = slopes[j, k + np.uint64(not x < knots[j, 0])]
            rise = (x - knots[j, k]) * slope
            if abs(rise) > reach and (x < knots[j, 0] or k == KNOTS - 1):
                beyond = abs(rise) - reach if abs(rise) - reach < _ENDLESS else _ENDLESS
                rise = np.copysign(reach + np.log1p(beyond), rise)
            out[i, j] = images[j, k] + rise
