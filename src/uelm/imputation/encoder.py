"""Cells as standardised numbers and category codes."""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.categories import MixedRows
from uelm.encoding.warp import Warp, fit_reversible_warp


@dataclass(frozen=True)
class MixedEncoder:
    numbers: Ints  # the columns of the Gaussians; two-valued ones count, to keep their correlations
    categories: Ints
    warp: Warp

    def __call__(self, cells: Floats, weights: Floats | None = None) -> MixedRows:
        codes = np.nan_to_num(cells[:, self.categories], nan=-1).astype(np.intp)
        Z = self.warp(_or_one_hole(cells[:, self.numbers]))
        return MixedRows(Z, codes, np.ones(len(cells)) if weights is None else weights)


def fit_mixed_encoder(
    cells: Floats, numbers: Ints, categories: Ints, strength: float
) -> MixedEncoder:
    warp = fit_reversible_warp(_or_one_hole(cells[:, numbers]), strength)
    return MixedEncoder(numbers, categories, warp)


def _or_one_hole(numbers: Floats) -> Floats:
    """A Gaussian needs a column. One that is never observed changes nothing."""
    return numbers if numbers.shape[1] else np.full((len(numbers), 1), np.nan)
