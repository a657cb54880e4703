"""Several networks, and what they say of a matrix of cells.

How much a model leans on each column, found by giving rows another row's value of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import any_censored, is_missing
from uelm.density.belief import Inputs
from uelm.density.points import certain
from uelm.density.sources import LeftOut
from uelm.engine.threads import ordered_map, row_slices
from uelm.kernels.lanes import as_lanes
from uelm.model.member import POINTS_FOR_VARIANCE, Member, Network
from uelm.model.recall import PastLayout
from uelm.targets.base import Target
from uelm.uncertainty.calibration import HeldOutAnswers
from uelm.uncertainty.shapley import Contributions, shapley
from uelm.uncertainty.spread import VarianceParts

_FEWEST_SHARED_ROWS = 256  # fewer are answered before threads have started
_LONG_RUN = 24  # cells of a row, with fewer of which conditioning anew is as quick


@dataclass(frozen=True)
class Ensemble:
    """The mean of several networks. Results keep a last axis of answers, or of targets."""

    target: Target
    members: tuple[Member, ...]

    @property
    def layout(self) -> PastLayout | None:
        recall = self.members[0].network.recall
        return recall.layout if recall else None

    def outputs(self, cells: Floats, holes: Mask | None = None) -> Floats:
        def run(member: Member, rows: slice, _: int) -> Floats:
            pattern = None if holes is None else holes[rows]
            return member.outputs(member.network.encode(cells[rows], pattern))

        outputs = self._average(run, len(cells))
        return self.corrected(VarianceParts(outputs, outputs, outputs), cells).outputs

    def predict(self, cells: Floats) -> Floats:
        return self.target.decode(self.outputs(cells))

    def variance_parts(self, cells: Floats, n_points: int = POINTS_FOR_VARIANCE) -> VarianceParts:
        if not self.target.needs_variance:
            outputs = self.outputs(cells)
            return VarianceParts(outputs, outputs[:, :0], outputs[:, :0])

        def run(member: Member, rows: slice, seed: int) -> Floats:
            return np.stack(member.variance_parts(cells[rows], n_points, seed)[:3], axis=-1)

        return self.corrected(
            VarianceParts(*np.moveaxis(self._average(run, len(cells)), -1, 0)), cells
        )

    def try_on(
        self, cells: Floats, y: NDArray[Any], weights: Floats, n_points: int = POINTS_FOR_VARIANCE
    ) -> HeldOutAnswers:
        parts = self.variance_parts(cells, n_points)
        return HeldOutAnswers(
            y=y,
            weights=weights,
            n_holes=is_missing(cells).sum(axis=1),
            outputs=parts.outputs,
            over_holes=parts.over_holes,
            disagreement=parts.disagreement,
            averaged_away=np.zeros_like(parts.over_holes),
            stretch=parts.stretch * np.ones_like(parts.over_holes),
            rows=np.arange(len(y)),
        )

    def value_of_measuring(self, cells: Floats) -> Floats:
        def run(member: Member, rows: slice, seed: int) -> Floats:
            return member.value_of_measuring(cells[rows], self.target, seed)

        return self.target.per_target(self._average(run, len(cells)))

    def explain(self, cells: Floats) -> Contributions:
        holes, layout = is_missing(cells), self.layout
        own = cells[:, : layout and layout.n_columns]
        encoders = [member.network.encoder for member in self.members]
        sources = np.concatenate([np.r_[own.sources, own.partners] for own in encoders])
        used = np.isin(np.arange(own.shape[1]), sources)

        can_reveal = all(member.network.can_reveal for member in self.members)

        def value(shown: Floats, rows: Ints, n_steps: int) -> Floats:
            if can_reveal and n_steps > _LONG_RUN and not any_censored(shown):
                return self.target.decode(self._revealed(shown, holes[rows], n_steps))
            shown = layout.with_cells(cells[rows], shown) if layout else shown
            return self.target.decode(self.outputs(shown, holes[rows]))

        n_outputs = self.predict(cells[:1]).shape[1]
        return shapley(value, np.where(used, own, np.nan), n_outputs)

    def _revealed(self, cells: Floats, holes: Mask, n_steps: int) -> Floats:
        """`outputs`, for runs of rows in which holes only ever close."""

        def run(member: Member, rows: slice, _: int) -> Floats:
            encoded = member.network.encode(cells[rows], holes[rows])
            return member.outputs_at(member.network.revealed(encoded, n_steps))

        outputs = self._average(run, len(cells), n_steps)
        # The contributions must add up to the very prediction, with its own rounding.
        last = slice(n_steps - 1, None, n_steps)
        outputs[last] = self.outputs(cells[last], holes[last])
        return outputs

    def told_by_holes(self, cells: Floats) -> Floats:
        """What each cell's being missing adds to the answers, of shape (n, columns, answers)."""
        holes, answers = is_missing(cells), self.predict(cells)
        groups = np.hstack([member.network.hole_flags.groups for member in self.members])
        told = np.zeros((len(cells), len(groups), answers.shape[1]))
        for column in np.flatnonzero(groups.any(axis=1)):
            if len(rows := np.flatnonzero(holes[:, column])):
                others = holes[rows] & (np.arange(holes.shape[1]) != column)
                without = self.target.decode(self.outputs(cells[rows], others))
                told[rows, column] = answers[rows] - without
        return told

    def leave_out(self, cells: Floats, judged: Mask) -> LeftOut:
        """For the ``judged`` columns, in their own units; NaN where no network reads a number."""

        def run(member: Member, rows: slice, _: int) -> Floats:
            encoder, result = (
                member.network.encoder,
                np.zeros((rows.stop - rows.start, len(judged), 3)),
            )
            means, surprises = member.network.source.leave_out(encoder(cells[rows]))
            own = np.array([f.kind == "plain" for f in encoder.features]) & judged[encoder.sources]
            parts = encoder.warp.undo_all(means), surprises, np.ones(means.shape)
            result[:, encoder.sources[own]] = np.stack(parts, axis=-1)[:, own]
            return result

        means, surprises, shares = np.moveaxis(self._average(run, len(cells)), -1, 0)
        shares = np.where(shares, shares, np.nan)
        return LeftOut(means / shares, surprises / shares)

    def corrected(self, parts: VarianceParts, cells: Floats) -> VarianceParts:
        """By the labels that have arrived. A linear model's outputs move as the network's do."""
        if not (correction := self.layout and self.layout.corrections(cells)):
            return parts
        n_own, outputs = correction.shift.shape[1], parts.outputs
        change = np.tile(
            correction.shift + correction.gain * outputs[:, :n_own], outputs.shape[1] // n_own
        )
        return parts._replace(
            outputs=outputs + self.target.closing(change), stretch=correction.stretch
        )

    def _average(
        self, run: Callable[[Member, slice, int], Floats], n_rows: int, unit: int = 1
    ) -> Floats:
        def average(rows: slice) -> Floats:
            each = ordered_map if n_rows >= _FEWEST_SHARED_ROWS else map
            outputs = each(
                lambda turn: run(self.members[turn], rows, turn), range(len(self.members))
            )
            return np.asarray(sum(outputs) / len(self.members))

        size = min(member.network.rows_at_once for member in self.members)
        return np.concatenate(
            list(ordered_map(average, row_slices(n_rows, max(size // unit, 1) * unit)))
        )


# Rows that are predicted in all, and the fewest for a column: enough to rank those that matter.
_SWAPPED_ROWS, _FEWEST_ROWS = 6000, 60
_ROWS_AT_ONCE = 2048


def column_importances(ensemble: Ensemble, cells: Floats, rng: np.random.Generator) -> Floats:
    """Each column's share of the mean absolute change in the outputs. Holes stand at their mean."""
    members = ensemble.members
    n_rows = max(_SWAPPED_ROWS // len(members[0].network.hole_flags.groups), _FEWEST_ROWS)
    size = max(min(n_rows, len(cells)) // len(members), 2)
    samples = [rng.choice(len(cells), size, replace=False) for _ in members]

    def changes(turn: int) -> Floats:
        return _changes(members[turn], cells[samples[turn]], ensemble.target.n_outputs)

    totals = np.sum(list(ordered_map(changes, range(len(members)))), axis=0)
    return np.asarray(totals / (totals.sum() or 1.0))


def _changes(member: Member, cells: Floats, n_outputs: int) -> Floats:
    inputs, owned = member.network.inputs(member.network.encode(cells)), _owned(member.network)
    values, width = inputs.lanes[0].T[: len(cells)], inputs.moments[0].shape[1]

    def outputs(columns: Mask) -> Floats:
        rows = np.where(columns[:, None], np.roll(values, 1, axis=0), values)
        rows = rows.reshape(-1, values.shape[1])
        marks = as_lanes(rows[:, width:])
        found = member.outputs_at(
            Inputs(certain(rows[:, :width]), inputs.n_flags, lambda *_: marks)
        )
        return found[:, :n_outputs].reshape(len(columns), -1)

    changes, plain = np.zeros(len(owned)), outputs(np.zeros_like(owned[:1]))
    used = np.flatnonzero(owned.any(axis=1))
    for some in row_slices(len(used), _ROWS_AT_ONCE // len(cells) + 1):
        changes[used[some]] = np.abs(outputs(owned[used[some]]) - plain).mean(axis=1)
    return changes


def _owned(network: Network) -> Mask:
    """Which of the network's inputs each column feeds, of shape (columns, inputs)."""
    encoder, groups, recall = network.encoder, network.hole_flags.groups, network.recall

    def among(sources: Ints) -> Mask:
        return np.asarray(np.arange(len(groups))[:, None] == sources)

    past = [among(recall.layout.history_sources[recall.kept])] if recall else []
    own = among(encoder.sources) | among(encoder.partners)
    return np.hstack([own, *past, groups > 0, among(network.indicators.sources)])
