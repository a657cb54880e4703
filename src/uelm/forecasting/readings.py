"""Running averages of a column's readings, which skip its holes and never look ahead."""

import numpy as np
import scipy

from uelm._typing import Floats, Ints


class Readings:
    """The values of a column that are not holes, sorted by group and then by step.

    A group is a series, or one phase of a series' season. Steps count from 0. The methods take
    *positions* among the readings, of which -1 stands for no reading and gives NaN.

    >>> readings = Readings(np.zeros(4, int), np.arange(4), np.array([1, 3, np.nan, 8]))
    >>> positions = readings.latest(np.array([0, 1]), np.array([2, 2]))
    >>> readings.average(1, positions).tolist()
    [3.0, nan]
    """

    def __init__(self, groups: Ints, steps: Ints, values: Floats) -> None:
        self._width = steps.max(initial=0) + 1
        keys = groups * self._width + steps
        seen = np.flatnonzero(~np.isnan(values))
        self.rows = seen[np.argsort(keys[seen], kind="stable")]  # among those that were given
        self._keys = keys[self.rows]
        self.groups = groups[self.rows]
        self.steps = steps[self.rows]
        self.values = values[self.rows]
        self._firsts = np.searchsorted(self.groups, self.groups)

    def latest(self, groups: Ints, steps: Ints) -> Ints:
        """The position of each group's last reading at or before a step."""
        keys = groups * self._width + steps.clip(-1, self._width - 1)
        positions = np.searchsorted(self._keys, keys, "right") - 1
        return np.where(np.append(self.groups, -1)[positions] == groups, positions, -1)

    def exactly(self, groups: Ints, steps: Ints) -> Floats:
        """Each group's reading at a step, or NaN."""
        positions = self.latest(groups, steps)
        is_at_step = np.append(self.steps, -1)[positions] == steps
        return np.where(is_at_step, self.average(1, positions), np.nan)

    def average(self, span: float, positions: Ints, values: Floats | None = None) -> Floats:
        """The exponentially weighted mean of the readings, or of other values, up to each position.

        Each reading weighs ``1 - 1 / span`` of the next one, so a span of 1 gives the last.
        """
        values = self.values if values is None else values
        if span == 1 or not len(values):
            return np.append(values, np.nan)[positions]
        decay = 1 - 1 / span
        sums = scipy.signal.lfilter([1 - decay], [1, -decay], values)
        firsts = self._firsts[positions]
        faded = decay ** (np.maximum(positions - firsts, 0) + 1)
        of_earlier_groups = faded * np.append(sums, 0)[firsts - 1]
        return np.where(positions < 0, np.nan, (sums[positions] - of_earlier_groups) / (1 - faded))

    def trailing_means(self, n_steps: int, values: Floats) -> Floats:
        """For each reading, the mean of the values in the ``n_steps`` that end with it."""
        stops = np.arange(len(values)) + 1
        starts = np.maximum(self.latest(self.groups, self.steps - n_steps) + 1, self._firsts)
        totals = np.r_[0, values.cumsum()]
        return np.asarray((totals[stops] - totals[starts]) / (stops - starts))

    def by_phase(self, n_steps: int) -> "Readings":
        """The same readings, in a group for each step of a cycle: ``n_steps`` · group + phase."""
        return Readings(self.groups * n_steps + self.steps % n_steps, self.steps, self.values)

    def slopes(self, n_steps: int) -> "Readings":
        """The change per step since the latest reading that lies a multiple of ``n_steps`` back."""
        phased = self.by_phase(n_steps)
        later = np.flatnonzero(np.diff(phased.groups) == 0) + 1
        rises = phased.values[later] - phased.values[later - 1]
        slopes = rises / (phased.steps[later] - phased.steps[later - 1])
        return Readings(phased.groups[later] // n_steps, phased.steps[later], slopes)

    def recent(self, span: float, groups: Ints, steps: Ints) -> Floats:
        """The running average as it stood at each group's step."""
        return self.average(span, self.latest(groups, steps))
