"""A fitted model, and the questions that it answers about a matrix of cells.

A `Model` is all that a model file holds of an estimator that predicts independent rows.
`Model.read` turns a table into cells. Its ensemble gives the plain predictions for those, and the
model itself whatever needs the calibration or the profile too. A model never changes:
`recalibrated` returns a new one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.messages import InputWarning, quoted
from uelm.model.drift import Profile, Signs, find_signs
from uelm.model.ensemble import Ensemble
from uelm.model.health import (
    Alarms,
    Checked,
    find_faults,
    judge_rows,
    nothing_found,
    of_rows,
)
from uelm.targets.base import Target
from uelm.targets.classes import Classes
from uelm.targets.quantities import Quantities
from uelm.uncertainty.calibration import Calibration, check_levels
from uelm.uncertainty.spread import VarianceParts

_TELLING_SHIFT = 0.5  # standard deviations of the noise; a 90% interval would cover 86%


@dataclass(frozen=True, kw_only=True)
class Model:
    """An ensemble, with all that reads its rows, calibrates its answers and watches its inputs."""

    reads_past: ClassVar[bool] = False  # whether its networks need cells that have a past

    schema: Schema
    profile: Profile  # of the training cells, to tell drift by
    ensemble: Ensemble
    calibration: Calibration
    alarms: Alarms
    importances: Annotated[Floats | None, Finite("columns")]  # format 1 has none

    @property
    def target(self) -> Target:
        return self.ensemble.target

    @property
    def n_targets(self) -> int:
        return int(self.calibration.conformal.scores.shape[1])

    @property
    def clock_columns(self) -> list[int]:
        """The columns that order the rows, and so cannot drift. Independent rows have none."""
        return []

    def read(self, table: Table, rows: Ints | slice = slice(None)) -> Cells:
        """Turn some rows of a table into the cells that the questions take."""
        return self.prepare(table, self.schema.read(table), rows)

    def prepare(self, table: Table, cells: Cells, rows: Ints | slice = slice(None)) -> Cells:
        """Take some rows of a table's cells, with whatever its other rows tell of them."""
        return cells[rows]

    def signs(self, table: Table, cells: Cells) -> Signs:
        """Find the signs that these rows are unlike training's."""
        signs = find_signs(self.schema, self.profile, table, cells, self.clock_columns)
        spread = self.calibration.spread
        is_date = np.array([column.kind == "date" for column in self.schema.columns])
        if not (spread and spread.trend and is_date.any()):
            return signs
        outrun = spread.trend.outrun(cells.values, _TELLING_SHIFT * spread.noise)
        return signs.with_outrun_dates(outrun & is_date)

    def check(self, table: Table, cells: Cells, rows: slice = slice(None)) -> Checked:
        """Find the suspect cells of a table, and sum up the faults of some of its rows."""
        health = nothing_found(cells.values)
        judge_rows(self.ensemble, self.schema, cells.values, self.alarms.surprise, health)
        faults = find_faults(cells.values[rows], of_rows(health, rows), self.are_healthy)
        return Checked(health, faults)

    def are_healthy(self, values: Floats) -> Mask:
        """Which rows have no cell that disagrees with the rest of them."""
        surprises = self.ensemble.leave_out(values, self.schema.numbers).surprises
        return np.asarray(~(surprises > self.alarms.surprise).any(axis=1))

    def variance_parts(self, cells: Cells) -> VarianceParts:
        """Give the outputs, and all that the variance of their errors depends on."""
        return self.ensemble.variance_parts(cells)

    def region(self, cells: Cells, coverage: float, per_class: bool = True) -> NDArray[Any]:
        """Give intervals or label sets that hold the truth with this probability.

        With ``per_class``, label sets do so for the rows of each class apart.
        """
        n_classes = len(self.target.classes)
        if per_class and n_classes:
            thresholds = self.calibration.conformal.class_thresholds(n_classes, coverage)
            return Classes.sets(self.ensemble.predict(cells), thresholds)
        parts = self.variance_parts(cells)
        return self.target.region(parts, self.calibration, cells.missing.sum(axis=1), coverage)

    def quantiles(self, cells: Cells, levels: Any) -> Floats:
        """Give quantiles of each row's target, which must be a quantity."""
        target = cast(Quantities, self.target)
        parts = self.variance_parts(cells)
        return target.quantiles(
            parts, self.calibration, cells.missing.sum(axis=1), check_levels(levels)
        )

    @property
    def held_out_errors(self) -> dict[str, Floats]:
        """Each known measure, of shape (2, targets): the model's, and then a constant's."""
        holdout = self.calibration.holdout
        measures = self.target.measures
        by_measure = np.hsplit(np.array([holdout.errors, holdout.baselines]), len(measures))
        return {
            name: errors
            for name, errors in zip(measures, by_measure, strict=True)
            if not np.isnan(errors).all()
        }

    def useless_warnings(self, names: Sequence[str] = ()) -> Iterator[InputWarning]:
        """Warn of each target whose held-out error is no lower than a constant's."""
        if isinstance(self.target, Classes) and self.target.class_weights is not None:
            return  # The log loss would blame probabilities that were moved on purpose.
        for t, (error, baseline) in enumerate(self.held_out_errors[self.target.main_measure].T):
            if error >= baseline > 0:
                unnamed = f"target {t}" if self.n_targets > 1 else "y"
                name = quoted(names[t]) if names else unnamed
                yield InputWarning(f"the model predicts {name} no better than a constant does")

    def recalibrated(self, cells: Cells, y: NDArray[Any]) -> Self:
        """Return the same networks, calibrated on these rows, which they must not have seen."""
        self.target.summarise(y, 0)  # which refuses a missing target by its row
        held = self.ensemble.try_on(cells, y, np.ones(len(y)))
        believed = y[~self.target.outliers(y)]
        model = self.giving_way(believed) if len(believed) else self
        return replace(model, calibration=model.target.calibrate(held, model.calibration))

    def giving_way(self, y: NDArray[Any]) -> Self:
        """Return the model without the bounds of training's targets that these new ones pass."""
        target, calibration = self.target.giving_way(y, self.calibration)
        return replace(self.with_target(target), calibration=calibration)

    def with_target(self, target: Target) -> Self:
        """Return the same networks, with a target that decodes their outputs otherwise."""
        return replace(self, ensemble=replace(self.ensemble, target=target))

    def dimensions(self) -> Sizes:
        target = self.target
        n_quantities = target.n_outputs if isinstance(target, Quantities) else 0
        return {
            "columns": len(self.schema.columns),
            "outputs": target.n_outputs,
            "targets": n_quantities or 1,
            "quantities": n_quantities,
            "classes": len(target.classes),
            "measures": len(target.measures),
        }

    def validate(self, sizes: Sizes) -> None:
        for member in self.ensemble.members:
            member.network.encoder.validate_against(self.schema)
            require(bool(member.network.recall) == self.reads_past, "a network's history")
