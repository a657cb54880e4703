"""What each cell of a row adds to a model's answers.

`explain` gives Shapley values. A cell can tell the model something in three ways: by its value or
limit, by its column's past in a log, and by being missing where a hole flag reads that. A cell that
is left out of a coalition tells nothing in any of them. So the empty coalition is the same for all
rows, and its answer is the one base value.

`told_by_holes` measures the hole flags alone, and needs far fewer predictions.
"""

from dataclasses import replace

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.model.ensemble import Ensemble
from uelm.model.member import Member
from uelm.model.model import Model
from uelm.uncertainty.shapley import Contributions, shapley
from uelm.uncertainty.spread import VarianceParts

_LONG_RUN = 24  # cells of a row, with fewer of which conditioning anew is as quick as revealing


def explain(model: Model, cells: Cells) -> Contributions:
    """Split each row's answers into one base value and the Shapley values of its cells.

    In a log, the labels that have arrived correct the answers by an offset and a gain. The gain
    scales each cell's value. The row's time decides which labels count, so its column is credited
    with the offset, which is how far they move the base value.
    """
    ensemble = model.ensemble
    no_holes = np.zeros((1, cells.shape[1]), bool)
    base_outputs = ensemble.outputs(_blank(ensemble, cells), no_holes).repeat(len(cells), axis=0)
    base_values = ensemble.target.decode(base_outputs)
    corrected_bases = _answers(ensemble, base_outputs, cells)

    def worth(is_shown: Mask, rows: Ints, n_steps: int) -> Floats:
        copies = cells[rows]
        return _answers(ensemble, _coalition_outputs(ensemble, copies, is_shown, n_steps), copies)

    values = shapley(worth, _players(ensemble, cells), corrected_bases)
    if model.clock_columns:
        values[:, model.clock_columns[0]] += corrected_bases - base_values
    return Contributions(values, base_values)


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


def hidden(ensemble: Ensemble, cells: Cells, is_hidden: Mask) -> Cells:
    """Make these cells holes and, in a log, take away what their columns' past tells of them."""
    rows = cells.hiding(is_hidden)
    past = cells.past
    if not past:
        return rows
    sources = _channel_sources(ensemble, past.readings.shape[1])
    keeps_reading = ~is_hidden[:, sources]
    past = replace(
        past,
        readings=past.readings * keeps_reading,
        deviations=past.deviations * keeps_reading,
        history=np.where(is_hidden[:, past.sources], np.nan, past.history),
    )
    return replace(rows, past=past)


def has_past(ensemble: Ensemble, cells: Cells) -> Mask:
    """Mark the cells of which the earlier rows of a log tell the networks something."""
    marked = np.zeros(cells.shape, bool)
    past = cells.past
    if past:
        sources = _channel_sources(ensemble, past.readings.shape[1])
        rows, channels = np.nonzero((past.deviations > 0) & (sources >= 0))
        marked[rows, sources[channels]] = True
        for member in ensemble.members:
            if member.network.recall:
                marked[:, past.sources[member.network.recall.kept]] = True
    return marked


def _channel_sources(ensemble: Ensemble, n_channels: int) -> Ints:
    """Find the column behind each channel of a log, or -1 if no network reads the channel."""
    sources = np.full(n_channels, -1)
    for member in ensemble.members:
        recall = member.network.recall
        if recall:
            is_channel = recall.channels >= 0
            sources[recall.channels[is_channel]] = member.network.encoder.sources[is_channel]
    return sources


def _blank(ensemble: Ensemble, cells: Cells) -> Cells:
    """Make one row of which nothing is known: no cell, no past and no correction by labels."""
    row = hidden(ensemble, cells[:1], np.ones((1, cells.shape[1]), bool))
    return replace(row, past=row.past and replace(row.past, correction=None))


def _players(ensemble: Ensemble, cells: Cells) -> Mask:
    """Mark the cells that tell some network something. All others have the Shapley value 0."""
    holes = cells.missing
    players = has_past(ensemble, cells)
    for member in ensemble.members:
        encoder = member.network.encoder
        read = np.union1d(encoder.sources, encoder.partners)
        players[:, read] |= ~holes[:, read]
        flags = member.network.hole_flags
        is_raised = flags(holes) != flags(np.zeros_like(holes[:1]))
        players |= is_raised @ flags.groups.T > 0
    return players


def _coalition_outputs(ensemble: Ensemble, cells: Cells, is_shown: Mask, n_steps: int) -> Floats:
    """Compute the outputs of rows of which only some cells are shown, without a log's correction.

    The rows come in runs of ``n_steps``, in which each shows one cell more than the one before.
    """
    shown = hidden(ensemble, cells, ~is_shown)
    holes = cells.missing
    can_reveal = all(member.network.can_reveal for member in ensemble.members)
    reveals = can_reveal and n_steps > _LONG_RUN and not shown.limits

    def run(member: Member, rows: slice, _: int) -> Floats:
        network = member.network
        encoded = network.encode(shown[rows], holes[rows])
        # A flag keeps the trust that the whole row earns it, and rises once its holes are shown.
        is_group_shown = ~is_shown[rows] @ network.hole_flags.groups == 0
        lowered = network.hole_flags(np.zeros_like(holes[:1]))
        encoded = encoded._replace(hole_flags=np.where(is_group_shown, encoded.hole_flags, lowered))
        if reveals:
            return member.outputs_at(network.revealed(encoded, n_steps))
        return member.outputs(encoded)

    outputs = ensemble.average(run, len(cells), run_length=n_steps if reveals else 1)
    if reveals:
        # The contributions must add up to the very prediction, with its own rounding.
        last = slice(n_steps - 1, None, n_steps)
        outputs[last] = ensemble.outputs(cells[last])
    return outputs


def _answers(ensemble: Ensemble, outputs: Floats, cells: Cells) -> Floats:
    """Decode these rows' outputs, after any correction by a log's labels."""
    corrected = ensemble.corrected(VarianceParts(outputs, outputs, outputs), cells)
    return ensemble.target.decode(corrected.outputs)
