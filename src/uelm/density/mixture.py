"""The parameters of a Gaussian mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uelm._typing import Floats, Ints


@dataclass(frozen=True)
class Mixture:
    """K Gaussians over p columns."""

    weights: Floats  # (K,)
    means: Floats  # (K, p)
    covariances: Floats  # (K, p, p)

    @cached_property
    def precisions_cholesky(self) -> Floats:
        """Upper triangular U of shape (K, p, p), with U Uᵀ the inverse covariance."""
        try:
            lower = np.linalg.cholesky(self.covariances)
        except np.linalg.LinAlgError:
            raise ValueError(
                "A covariance matrix became singular: a column is constant or follows from "
                "others, or a component has too few rows. Raise reg_covar or lower n_components."
            ) from None
        return np.triu(np.linalg.inv(lower).mT)

    @cached_property
    def precisions(self) -> Floats:
        return np.ascontiguousarray(self.precisions_cholesky @ self.precisions_cholesky.mT)

    @cached_property
    def log_scales(self) -> Floats:
        """log weight - ½ log|Σ| of each component."""
        diagonals = np.diagonal(self.precisions_cholesky, axis1=1, axis2=2)
        return np.asarray(np.log(self.weights) + np.log(diagonals).sum(axis=1))

    def only(self, columns: Ints) -> "Mixture":
        """The marginal distribution of these columns."""
        covariances = self.covariances.take(columns, 1).take(columns, 2)
        return Mixture(self.weights, self.means.take(columns, 1), covariances)

    def leading(self, n_columns: int) -> "Mixture":
        return self.only(np.arange(n_columns))
