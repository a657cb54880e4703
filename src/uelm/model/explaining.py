"""What each cell of a row adds to an ensemble's answers."""

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.model.ensemble import Ensemble
from uelm.model.member import Member
from uelm.uncertainty.shapley import Contributions, shapley

_LONG_RUN = 24  # cells of a row, with fewer of which conditioning anew is as quick as revealing


def explain(ensemble: Ensemble, cells: Cells) -> Contributions:
    """Split each row's answers into the Shapley values of its cells.

    A coalition of cells is worth the answer with all other cells hidden. The hole flags keep
    the row's real holes, and a column that no network reads is no player.
    """
    holes = cells.missing
    encoders = [member.network.encoder for member in ensemble.members]
    sources = np.concatenate([np.r_[encoder.sources, encoder.partners] for encoder in encoders])
    is_read = np.isin(np.arange(cells.shape[1]), sources)
    can_reveal = all(member.network.can_reveal for member in ensemble.members)

    def value(is_shown: Mask, rows: Ints, n_steps: int) -> Floats:
        shown = cells[rows].hiding(~is_shown)
        if can_reveal and n_steps > _LONG_RUN and not shown.limits:
            return ensemble.target.decode(_revealed(ensemble, shown, holes[rows], n_steps))
        return ensemble.target.decode(ensemble.outputs(shown, holes[rows]))

    n_answers = ensemble.predict(cells[:1]).shape[1]
    return shapley(value, is_read & ~holes, n_answers)


def _revealed(ensemble: Ensemble, cells: Cells, holes: Mask, n_steps: int) -> Floats:
    """Compute the outputs for runs of ``n_steps`` rows, whose cells are revealed one by one."""

    def run(member: Member, rows: slice, _: int) -> Floats:
        encoded = member.network.encode(cells[rows], holes[rows])
        return member.outputs_at(member.network.revealed(encoded, n_steps))

    outputs = ensemble._average(run, len(cells), run_length=n_steps)
    # The contributions must add up to the very prediction, with its own rounding.
    last = slice(n_steps - 1, None, n_steps)
    outputs[last] = ensemble.outputs(cells[last], holes[last])
    return outputs


def told_by_holes(ensemble: Ensemble, cells: Cells) -> Floats:
    """Give what each cell's being missing adds to the answers: (n, columns, answers).

    That is the change from the same row, in which the hole flags do not count that hole.
    """
    holes = cells.missing
    answers = ensemble.predict(cells)
    groups = np.hstack([member.network.hole_flags.groups for member in ensemble.members])
    effects = np.zeros((len(cells), len(groups), answers.shape[1]))
    for column in np.flatnonzero(groups.any(axis=1)):
        rows = np.flatnonzero(holes[:, column])
        if len(rows):
            other_holes = holes[rows] & (np.arange(holes.shape[1]) != column)
            without = ensemble.target.decode(ensemble.outputs(cells[rows], other_holes))
            effects[rows, column] = answers[rows] - without
    return effects
