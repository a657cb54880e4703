"""Where a network's belief about the holes comes from.

A `BeliefSource` is fitted to a network's inputs, and answers three questions about rows:

- `believe`: what do the holes hold?
- `leave_out`: what would each observed cell be expected to hold, given the rest of its row?
- `reveal`: how does the belief change while a row's cells are shown one after another?

`MixtureSource` answers with a Gaussian mixture, through `condition` and the functions `leave_out`
and `reveal` below. A new source is a subclass that is listed in `SOURCES`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.density.belief import Belief, Inputs, Mixture, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.evidence import Evidence
from uelm.density.fitting import (
    MixtureSettings,
    Stage,
    fit_mixture,
    independence_rows,
    pairwise_start,
)
from uelm.density.points import certain, packed_cholesky
from uelm.kernels.compiler import reduction

_CUTOFF = 0.02  # lighter components cost as much as the others, and hardly move a prediction
_HUGE_CORNER = 1e300  # keeps a covariance positive definite, whatever it is bordered with


class LeftOut(NamedTuple):
    """How each observed cell looks from the rest of its row. Both arrays are NaN at the holes."""

    means: Floats  # (n, p): E[x_j | the row's other observed cells]
    surprises: Floats  # (n, p): -log p(x_j | those cells) - ½ log 2π


class BeliefSource(ABC):
    """A distribution of a network's inputs.

    A subclass must be a frozen dataclass, since a model file holds its fields.
    """

    @classmethod
    @abstractmethod
    def fit(
        cls,
        Z: Cells,
        guide: Floats,
        weights: Floats,
        *,
        size: int,
        joint: bool,
        rng: np.random.Generator,
    ) -> Self:
        """Learn standardised inputs Z, of shape (n, p), with at most ``size`` components.

        ``guide`` holds a few target columns, which a ``joint`` fit takes for further inputs.
        """

    @abstractmethod
    def believe(self, Z: Cells, evidence: Evidence | None = None) -> Belief:
        """Return the belief about the holes of Z, given its other cells and any noisy readings."""

    def reveal(self, Z: Floats) -> Inputs:
        """Return beliefs for runs of rows, in which each row shows at least what the last showed.

        Z has the shape (runs, steps, inputs), and the result has runs · steps rows. A subclass may
        use the nesting to be quicker than `believe`.
        """
        return Inputs(self.believe(Cells(Z.reshape(-1, Z.shape[2]))))

    @abstractmethod
    def leave_out(self, Z: Floats) -> LeftOut:
        """Predict each observed cell of Z from the rest of its row."""

    @property
    @abstractmethod
    def rows_at_once(self) -> int:
        """How many rows a belief may hold within bounded memory."""


@dataclass(frozen=True)
class MixtureSource(BeliefSource):
    """A Gaussian mixture, conditioned on the rest of the row."""

    mixture: Mixture
    cutoff: float = _CUTOFF  # of the likeliest component's responsibility; lighter ones are skipped

    @classmethod
    def fit(
        cls,
        Z: Cells,
        guide: Floats,
        weights: Floats,
        *,
        size: int,
        joint: bool,
        rng: np.random.Generator,
    ) -> Self:
        """Fit a shrunk mixture to the inputs, or to them and the guide, which is integrated out.

        With the target among its columns, a mixture spends its components where they matter.
        """
        n_guides = guide.shape[1] if joint else 0
        n = len(Z)
        p = Z.shape[1] + n_guides
        # A belief needs no converged fit: later steps cost time, and no longer move a prediction.
        settings = MixtureSettings(
            n_components=size,
            gaussian=Stage(
                max_steps=15,
                tolerance=2e-3,
                floor=2e-6,
                prior_rows=min(independence_rows(n, p), p**3 / n),
            ),
            components=Stage(
                max_steps=10, tolerance=3e-3, floor=2e-5, prior_rows=0.4 * p, cutoff=1e-3
            ),
            trial_steps=5,
            n_guides=n_guides,
        )
        # Every start sees the target: it may be all that links two inputs never observed together.
        with_guide = Z.beside(guide)
        start = pairwise_start(with_guide).leading(p)
        return cls(fit_mixture(with_guide[:, :p], weights, start, settings, rng))

    def believe(self, Z: Cells, evidence: Evidence | None = None) -> Belief:
        belief, _ = condition(self.mixture, find_holes(Z), self.cutoff, readings=evidence)
        return belief

    def reveal(self, Z: Floats) -> Inputs:
        return reveal(self.mixture, self.cutoff, Z)

    def leave_out(self, Z: Floats) -> LeftOut:
        return leave_out(self.mixture, Z)

    @property
    def rows_at_once(self) -> int:
        n_components, n_columns = self.mixture.means.shape
        return rows_per_belief(n_columns, n_components)

    def validate(self, sizes: Sizes) -> None:
        require(0 <= self.cutoff <= 1, "a weight")


SOURCES: dict[str, type[BeliefSource]] = {"mixture_source": MixtureSource}


class _Scratch(NamedTuple):
    """The working space of `_leave_out`, for one row."""

    z: Floats  # (p,)
    diagonal: Floats  # (p,): of P
    projected: Floats  # (p,): one column of Λ[:, M] L
    cell_means: Floats  # (K, p): E[x_j | rest] in each component
    cell_scores: Floats  # (K, p): the surprise of x_j; then the log of weight · p(rest)
    row_scores: Floats  # (K,): the log of weight · p(x_O)
    factor: Floats  # packed: L, the Cholesky factor of C


def leave_out(mixture: Mixture, Z: Floats) -> LeftOut:
    """Predict each observed cell from the rest of its row.

    Take one component, and a row with observed cells O. With P = Σ_OO⁻¹ and g = P (x - μ)_O, the
    usual leave-one-out formulas of a Gaussian (Rasmussen and Williams 2006) give every cell at
    once::

        E[x_j | rest] = x_j - g_j / P_jj        Var[x_j | rest] = 1 / P_jj

    The components are then weighted by the rest of the row alone, that is by
    weight · p(x_O) / p(x_j | rest).
    """
    n_components, p = mixture.means.shape
    belief, _ = condition(mixture, find_holes(Cells(Z)))
    scratch = _Scratch(
        z=np.empty(p),
        diagonal=np.empty(p),
        projected=np.empty(p),
        cell_means=np.empty((n_components, p)),
        cell_scores=np.empty((n_components, p)),
        row_scores=np.empty(n_components),
        factor=np.empty(p * (p + 1) // 2),
    )
    out = np.empty((2, *Z.shape))
    _leave_out(mixture.means, mixture.precisions, mixture.log_scales, belief, scratch, out)
    means, surprises = np.where(np.isnan(Z), np.nan, out)
    return LeftOut(means, surprises)


@reduction
def _leave_out(  # noqa: PLR0917
    means: Floats,
    precisions: Floats,
    log_scales: Floats,
    belief: Belief,
    scratch: _Scratch,
    out: Floats,
) -> None:
    """Write the means to ``out[0]`` and the surprises to ``out[1]``, with nonsense at the holes.

    The belief must have an atom for every component. P and g need no inverse of Σ_OO: with the
    holes M at their conditional means in z = x - μ, and C = L Lᵀ their conditional covariance::

        g = Λz        P = Λ - Λ[:, M] C Λ[M, :]

    All log densities leave out their multiples of log 2π.
    """
    values, holes, n_holes, _, _ = belief.rows
    n, p = values.shape
    n_components = len(means)
    z, diagonal, projected, cell_means, cell_scores, row_scores, factor = scratch
    for i in range(n):
        d = n_holes[i]
        best_row_score = -np.inf
        for k in range(n_components):
            start = belief.offset[belief.first[i] + k]
            row_score = log_scales[k]
            packed_cholesky(belief.moments, start + d, d, factor)
            for j in range(p):
                z[j] = values[i, j] - means[k, j]
                diagonal[j] = precisions[k, j, j]
            # Integrate the holes out, one column of L at a time.
            for b in range(d):
                z[holes[i, b]] = belief.moments[start + b] - means[k, holes[i, b]]
                row_score += np.log(factor[b * (b + 3) // 2] + 1e-300)
                for j in range(p):
                    projected[j] = 0.0
                for a in range(b, d):
                    for j in range(p):
                        projected[j] += factor[a * (a + 1) // 2 + b] * precisions[k, holes[i, a], j]
                for j in range(p):
                    diagonal[j] -= projected[j] * projected[j]
            for j in range(p):
                g = 0.0
                for c in range(p):
                    g += precisions[k, j, c] * z[c]
                precision = diagonal[j] if diagonal[j] > 1e-12 else 1e-12
                row_score -= g * z[j] / 2
                cell_means[k, j] = values[i, j] - g / precision
                cell_scores[k, j] = (g * g / precision - np.log(precision)) / 2
            row_scores[k] = row_score
            best_row_score = row_score if row_score > best_row_score else best_row_score

        # Mix the components, by log-sum-exp. The surprise is log p(rest) - log p(x_O).
        row_total = 0.0
        for k in range(n_components):
            row_total += np.exp(row_scores[k] - best_row_score)
        for j in range(p):
            best = -np.inf
            total = 0.0
            mean = 0.0
            for k in range(n_components):
                cell_scores[k, j] += row_scores[k]
                best = cell_scores[k, j] if cell_scores[k, j] > best else best
            for k in range(n_components):
                weight = np.exp(cell_scores[k, j] - best)
                total += weight
                mean += weight * cell_means[k, j]
            out[0, i, j] = mean / total
            out[1, i, j] = best - best_row_score + np.log(total / row_total)


class Paths(NamedTuple):
    """Each component's Gaussian at every step of some runs, in the terms of `reveal`.

    A *step* is a row of a run. A *turn* is a cell's place in the order of revealing.
    """

    means: Floats  # (K, inputs): μ
    directions: Floats  # (runs, K, turns, inputs): the columns of L, in the inputs' usual order
    innovations: Floats  # (runs, K, turns): e, and 0 for a cell that is never shown
    n_shown: Ints  # (runs, steps): m
    weights: Floats  # (runs, K, steps): the responsibilities


@dataclass(frozen=True, kw_only=True)
class Revealed(Inputs):
    """Inputs for runs of rows whose cells are revealed in turn.

    The belief has only one point for each row, its mean. The paths hold the Gaussians around that.
    """

    paths: Paths
    variances: Floats  # (runs · steps, inputs), without the flags

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        means = self.belief.rows.values
        return means, np.pad(self.variances, ((0, 0), (0, self.n_flags)))


def reveal(mixture: Mixture, cutoff: float, Z: Floats) -> Revealed:
    """Return beliefs for rows whose cells are revealed in turn, from one Cholesky factor a run.

    Z has the shape (runs, steps, inputs), and each step shows what the one before it showed, and
    perhaps more. Light components are cut off as `condition` does.

    For one component, take the Cholesky factor L of the covariance in the order of revealing, and
    the innovations e = L⁻¹(x - μ). After m cells the row has::

        mean           = μ + L[:, :m] e[:m]
        covariance     = L[:, m:] L[:, m:]ᵀ
        log-likelihood = -Σ (e_t² / 2 + log L_tt) over t < m, up to a constant

    So one factorisation serves every step, where conditioning anew would cost as much for each.
    """
    p = Z.shape[2]
    is_shown = ~np.isnan(Z)
    n_shown = is_shown.sum(axis=2)
    # The more steps show a cell, the sooner it is revealed.
    orders = np.argsort(-is_shown.sum(axis=1), axis=1, kind="stable")

    factors = _bordered_factors(mixture, orders, Z[:, -1])
    is_ever_shown = np.arange(p) < n_shown[:, -1, None, None]
    innovations = factors[..., p, :p] * is_ever_shown
    directions = np.array(
        [factor[:, order.argsort(), :p].mT for factor, order in zip(factors, orders, strict=True)]
    )

    # A product with this matrix, of shape (runs, steps, turns), sums over each step's shown cells.
    is_past = (np.arange(p) < n_shown[..., None]).astype(float)
    surprises = innovations**2 / 2 + np.log(np.diagonal(factors, axis1=2, axis2=3)[..., :p])
    log_weights = np.log(mixture.weights)[:, None] - surprises @ is_past.mT
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights[weights < cutoff] = 0
    weights /= weights.sum(axis=1, keepdims=True)

    # The components' moments have the shape (runs, K, steps, inputs), and are then mixed.
    past_innovations = is_past[:, None] * innovations[:, :, None]
    component_means = mixture.means[:, None] + past_innovations @ directions
    component_variances = (1 - is_past[:, None]) @ directions**2
    means = np.einsum("rks,rksp->rsp", weights, component_means)
    squares = (component_means - means[:, None]) ** 2 + component_variances
    variances = np.einsum("rks,rksp->rsp", weights, squares)
    return Revealed(
        certain(np.where(is_shown, Z, means).reshape(-1, p)),
        paths=Paths(mixture.means, directions, innovations, n_shown, weights),
        variances=variances.reshape(-1, p) * ~is_shown.reshape(-1, p),
    )


def _bordered_factors(mixture: Mixture, orders: Ints, last_rows: Floats) -> Floats:
    """Factor each covariance in each run's order, bordered by x - μ of the run's last row.

    The result has the shape (runs, K, p + 1, p + 1). Its leading block is L, and its last row
    starts with the innovations L⁻¹(x - μ), which so need no triangular solve.
    """
    n_runs, p = orders.shape
    bordered = np.zeros((n_runs, len(mixture.weights), p + 1, p + 1))
    for matrices, order, row in zip(bordered, orders, last_rows, strict=True):
        matrices[:, :p, :p] = mixture.covariances.take(order, 1).take(order, 2)
        matrices[:, p, :p] = np.nan_to_num(row - mixture.means)[:, order]
        matrices[:, p, p] = _HUGE_CORNER
    return np.asarray(np.linalg.cholesky(bordered))
