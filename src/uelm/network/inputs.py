"""What a network knows about a batch of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uelm._typing import Floats
from uelm.density.belief import Belief, cell_moments


@dataclass(frozen=True)
class Inputs:
    belief: Belief

    def __len__(self) -> int:
        return len(self.belief.first)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """Each input's mean and variance."""
        return cell_moments(self.belief)

    def beside(self, known: Floats) -> "Inputs":
        """With further columns, which have no holes."""
        if not known.shape[1]:
            return self
        rows = self.belief.rows._replace(values=np.hstack([self.belief.rows.values, known]))
        return Inputs(self.belief._replace(rows=rows))
