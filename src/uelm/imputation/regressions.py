"""Many penalised linear or logistic regressions on the same terms, fitted side by side.

A regression's predictor is ``reliance · offset + terms · coefficients``, where the offset is what
a mixture says. At the optimum its residuals are all but orthogonal to every term, which is why
draws from it keep the main effects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag

from uelm._typing import Floats, Ints

# Precisions of the priors: of a term's effect in residual deviations or in log odds, and of the
# reliance about 1. Both shrink toward the mixture, and not toward no effect.
_PENALTY, _CHOICE_PENALTY, _RELIANCE_PENALTY = 1.0, 3.0, 50.0
_MOST_STEPS, _MOST_RETREATS = 20, 8
# A step's gain in log-likelihood, for each effective coefficient; its noise alone is worth a half.
_TOLERANCE = 0.002
_LONGEST_LOGIT = 40.0  # whose exponential a single float holds with room to spare


class Regression(NamedTuple):
    owner: int  # whose terms it may not read
    offsets: Floats  # (n, outputs)
    truths: Floats  # a standardised number, or a one for the bin
    weights: Floats  # zero where the truth is not known
    prior: Floats  # (outputs, outputs)


class Solution(NamedTuple):
    coefficients: Floats
    reliance: float
    gain: float  # in deviance, over the offsets alone
    freedom: float  # the effective number of coefficients


class _Stack:
    """Problems side by side, with a row for each output. A number's noise has the variance 1."""

    def __init__(self, problems: Sequence[Regression], are_choices: bool) -> None:
        self.are_choices, sizes = are_choices, [own.offsets.shape[1] for own in problems]
        self.of_output = np.repeat(np.arange(len(problems)), sizes)
        self.sums = (self.of_output == np.arange(len(problems))[:, None]).astype(np.float32)
        self.offsets = np.vstack([own.offsets.T for own in problems], dtype=np.float32)
        self.truths = np.vstack([own.truths.T for own in problems], dtype=np.float32)
        self.weights = np.array([own.weights for own in problems], np.float32)
        self.output_weights = self.weights[self.of_output]
        self.owners = np.array([own.owner for own in problems])
        self.precision = block_diag([np.linalg.inv(own.prior) for own in problems], "csr")

    def totals(self, values: Floats) -> Floats:
        """For each problem."""
        return np.asarray(np.bincount(self.of_output, values.sum(axis=1)), float)

    def evaluate(self, linear: Floats) -> tuple[Floats, Floats]:
        """The means, and each problem's negative log-likelihood."""
        if not self.are_choices:
            return linear, self.totals(self.weights * (linear - self.truths) ** 2) / 2
        odds = np.exp(linear.clip(-_LONGEST_LOGIT, _LONGEST_LOGIT))
        means = odds / (self.sums @ odds)[self.of_output]
        losses = self.weights * np.log(self.sums @ (means * self.truths) + np.float32(1e-35))
        return means, -losses.sum(axis=1, dtype=np.float64)

    def curvatures(self, means: Floats, change: Floats) -> Floats:
        if not self.are_choices:
            return self.totals(self.weights * change**2)
        centred = change - (self.sums @ (means * change))[self.of_output]
        return self.totals(self.output_weights * means * centred**2)


class _Preconditioner:
    """Nearly the inverse of ``curvature · Gram + penalty``, without each output's own terms."""

    def __init__(self, gram: Floats, owners: Ints, is_own: Floats) -> None:
        spectrum, self.axes = np.linalg.eigh(gram)
        self.spectrum, self.is_own = np.maximum(spectrum, 0), is_own
        self.inverse = (self.axes / (self.spectrum + _PENALTY)) @ self.axes.T
        self.blocks = np.linalg.inv(self.inverse * (owners[:, None] == owners))

    def __call__(self, gradients: Floats, curvatures: Floats, penalties: Floats) -> Floats:
        gradients = gradients - (gradients @ self.inverse * self.is_own) @ self.blocks
        steps = gradients @ self.axes / (np.outer(curvatures, self.spectrum) + penalties[:, None])
        steps = steps @ self.axes.T
        steps -= (steps * self.is_own) @ self.blocks @ self.inverse
        return np.asarray(steps * (1 - self.is_own))


class _Objective:
    """A point has a row for each output: its coefficients, and the change of its reliance."""

    def __init__(self, terms: Floats, owners: Ints, weights: Floats, stack: _Stack) -> None:
        self.stack, self.terms = stack, terms.astype(np.float32)
        is_own = (stack.owners[:, None] == owners)[stack.of_output].astype(float)
        self._precondition = _Preconditioner((terms.T * weights) @ terms, owners, is_own)
        n_terms, n_rows = terms.shape[1], np.count_nonzero(stack.weights, axis=1)
        crowding = n_terms * (2 * n_terms / np.maximum(n_rows, 1)) ** 3  # few rows for each term
        penalties = crowding + (_CHOICE_PENALTY if stack.are_choices else _PENALTY)
        self._precision = stack.precision.multiply(penalties[stack.of_output]).tocsr()
        self._sizes = np.bincount(stack.of_output)[stack.of_output, None]
        # The reliance acts on what the terms cannot say, so that it does not fight them.
        ones = np.ones(len(stack.of_output))
        self.linear_part = self._precondition((stack.offsets * weights) @ terms, ones, ones)
        self._novel = stack.offsets - self.linear_part.astype(np.float32) @ self.terms.T
        means = stack.evaluate(stack.offsets)[0]
        slopes = means * (1 - means) if stack.are_choices else 1.0
        self._slopes = (stack.output_weights * slopes).sum(axis=1) / weights.sum()
        self._novelty = stack.curvatures(means, self._novel) + _RELIANCE_PENALTY

    def change(self, direction: Floats) -> Floats:
        """Of the predictors."""
        single = direction.astype(np.float32)
        return single[:, :-1] @ self.terms.T + single[:, -1:] * self._novel

    def pull(self, point: Floats) -> Floats:
        """The gradient of the penalty."""
        on_reliance = _RELIANCE_PENALTY * point[:, -1:] / self._sizes
        return np.hstack([self._precision @ point[:, :-1], on_reliance])

    def descent(self, point: Floats, means: Floats) -> tuple[Floats, Floats]:
        """Minus the gradient, and the step that it suggests."""
        stack = self.stack
        residuals = (stack.truths - means) * stack.output_weights
        along_novel = stack.totals(residuals * self._novel)[stack.of_output, None] / self._sizes
        gradient = np.hstack([residuals @ self.terms, along_novel]) - self.pull(point)
        steps = self._precondition(gradient[:, :-1], self._slopes, self._precision.diagonal())
        of_reliance = stack.totals(gradient[:, -1:]) / self._novelty
        return gradient, np.column_stack([steps, of_reliance[stack.of_output]])

    @property
    def freedoms(self) -> Floats:
        informed = np.outer(self._slopes, self._precondition.spectrum)
        shares = informed / (informed + self._precision.diagonal()[:, None])
        return self.stack.totals(shares * (1 - self.stack.are_choices / self._sizes))


def solve(
    terms: Floats, owners: Ints, weights: Floats, problems: Sequence[Regression], are_choices: bool
) -> list[Solution]:
    if not problems:
        return []
    objective = _Objective(terms, owners, weights, stack := _Stack(problems, are_choices))
    (point, gains), freedoms = _minimise(objective), objective.freedoms
    coefficients = point[:, :-1] - point[:, -1:] * objective.linear_part
    return [
        Solution(
            coefficients=coefficients[stack.of_output == k].T.copy(),
            reliance=1 + float(point[stack.of_output == k][0, -1]),
            gain=2 * float(gains[k]),
            freedom=float(freedoms[k]),
        )
        for k in range(len(problems))
    ]


def _minimise(objective: _Objective) -> tuple[Floats, Floats]:
    """Conjugate gradients, with each problem's own steps. Also returns the fall of its loss."""
    stack = objective.stack
    linear: Floats = stack.offsets
    point, direction, earlier = np.zeros((3, len(linear), objective.terms.shape[1] + 1))
    means, first_losses = stack.evaluate(linear)
    values, norms = first_losses, 1 + 0 * first_losses
    tolerances = _TOLERANCE * (objective.freedoms + 1)
    for _ in range(_MOST_STEPS):
        gradient, step = objective.descent(point, means)
        memory = np.maximum(stack.totals((gradient - earlier) * step), 0) / norms
        direction = step + memory[stack.of_output, None] * direction
        earlier, norms = gradient, stack.totals(gradient * step) + 1e-30
        change = objective.change(direction)
        bends = stack.curvatures(means, change) + stack.totals(
            direction * objective.pull(direction)
        )
        lengths = stack.totals(gradient * direction) / (bends + 1e-30)
        for _ in range(_MOST_RETREATS):
            moved = point + (own := lengths[stack.of_output, None]) * direction
            means, losses = stack.evaluate(tried := linear + own.astype(np.float32) * change)
            reached = losses + stack.totals(moved * objective.pull(moved)) / 2
            if not (worse := reached > values + tolerances).any():
                break
            lengths[worse] /= 4
        point, linear, falls, values = moved, tried, values - reached, reached
        if (falls < tolerances).all():
            break
    return point, first_losses - losses
