"""Where a network's belief about the holes comes from. A new source is a class in `SOURCES`.

What a mixture expects of each observed cell, given the rest of its row.

Beliefs about a row while its cells are revealed one after another.

Take the Cholesky factor L of a covariance in the order of revealing, and e = L⁻¹(x - μ). After m
cells the row's mean is μ + L[:, :m] e[:m], and its covariance L[:, m:] L[:, m:]ᵀ. So one
factorisation serves every step, where conditioning anew would cost as much for each.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from uelm._shapes import finite, require
from uelm._typing import Floats, Ints
from uelm.density.belief import Belief, Inputs, Mixture, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.evidence import Evidence
from uelm.density.fitting import fit_shrunk_mixture, pairwise_start
from uelm.density.points import certain, packed_cholesky
from uelm.kernels.compiler import reduction
from uelm.kernels.lapack import is_definite


class LeftOut(NamedTuple):
    """Each of shape (n, p), with NaN at the holes."""

    means: Floats
    surprises: Floats  # negative log densities, less that of a normal at its centre


class _Scratch(NamedTuple):
    z: Floats  # (p,), like the next two
    own: Floats
    spread: Floats
    means: Floats  # (components, p), like the next
    rests: Floats
    wholes: Floats  # (components,)
    factor: Floats  # a packed triangle


def leave_out(mixture: Mixture, Z: Floats) -> LeftOut:
    belief, (size, p) = condition(mixture, find_holes(Z).unbounded())[0], mixture.means.shape
    shapes = p, p, p, (size, p), (size, p), size, p * (p + 1) // 2
    scratch, out = _Scratch(*map(np.empty, shapes)), np.empty((2, *Z.shape))
    _leave_out(mixture.means, mixture.precisions, mixture.log_scales, belief, scratch, out)
    return LeftOut(*np.where(np.isnan(Z), np.nan, out))


@reduction
def _leave_out(
    centres: Floats,
    precisions: Floats,
    log_scales: Floats,
    belief: Belief,
    scratch: _Scratch,
    out: Floats,
) -> None:
    """With the holes at their means, Λ(x - μ) is the gradient of the observed cells' density."""
    values, holes, n_holes, _, _ = belief.rows
    (n, p), size = values.shape, len(centres)
    z, own, spread, means, rests, wholes, factor = scratch
    for i in range(n):
        d, peak = n_holes[i], -np.inf
        for k in range(size):
            at, whole = belief.offset[belief.first[i] + k], log_scales[k]
            packed_cholesky(belief.moments, at + d, d, factor)
            for j in range(p):
                z[j], own[j] = values[i, j] - centres[k, j], precisions[k, j, j]
            for b in range(d):
                z[holes[i, b]] = belief.moments[at + b] - centres[k, holes[i, b]]
                whole += np.log(factor[b * (b + 3) // 2] + 1e-300)
                for j in range(p):
                    spread[j] = 0.0
                for a in range(b, d):
                    for j in range(p):
                        spread[j] += factor[a * (a + 1) // 2 + b] * precisions[k, holes[i, a], j]
                for j in range(p):
                    own[j] -= spread[j] * spread[j]
            for j in range(p):
                slope = 0.0
                for c in range(p):
                    slope += precisions[k, j, c] * z[c]
                precision = own[j] if own[j] > 1e-12 else 1e-12
                whole -= slope * z[j] / 2
                means[k, j] = values[i, j] - slope / precision
                rests[k, j] = (slope * slope / precision - np.log(precision)) / 2
            wholes[k], peak = whole, whole if whole > peak else peak
        of_row = 0.0
        for k in range(size):
            of_row += np.exp(wholes[k] - peak)
        for j in range(p):
            best, total, mean = -np.inf, 0.0, 0.0
            for k in range(size):
                rests[k, j] += wholes[k]
                best = rests[k, j] if rests[k, j] > best else best
            for k in range(size):
                share = np.exp(rests[k, j] - best)
                total, mean = total + share, mean + share * means[k, j]
            out[0, i, j], out[1, i, j] = mean / total, best - peak + np.log(total / of_row)


_ANY_CORNER = 1e300  # that keeps a bordered covariance positive definite


class Paths(NamedTuple):
    """Runs of rows, in which each row shows what the one before it showed, and perhaps more."""

    centres: Floats  # (components, inputs)
    moves: Floats  # (runs, components, turns, inputs): the columns of L
    scores: Floats  # (runs, components, turns): e, and 0 for a cell that is never shown
    n_shown: Ints  # (runs, steps)
    weights: Floats  # (runs, components, steps)


@dataclass(frozen=True, kw_only=True)
class Revealed(Inputs):
    """Its belief is one point a row, the mean. The paths hold what lies around that."""

    paths: Paths
    variances: Floats

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        means = self.belief.rows.values
        return means, np.pad(self.variances, ((0, 0), (0, self.n_flags)))


def reveal(mixture: Mixture, cutoff: float, Z: Floats) -> Revealed:
    """Z has the shape (runs, steps, inputs). Light components are cut off as `condition` does."""
    (n_runs, _, p), is_shown = Z.shape, ~np.isnan(Z)
    orders, n_shown = np.argsort(-is_shown.sum(axis=1), axis=1, kind="stable"), is_shown.sum(axis=2)
    bordered = np.zeros((n_runs, len(mixture.weights), p + 1, p + 1))
    for own, order, last in zip(bordered, orders, Z[:, -1], strict=True):
        own[:, :p, :p] = mixture.covariances.take(order, 1).take(order, 2)
        own[:, p, :p], own[:, p, p] = np.nan_to_num(last - mixture.means)[:, order], _ANY_CORNER
    factors = np.linalg.cholesky(bordered)
    scores = factors[..., p, :p] * (np.arange(p) < n_shown[:, -1, None, None])
    moves = np.array(
        [own[:, order.argsort(), :p].mT for own, order in zip(factors, orders, strict=True)]
    )
    surprises = scores**2 / 2 + np.log(np.diagonal(factors, axis1=2, axis2=3)[..., :p])
    is_past = (np.arange(p) < n_shown[..., None]).astype(float)  # (runs, steps, turns)
    odds = np.log(mixture.weights)[:, None] - surprises @ is_past.mT
    weights = np.exp(odds - odds.max(axis=1, keepdims=True))
    weights[weights < cutoff] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    centres = mixture.means[:, None] + (is_past[:, None] * scores[:, :, None]) @ moves
    means = np.einsum("rks,rksp->rsp", weights, centres)
    squares = (centres - means[:, None]) ** 2 + (1 - is_past[:, None]) @ moves**2
    variances = np.einsum("rks,rksp->rsp", weights, squares)
    return Revealed(
        certain(np.where(is_shown, Z, means).reshape(-1, p)),
        paths=Paths(mixture.means, moves, scores, n_shown, weights),
        variances=variances.reshape(-1, p) * ~is_shown.reshape(-1, p),
    )


_CUTOFF = 0.02  # lighter components cost as much as the others, and hardly move a prediction


class BeliefSource(ABC):
    """A frozen dataclass. A model file holds its fields."""

    @classmethod
    @abstractmethod
    def fit(
        cls,
        Z: Floats,
        guide: Floats,
        weights: Floats,
        size: int,
        joint: bool,
        rng: np.random.Generator,
    ) -> Self:
        """Learn standardised inputs, with at most ``size`` components.

        ``guide`` holds a few target columns, which a ``joint`` fit takes for further inputs.
        """

    @abstractmethod
    def believe(self, Z: Floats, evidence: Evidence | None = None) -> Belief: ...

    def reveal(self, Z: Floats) -> Inputs:
        """For runs of rows, (runs, steps, inputs), in which holes only close. It can be quicker."""
        return Inputs(self.believe(Z.reshape(-1, Z.shape[2])))

    @abstractmethod
    def leave_out(self, Z: Floats) -> LeftOut: ...

    @property
    @abstractmethod
    def rows_at_once(self) -> int:
        """How many rows a belief may hold within bounded memory."""

    @abstractmethod
    def check(self, n_inputs: int) -> None:
        """Raise a ValueError unless the kernels can safely run on these fields."""


@dataclass(frozen=True)
class MixtureSource(BeliefSource):
    """A Gaussian mixture, conditioned on the rest of the row."""

    mixture: Mixture
    cutoff: float = _CUTOFF  # a component's responsibility, beside the likeliest one's

    @classmethod
    def fit(
        cls,
        Z: Floats,
        guide: Floats,
        weights: Floats,
        size: int,
        joint: bool,
        rng: np.random.Generator,
    ) -> Self:
        """With the target among its columns, a mixture spends its components where they matter."""
        both = np.hstack([Z, guide])
        width = both.shape[1] if joint else Z.shape[1]
        # Every start sees the target: it may be all that links two inputs never observed together.
        start = pairwise_start(both).leading(width)
        return cls(fit_shrunk_mixture(both[:, :width], weights, start, size, Z.shape[1], rng))

    def believe(self, Z: Floats, evidence: Evidence | None = None) -> Belief:
        return condition(self.mixture, find_holes(Z), self.cutoff, readings=evidence)[0]

    def reveal(self, Z: Floats) -> Inputs:
        return reveal(self.mixture, self.cutoff, Z)

    def leave_out(self, Z: Floats) -> LeftOut:
        return leave_out(self.mixture, Z)

    @property
    def rows_at_once(self) -> int:
        n_components, n_columns = self.mixture.means.shape
        return rows_per_belief(n_columns, n_components)

    def check(self, n_inputs: int) -> None:
        mixture, size = self.mixture, self.mixture.weights.size
        finite(mixture, (size,), "weights")
        finite(mixture, (size, n_inputs), "means")
        finite(mixture, (size, n_inputs, n_inputs), "covariances")
        require(size and mixture.weights.min() > 0 and 0 <= self.cutoff <= 1, "a weight")
        require(all(is_definite(own, 0.0) for own in mixture.covariances), "a covariance matrix")


SOURCES: dict[str, type[BeliefSource]] = {"mixture_source": MixtureSource}
