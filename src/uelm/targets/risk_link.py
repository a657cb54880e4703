"""The link from the networks' estimates to the risks of an event by each of some horizons.

It is a logistic regression on two terms, with slopes that all horizons share::

    log odds at horizon k = bias_k + a · (log odds of the network's estimate at k) + b · trend

The first term lets an input matter more at some times than at others. The *trend* is a linear
model's one score for all times, as under proportional hazards, and is the steadier with few rows.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import scipy
from scipy.special import expit, logit

from uelm._shapes import Finite
from uelm._typing import Floats

_SOFTNESS = 0.3  # times the root of an indicator's variance: about an estimate's noise
_PRIOR_SLOPES = (0.6, 1.0)
_PRIOR_ROWS = 10.0  # the prior's weight on the slopes
_PENALTY_ON_BIASES = 0.1  # which keeps a horizon finite that no held-out row fails by


class Terms(NamedTuple):
    """What the link reads of each row. Both terms are 0 for a row of average risk."""

    log_odds: Floats  # (n, horizons)
    trend: Floats  # (n, 1)

    @classmethod
    def of(cls, estimates: Floats, trend: Floats, shares: Floats) -> "Terms":
        """Take least-squares risks, which may leave 0 to 1, and the mean risk at each horizon."""
        widths = _SOFTNESS * np.sqrt(shares * (1 - shares))

        def soft_log_odds(risks: Floats) -> Floats:
            return np.asarray(np.arcsinh(risks / widths) - np.arcsinh((1 - risks) / widths))

        return cls(soft_log_odds(estimates) - soft_log_odds(shares), trend)


@dataclass(frozen=True)
class RiskLink:
    """The fitted link. Sorting a row's risks makes them rise with the horizon."""

    slopes: Annotated[Floats, Finite(2)]
    biases: Annotated[Floats, Finite("horizons")]

    @classmethod
    def plain(cls, shares: Floats) -> "RiskLink":
        """The link that leaves the network's estimates about as they are."""
        return cls(np.array([1.0, 0.0]), logit(shares))

    def log_odds(self, terms: Terms) -> Floats:
        a, b = self.slopes
        return np.asarray(self.biases + a * terms.log_odds + b * terms.trend)

    def cumulative_hazards(self, terms: Terms) -> Floats:
        """Minus the logarithm of the chance to outlast each horizon, as (n, horizons)."""
        return np.sort(np.logaddexp(0, self.log_odds(terms)), axis=1)


def fit_risk_link(terms: Terms, outcomes: Floats, weights: Floats, shares: Floats) -> RiskLink:
    """Fit the link on unseen rows, by penalised maximum likelihood.

    ``outcomes``, of shape (n, horizons), are 0 or 1 where known, and else chances. A row's loss is
    the mean over the horizons, since those tell much the same.
    """
    n_horizons = len(shares)
    prior = np.r_[_PRIOR_SLOPES, logit(shares)]
    if not terms.trend.any():
        prior[:2] = RiskLink.plain(shares).slopes
    penalties = np.repeat([_PRIOR_ROWS, _PENALTY_ON_BIASES], [2, n_horizons])
    counts = weights[:, None] / n_horizons

    def loss_and_gradient(theta: Floats) -> tuple[float, Floats]:
        log_odds = RiskLink(theta[:2], theta[2:]).log_odds(terms)
        loss = np.sum(counts * (np.logaddexp(0, log_odds) - outcomes * log_odds))
        residuals = counts * (expit(log_odds) - outcomes)
        gradient = np.r_[[np.sum(residuals * term) for term in terms], residuals.sum(axis=0)]
        penalty_gradient = penalties * (theta - prior)
        return loss + penalty_gradient @ (theta - prior) / 2, gradient + penalty_gradient

    bounds = [(0, None)] * 2 + [(None, None)] * n_horizons
    theta = scipy.optimize.minimize(loss_and_gradient, prior, jac=True, bounds=bounds).x
    return RiskLink(theta[:2], theta[2:])
