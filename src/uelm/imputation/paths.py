"""Random paths through a log's gaps, as a standard normal score for each cell.

The forward smoother makes neighbouring cells move together. It was fitted to predict one step, and
so knows little of slow changes, such as a cloudy week. Deep in a gap, a share of the variance is
therefore common to the whole gap. That leaves each cell as wide as it was, and widens their sum.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from uelm._typing import Floats
from uelm.logs.clock import Timeline, nearest_seen
from uelm.logs.dynamics import Dynamics, Log

Seed = Sequence[int]
_COMMON_SHARE = 0.2  # of the variance, very far from any reading
_HALFWAY = 100  # steps from the readings, at which half of that share is reached


class Paths:
    """A smoothed log, from which any number of paths can be drawn.

    ``distances`` are each cell's to its readings, and ``places`` counts each timestamp's step in
    the whole log. A step gets the same random numbers in whichever window it lies, so that paths
    join at the borders.
    """

    def __init__(
        self, dynamics: Dynamics, log: Log, timeline: Timeline, distances: Floats, places: Floats
    ) -> None:
        self._runs = list(dynamics.smoothed(log))
        self._timeline = timeline
        self._places = places
        variances = [smoothed.variances[rows] for _, _, smoothed, rows in self._runs]
        self.variances = np.vstack(variances)[:, : dynamics.n_channels]  # (timestamps, channels)
        self._common_shares = _COMMON_SHARE * distances / (distances + _HALFWAY)

        firsts, lasts = timeline.extents
        self._middles = np.empty(distances.shape, np.intp)  # of each cell's gap
        for k, is_seen in enumerate(distances.T == 0):
            before, after = nearest_seen(is_seen, timeline.starts)
            ends = np.where(before < 0, firsts, before), np.where(after < 0, lasts, after)
            self._middles[:, k] = sum(ends) // 2

    def scores(self, seed: Seed) -> Floats:
        """One path's scores, of shape (rows, channels)."""
        # The common part is another path's score at the middle of the gap, which ties the channels.
        common = np.take_along_axis(self._path([*seed, 1]), self._middles, axis=0)
        shares = self._common_shares
        scores = np.sqrt(1 - shares) * self._path(seed) + np.sqrt(shares) * common
        # Rows that share a timestamp with a reading differ from it independently.
        rows = self._timeline.of_row
        rng = np.random.default_rng([*seed, int(self._places[rows[0]])])
        independent = rng.normal(size=(len(rows), scores.shape[1]))
        return np.asarray(np.where(self.variances[rows] > 0, scores[rows], independent))

    def _path(self, seed: Seed) -> Floats:
        """The smoother's own scores, of shape (timestamps, channels)."""
        generator = np.random.PCG64(seed)
        start = generator.state
        pieces = []
        for run, _, smoothed, rows in self._runs:
            n_steps, width = smoothed.means.shape
            generator.state = start
            generator.advance(int(self._places[run.stop - 1] - n_steps) * width)
            scores = ndtri(np.random.Generator(generator).uniform(1e-12, 1, (n_steps, width)))
            pieces.append(smoothed.deviations(scores)[rows])
        path = np.vstack(pieces)[:, : self.variances.shape[1]]
        return np.asarray(path / np.sqrt(np.where(self.variances > 0, self.variances, np.inf)))
