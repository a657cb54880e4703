"""The model of a log: a `Model` that also remembers rows, and gives each new one its past."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Shape, Sizes
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.columns.table import Table
from uelm.encoding.outliers import outside
from uelm.logs.checks import Watched, judge_steps, judged_readings, watch_sensors
from uelm.logs.clock import Stamps
from uelm.logs.learning import Learnt, Lesson, learn
from uelm.logs.memory import Memory
from uelm.logs.watch import Repeats
from uelm.messages import Cell, InputError, InputWarning, counted, naming, quoted
from uelm.model.health import Checked, fault_warnings, find_faults, judge_rows, of_rows
from uelm.model.model import Model
from uelm.targets.base import count_partly_labelled, has_label, partial_label_warnings
from uelm.targets.limits import refuse_limits_in_log
from uelm.uncertainty.spread import VarianceParts

_BROKEN_MARGIN = 0.1  # of a column's training range, by which a healthy reading may pass it


@dataclass(frozen=True, kw_only=True)
class LogModel(Model):
    """A model with a memory. It never changes: `updated` returns a new one."""

    reads_past: ClassVar[bool] = True

    memory: Memory
    # For each channel, the distance from the filter's belief past which a cell is suspect, in
    # standard deviations.
    step_limits: Annotated[Floats, Shape("all_channels")]
    repeats: Repeats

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

    def variance_parts(self, cells: Cells) -> VarianceParts:
        """Give the ensemble's parts, stretched as far as a blackout of the inputs calls for.

        The networks take a row's history for known, even where the filter has only guessed it. So
        the errors' variance has a floor, which rises with the share of the inputs that is unknown.
        With all of them unknown, it is the mean square of training's targets about the answer.
        """
        parts = self.ensemble.variance_parts(cells)
        if not (self.target.needs_variance and cells.past) or self.importances is None:
            return parts
        sources = self.memory.dynamics.channels.sources
        weights = self.importances[sources] / np.bincount(sources)[sources]  # an angle has two
        unknown = (np.sqrt(cells.past.unknown) @ weights / (weights.sum() or 1)) ** 2
        floors = np.sqrt(unknown[:, None] * (1 + parts.outputs**2))
        # The usual errors have heavy tails, and so a narrower middle than those of a blackout.
        widths = [skew.middle_width for skew in self.calibration.skews]
        deviations = self.target.working_deviations(parts, self.calibration) * widths
        return parts._replace(stretch=parts.stretch * np.maximum(floors / deviations, 1))

    def check(self, table: Table, cells: Cells, rows: slice = slice(None)) -> Checked:
        """Find the suspect cells of a table, and sum up the faults of some of its rows."""
        return self._checked(cells, self.watch(cells, self.stamps(table)), rows)

    def watch(self, cells: Cells, stamps: Stamps) -> Watched:
        """Judge each cell by its past and by the rest of its row, and follow the sensors."""
        health = judge_steps(self.memory, cells, stamps, self.step_limits)
        jumps = health.suspect.copy()
        judge_rows(self.ensemble, self.schema, cells.values, self.alarms.surprise, health)
        readings = judged_readings(self.memory, self.schema, cells)
        return watch_sensors(
            self.memory, self.repeats, readings, stamps, health=health, jumps=jumps
        )

    def _checked(self, cells: Cells, watched: Watched, rows: slice = slice(None)) -> Checked:
        """Sum up each sensor of which a warning is due, by its stuck or its suspect cells."""
        health = of_rows(watched.health, rows)
        stuck = watched.stuck[rows]
        told = watched.told[rows]
        counted_cells = np.where(stuck.any(axis=0), stuck, told | health.suspect & told.any(axis=0))
        health = health._replace(suspect=counted_cells)
        faults = find_faults(cells.values[rows], health, self.are_healthy, stuck)
        return Checked(watched.health, faults)

    def updated(self, table: Table, y: NDArray[Any] | None) -> "Update":
        """Remember these rows of a log, and learn from those of their labels that are new.

        The networks stay as they are. The labels move the correction of later predictions, and
        steer the conformal thresholds. An odd label and a broken input are held back.
        """
        cells = self.schema.read(table)
        stamps = self.stamps(table)
        if y is None:
            y = np.full(len(cells), np.nan)
        watched = self.watch(cells, stamps)
        broken = self._broken(cells, watched.jumps)

        # The memory asks for answers only if some label is new, and they are needed again below.
        answered: list[VarianceParts] = []

        def answer(cells_with_past: Cells) -> tuple[Floats, Floats]:
            parts = self.ensemble.variance_parts(cells_with_past)
            answered.append(parts)
            return parts.outputs, self.target.working_deviations(parts, self.calibration)

        lesson = Lesson(self._responses(y, len(cells)), broken, answer, self.target.tracked)
        learnt = learn(replace(self.memory, watches=watched.watches), cells, stamps, lesson)
        model = replace(self, memory=learnt.memory)
        believed = np.setdiff1d(learnt.rows, learnt.held_back)
        if len(believed):
            model = model.giving_way(y[believed])
        if len(learnt.rows):
            corrected = self.ensemble.corrected(answered[-1], learnt.cells)
            keys = stamps.instants[learnt.rows].astype(float).view(np.int64)
            scores = model.target.scores(corrected, y[learnt.rows], model.calibration, keys)
            by_time = np.argsort(stamps.instants[learnt.rows], kind="stable")
            conformal = model.calibration.conformal.followed_by(
                scores[by_time],
                learnt.cells.missing.sum(axis=1)[by_time],
                self.target.strata(y[learnt.rows])[by_time],
            )
            model = replace(model, calibration=replace(model.calibration, conformal=conformal))

        names = [column.name for column in self.schema.columns]
        broken_columns = np.flatnonzero(broken.any(axis=0)).tolist()
        findings = [
            *partial_label_warnings(count_partly_labelled(y)),
            *_label_warnings(learnt),
            *(_broken_warning(names[j], broken[:, j]) for j in broken_columns),
            *fault_warnings(self._checked(cells, watched).faults, names, broken_columns),
        ]
        return Update(model, len(believed), findings)

    def _responses(self, y: NDArray[Any], n_rows: int) -> Floats:
        """The working responses, NaN where a label is absent."""
        responses = np.full((n_rows, self.target.n_outputs), np.nan)
        labelled = np.flatnonzero(has_label(y))
        if len(labelled):
            with naming("", lambda row: int(labelled[row])):
                refuse_limits_in_log(self.target.known(y[labelled]))
                responses[labelled] = self.target.encode(y[labelled])
        return responses

    def _broken(self, cells: Cells, jumps: Mask) -> Mask:
        """The cells that have jumped out of their training range, or lie wildly outside it."""
        lows = self.profile.lows
        highs = self.profile.highs
        margin = _BROKEN_MARGIN * (highs - lows)
        dynamics = self.memory.dynamics
        is_wild = np.zeros(cells.shape, bool)
        is_wild[:, dynamics.channels.sources] = np.isnan(dynamics.credible(cells))
        is_outside = outside(cells.values, np.array([lows - margin, highs + margin]))
        is_outside[:, self.clock_columns] = False
        return np.asarray(is_outside & (jumps | is_wild))

    def forgotten(self) -> tuple[Self, list[InputWarning]]:
        """Return the model without its remembered rows and its series' names, and any warning."""
        dynamics = self.memory.dynamics
        neighbours = replace(dynamics.neighbours, names=(), levels=dynamics.neighbours.levels[:0])
        dynamics = replace(dynamics, neighbours=neighbours)
        memory = replace(self.memory, dynamics=dynamics, series={}, watches={})
        columns = list(self.schema.columns)
        j = dynamics.clock.series
        findings = []
        if j is not None and columns[j].levels:
            # The networks keep an input for each series, which no name will match.
            blanks = tuple(f"(forgotten {k + 1})" for k in range(len(columns[j].levels)))
            columns[j] = replace(columns[j], levels=blanks, spelling=None)
            problem = "The model had learnt each series' own level, and now takes them all for new"
            findings.append(
                InputWarning(problem, "new target values will teach it those levels again")
            )
        return replace(self, schema=Schema(tuple(columns)), memory=memory), findings

    def dimensions(self) -> Sizes:
        return super().dimensions() | self.memory.dimensions()

    def validate(self, sizes: Sizes) -> None:
        super().validate(sizes)
        self.memory.dynamics.channels.validate_against(self.schema)


def _label_warnings(learnt: Learnt) -> Iterator[InputWarning]:
    if len(learnt.held_back):
        problem = "A target value that lies very far from its prediction is held back, in"
        remedy = (
            "if it is a typo, give the row again with the right one; three that agree are believed"
        )
        yield InputWarning(
            problem, remedy, cells=[Cell(row) for row in sorted(learnt.held_back.tolist())]
        )
    if learnt.n_late:
        problem = (
            f"{counted(learnt.n_late, 'target value')} came for rows older than any remembered"
        )
        yield InputWarning(
            problem, "unless the model has them already, fit again to learn from them"
        )


def _broken_warning(name: str, is_broken: Mask) -> InputWarning:
    count = int(is_broken.sum())
    where = f"in {count:,} rows, from" if count > 1 else "in"
    problem = f"{quoted(name)} seems broken, far outside its range, and is not learnt from {where}"
    remedy = "check its units; if the change is real, fit again"
    return InputWarning(problem, remedy, cells=[Cell(int(is_broken.argmax()))])


class Update(NamedTuple):
    """What `LogModel.updated` returns."""

    model: LogModel
    n_labels: int  # that were new, and were believed
    warnings: list[InputWarning]


def as_log_model(model: Model) -> LogModel:
    """Return the model if it is a log's, and refuse a model of independent rows."""
    if not isinstance(model, LogModel):
        problem = "The model was fitted without history, so it remembers no rows"
        remedy = "use {recalibrate} to renew its intervals, or refit with {time:...}"
        raise InputError(problem, remedy)
    return model
