"""A fitted model, and the questions that it answers about a matrix of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_missing
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.dynamics.clock import Stamps
from uelm.encoding.outliers import outlier_warnings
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
from uelm.model.memory import Memory
from uelm.targets.base import Target, has_label, partial_label_warnings
from uelm.targets.classes import Classes
from uelm.targets.quantities import Quantities
from uelm.uncertainty.calibration import Calibration, check_levels


@dataclass(frozen=True)
class Model:
    schema: Schema
    profile: Profile
    ensemble: Ensemble
    calibration: Calibration
    alarms: Alarms = field(default_factory=Alarms)
    memory: Memory | None = None  # of a log
    importances: Floats | None = None  # of the columns; format 1 has none

    @property
    def target(self) -> Target:
        return self.ensemble.target

    @property
    def n_targets(self) -> int:
        return int(self.calibration.conformal.scores.shape[1])

    @property
    def clock_columns(self) -> list[int]:
        return self.memory.dynamics.clock.columns if self.memory else []

    def stamps(self, table: Table) -> Stamps:
        return self.require_memory().stamps(self.schema, table)

    def read(self, table: Table, rows: Ints | slice = slice(None)) -> Floats:
        return self.with_past(table, self.schema.read(table), rows)

    def with_past(self, table: Table, cells: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """The matrix that the questions take, for some rows of a table and its cells."""
        return self.memory.extend(cells, self.stamps(table), rows) if self.memory else cells[rows]

    def signs(self, table: Table, cells: Floats) -> Signs:
        """A later time and a new series are what a log is expected to bring."""
        return find_signs(self.schema, self.profile, table, cells, self.clock_columns)

    def check(self, table: Table, cells: Floats) -> Health:
        """Without the warnings, which `faults` and `signs` give."""
        health = nothing_found(cells)
        if self.memory:
            health = judge_steps(self.memory, cells, self.stamps(table), self.alarms.steps)
        judge_rows(self.ensemble, self.schema, cells, self.alarms.surprise, health)
        return health

    def faults(self, cells: Floats, health: Health) -> Faults:
        def are_healthy(rows: Floats) -> Mask:
            surprises = self.ensemble.leave_out(rows, self.schema.numbers).surprises
            return np.asarray(~(surprises > self.alarms.surprise).any(axis=1))

        return find_faults(cells, health, are_healthy)

    def region(self, cells: Floats, coverage: float, per_class: bool = False) -> NDArray[Any]:
        """Intervals or label sets that hold the truth with this probability."""
        if per_class:
            thresholds = self.calibration.conformal.class_thresholds(
                len(self.target.classes), coverage
            )
            return Classes.sets(self.ensemble.predict(cells), thresholds)
        parts, n_holes = self.ensemble.variance_parts(cells), is_missing(cells).sum(axis=1)
        return self.target.region(parts, self.calibration, n_holes, coverage)

    def quantiles(self, cells: Floats, levels: Any) -> Floats:
        parts, n_holes = self.ensemble.variance_parts(cells), is_missing(cells).sum(axis=1)
        return cast(Quantities, self.target).quantiles(
            parts, self.calibration, n_holes, check_levels(levels)
        )

    @property
    def held_out_errors(self) -> dict[str, Floats]:
        """For each measure that is known, the model's and a constant's: of shape (2, targets)."""
        holdout = self.calibration.holdout
        both = np.hsplit(np.array([holdout.errors, holdout.baselines]), len(self.target.measures))
        pairs = zip(self.target.measures, both, strict=True)
        return {name: own for name, own in pairs if not np.isnan(own).all()}

    def useless_warnings(self, names: Sequence[str] = ()) -> Iterator[InputWarning]:
        for t, (own, constant) in enumerate(self.held_out_errors[self.target.main_measure].T):
            if own >= constant > 0:
                name = quoted(names[t]) if names else f"target {t}" if self.n_targets > 1 else "y"
                yield InputWarning(f"the model predicts {name} no better than a constant does")

    def recalibrated(self, cells: Floats, y: NDArray[Any]) -> Self:
        self.target.summarise(y, 0)  # which refuses a missing one by its row
        held = self.ensemble.try_on(cells, y, np.ones(len(y)))
        return replace(self, calibration=self.target.calibrate(held, self.calibration))

    def updated(self, table: Table, y: NDArray[Any] | None) -> "Update":
        """With these rows remembered, and whatever their new labels teach."""
        memory = self.require_memory()
        cells, stamps, target = self.schema.read(table), self.stamps(table), self.target
        y = np.full(len(cells), np.nan) if y is None else y
        targets, told = (
            np.full((len(cells), target.n_outputs), np.nan),
            np.flatnonzero(has_label(y)),
        )
        findings = partial_label_warnings(y)
        if len(told):
            with naming("", lambda row: int(told[row])):
                far = target.outliers(y[told])
                targets[told] = np.where(far[:, None], np.nan, target.encode(y[told]))
            findings += outlier_warnings(self.schema, [(row, -1) for row in told[far]])
        parts = []

        def answer(wide: Floats) -> tuple[Floats, Floats]:
            parts.append(self.ensemble.variance_parts(wide))
            return parts[0].outputs, target.working_deviations(parts[0], self.calibration)

        learnt = memory.learn(cells, stamps, targets, answer, target.tracked)
        calibration = self.calibration
        if parts:
            corrected = self.ensemble.corrected(parts[0], learnt.cells)
            scores = target.scores(corrected, y[learnt.rows], calibration)
            order = np.argsort(stamps.instants[learnt.rows], kind="stable")
            conformal = calibration.conformal.followed_by(
                scores[order],
                is_missing(learnt.cells).sum(axis=1)[order],
                target.strata(y[learnt.rows])[order],
            )
            calibration = replace(calibration, conformal=conformal)
        if learnt.n_late:
            problem = f"{counted(learnt.n_late, 'label')} came for rows older than any remembered"
            findings.append(InputWarning(problem, "fit again to learn from such rows"))
        model = replace(self, memory=learnt.memory, calibration=calibration)
        return Update(model, len(learnt.rows), findings)

    def require_memory(self) -> Memory:
        if not self.memory:
            problem = "The model was fitted without history, so it remembers no rows"
            raise InputError(
                problem, "use {recalibrate} to renew its intervals, or fit with {time:...}"
            )
        return self.memory


class Update(NamedTuple):
    model: Model
    n_labels: int  # that were new
    warnings: list[InputWarning]
