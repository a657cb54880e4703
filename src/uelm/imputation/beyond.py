"""Fill the holes of rows that lie beyond the training data.

A column's domain holds patterns that training never broke: a sign, a least size, a few grades.
They shape the fills of ordinary rows. But a range that was only seen is no bound. Where a row's own
cells lie outside their training ranges, and clearly lead a hole outside its range too, the hole
follows the row.
"""

import numpy as np

from uelm._typing import Floats
from uelm.censoring import is_missing
from uelm.columns.schema import Schema
from uelm.density.belief import cell_moments
from uelm.encoding.outliers import outside
from uelm.engine.threads import row_slices
from uelm.imputation.ensemble import DrawKey, ImputationEnsemble

_CLEARLY = 3.0  # standard deviations of the hole, given its row
# A scale such as 1 to 5 is only left if the row fixes the hole to this share of its variance.
_TIGHT_VARIANCE = 0.05


def follow_rows(
    schema: Schema, ensemble: ImputationEnsemble, cells: Floats, key: DrawKey | None
) -> Floats:
    """The cells with such holes filled: by their conditional mean or, given a key, by a draw."""
    model = ensemble.members[0]  # whose columns are z-scores, so that its relations go on straight
    columns, warp = model.encoder.numbers, model.encoder.warp
    if not len(columns):
        return cells
    seen_ranges = warp.knots[:, [0, -1]].T
    holes = is_missing(cells[:, columns])
    rows = np.flatnonzero(outside(cells[:, columns], seen_ranges).any(axis=1) & holes.any(axis=1))
    if not len(rows):
        return cells

    chunks = (cells[rows[chunk]] for chunk in row_slices(len(rows), model.rows_at_once))
    moments = [cell_moments(model.believe(chunk, ensemble.domains)) for chunk in chunks]
    means, variances = np.concatenate(moments, axis=1)
    deviations = np.sqrt(variances)
    excess = np.abs(means - means.clip(warp.images[:, 0], warp.images[:, -1]))
    follows = holes[rows] & (excess > _CLEARLY * deviations)
    scores = np.random.default_rng([*key, 0]).normal(means, deviations) if key else means

    result = cells.copy()
    for place, j in enumerate(columns.tolist()):
        domain = ensemble.domains[j]
        is_angle = j >= len(schema.columns) or schema.columns[j].period
        if is_angle or len(domain.grades) == 2 or schema.columns[j].kind == "time":
            continue  # it has no other values
        chosen = follows[:, place]
        if len(domain.grades):
            chosen &= variances[:, place] < _TIGHT_VARIANCE
        values = warp.undo(place, scores[chosen, place])
        step = domain.step if key or schema.columns[j].kind == "date" else 0.0
        result[rows[chosen], j] = np.round(values / step) * step if step else values
    return result
