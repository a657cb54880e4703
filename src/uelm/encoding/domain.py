"""The values that a column can take, as far as its training cells tell."""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats
from uelm.encoding.cells import DAY

_MOST_GRADES = 12
_ROWS_PER_GRADE = 5  # with fewer, the values seen say little about those that are possible
_CLOCK_STEPS = (DAY, 3600.0, 60.0, 1.0)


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
