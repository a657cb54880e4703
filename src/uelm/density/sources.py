"""Where a network's belief about the holes comes from. A new source is a class in `SOURCES`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from uelm._shapes import finite, require
from uelm._typing import Floats
from uelm.density.belief import Belief, Inputs, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.evidence import Evidence
from uelm.density.fitting import fit_shrunk_mixture, pairwise_start
from uelm.density.leave_out import LeftOut, leave_out
from uelm.density.mixture import Mixture
from uelm.density.revealing import reveal
from uelm.kernels.lapack import is_definite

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
