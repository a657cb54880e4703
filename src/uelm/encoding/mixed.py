"""Cells as standardised numbers and category codes, for a mixture that has no target, and back."""

from dataclasses import dataclass, replace

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.categories import MixedRows
from uelm.encoding.warp import Warp, fit_warp, z_scores

# Gauss-Hermite nodes, for the mean of a warped cell in its own units.
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


@dataclass(frozen=True)
class MixedEncoder:
    numbers: Ints  # the columns of the Gaussians; two-valued ones count, to keep their correlations
    categories: Ints
    warp: Warp

    def __call__(self, cells: Floats, weights: Floats | None = None) -> MixedRows:
        codes = np.nan_to_num(cells[:, self.categories], nan=-1).astype(np.intp)
        Z = self.warp(_or_one_hole(cells[:, self.numbers]))
        return MixedRows(Z, codes, np.ones(len(cells)) if weights is None else weights)

    def decode(self, position: int, z: Floats) -> Floats:
        """Undo the warp of the Gaussians' column at this position."""
        images, slopes = self.warp.images[position], self.warp.slopes[position]
        beyond = z - np.clip(z, images[0], images[-1])
        inside = np.interp(z, images, self.warp.knots[position])
        return np.asarray(inside + beyond / np.where(beyond < 0, slopes[0], slopes[-1]))

    def decode_mean(self, position: int, means: Floats, variances: Floats) -> Floats:
        """The expectation of `decode` over normal cells."""
        values = self.decode(position, means[:, None] + np.sqrt(variances)[:, None] * _NODES)
        return np.asarray((values * _NODE_WEIGHTS).sum(axis=1) / _NODE_WEIGHTS.sum())


def fit_mixed_encoder(
    cells: Floats, numbers: Ints, categories: Ints, strength: float
) -> MixedEncoder:
    raw = _or_one_hole(cells[:, numbers])
    line = z_scores(raw)
    warp = replace(fit_warp(raw, strength), reach=line.reach) if strength else line
    return MixedEncoder(numbers, categories, warp)


def _or_one_hole(numbers: Floats) -> Floats:
    """A Gaussian needs a column. One that is never observed changes nothing."""
    return numbers if numbers.shape[1] else np.full((len(numbers), 1), np.nan)
