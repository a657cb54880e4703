"""Fill the holes of rows that lie beyond the training data.

A column's domain holds patterns that training never broke: a least size, a few grades, a sign.
They shape the fills of ordinary rows. But a range that was only seen is no bound. Where a row's own
cells lie outside their training ranges, and a tight linear relation leads a hole outside its range
too, the hole follows the row. It changes its sign only if one of the row's cells has.
"""

import numpy as np

from uelm._typing import Floats
from uelm.censoring import is_missing
from uelm.columns.schema import Schema
from uelm.density.belief import cell_moments, find_holes
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.mixture import Mixture
from uelm.encoding.outliers import outside
from uelm.engine.threads import row_slices
from uelm.imputation.ensemble import DrawKey, ImputationEnsemble

_TIGHT = 0.1  # the share of a column's variance that the rest of the row may leave open
_CLEARLY = 3.0  # standard deviations of the hole, by which it must lie outside its range


def follow_rows(
    schema: Schema, ensemble: ImputationEnsemble, cells: Floats, key: DrawKey | None
) -> Floats:
    """The cells with such holes filled: by their conditional mean or, given a key, by a draw."""
    model = ensemble.members[0]  # its numbers are plain z-scores, with knots at their extremes
    columns, warp = model.encoder.numbers, model.encoder.warp
    if not len(columns):
        return cells
    numbers = cells[:, columns]
    is_beyond = outside(numbers, warp.knots[:, [0, -1]].T).any(axis=1)
    rows = np.flatnonzero(is_beyond & is_missing(numbers).any(axis=1))
    if not len(rows):
        return cells
    numbers = numbers[rows]

    means, variances = _linear_moments(model.mixture.gaussians, warp(numbers))
    deviations = np.sqrt(variances)
    excess = np.abs(means - means.clip(warp.images[:, 0], warp.images[:, -1]))
    follows = is_missing(numbers) & (variances < _TIGHT) & (excess > _CLEARLY * deviations)
    values = warp.undo_all(np.random.default_rng(key).normal(means, deviations) if key else means)

    domains = [ensemble.domains[j] for j in columns.tolist()]
    signs = np.array([(domain.floor, domain.ceiling) for domain in domains]).T
    breaks_a_sign = outside(numbers, signs).any(axis=1, keepdims=True)
    values = np.where(breaks_a_sign, values, values.clip(*signs))

    result = cells.copy()
    for place, (j, domain) in enumerate(zip(columns.tolist(), domains, strict=True)):
        column = schema.columns[j] if j < len(schema.columns) else None  # None is an angle's cosine
        is_date = column is not None and column.kind == "date"
        if column and (column.takes_limits or is_date) and len(domain.grades) != 2:
            found = values[follows[:, place], place]
            if domain.is_whole and (key or is_date):
                step = domain.step or 1.0
                found = np.round(found / step) * step
            result[rows[follows[:, place]], j] = found
    return result


def _linear_moments(mixture: Mixture, Z: Floats) -> tuple[Floats, Floats]:
    """Each cell's mean and variance given its row, under the mixture's overall covariance."""
    mean = mixture.weights @ mixture.means
    offsets = mixture.means - mean
    within = np.tensordot(mixture.weights, mixture.covariances, 1)
    between = (offsets.T * mixture.weights) @ offsets
    gaussian = Mixture(np.ones(1), mean[None], (within + between)[None])
    chunks = row_slices(len(Z), rows_per_belief(Z.shape[1], 1))
    moments = [cell_moments(condition(gaussian, find_holes(Z[chunk]))[0]) for chunk in chunks]
    means, variances = np.concatenate(moments, axis=1)
    return means, variances
