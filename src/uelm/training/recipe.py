"""Everything that decides how a model is fitted, and how its sizes follow the table's."""

from dataclasses import dataclass

import numpy as np

_LARGE_TABLE = 20_000
_MOST_STRUCTURE_ROWS = 100_000


@dataclass(frozen=True)
class Recipe:
    networks: tuple[int, int]  # on ordinary tables, and on large ones
    n_components: int  # the most
    activation: str  # of the smooth neurons
    expectation: str
    neurons: tuple[int, int, int]  # at 100, 3,000 and 100,000 rows
    box_share: float = 0.0  # of the neurons
    pilot_neurons: int = 0
    alpha: float | None = None  # None chooses it on held-out rows
    effort: float = 70.0  # structure is chosen on effort · sqrt(rows) rows
    literal: bool = False  # the paper's method, with none of the additions

    def n_networks(self, n_rows: int) -> int:
        """Many rows leave less variance for an ensemble to remove."""
        return self.networks[n_rows > _LARGE_TABLE]

    def n_neurons(self, n_rows: int) -> int:
        return round(np.interp(np.log(n_rows), np.log([100, 3000, 100_000]), self.neurons))

    def n_pilot_neurons(self, n_rows: int) -> int:
        """Once the network stops growing, better directions are what more rows can still buy."""
        return round(self.pilot_neurons * np.interp(np.log10(n_rows), [5, 6], [1, 2]))

    def n_structure_rows(self, n_rows: int) -> int:
        wanted = max(self.effort * np.sqrt(n_rows), 4000)
        return int(min(n_rows, wanted, _MOST_STRUCTURE_ROWS * (2 if self.literal else 1)))
