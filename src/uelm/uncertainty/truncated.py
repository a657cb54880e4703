"""The belief about a quantity that is only known to lie in a range: a truncated normal."""

from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from uelm._typing import Floats

_FURTHEST = 1e3  # standard deviations; it stands for infinity, and keeps all products finite
_NARROWEST = 1e-4  # standard deviations; rounding would swamp the moments of a narrower range


class Truncated:
    """Normal distributions, each cut to a range of which either end may be infinite.

    All arguments broadcast. With the ends a and b as z-scores, and P = Φ(b) - Φ(a), the z-score has
    these moments (Johnson, Kotz and Balakrishnan, Continuous Univariate Distributions)::

        mean     = (φ(a) - φ(b)) / P
        variance = 1 + (a φ(a) - b φ(b)) / P - mean²

    >>> half = Truncated(np.zeros(1), np.ones(1), np.array([[0.0], [np.inf]]))
    >>> half.mean.round(3), half.variance.round(3), half.quantile(np.array([0.5])).round(3)
    (array([0.798]), array([0.363]), array([0.674]))
    """

    def __init__(self, centres: Floats | float, deviations: Floats | float, ends: Floats) -> None:
        low, high = np.clip((ends - centres) / deviations, -_FURTHEST, _FURTHEST)
        # Φ is accurate only in its lower tail, so a range in the upper one is mirrored.
        is_mirrored = low + high > 0
        self._b = np.where(is_mirrored, -low, high)
        self._a = np.minimum(np.where(is_mirrored, -high, low), self._b - _NARROWEST)
        self._is_mirrored = is_mirrored
        self._centres = centres
        self._units = np.where(is_mirrored, -deviations, deviations)
        self._log_below = log_ndtr(self._a)
        log_up_to_b = log_ndtr(self._b)
        # The logarithm of the range's probability before the cut.
        self.log_chance = log_up_to_b + np.log(-np.expm1(self._log_below - log_up_to_b))

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance of the z-score."""
        at_a, at_b = (
            np.exp(-(end**2) / 2 - self.log_chance) / np.sqrt(2 * np.pi)
            for end in (self._a, self._b)
        )
        mean = at_a - at_b
        variance = 1 + self._a * at_a - self._b * at_b - mean**2
        widest = np.minimum((self._b - self._a) ** 2 / 12, 1)
        return np.clip(mean, self._a, self._b), np.clip(variance, 0, widest)

    @property
    def mean(self) -> Floats:
        return np.asarray(self._centres + self._units * self._moments[0])

    @property
    def variance(self) -> Floats:
        return np.asarray(self._units**2 * self._moments[1])

    def quantile(self, levels: Floats) -> Floats:
        """The quantiles at levels strictly between 0 and 1."""
        levels = np.where(self._is_mirrored, 1 - levels, levels)
        scores = ndtri_exp(np.logaddexp(self._log_below, np.log(levels) + self.log_chance))
        return np.asarray(self._centres + self._units * np.clip(scores, self._a, self._b))
