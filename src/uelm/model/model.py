"""A fitted model, and the questions that it answers about a matrix of cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema
from uelm.engine.threads import ordered_map, row_slices
from uelm.messages import InputWarning, quoted
from uelm.model.drift import Profile
from uelm.model.member import POINTS_FOR_VARIANCE, Member
from uelm.targets.base import Target
from uelm.uncertainty.calibration import Calibration, HeldOutAnswers
from uelm.uncertainty.shapley import Explanation, shapley
from uelm.uncertainty.spread import VarianceParts


@dataclass(frozen=True)
class Ensemble:
    """The mean of several networks. Results keep a last axis of answers, or of targets."""

    target: Target
    members: tuple[Member, ...]

    def outputs(self, cells: Floats, holes: Mask | None = None) -> Floats:
        def run(member: Member, rows: slice, _: int) -> Floats:
            pattern = None if holes is None else holes[rows]
            return member.outputs(member.network.encode(cells[rows], pattern))

        return self._average(run, len(cells))

    def predict(self, cells: Floats) -> Floats:
        return self.target.decode(self.outputs(cells))

    def variance_parts(self, cells: Floats, n_points: int = POINTS_FOR_VARIANCE) -> VarianceParts:
        if not self.target.needs_variance:
            outputs = self.outputs(cells)
            return VarianceParts(outputs, outputs[:, :0], outputs[:, :0])

        def run(member: Member, rows: slice, seed: int) -> Floats:
            return np.stack(member.variance_parts(cells[rows], n_points, seed), axis=-1)

        return VarianceParts(*np.moveaxis(self._average(run, len(cells)), -1, 0))

    def try_on(
        self, cells: Floats, y: NDArray[Any], weights: Floats, n_points: int = POINTS_FOR_VARIANCE
    ) -> HeldOutAnswers:
        parts, n_holes = self.variance_parts(cells, n_points), np.isnan(cells).sum(axis=1)
        return HeldOutAnswers(y, weights, n_holes, *parts, np.zeros_like(parts.over_holes))

    def value_of_measuring(self, cells: Floats) -> Floats:
        def run(member: Member, rows: slice, seed: int) -> Floats:
            return member.value_of_measuring(cells[rows], self.target, seed)

        return self.target.per_target(self._average(run, len(cells)))

    def explain(self, cells: Floats) -> Explanation:
        holes = np.isnan(cells)
        sources = np.concatenate([member.network.encoder.sources for member in self.members])
        used = np.isin(np.arange(cells.shape[1]), sources)

        def value(masked: Floats, rows: Ints) -> Floats:
            return self.target.decode(self.outputs(masked, holes[rows]))

        n_outputs = self.predict(cells[:1]).shape[1]
        return shapley(value, np.where(used, cells, np.nan), n_outputs)

    def _average(self, run: Callable[[Member, slice, int], Floats], n_rows: int) -> Floats:
        def average(rows: slice) -> Floats:
            each = (run(member, rows, turn) for turn, member in enumerate(self.members))
            return np.asarray(sum(each) / len(self.members))

        size = min(member.network.rows_at_once for member in self.members)
        return np.concatenate(list(ordered_map(average, row_slices(n_rows, size))))


@dataclass(frozen=True)
class Model:
    schema: Schema
    profile: Profile
    ensemble: Ensemble
    calibration: Calibration

    @property
    def target(self) -> Target:
        return self.ensemble.target

    @property
    def n_targets(self) -> int:
        return int(self.calibration.conformal.scores.shape[1])

    def region(self, cells: Floats, coverage: float) -> NDArray[Any]:
        """Intervals or label sets that hold the truth with this probability."""
        thresholds = self.calibration.conformal.thresholds(np.isnan(cells).sum(axis=1), coverage)
        return self.target.region(self.ensemble.variance_parts(cells), self.calibration, thresholds)

    def useless_warnings(self, names: Sequence[str] = ()) -> Iterator[InputWarning]:
        """The first measure is the main one, and its errors come first."""
        holdout = self.calibration.holdout
        for t in range(self.n_targets):
            if holdout.errors[t] >= holdout.baselines[t] > 0:
                name = quoted(names[t]) if names else f"target {t}" if self.n_targets > 1 else "y"
                yield InputWarning(f"the model predicts {name} no better than a constant does")

    def recalibrated(self, cells: Floats, y: NDArray[Any]) -> Self:
        self.target.summarise(y, 0)  # which refuses a missing one by its row
        held = self.ensemble.try_on(cells, y, np.ones(len(y)))
        return replace(self, calibration=self.target.calibrate(held, self.calibration))
