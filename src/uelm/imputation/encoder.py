"""Cells as standardised numbers and category codes, and back to values that are possible."""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.zones import DAY
from uelm.density.categories import MixedRows
from uelm.encoding.warp import Warp, fit_reversible_warp

_MOST_GRADES = 12  # months, or a rating scale
_ROWS_PER_GRADE = 5  # with fewer, the values seen say little about those that are possible
_CLOCK_STEPS = (DAY, 3600.0, 60.0, 1.0)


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


@dataclass(frozen=True)
class Domain:
    low: float
    high: float
    step: float  # every value is a multiple of this; 0 if there is no such rule
    grades: Floats  # all possible values, rising, if they are few; otherwise empty

    def clip(self, values: Floats) -> Floats:
        return np.clip(values, self.low, self.high)

    def nearest(self, values: Floats) -> Floats:
        """The possible values that are closest to these."""
        if len(self.grades):
            return self.grades[np.searchsorted((self.grades[1:] + self.grades[:-1]) / 2, values)]
        clipped = self.clip(values)
        return np.round(clipped / self.step) * self.step + 0.0 if self.step else clipped


def fit_domain(kind: str, values: Floats) -> Domain:
    """``values`` are a column's observed cells, at least one.

    A number keeps its sign, and may fall to half of the least size seen. Dates and times stay
    within the training range.

    >>> fit_domain("number", np.array([3.0, 8.0, 20.0])).nearest(np.array([-1.0, 4.4, 99.9]))
    array([  2.,   4., 100.])
    """
    distinct = np.unique(values)
    least, most = float(distinct[0]), float(distinct[-1])
    is_graded = len(distinct) <= min(_MOST_GRADES, len(values) // _ROWS_PER_GRADE)
    if is_graded or kind == "category" or least == most or distinct.tolist() == [0, 1]:
        return Domain(least, most, 0.0, distinct)
    if kind in ("date", "time"):
        step = next((step for step in _CLOCK_STEPS if not (distinct % step).any()), 0.0)
        return Domain(least, most, step, np.empty(0))
    low, high = least / 2 if least >= 0 else -np.inf, most / 2 if most <= 0 else np.inf
    if (distinct % 1).any():
        return Domain(low, high, 0.0, np.empty(0))
    return Domain(float(np.ceil(low)), float(np.floor(high)), 1.0, np.empty(0))
