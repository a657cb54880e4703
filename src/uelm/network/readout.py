"""Ridge regression from records that merge: a Gram matrix, or a triangular factor.

Both records summarise a design ``A = [H | 1 | Y]``, whose rows have been multiplied by the roots of
their weights. The records of two chunks add up to the record of all their rows. Solving one gives
the slopes B and the unpenalised intercept b that minimise::

    Σ weight · |y - h B - b|² + alpha · |B|²

They come as coefficients of shape (columns of H + 1, targets), the intercept last.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.kernels.lapack import is_definite, solve_shifted, triangular_factor, upper_products

_SAFE_PENALTY = 2e-3  # relative to the diagonal; rounding is about a twentieth of this
_MARGIN = 3  # a penalty must be this many times what makes the matrix definite


class _Centred(NamedTuple):
    """The blocks of a Gram matrix, taken about the weighted means of the design's columns."""

    means: Floats  # of every column of the design
    gram: Floats  # HᵀH; only its upper triangle is valid
    cross: Floats  # HᵀY


@dataclass(frozen=True)
class Gram:
    """The fast record, AᵀA. It squares the condition number, so it needs a ridge penalty."""

    products: Floats  # the upper triangle, with zeros below
    n_targets: int

    @classmethod
    def of(cls, design: Floats, n_targets: int) -> "Gram":
        return cls(upper_products(design), n_targets)

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(np.add(self.products, other.products, dtype=np.float64), self.n_targets)

    def __iadd__(self, other: "Gram") -> "Gram":
        """Add into this record's matrix if it holds doubles: a new one costs more than the sum."""
        products = self.products.astype(np.float64, copy=False)
        return Gram(np.add(products, other.products, out=products), self.n_targets)

    @cached_property
    def _centred(self) -> _Centred:
        # The products with the column of ones are the columns' sums, and its own the total weight.
        ones = -self.n_targets - 1
        sums = np.concatenate([self.products[:ones, ones], self.products[ones, ones:]], dtype=float)
        means = sums / max(sums[ones], 1e-300)
        centred = np.outer(-sums[:ones], means)
        centred += self.products[:ones]
        return _Centred(means, gram=centred[:, :ones], cross=centred[:, ones + 1 :])

    @cached_property
    def scale(self) -> float:
        """The mean of the centred HᵀH's diagonal, against which a penalty is large or small."""
        return float(np.diag(self._centred.gram).mean())

    def only(self, columns: Ints) -> "Gram":
        """Return the record of these columns of the design, which must be in rising order."""
        return Gram(self.products[np.ix_(columns, columns)], self.n_targets)

    def normal_equations(self, alpha: float) -> tuple[Floats, Floats]:
        """Return the whole of the centred HᵀH + alpha·I, and HᵀY. Alpha rises as in `solve`."""
        _, gram, cross = self._centred
        if not is_definite(gram, alpha / _MARGIN):
            return self.normal_equations(max(_MARGIN * alpha, 1e-6))
        return np.triu(gram) + np.triu(gram, 1).T + alpha * np.eye(len(gram)), cross

    def solve(self, alpha: float) -> Floats:
        """Solve the centred normal equations (HᵀH + alpha·I) B = HᵀY, raising alpha if need be.

        Rounding in the single-precision products leaves slightly negative eigenvalues. A penalty
        that only just cancels one would blow the solution up.
        """
        means, gram, cross = self._centred
        is_safe = alpha > _SAFE_PENALTY * self.scale or is_definite(gram, alpha / _MARGIN)
        slopes = solve_shifted(gram, alpha, cross) if is_safe else None
        if slopes is None:
            return self.solve(max(_MARGIN * alpha, 1e-6))
        intercept = means[-self.n_targets :] - means[: len(gram)] @ slopes
        return np.vstack([slopes, intercept])

    def squared_errors(self, coefficients: Floats) -> Floats:
        """Return each target's weighted sum of squared errors over this record's rows.

        With C the coefficients stacked on -I, the errors are A C, and the sums are the diagonal of
        Cᵀ AᵀA C. In that form, twice the upper triangle less the diagonal can stand for AᵀA.
        """
        stacked = np.vstack([coefficients, -np.eye(self.n_targets)])
        products = 2 * (self.products @ stacked) - np.diag(self.products)[:, None] * stacked
        return np.asarray((stacked * products).sum(axis=0))


@dataclass(frozen=True)
class QRFactor:
    """The exact record, R of A = QR. As RᵀR = AᵀA, its few rows can stand for those of A."""

    factor: Floats
    n_targets: int
    n_rows: int  # of A

    @classmethod
    def of(cls, design: Floats, n_targets: int) -> "QRFactor":
        return cls(triangular_factor(design), n_targets, len(design))

    def __add__(self, other: "QRFactor") -> "QRFactor":
        factor = triangular_factor(np.vstack([self.factor, other.factor]))
        return QRFactor(factor, self.n_targets, self.n_rows + other.n_rows)

    def solve(self, alpha: float, *, intercept: bool = True) -> Floats:
        """Solve by the singular value decomposition H = U S Vᵀ: B = V S (S² + alpha)⁻¹ Uᵀ Y.

        Singular values under MATLAB's cutoff count as zero, so ``alpha=0`` gives its pseudoinverse.
        Without an ``intercept`` nothing is centred, and the last coefficients are zero.
        """
        n_hidden = self.factor.shape[1] - self.n_targets - 1
        ones = self.factor[:, n_hidden]
        if intercept:
            means = (ones @ self.factor) / max(float(ones @ ones), 1e-300)
        else:
            means = np.zeros(self.factor.shape[1])
        centred = self.factor - np.outer(ones, means)
        H = centred[:, :n_hidden]
        Y = centred[:, n_hidden + 1 :]

        left, singular, right = np.linalg.svd(H, full_matrices=False)
        cutoff = max(self.n_rows, n_hidden) * np.finfo(float).eps * singular.max(initial=0)
        gains = np.divide(
            singular, singular**2 + alpha, out=np.zeros_like(singular), where=singular > cutoff
        )
        slopes = (right.T * gains) @ (left.T @ Y)
        return np.vstack([slopes, means[n_hidden + 1 :] - means[:n_hidden] @ slopes])
