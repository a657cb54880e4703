"""Read ``monotonic_cst``: the columns with which an answer may only rise, or only fall.

Such a column is withheld from the belief, so neither a neuron nor another column's hole depends on
it. Only the last stage reads its value, by a slope of the right sign and by trees that keep order.
"""

from collections.abc import Mapping

import numpy as np

from uelm._typing import Ints
from uelm.columns.schema import Schema, position
from uelm.columns.table import Table
from uelm.messages import InputError, quoted
from uelm.options import Options
from uelm.targets.base import Target

_OPTION = "monotonic_cst"


def given_directions(table: Table, options: Options) -> Ints | None:
    """Give each column 1, -1 or 0, or return None if none is constrained."""
    given = options.monotonic_cst
    if given is None:
        return None
    if not isinstance(given, Mapping):
        if np.shape(given) != (table.n_given,):
            problem = f"needs a dict, or one entry for each of the {table.n_given} columns"
            raise InputError(problem, option=_OPTION)
        given = dict(enumerate(np.asarray(given).tolist()))
    directions = np.zeros(len(table.columns), np.int64)
    for column, direction in given.items():
        if np.ndim(direction) or direction not in (-1, 0, 1):
            problem = f"takes 1 to rise, -1 to fall or 0, and not {direction!r}"
            raise InputError(problem, option=_OPTION)
        j = position(table, column, _OPTION)
        if directions[j] and directions[j] != direction:
            raise InputError(f"names {quoted(table.name(j))} in two ways", option=_OPTION)
        directions[j] = direction
    return directions if directions.any() else None


def check_directions(directions: Ints, schema: Schema, target: Target) -> None:
    """Refuse a constraint on a column that has no order, or for an answer that has none."""
    if target.n_outputs > 1:
        raise InputError("needs one quantity or two classes as the target", option=_OPTION)
    for j in np.flatnonzero(directions):
        column = schema.columns[j]
        name = quoted(column.name)
        if column.period:
            raise InputError(f"cannot hold for {name}, which is cyclic", option=_OPTION)
        if column.kind not in ("number", "empty"):
            problem = f"needs columns of numbers, and {name} is a {column.kind} column"
            raise InputError(problem, "code it as numbers if it has an order", option=_OPTION)
