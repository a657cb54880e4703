"""A fitted model, and the questions that it answers about a matrix of cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.encoding.profile import Profile
from uelm.encoding.schema import Schema
from uelm.encoding.targets import Classes, Quantities
from uelm.engine.threads import ordered_map, row_slices
from uelm.training import doubts
from uelm.training.network import Member
from uelm.uncertainty.conformal import Conformal
from uelm.uncertainty.link import Link
from uelm.uncertainty.shapley import Explanation, shapley
from uelm.uncertainty.spread import Doubts, Spread


@dataclass(frozen=True)
class Ensemble:
    """The mean of several networks. Results keep a last axis of targets or classes."""

    target: Quantities | Classes
    members: tuple[Member, ...]
    link: Link | None = None  # for classes

    def decode(self, outputs: Floats) -> Floats:
        estimates = self.target.decode(outputs)
        return estimates if self.link is None else self.link(estimates)

    def outputs(self, cells: Floats, holes: Mask | None = None) -> Floats:
        def run(member: Member, rows: slice, _: int) -> Floats:
            pattern = None if holes is None else holes[rows]
            return member.outputs(member.network.encode(cells[rows], pattern))

        return self._average(run, len(cells))

    def predict(self, cells: Floats) -> Floats:
        return self.decode(self.outputs(cells))

    def doubts(self, cells: Floats, n_points: int = doubts.POINTS_FOR_VARIANCE) -> Doubts:
        def run(member: Member, rows: slice, seed: int) -> Floats:
            return np.stack(doubts.doubts(member, cells[rows], n_points, seed), axis=-1)

        return Doubts(*np.moveaxis(self._average(run, len(cells)), -1, 0))

    def value_of_measuring(self, cells: Floats) -> Floats:
        def run(member: Member, rows: slice, seed: int) -> Floats:
            return doubts.value_of_measuring(member, cells[rows], self.decode, seed)

        return self._average(run, len(cells))

    def explain(self, cells: Floats) -> Explanation:
        holes = np.isnan(cells)
        sources = np.concatenate([member.network.encoder.sources for member in self.members])
        used = np.isin(np.arange(cells.shape[1]), sources)

        def value(masked: Floats, rows: Ints) -> Floats:
            return self.decode(self.outputs(masked, holes[rows]))

        n_outputs = self.predict(cells[:1]).shape[1]
        return shapley(value, np.where(used, cells, np.nan), n_outputs)

    def _average(self, run: Callable[[Member, slice, int], Floats], n_rows: int) -> Floats:
        def average(rows: slice) -> Floats:
            each = (run(member, rows, turn) for turn, member in enumerate(self.members))
            return np.asarray(sum(each) / len(self.members))

        size = min(member.network.rows_at_once for member in self.members)
        return np.concatenate(list(ordered_map(average, row_slices(n_rows, size))))


@dataclass(frozen=True)
class Holdout:
    """Errors on rows that the predicting network had not seen, beside a constant's errors.

    They are the root mean squared error of each target or, for classes, the log loss and the share
    of wrong labels.
    """

    n_rows: int
    errors: Floats
    baselines: Floats


@dataclass(frozen=True)
class Calibration:
    spread: Spread | None  # for quantities
    conformal: Conformal
    holdout: Holdout


@dataclass(frozen=True)
class Model:
    schema: Schema
    profile: Profile
    ensemble: Ensemble
    calibration: Calibration
