"""Shift drawn values, to try what follows if holes are not missing at random.

This is the delta adjustment of a pattern-mixture model. It is sequential in the columns' order: a
hole is drawn given the shifted holes to its left, and then gets its own shift. For normal columns,
that adds to an ordinary draw

    L @ shifts,

where L is the Cholesky factor of the holes' covariance given the row's seen cells, with its columns
scaled to a diagonal of ones. Adding it afterwards leaves the random numbers as they were, so a
result changes smoothly with the shift.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uelm._typing import Floats, Mask
from uelm.columns.schema import Schema, position
from uelm.columns.table import Table
from uelm.imputation.domains import Domain
from uelm.imputation.ensemble import DrawKey, ImputationEnsemble, overall_gaussian
from uelm.messages import InputError, quoted


def read_delta(schema: Schema, table: Table, delta: Mapping[Any, Any]) -> Floats:
    """The argument ``delta`` as a shift for each cell, of shape (n, p)."""
    if not isinstance(delta, Mapping):
        raise InputError("maps columns to shifts, as in {'score': 2.0}", option="delta")
    shifts = np.zeros((len(table), len(schema.columns)))
    for key, given in delta.items():
        j = position(table, key, "delta")
        column = schema.columns[j]
        if not (column.takes_limits or column.kind == "boolean"):
            kind = "is cyclic" if column.period else f"is a {column.kind} column"
            raise InputError(f"shifts numbers, and {quoted(column.name)} {kind}", option="delta")
        try:
            shifts[:, j] = np.asarray(given, float)
        except (TypeError, ValueError):
            shifts[:, j] = np.nan
        if not np.isfinite(shifts[:, j]).all():
            problem = f"needs a finite number for {quoted(column.name)}, or one for each row"
            raise InputError(problem, option="delta")
    return shifts


def shifted(
    ensemble: ImputationEnsemble, drawn: Floats, holes: Mask, shifts: Floats, key: DrawKey
) -> Floats:
    """A draw whose ``holes`` are shifted, and followed by the holes to their right."""
    model = ensemble.members[0]
    columns = model.encoder.numbers
    warp = model.encoder.warp
    changes = shifts * holes
    rows = np.flatnonzero(changes[:, columns].any(axis=1))
    if len(rows):
        block = np.ix_(rows, columns)
        Z = warp(drawn[block])
        moves = warp(drawn[block] + changes[block]) - Z
        precision = overall_gaussian(model.mixture.gaussians).precisions[0]
        following = _following(precision, holes[block], moves)
        changes[block] += warp.undo_all(Z + following) - warp.undo_all(Z)

    result = drawn.copy()
    for j, domain in ensemble.domains.items():
        moved = changes[:, j] != 0
        levels = np.random.default_rng([*key, 0, j]).random(len(drawn))[moved]
        result[moved, j] = _rounded_at_random(domain, drawn[moved, j] + changes[moved, j], levels)
    return result


def _following(precision: Floats, holes: Mask, moves: Floats) -> Floats:
    """How far each hole follows the moves of those to its left: (L - I) @ moves, in each row."""
    following = np.zeros(moves.shape)
    patterns, of_row = np.unique(holes, axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        block = np.ix_(of_row.ravel() == number, pattern)
        root = np.linalg.cholesky(np.linalg.inv(precision[np.ix_(pattern, pattern)]))
        following[block] = moves[block] @ np.tril(root / root.diagonal(), -1).T
    return following


def _rounded_at_random(domain: Domain, values: Floats, levels: Floats) -> Floats:
    """Possible values whose means are these values, so that a shift of half a point is not lost.

    ``levels`` are uniform. A value that is beyond the grades, a bound or zero stops there.
    """
    if len(domain.grades):
        places = np.interp(values, domain.grades, np.arange(len(domain.grades)))
        return domain.grades[(places + levels).astype(np.intp)]
    if domain.step:
        values = np.floor(values / domain.step + levels) * domain.step
    return domain.nearest(values, np.array([domain.floor, domain.ceiling]))
