"""A fitted model, and the questions that it answers about a matrix of cells.

A `Model` is all that a model file holds of a regressor or a classifier. `Model.read` turns a table
into cells, with a log's past beside them. Its ensemble gives the plain predictions for those, and
the model itself whatever needs the calibration, the profile or the memory too. A model never
changes: `recalibrated` and `updated` return a new one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_missing
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.encoding.outliers import outlier_warnings
from uelm.logs.clock import Stamps
from uelm.logs.memory import Memory
from uelm.messages import InputError, InputWarning, counted, naming, quoted
from uelm.model.drift import Profile, Signs, find_signs
from uelm.model.ensemble import Ensemble
from uelm.model.health import (
    Alarms,
    Faults,
    Health,
    find_faults,
    judge_rows,
    judge_steps,
    nothing_found,
)
from uelm.targets.base import Target, has_label, partial_label_warnings
from uelm.targets.classes import Classes
from uelm.targets.quantities import Quantities
from uelm.uncertainty.calibration import Calibration, check_levels
from uelm.uncertainty.spread import VarianceParts


@dataclass(frozen=True, kw_only=True)
class Model:
    """An ensemble, with all that reads its rows, calibrates its answers and watches its inputs."""

    schema: Schema
    profile: Profile  # of the training cells, to tell drift by
    ensemble: Ensemble
    calibration: Calibration
    alarms: Alarms
    memory: Memory | None = None  # of a log
    importances: Annotated[Floats | None, Finite("columns")]  # format 1 has none

    @property
    def target(self) -> Target:
        return self.ensemble.target

    @property
    def n_targets(self) -> int:
        return int(self.calibration.conformal.scores.shape[1])

    @property
    def clock_columns(self) -> list[int]:
        """The columns that hold a log's time and series."""
        return self.memory.dynamics.clock.columns if self.memory else []

    def stamps(self, table: Table) -> Stamps:
        """Read the series and the time of each row of a log."""
        return self.require_memory().stamps(self.schema, table)

    def read(self, table: Table, rows: Ints | slice = slice(None)) -> Floats:
        """Turn some rows of a table into the matrix that the questions take."""
        return self.with_past(table, self.schema.read(table), rows)

    def with_past(self, table: Table, cells: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Take some rows of a table's cells and, in a log, append what their past adds."""
        return self.memory.extend(cells, self.stamps(table), rows) if self.memory else cells[rows]

    def signs(self, table: Table, cells: Floats) -> Signs:
        """Find the signs of drift, among which a log's later times and new series do not count."""
        return find_signs(self.schema, self.profile, table, cells, self.clock_columns)

    def check(self, table: Table, cells: Floats) -> Health:
        """Find the suspect cells. The warnings are left empty: `faults` and `signs` give those."""
        if self.memory:
            health = judge_steps(self.memory, cells, self.stamps(table), self.alarms.steps)
        else:
            health = nothing_found(cells)
        judge_rows(self.ensemble, self.schema, cells, self.alarms.surprise, health)
        return health

    def faults(self, cells: Floats, health: Health) -> Faults:
        """Sum up the suspect cells of each column, and look for their cause."""

        def are_healthy(rows: Floats) -> Mask:
            surprises = self.ensemble.leave_out(rows, self.schema.numbers).surprises
            return np.asarray(~(surprises > self.alarms.surprise).any(axis=1))

        return find_faults(cells, health, are_healthy)

    def region(self, cells: Floats, coverage: float, per_class: bool = False) -> NDArray[Any]:
        """Give intervals or label sets that hold the truth with this probability.

        With ``per_class``, label sets do so for the rows of each class apart.
        """
        if per_class:
            n_classes = len(self.target.classes)
            thresholds = self.calibration.conformal.class_thresholds(n_classes, coverage)
            return Classes.sets(self.ensemble.predict(cells), thresholds)
        parts = self.ensemble.variance_parts(cells)
        return self.target.region(parts, self.calibration, _count_holes(cells), coverage)

    def quantiles(self, cells: Floats, levels: Any) -> Floats:
        """Give quantiles of each row's target, which must be a quantity."""
        target = cast(Quantities, self.target)
        parts = self.ensemble.variance_parts(cells)
        return target.quantiles(parts, self.calibration, _count_holes(cells), check_levels(levels))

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
        for t, (error, baseline) in enumerate(self.held_out_errors[self.target.main_measure].T):
            if error >= baseline > 0:
                unnamed = f"target {t}" if self.n_targets > 1 else "y"
                name = quoted(names[t]) if names else unnamed
                yield InputWarning(f"the model predicts {name} no better than a constant does")

    def recalibrated(self, cells: Floats, y: NDArray[Any]) -> Self:
        """Return the same networks, calibrated on these rows, which they must not have seen."""
        self.target.summarise(y, 0)  # which refuses a missing target by its row
        held = self.ensemble.try_on(cells, y, np.ones(len(y)))
        return replace(self, calibration=self.target.calibrate(held, self.calibration))

    def updated(self, table: Table, y: NDArray[Any] | None) -> "Update":
        """Remember these rows of a log, and learn from those of their labels that are new.

        The networks stay as they are. The labels move the correction of later predictions, and
        join the conformal scores.
        """
        memory = self.require_memory()
        cells = self.schema.read(table)
        stamps = self.stamps(table)
        if y is None:
            y = np.full(len(cells), np.nan)
        responses, findings = self._read_labels(y, len(cells))

        # The memory asks for answers only if some label is new, and they are needed again below.
        answered: list[VarianceParts] = []

        def answer(cells_with_past: Floats) -> tuple[Floats, Floats]:
            answered.append(self.ensemble.variance_parts(cells_with_past))
            parts = answered[0]
            return parts.outputs, self.target.working_deviations(parts, self.calibration)

        learnt = memory.learn(cells, stamps, responses, answer, self.target.tracked)
        calibration = self.calibration
        if answered:
            corrected = self.ensemble.corrected(answered[0], learnt.cells)
            scores = self.target.scores(corrected, y[learnt.rows], calibration)
            by_time = np.argsort(stamps.instants[learnt.rows], kind="stable")
            conformal = calibration.conformal.followed_by(
                scores[by_time],
                _count_holes(learnt.cells)[by_time],
                self.target.strata(y[learnt.rows])[by_time],
            )
            calibration = replace(calibration, conformal=conformal)
        if learnt.n_late:
            problem = f"{counted(learnt.n_late, 'label')} came for rows older than any remembered"
            findings.append(InputWarning(problem, "fit again to learn from such rows"))
        model = replace(self, memory=learnt.memory, calibration=calibration)
        return Update(model, len(learnt.rows), findings)

    def _read_labels(self, y: NDArray[Any], n_rows: int) -> tuple[Floats, list[InputWarning]]:
        """Return the working responses, NaN where a label is absent or a typo, and the warnings."""
        responses = np.full((n_rows, self.target.n_outputs), np.nan)
        labelled = np.flatnonzero(has_label(y))
        findings = partial_label_warnings(y)
        if len(labelled):
            with naming("", lambda row: int(labelled[row])):
                is_typo = self.target.outliers(y[labelled])
                encoded = self.target.encode(y[labelled])
            responses[labelled] = np.where(is_typo[:, None], np.nan, encoded)
            findings += outlier_warnings(self.schema, [(row, -1) for row in labelled[is_typo]])
        return responses, findings

    def require_memory(self) -> Memory:
        """Return the memory of a log, or refuse a model of independent rows."""
        if not self.memory:
            problem = "The model was fitted without history, so it remembers no rows"
            remedy = "use {recalibrate} to renew its intervals, or fit with {time:...}"
            raise InputError(problem, remedy)
        return self.memory

    def dimensions(self) -> Sizes:
        target = self.target
        sizes = {
            "columns": len(self.schema.columns),
            "outputs": target.n_outputs,
            "targets": target.per_target(np.zeros(target.n_outputs)).size,
            "classes": len(target.classes),
            "measures": len(target.measures),
        }
        return sizes | (self.memory.dimensions() if self.memory else {"all_channels": 0})

    def validate(self, sizes: Sizes) -> None:
        for member in self.ensemble.members:
            member.network.encoder.validate_against(self.schema)
            require(bool(member.network.recall) == bool(self.memory), "a network's history")
        if self.memory:
            self.memory.dynamics.channels.validate_against(self.schema)


class Update(NamedTuple):
    """What `Model.updated` returns."""

    model: Model
    n_labels: int  # that were new
    warnings: list[InputWarning]


def _count_holes(cells: Floats) -> Ints:
    return np.asarray(is_missing(cells).sum(axis=1))
