"""The model of a log: a `Model` that also remembers rows, and gives each new one its past."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Shape, Sizes
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.table import Table
from uelm.encoding.outliers import outlier_warnings
from uelm.logs.checks import judge_steps
from uelm.logs.clock import Stamps
from uelm.logs.memory import Memory
from uelm.messages import InputError, InputWarning, counted, naming
from uelm.model.health import Health, judge_rows
from uelm.model.model import Model
from uelm.targets.base import has_label, partial_label_warnings
from uelm.uncertainty.spread import VarianceParts


@dataclass(frozen=True, kw_only=True)
class LogModel(Model):
    """A model with a memory. It never changes: `updated` returns a new one."""

    reads_past: ClassVar[bool] = True

    memory: Memory
    # For each channel, the distance from the filter's belief past which a cell is suspect, in
    # standard deviations.
    step_limits: Annotated[Floats, Shape("all_channels")]

    @property
    def clock_columns(self) -> list[int]:
        """The columns that hold the time and the series."""
        return self.memory.dynamics.clock.columns

    def stamps(self, table: Table) -> Stamps:
        """Read the series and the time of each row."""
        return self.memory.stamps(self.schema, table)

    def prepare(self, table: Table, cells: Cells, rows: Ints | slice = slice(None)) -> Cells:
        """Take some rows of a table's cells, with their past."""
        return self.memory.with_past(cells, self.stamps(table), rows)

    def check(self, table: Table, cells: Cells) -> Health:
        """Find the cells that disagree with their past, and then with the rest of their row."""
        health = judge_steps(self.memory, cells, self.stamps(table), self.step_limits)
        judge_rows(self.ensemble, self.schema, cells.values, self.alarms.surprise, health)
        return health

    def updated(self, table: Table, y: NDArray[Any] | None) -> "Update":
        """Remember these rows of a log, and learn from those of their labels that are new.

        The networks stay as they are. The labels move the correction of later predictions, and
        join the conformal scores.
        """
        cells = self.schema.read(table)
        stamps = self.stamps(table)
        if y is None:
            y = np.full(len(cells), np.nan)
        responses, findings = self._read_labels(y, len(cells))

        # The memory asks for answers only if some label is new, and they are needed again below.
        answered: list[VarianceParts] = []

        def answer(cells_with_past: Cells) -> tuple[Floats, Floats]:
            answered.append(self.ensemble.variance_parts(cells_with_past))
            parts = answered[0]
            return parts.outputs, self.target.working_deviations(parts, self.calibration)

        learnt = self.memory.learn(cells, stamps, responses, answer, self.target.tracked)
        calibration = self.calibration
        if answered:
            corrected = self.ensemble.corrected(answered[0], learnt.cells)
            scores = self.target.scores(corrected, y[learnt.rows], calibration)
            by_time = np.argsort(stamps.instants[learnt.rows], kind="stable")
            conformal = calibration.conformal.followed_by(
                scores[by_time],
                learnt.cells.missing.sum(axis=1)[by_time],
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

    def dimensions(self) -> Sizes:
        return super().dimensions() | self.memory.dimensions()

    def validate(self, sizes: Sizes) -> None:
        super().validate(sizes)
        self.memory.dynamics.channels.validate_against(self.schema)


class Update(NamedTuple):
    """What `LogModel.updated` returns."""

    model: LogModel
    n_labels: int  # that were new
    warnings: list[InputWarning]


def as_log_model(model: Model) -> LogModel:
    """Return the model if it is a log's, and refuse a model of independent rows."""
    if not isinstance(model, LogModel):
        problem = "The model was fitted without history, so it remembers no rows"
        remedy = "use {recalibrate} to renew its intervals, or fit with {time:...}"
        raise InputError(problem, remedy)
    return model
