"""From least-squares estimates of class probabilities to calibrated ones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from uelm._typing import Floats, Ints

_SOFTNESS = 0.06  # times the root of a class's share
_FIRST_SLOPES = {1: (0.0, 1.0), 2: (0.0, 0.4, 0.6)}  # without and with a linear model
_PULL_ON_BIASES = 0.5
_FEW_ROWS = 120.0  # outside the commonest class; with this many, the pull on the slopes doubles


@dataclass(frozen=True)
class Link:
    """softmax(a·s + b·log s⁺ + c·d + bias), where s⁺ is the estimate s bent to stay positive.

    The logarithm suits estimates that are probabilities already, and the first term those that only
    rank. d is a linear discriminant, which still orders the rows where s is zero but for noise. No
    slope is negative, so the order of the rows never turns.

    Estimates have the shape (n, models, classes): the network's and then, if any, a linear model's.
    """

    slopes: Floats  # a, b and, with a linear model, c
    biases: Floats
    shares: Floats  # of the classes in training

    def __call__(self, estimates: Floats) -> Floats:
        logits = _terms(estimates, self.shares) @ self.slopes + self.biases
        return np.asarray(softmax(logits, axis=1))

    def tilted(self, class_weights: Floats) -> "Link":
        """The probabilities that a loss with these class weights would have asked for."""
        return replace(self, biases=self.biases + np.log(np.maximum(class_weights, 1e-300)))


def fit_link(estimates: Floats, codes: Ints, weights: Floats, shares: Floats) -> Link:
    """Maximum likelihood on unseen rows, drawn gently toward leaving the estimates as they are."""
    terms, rows = _terms(estimates, shares), np.arange(len(codes))
    k, start = terms.shape[-1], np.r_[_FIRST_SLOPES[estimates.shape[1]], np.zeros(len(shares))]
    n_rare = max(len(codes) - np.bincount(codes).max(), 1)
    pull = np.r_[[1 + _FEW_ROWS / n_rare] * k, [_PULL_ON_BIASES] * len(shares)]

    def loss(theta: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(terms @ theta[:k] + theta[k:], axis=1)
        excess = np.exp(log_p) * weights[:, None]
        excess[rows, codes] -= weights
        gradient = np.r_[np.tensordot(excess, terms, 2), excess.sum(axis=0)]
        penalty = pull * (theta - start)
        return penalty @ (theta - start) / 2 - weights @ log_p[rows, codes], gradient + penalty

    bounds = [(0.0, None), (0.1, None), (0.0, None)][:k] + [(None, None)] * len(shares)
    theta = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-12}).x
    return Link(theta[:k], theta[k:], shares)


def _terms(estimates: Floats, shares: Floats) -> Floats:
    own, *linear = estimates.swapaxes(0, 1)
    softness = _SOFTNESS * np.sqrt(shares)
    logarithm = np.arcsinh(own / softness) + np.log(softness / 2)
    tangents = (np.log(shares) + line / shares - 1 for line in linear)
    return np.stack([own, logarithm, *tangents], axis=-1)
