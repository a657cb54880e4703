"""How much a model leans on each column, found by giving rows another row's value of it."""

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.density.belief import Inputs
from uelm.density.points import certain
from uelm.engine.threads import ordered_map, row_slices
from uelm.kernels.lanes import as_lanes
from uelm.model.ensemble import Ensemble
from uelm.model.member import Member, Network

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
