"""The mean of several networks, and the questions that it answers about a matrix of cells.

`Ensemble` runs its members over slices of the rows and averages what they give. *Outputs* are on
the scale of the working response, and the target decodes them into *answers*.

`column_importances` measures how much an ensemble leans on each column.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells, Past
from uelm.density.belief import Inputs
from uelm.density.points import certain
from uelm.density.sources import LeftOut
from uelm.engine.threads import ordered_map, row_slices
from uelm.kernels.lanes import as_lanes
from uelm.model.member import POINTS_FOR_VARIANCE, Member, Network
from uelm.targets.base import Target
from uelm.uncertainty.calibration import HeldOutAnswers
from uelm.uncertainty.spread import VarianceParts

_FEWEST_SHARED_ROWS = 256  # fewer are answered before threads have started

# Importances need only enough rows to rank the columns that matter.
_SWAPPED_ROWS = 6000  # predicted in all
_FEWEST_SWAPPED_ROWS = 60  # for each column
_SWAPPED_AT_ONCE = 2048


@dataclass(frozen=True)
class Ensemble:
    """The mean of several networks. Results keep a last axis of answers, or of targets."""

    target: Target
    members: tuple[Member, ...]

    def outputs(self, cells: Cells, holes: Mask | None = None) -> Floats:
        """Average the members' outputs. The hole flags read ``holes``, if given, not the cells."""

        def run(member: Member, rows: slice, _: int) -> Floats:
            pattern = None if holes is None else holes[rows]
            return member.outputs(member.network.encode(cells[rows], pattern))

        outputs = self.average(run, len(cells))
        return self.corrected(VarianceParts(outputs, outputs, outputs), cells).outputs

    def predict(self, cells: Cells) -> Floats:
        return self.target.decode(self.outputs(cells))

    def variance_parts(self, cells: Cells, n_points: int = POINTS_FOR_VARIANCE) -> VarianceParts:
        """Return the outputs, and the parts of their variance if the target needs those.

        Each member tries ``n_points`` completions of a row's holes.
        """
        if not self.target.needs_variance:
            outputs = self.outputs(cells)
            return VarianceParts(outputs, outputs[:, :0], outputs[:, :0])

        def run(member: Member, rows: slice, seed: int) -> Floats:
            parts = member.variance_parts(cells[rows], n_points, seed)
            return np.stack([parts.outputs, parts.over_holes, parts.disagreement], axis=-1)

        stacked = self.average(run, len(cells))
        parts = VarianceParts(*np.moveaxis(stacked, -1, 0))
        return self.corrected(parts._replace(cells=cells.at_limits()), cells)

    def try_on(
        self, cells: Cells, y: NDArray[Any], weights: Floats, n_points: int = POINTS_FOR_VARIANCE
    ) -> HeldOutAnswers:
        """Predict rows that the members have not seen, and keep all that calibration needs."""
        parts = self.variance_parts(cells, n_points)
        return HeldOutAnswers(
            y=y,
            weights=weights,
            n_holes=cells.missing.sum(axis=1),
            outputs=parts.outputs,
            over_holes=parts.over_holes,
            disagreement=parts.disagreement,
            averaged_away=np.zeros_like(parts.over_holes),
            stretch=parts.stretch * np.ones_like(parts.over_holes),
            cells=cells.at_limits(),
            rows=np.arange(len(y)),
            folds=np.zeros(len(y), np.intp),
        )

    def value_of_measuring(self, cells: Cells) -> Floats:
        """Give the variance that measuring each hole would remove: (n, columns, targets)."""

        def run(member: Member, rows: slice, seed: int) -> Floats:
            return member.value_of_measuring(cells[rows], self.target, seed)

        return self.target.per_target(self.average(run, len(cells)))

    def leave_out(self, values: Floats, judged: Mask) -> LeftOut:
        """Give each cell's expected value and its surprise, given the rest of its row.

        Both are means over the networks that read the column as a number, and the values are in
        the column's units. They are NaN where no network does, or the column is not ``judged``.
        """

        def run(member: Member, rows: slice, _: int) -> Floats:
            encoder = member.network.encoder
            Z = encoder(Cells(values[rows]))
            means, surprises = member.network.source.leave_out(Z.values)
            is_plain = np.array([feature.kind == "plain" for feature in encoder.features])
            is_judged = is_plain & judged[encoder.sources]
            parts = [encoder.warp.undo_all(means), surprises, np.ones(means.shape)]
            by_column = np.zeros((rows.stop - rows.start, len(judged), len(parts)))
            by_column[:, encoder.sources[is_judged]] = np.stack(parts, axis=-1)[:, is_judged]
            return by_column

        means, surprises, shares_reading = np.moveaxis(self.average(run, len(values)), -1, 0)
        shares_reading = np.where(shares_reading, shares_reading, np.nan)
        return LeftOut(means / shares_reading, surprises / shares_reading)

    def corrected(self, parts: VarianceParts, cells: Cells) -> VarianceParts:
        """Correct a log's outputs and their spread by the labels that have arrived.

        The linear block's outputs, where there are any, move as the network's do.
        """
        correction = cells.past.correction if cells.past else None
        if not correction:
            return parts
        outputs = parts.outputs
        n_tracked = correction.shift.shape[1]
        gaps = correction.shift + correction.gain * outputs[:, :n_tracked]
        change = self.target.closing(np.tile(gaps, outputs.shape[1] // n_tracked))
        return parts._replace(outputs=outputs + change, stretch=correction.stretch)

    def average(
        self, run: Callable[[Member, slice, int], Floats], n_rows: int, *, run_length: int = 1
    ) -> Floats:
        """Average ``run(member, rows, member's number)`` over the members, a slice at a time.

        Slices start at multiples of ``run_length``.
        """
        map_members = ordered_map if n_rows >= _FEWEST_SHARED_ROWS else map

        def average_slice(rows: slice) -> Floats:
            results = map_members(
                lambda turn: run(self.members[turn], rows, turn), range(len(self.members))
            )
            return np.asarray(sum(results) / len(self.members))

        rows_at_once = min(member.network.rows_at_once for member in self.members)
        slices = row_slices(n_rows, max(rows_at_once // run_length, 1) * run_length)
        return np.concatenate(list(ordered_map(average_slice, slices)))

    def dimensions(self) -> Sizes:
        """Count the linear models beside each network: one or none."""
        return {"linear_models": int(any("linear" in member.readouts for member in self.members))}

    def validate(self, sizes: Sizes) -> None:
        require(self.members, "the number of networks")
        for member in self.members:
            require(("linear" in member.readouts) == sizes["linear_models"], "the set of blocks")


def column_importances(ensemble: Ensemble, cells: Cells, rng: np.random.Generator) -> Floats:
    """Measure each column's permutation importance, as shares that add up to one.

    Rows are given another row's value of the column, and the mean absolute change in the outputs
    is taken. Holes stand at their conditional means.
    """
    members = ensemble.members
    n_columns = len(members[0].network.hole_flags.groups)
    n_rows = max(_SWAPPED_ROWS // n_columns, _FEWEST_SWAPPED_ROWS)
    rows_per_member = max(min(n_rows, len(cells)) // len(members), 2)
    samples = [rng.choice(len(cells), rows_per_member, replace=False) for _ in members]

    def changes(turn: int) -> Floats:
        return _changes_by_swapping(members[turn], cells[samples[turn]], ensemble.target.n_outputs)

    totals = np.sum(list(ordered_map(changes, range(len(members)))), axis=0)
    return np.asarray(totals / (totals.sum() or 1.0))


def _changes_by_swapping(member: Member, cells: Cells, n_outputs: int) -> Floats:
    """For each column, give the outputs' mean absolute change when rows take their neighbour's."""
    inputs = member.network.inputs(member.network.encode(cells))
    feeds = _inputs_of_columns(member.network, cells.past)
    values = inputs.lanes[0].T[: len(cells)]  # the means of all inputs, the indicators last
    first_indicator = inputs.moments[0].shape[1]

    def outputs(swapped: Mask) -> Floats:
        """Run all the rows once for each line of ``swapped``, which marks some inputs."""
        rows = _swap(values, swapped)
        indicators = as_lanes(rows[:, first_indicator:])
        variants = Inputs(certain(rows[:, :first_indicator]), inputs.n_flags, lambda *_: indicators)
        if inputs.withheld is not None:
            variants = replace(variants, withheld=_swap(inputs.withheld, swapped))
        return member.outputs_at(variants)[:, :n_outputs].reshape(len(swapped), -1)

    unchanged = outputs(np.zeros_like(feeds[:1]))
    changes = np.zeros(len(feeds))
    used = np.flatnonzero(feeds.any(axis=1))
    for part in row_slices(len(used), _SWAPPED_AT_ONCE // len(cells) + 1):
        columns = used[part]
        changes[columns] = np.abs(outputs(feeds[columns]) - unchanged).mean(axis=1)
    return changes


def _swap(values: Floats, swapped: Mask) -> Floats:
    """Stack a copy of the rows for each line of ``swapped``, with those inputs from neighbours."""
    n_inputs = values.shape[1]
    rows = np.where(swapped[:, None, :n_inputs], np.roll(values, 1, axis=0), values)
    return rows.reshape(-1, n_inputs)


def _inputs_of_columns(network: Network, past: Past | None) -> Mask:
    """Mark which of the network's inputs each column feeds, in the shape (columns, inputs)."""
    flag_groups = network.hole_flags.groups

    def fed_by(sources: Ints) -> Mask:
        return np.asarray(np.arange(len(flag_groups))[:, None] == sources)

    parts = [fed_by(network.encoder.sources) | fed_by(network.encoder.partners)]
    if network.recall and past:
        parts.append(fed_by(past.sources[network.recall.kept]))
    return np.hstack([*parts, flag_groups > 0, fed_by(network.indicators.sources)])
