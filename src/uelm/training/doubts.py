"""Run a network at fixed points of its belief, to see how much the holes matter."""

from collections.abc import Callable

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.points import complete_rows, fixed_design
from uelm.training.network import Encoded, Member
from uelm.uncertainty.spread import Doubts

POINTS_FOR_VARIANCE = 8  # in each network
_POINTS_FOR_MEASURING = 16


def doubts(member: Member, cells: Floats, n_points: int, seed: int) -> Doubts:
    encoded = member.network.encode(cells)
    blocks = member.network.block_outputs(encoded, member.readouts)[..., :2]
    outputs, over_holes = member.blend(blocks), np.zeros(blocks.shape[:2])
    if len(rows := np.flatnonzero(np.isnan(encoded.Z).any(axis=1))):
        points = _points(member, encoded.Z[rows], n_points, seed)
        over_holes[rows] = _run(member, encoded, rows, points).var(axis=1)[:, : outputs.shape[1]]
    return Doubts(outputs, over_holes, blocks.var(axis=-1))


def value_of_measuring(
    member: Member, cells: Floats, decode: Callable[[Floats], Floats], seed: int
) -> Floats:
    """Var over x_j of E[prediction | observed cells, x_j], of shape (n, columns, outputs)."""
    encoded, sources = member.network.encode(cells), member.network.encoder.sources
    points = _points(member, encoded.Z, _POINTS_FOR_MEASURING, seed)
    n_outputs = decode(member.outputs(member.network.encode(cells[:1]))).shape[1]
    values = np.zeros((*cells.shape, n_outputs))
    for column in np.unique(sources):
        if len(rows := np.flatnonzero(np.isnan(cells[:, column]))):
            revealed = np.where(sources == column, points[rows], encoded.Z[rows, None])
            outputs = _run(member, encoded, rows, revealed)
            answers = decode(outputs.reshape(-1, outputs.shape[-1]))
            values[rows, column] = answers.reshape(len(rows), -1, n_outputs).var(axis=1)
    return values


def _points(member: Member, Z: Floats, n_points: int, seed: int) -> Floats:
    return complete_rows(member.network.believe(Z), *fixed_design(n_points, Z.shape[1], seed))


def _run(member: Member, encoded: Encoded, rows: Ints, points: Floats) -> Floats:
    """The outputs (rows, points, targets) for points of shape (rows, points, inputs)."""
    variants = encoded.variants(points.reshape(-1, points.shape[-1]), rows.repeat(points.shape[1]))
    return member.outputs(variants).reshape(*points.shape[:2], -1)
