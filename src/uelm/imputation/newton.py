"""Newton's method for a concave log-likelihood under independent normal priors."""

from collections.abc import Callable

import numpy as np

from uelm._typing import Floats

Derivatives = tuple[float, Floats, Floats]  # a log-likelihood, its gradient and its information

_MOST_STEPS = 30


def maximise(
    derivatives: Callable[[Floats], Derivatives], precisions: Floats, tolerance: float = 1e-3
) -> tuple[Floats, Floats]:
    """The posterior's mode and its information there, by Newton's method with step halving.

    The priors have the mean 0 and these ``precisions``. The search ends once its next step promises
    to gain less than half the ``tolerance`` in log-likelihood.
    """
    mode = np.zeros(len(precisions))
    step: Floats = np.zeros(len(precisions))
    best = -np.inf
    for _ in range(_MOST_STEPS):
        point = mode + step
        log_likelihood, gradient, curvature = derivatives(point)
        log_posterior = log_likelihood - float(precisions @ point**2) / 2
        if not log_posterior >= best:
            step /= 2
            continue
        mode = point
        best = log_posterior
        information = curvature + np.diag(precisions)
        gradient = gradient - precisions * mode
        step = np.linalg.solve(information, gradient)
        if step @ gradient < tolerance:
            break
    return mode, information
