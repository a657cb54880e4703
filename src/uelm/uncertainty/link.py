"""From least-squares estimates of class probabilities to calibrated ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from uelm._typing import Floats, Ints

_SOFTNESS = 0.06  # times the root of a class's share
_PULL_ON_SLOPES, _PULL_ON_BIASES = 1.0, 10.0


@dataclass(frozen=True)
class Link:
    """softmax(a·s + b·log s⁺ + bias), where s⁺ is s bent smoothly to stay positive.

    The logarithm suits estimates that are probabilities already, and the linear term those that
    only rank. Both slopes stay positive, so the order of the rows never turns.
    """

    slopes: Floats  # a, b
    biases: Floats
    softness: Floats

    def __call__(self, estimates: Floats) -> Floats:
        logits = _terms(estimates, self.softness) @ self.slopes + self.biases
        return np.asarray(softmax(logits, axis=1))

    def tilted(self, class_weights: Floats) -> "Link":
        """The probabilities that a loss with these class weights would have asked for."""
        biases = self.biases + np.log(np.maximum(class_weights, 1e-300))
        return Link(self.slopes, biases, self.softness)


def fit_link(estimates: Floats, codes: Ints, weights: Floats, shares: Floats) -> Link:
    """Maximum likelihood on unseen rows, drawn gently toward leaving the estimates as they are."""
    softness, rows = _SOFTNESS * np.sqrt(shares), np.arange(len(codes))
    terms, start = _terms(estimates, softness), np.r_[0.0, 1.0, np.zeros(len(shares))]
    pull = np.r_[[_PULL_ON_SLOPES] * 2, [_PULL_ON_BIASES] * len(shares)]

    def loss(theta: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(terms @ theta[:2] + theta[2:], axis=1)
        excess = np.exp(log_p) * weights[:, None]
        excess[rows, codes] -= weights
        gradient = np.r_[np.tensordot(excess, terms, 2), excess.sum(axis=0)]
        penalty = pull * (theta - start)
        return penalty @ (theta - start) / 2 - weights @ log_p[rows, codes], gradient + penalty

    bounds = [(0.0, None), (0.1, None)] + [(None, None)] * len(shares)
    theta = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-12}).x
    return Link(theta[:2], theta[2:], softness)


def _terms(estimates: Floats, softness: Floats) -> Floats:
    return np.stack([estimates, np.arcsinh(estimates / softness) + np.log(softness / 2)], axis=-1)
