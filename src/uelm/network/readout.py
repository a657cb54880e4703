"""Least squares from records that merge: a Gram matrix, or a triangular factor.

Both summarise the weighted rows of a design ``[H | 1 | Y]``, and return coefficients of shape
(columns of H + 1, targets), the intercept last.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uelm._typing import Floats
from uelm.kernels.lapack import is_definite, solve_shifted, triangular_factor, upper_products

_SAFE_PENALTY = 2e-3  # relative to the diagonal; rounding is about a twentieth of this
_MARGIN = 3  # a penalty must be this many times what makes the matrix definite


@dataclass(frozen=True)
class Gram:
    """The fast record. It squares the condition number, so it needs a ridge penalty."""

    products: Floats  # the upper triangle
    n_targets: int

    @classmethod
    def of(cls, design: Floats, n_targets: int) -> "Gram":
        return cls(upper_products(design), n_targets)

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(np.add(self.products, other.products, dtype=np.float64), self.n_targets)

    def __iadd__(self, other: "Gram") -> "Gram":
        """It spares a new matrix, which costs more than the sum."""
        products = self.products.astype(np.float64, copy=False)
        return Gram(np.add(products, other.products, out=products), self.n_targets)

    @cached_property
    def _centred(self) -> tuple[Floats, Floats, Floats]:
        """The columns' means, and about them the upper triangle of HᵀH, and HᵀY."""
        one = -self.n_targets - 1
        sums = np.concatenate([self.products[:one, one], self.products[one, one:]], dtype=float)
        means = sums / max(sums[one], 1e-300)
        centred = np.outer(-sums[:one], means)
        centred += self.products[:one]
        return means, centred[:, :one], centred[:, one + 1 :]

    @cached_property
    def scale(self) -> float:
        """The mean of the diagonal, against which a penalty is large or small."""
        return float(np.diag(self._centred[1]).mean())

    def solve(self, alpha: float) -> Floats:
        means, gram, right = self._centred
        # Rounding in the single-precision products leaves slightly negative eigenvalues. A penalty
        # that only just cancels one would blow the solution up.
        is_safe = alpha > _SAFE_PENALTY * self.scale or is_definite(gram, alpha / _MARGIN)
        if not is_safe or (slopes := solve_shifted(gram, alpha, right)) is None:
            return self.solve(max(_MARGIN * alpha, 1e-6))
        return np.vstack([slopes, means[-self.n_targets :] - means[: len(gram)] @ slopes])

    def squared_errors(self, coefficients: Floats) -> Floats:
        """The weighted sum over this record's rows, for each target."""
        full = np.vstack([coefficients, -np.eye(self.n_targets)])
        products = 2 * (self.products @ full) - np.diag(self.products)[:, None] * full
        return np.asarray((full * products).sum(axis=0))


@dataclass(frozen=True)
class QRFactor:
    """The exact record: R of a QR factorisation."""

    factor: Floats
    n_targets: int
    n_rows: int

    @classmethod
    def of(cls, design: Floats, n_targets: int) -> "QRFactor":
        return cls(triangular_factor(design), n_targets, len(design))

    def __add__(self, other: "QRFactor") -> "QRFactor":
        factor = triangular_factor(np.vstack([self.factor, other.factor]))
        return QRFactor(factor, self.n_targets, self.n_rows + other.n_rows)

    def solve(self, alpha: float, *, intercept: bool = True) -> Floats:
        """Ridge regression; at ``alpha=0`` the pseudoinverse, with MATLAB's cutoff."""
        one = -self.n_targets - 1
        ones = self.factor[:, one]
        means = intercept * (ones @ self.factor) / max(float(ones @ ones), 1e-300)
        centred = self.factor - np.outer(ones, means)
        left, singular, right = np.linalg.svd(centred[:, :one], full_matrices=False)
        cutoff = max(self.n_rows, right.shape[1]) * np.finfo(float).eps * singular.max(initial=0)
        gains = np.divide(singular, singular**2 + alpha, out=0 * singular, where=singular > cutoff)
        slopes = (right.T * gains) @ (left.T @ centred[:, one + 1 :])
        return np.vstack([slopes, means[one + 1 :] - means[:one] @ slopes])
