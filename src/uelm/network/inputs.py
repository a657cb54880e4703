"""What a network knows about a batch of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uelm._typing import Floats
from uelm.density.belief import Belief, cell_moments


@dataclass(frozen=True)
class Inputs:
    belief: Belief  # its last columns are the flags of holes, which are always known
    levels: Floats  # (n, flags) of categories; they reach the readout only

    def __len__(self) -> int:
        return len(self.levels)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """Each input's mean and variance."""
        return cell_moments(self.belief)

    @cached_property
    def linear_terms(self) -> Floats:
        return np.hstack([self.moments[0], self.levels], dtype=np.float32)


def with_known_columns(belief: Belief, known: Floats) -> Belief:
    if not known.shape[1]:
        return belief
    rows = belief.rows._replace(values=np.hstack([belief.rows.values, known]))
    return belief._replace(rows=rows)
