"""Many ridge-penalised linear or multinomial logistic regressions on one design matrix.

A regression's linear predictor is ``reliance * offset + terms @ coefficients``, where the offset is
what a mixture predicts. The priors centre the reliance on 1 and the coefficients on 0, so they
shrink toward the mixture, and not toward no effect. At the optimum the residuals are all but
orthogonal to every term, which is why draws from the regression keep the main effects.

`solve` fits all regressions side by side, so that a step costs a few large matrix products in
single precision. `_Stack` holds their responses and likelihoods, `_Objective` adds the design
matrix and the priors, and `_minimise` runs conjugate gradients with `_Preconditioner`.

A linear regression has one *output*, and a logistic one has one for each bin. In shapes, n counts
the rows, T the terms, and O the outputs of all regressions together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag

from uelm._typing import Floats, Ints

# The precisions of the priors.
_LINEAR_PENALTY = 1.0  # on a term's effect, in residual standard deviations
_LOGISTIC_PENALTY = 3.0  # on a term's effect, in log odds
_RELIANCE_PENALTY = 50.0  # on the reliance, about 1
_MOST_STEPS = 20
_MOST_BACKTRACKS = 8  # in one step
# A step's gain in log-likelihood, for each effective coefficient; its noise alone is worth a half.
_TOLERANCE = 0.002
_LONGEST_LOGIT = 40.0  # whose exponential a single float holds with room to spare


class Regression(NamedTuple):
    """One problem for `solve`."""

    owner: int  # the variable that it predicts, and whose terms it therefore may not read
    offsets: Floats  # (n, outputs)
    responses: Floats  # (n, outputs): a number whose noise has the variance 1, or the bins' dummies
    weights: Floats  # (n,), zero where the response is not known
    prior: Floats  # (outputs, outputs): the covariance of a term's effects, times the penalty


class Solution(NamedTuple):
    """One fitted regression."""

    coefficients: Floats  # (T, outputs), zero for the owner's terms
    reliance: float  # the offset's coefficient
    deviance_gain: float  # over the offsets alone
    effective_df: float  # the effective number of coefficients


def solve(
    terms: Floats,
    owners: Ints,
    weights: Floats,
    problems: Sequence[Regression],
    *,
    is_logistic: bool,
) -> list[Solution]:
    """Fit regressions that are all logistic or all linear on the design matrix ``terms``, (n, T).

    ``owners`` gives the variable that each term comes from. ``weights`` are those of the Gram
    matrix that all problems share, and should resemble their own.
    """
    if not problems:
        return []
    stack = _Stack(problems, is_logistic)
    objective = _Objective(terms, owners, weights, stack)
    point, gains = _minimise(objective)
    effective_df = objective.effective_df
    coefficients, reliance_changes = _split(point)
    coefficients = coefficients - reliance_changes * objective.offset_coefficients
    solutions = []
    for k in range(len(problems)):
        outputs = stack.problem_of_output == k
        solution = Solution(
            coefficients=coefficients[outputs].T.copy(),
            reliance=1 + float(reliance_changes[outputs][0, 0]),
            deviance_gain=2 * float(gains[k]),
            effective_df=float(effective_df[k]),
        )
        solutions.append(solution)
    return solutions


def crowding(n_coefficients: int, n_rows: Ints | int) -> Floats:
    """What is added to a prior's precision, which matters only with few rows a coefficient."""
    return np.asarray(n_coefficients * (2 * n_coefficients / np.maximum(n_rows, 1)) ** 3)


class _Stack:
    """The problems' data and likelihoods. Offsets, responses and means have the shape (O, n)."""

    def __init__(self, problems: Sequence[Regression], is_logistic: bool) -> None:
        self.is_logistic = is_logistic
        indices = np.arange(len(problems))
        sizes = [problem.offsets.shape[1] for problem in problems]
        self.problem_of_output = np.repeat(indices, sizes)
        # Multiplying by this matrix, (problems, O), sums each problem's outputs.
        self._summing = (self.problem_of_output == indices[:, None]).astype(np.float32)
        self.offsets = np.vstack([problem.offsets.T for problem in problems], dtype=np.float32)
        self.responses = np.vstack([problem.responses.T for problem in problems], dtype=np.float32)
        self.weights = np.array([problem.weights for problem in problems], np.float32)
        self.output_weights = self.to_outputs(self.weights)
        self.owners = np.array([problem.owner for problem in problems])
        self.precision = block_diag([np.linalg.inv(problem.prior) for problem in problems], "csr")

    def to_outputs(self, values: Floats) -> Floats:
        """Repeat each problem's entry, or row, for each of its outputs."""
        return values[self.problem_of_output]

    def totals(self, values: Floats) -> Floats:
        """Sum a matrix that has a row for each output into one number for each problem."""
        return np.asarray(np.bincount(self.problem_of_output, values.sum(axis=1)), float)

    def evaluate(self, linear: Floats) -> tuple[Floats, Floats]:
        """The means at these linear predictors, and each problem's negative log-likelihood."""
        if not self.is_logistic:
            return linear, self.totals(self.weights * (linear - self.responses) ** 2) / 2
        odds = np.exp(linear.clip(-_LONGEST_LOGIT, _LONGEST_LOGIT))
        means = odds / self.to_outputs(self._summing @ odds)
        likelihoods = self._summing @ (means * self.responses)
        log_likelihoods = self.weights * np.log(likelihoods + np.float32(1e-35))
        return means, -log_likelihoods.sum(axis=1, dtype=np.float64)

    def curvatures(self, means: Floats, change: Floats) -> Floats:
        """The second derivative of each problem's loss along this change of its predictors."""
        if not self.is_logistic:
            return self.totals(self.weights * change**2)
        centred = change - self.to_outputs(self._summing @ (means * change))
        return self.totals(self.output_weights * means * centred**2)


class _Preconditioner:
    """Nearly the inverse of ``curvature * Gram + penalty``, without each output's barred terms.

    One eigendecomposition of the Gram matrix serves every curvature and penalty. Barred terms B are
    taken out by the formula for a block's inverse: with A the inverse of the whole matrix, that of
    the other terms' block is A - A[:, B] inv(A[B, B]) A[B, :]. That correction takes A at the
    curvature 1 and the linear penalty, so the result is exact only there.
    """

    def __init__(self, gram: Floats, owners: Ints, is_barred: Floats) -> None:
        eigenvalues, self._eigenvectors = np.linalg.eigh(gram)
        self.eigenvalues = np.maximum(eigenvalues, 0)
        self._is_barred = is_barred  # (O, T), with a one for each term of the output's owner
        scaled = self._eigenvectors / (self.eigenvalues + _LINEAR_PENALTY)
        self._inverse = scaled @ self._eigenvectors.T
        self._block_inverses = np.linalg.inv(self._inverse * (owners[:, None] == owners))

    def __call__(self, gradients: Floats, curvatures: Floats, penalties: Floats) -> Floats:
        """The steps for these gradients, (O, T). Curvatures and penalties have the shape (O,)."""
        gradients = gradients - (gradients @ self._inverse * self._is_barred) @ self._block_inverses
        eigenvalues = np.outer(curvatures, self.eigenvalues) + penalties[:, None]
        steps = (gradients @ self._eigenvectors / eigenvalues) @ self._eigenvectors.T
        steps -= (steps * self._is_barred) @ self._block_inverses @ self._inverse
        return np.asarray(steps * (1 - self._is_barred))


def _split(point: Floats) -> tuple[Floats, Floats]:
    """A point's coefficients, (O, T), and its changes of the reliance, (O, 1)."""
    return point[:, :-1], point[:, -1:]


class _Objective:
    """The penalised negative log-likelihoods.

    The reliance acts only on the part of the offset that the terms cannot say, so that it does not
    fight them. With the offset's residual from a ridge regression on the terms,

        linear predictor = offset + terms @ b + r * residual.

    A *point* has the shape (O, T + 1). Each row holds an output's b and then r, the change of the
    reliance, which is the same in all outputs of a problem.
    """

    def __init__(self, terms: Floats, owners: Ints, weights: Floats, stack: _Stack) -> None:
        self.stack = stack
        self.terms = terms.astype(np.float32)
        is_barred = (stack.owners[:, None] == owners)[stack.problem_of_output].astype(float)
        self._precondition = _Preconditioner((terms.T * weights) @ terms, owners, is_barred)

        penalties = crowding(terms.shape[1], np.count_nonzero(stack.weights, axis=1))
        penalties += _LOGISTIC_PENALTY if stack.is_logistic else _LINEAR_PENALTY
        self._precision = stack.precision.multiply(stack.to_outputs(penalties)).tocsr()
        # For each output, how many its problem has, as a column.
        self._sizes = np.bincount(stack.problem_of_output)[stack.problem_of_output, None]

        ones = np.ones(len(stack.problem_of_output))
        self.offset_coefficients = self._precondition((stack.offsets * weights) @ terms, ones, ones)
        explained = self.offset_coefficients.astype(np.float32) @ self.terms.T
        self._offset_residuals = stack.offsets - explained

        # The curvatures that scale the steps are taken once, at the offsets.
        means, _ = stack.evaluate(stack.offsets)
        slopes = means * (1 - means) if stack.is_logistic else 1.0
        self._mean_slopes = (stack.output_weights * slopes).sum(axis=1) / weights.sum()
        self._reliance_curvatures = (
            stack.curvatures(means, self._offset_residuals) + _RELIANCE_PENALTY
        )

    def predictor_change(self, direction: Floats) -> Floats:
        """How the linear predictors, (O, n), change when the point moves by ``direction``."""
        coefficients, reliances = _split(direction.astype(np.float32))
        return coefficients @ self.terms.T + reliances * self._offset_residuals

    def penalty_gradient(self, point: Floats) -> Floats:
        coefficients, reliances = _split(point)
        of_reliances = _RELIANCE_PENALTY * reliances / self._sizes
        return np.hstack([self._precision @ coefficients, of_reliances])

    def doubled_penalties(self, point: Floats) -> Floats:
        """Each problem's quadratic form in the prior's precision, which is twice its penalty."""
        return self.stack.totals(point * self.penalty_gradient(point))

    def descent(self, point: Floats, means: Floats) -> tuple[Floats, Floats]:
        """Minus the gradient at a point that has these means, and the preconditioned step."""
        stack = self.stack
        residuals = (stack.responses - means) * stack.output_weights
        reliance_scores = stack.totals(residuals * self._offset_residuals)
        shared_out = stack.to_outputs(reliance_scores)[:, None] / self._sizes
        gradient = np.hstack([residuals @ self.terms, shared_out]) - self.penalty_gradient(point)
        of_coefficients, of_reliances = _split(gradient)
        steps = self._precondition(of_coefficients, self._mean_slopes, self._precision.diagonal())
        reliance_steps = stack.totals(of_reliances) / self._reliance_curvatures
        return gradient, np.column_stack([steps, stack.to_outputs(reliance_steps)])

    @property
    def effective_df(self) -> Floats:
        """Each problem's effective number of coefficients: about the trace of its hat matrix."""
        information = np.outer(self._mean_slopes, self._precondition.eigenvalues)
        shares = information / (information + self._precision.diagonal()[:, None])
        if self.stack.is_logistic:  # one of a problem's logits is redundant
            shares = shares * (1 - 1 / self._sizes)
        return self.stack.totals(shares)


def _minimise(objective: _Objective) -> tuple[Floats, Floats]:
    """The best point, and the fall of each problem's negative log-likelihood from the offsets'.

    The method is preconditioned nonlinear conjugate gradients (Polak and Ribière, 1969), restarted
    where beta would be negative. Each problem has its own beta and its own step length. The length
    is a Newton step along the direction, quartered for as long as it makes the problem worse.
    """
    stack = objective.stack
    shape = (len(stack.offsets), objective.terms.shape[1] + 1)
    point = np.zeros(shape)
    direction = np.zeros(shape)
    last_gradient = np.zeros(shape)
    linear: Floats = stack.offsets
    means, first_losses = stack.evaluate(linear)
    values = first_losses
    last_norms: Floats = np.ones(len(first_losses))
    tolerances = _TOLERANCE * (objective.effective_df + 1)
    for _ in range(_MOST_STEPS):
        gradient, step = objective.descent(point, means)
        betas = np.maximum(stack.totals((gradient - last_gradient) * step), 0) / last_norms
        direction = step + stack.to_outputs(betas)[:, None] * direction
        last_gradient = gradient
        last_norms = stack.totals(gradient * step) + 1e-30

        change = objective.predictor_change(direction)
        curvatures = stack.curvatures(means, change) + objective.doubled_penalties(direction)
        lengths = stack.totals(gradient * direction) / (curvatures + 1e-30)
        for _ in range(_MOST_BACKTRACKS):
            output_lengths = stack.to_outputs(lengths)[:, None]
            new_point = point + output_lengths * direction
            new_linear = linear + output_lengths.astype(np.float32) * change
            means, losses = stack.evaluate(new_linear)
            new_values = losses + objective.doubled_penalties(new_point) / 2
            are_worse = new_values > values + tolerances
            if not are_worse.any():
                break
            lengths[are_worse] /= 4

        falls = values - new_values
        point = new_point
        linear = new_linear
        values = new_values
        if (falls < tolerances).all():
            break
    return point, first_losses - losses
