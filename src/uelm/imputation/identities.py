"""Exact linear identities among columns, such as a total and its parts.

In mice one declares such a relation, for passive imputation. Here `find_identities` finds it in the
training rows. `Identities.deduce` then fills the holes that it determines, before anything is
imputed, and `Identities.enforce` afterwards adjusts the imputed cells until it holds.

Both take ``reach``, of shape (2, columns), which holds each column's least and greatest plausible
value. The identities give way in a row where they would lead outside it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import scipy

from uelm._shapes import Finite, Indices, Shape
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.imputation.mixtures import Domains

_MOST_TERMS = 30
_TRIED_ROWS = 500  # on which a candidate is fitted, before it is checked on all
_SPARE_ROWS = 10  # beyond two for each term, so that no identity holds by chance
_MOST_UNEXPLAINED = 0.5  # of a column's variance under the mixture, for it to be tried
# A residual counts as rounding if it is below both of these shares.
_ROUNDING_OF_SIZE = 1e-6  # of the values' size, which single floats keep
_ROUNDING_OF_SPREAD = 1e-4  # of their standard deviation
_NEAT_DIGITS = 5  # of a coefficient that someone chose
_MOBILITY = 1e3  # how much more readily a total moves than a part, and a part than a drawn zero


@dataclass(frozen=True)
class Identities:
    """``coefficients @ values = constants``, for columns that these identities tie together."""

    columns: Annotated[Ints, Indices("tied", into="columns")]
    coefficients: Annotated[Floats, Finite("identities", "tied")]
    constants: Annotated[Floats, Finite("identities")]
    spreads: Annotated[Floats, Finite("tied")]  # the columns' standard deviations
    # For each identity, the column that is taken to follow from the others.
    totals: Annotated[Ints, Shape("identities")]

    def deduce(self, cells: Floats, domains: Domains, reach: Floats) -> None:
        """Fill, in place, the holes that the row's other cells leave no choice about."""
        values = cells[:, self.columns]
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        values = values[rows]
        holes = np.isnan(values)
        projected, are_forced = self._project(np.nan_to_num(values), holes.astype(float))
        are_forced &= holes
        are_forced[self._lead_outside(projected, are_forced, reach)] = False
        for k, j in enumerate(self.columns):
            forced = projected[are_forced[:, k], k]
            cells[rows[are_forced[:, k]], j] = self._tidied(k, forced, domains[j].nearest(forced))

    def enforce(
        self, cells: Cells, filled: Floats, domains: Domains, *, reach: Floats, is_drawn: bool
    ) -> None:
        """Move the cells of ``filled`` that are holes in ``cells``, until the identities hold.

        In each round, a row's free cells are projected onto the identities, and one of them settles
        on a possible value: the one most out of range, or else the least mobile. The others then
        share what is missing. ``filled`` is changed in place.
        """
        values = filled[:, self.columns]
        holes = np.isnan(cells.values[:, self.columns])
        ranges = np.stack([domains[j].ranges(cells[:, j]) for j in self.columns], axis=-1)
        mobility = np.where(values == 0, 1 / _MOBILITY, 1.0)
        mobility[:, np.isin(self.columns, self.totals)] = _MOBILITY
        free = holes.copy()
        while free.any():
            rows = np.flatnonzero(free.any(axis=1))
            projected, are_forced = self._project(values[rows], mobility[rows] * free[rows])
            projected = np.where((values[rows] == 0) & ~are_forced, 0.0, projected)
            excess = np.abs(projected - projected.clip(*ranges[:, rows])) / self.spreads
            urgency = np.where(excess > _ROUNDING_OF_SPREAD, _MOBILITY + excess, 1 / mobility[rows])
            settling = np.where(free[rows], urgency, -1).argmax(axis=1)
            for k in np.unique(settling):
                here = settling == k
                exact = projected[here, k]
                ends = ranges[:, rows[here], k]
                domain = domains[int(self.columns[k])]
                possible = domain.nearest(exact, ends) if is_drawn else exact.clip(*ends)
                tidied = self._tidied(k, exact, possible)
                projected[here, k] = np.where(are_forced[here, k], tidied, possible)
            values[rows] = np.where(free[rows], projected, values[rows])
            free[rows, settling] = False
        gives_way = self._lead_outside(values, holes, reach)
        filled[:, self.columns] = np.where(gives_way[:, None], filled[:, self.columns], values)

    def _lead_outside(self, values: Floats, are_filled: Mask, reach: Floats) -> Mask:
        """The rows in which a filled value lies outside its reach by more than rounding."""
        excess = np.abs(values - values.clip(*reach[:, self.columns]))
        return np.asarray((are_filled & (excess > _ROUNDING_OF_SPREAD * self.spreads)).any(axis=1))

    def _project(self, values: Floats, mobility: Floats) -> tuple[Floats, Mask]:
        """The nearest values that satisfy the identities, and which of them have no choice.

        Both arguments have the shape (n, columns). With the identities A x = c, and a diagonal D of
        mobilities times spreads, a row moves by D pinv(A D) (c - A x). So a cell of no mobility
        stays. A cell has no choice if the projection onto the row space of A's mobile columns has a
        one on its diagonal there: its leverage is 1.
        """
        patterns, pattern_of_row = np.unique(mobility, axis=0, return_inverse=True)
        pattern_of_row = pattern_of_row.ravel()
        scales = patterns * self.spreads
        scaled = self.coefficients * scales[:, None]
        inverses = np.linalg.pinv(scaled, rcond=1e-10) * scales[..., None]
        mobile = self.coefficients * ((patterns > 0) * self.spreads)[:, None]
        leverages = np.einsum("pkr,prk->pk", np.linalg.pinv(mobile, rcond=1e-10), mobile)
        residuals = self.constants - values @ self.coefficients.T
        moves = np.einsum("nkr,nr->nk", inverses[pattern_of_row], residuals)
        return values + moves, (leverages > 1 - 1e-12)[pattern_of_row]

    def _tidied(self, k: int, values: Floats, possible: Floats) -> Floats:
        """Column k's values, without the rounding error that would turn 3 into 2.9999999."""
        return np.where(np.abs(values - possible) < 1e-9 * self.spreads[k], possible, values)


class _Identity(NamedTuple):
    """``coefficients @ values = constant``, in which the total's coefficient is 1."""

    coefficients: Floats
    constant: float


def find_identities(cells: Floats, columns: Ints, precision: Floats) -> tuple[Identities, ...]:
    """The identities among these columns, gathered into groups that share no column.

    ``precision`` is the inverse covariance of the columns' z-scores, which tells where to look.
    """
    values = cells[:, columns]
    sizes = np.nanmax(np.abs(values), axis=0)  # so that squares neither overflow nor vanish
    spreads = np.nanstd(values / sizes, axis=0) * sizes
    found = dict(_search(values, spreads, precision))
    if not found:
        return ()
    totals = np.array(list(found))
    coefficients = np.array([identity.coefficients for identity in found.values()])
    constants = np.array([identity.constant for identity in found.values()])
    involved = coefficients != 0
    n_groups, groups = scipy.sparse.csgraph.connected_components(involved @ involved.T)

    def gather(in_group: Mask) -> Identities:
        used = involved[in_group].any(axis=0)
        return Identities(
            columns=columns[used],
            coefficients=coefficients[in_group][:, used],
            constants=constants[in_group],
            spreads=spreads[used],
            totals=columns[totals[in_group]],
        )

    return tuple(gather(groups == group) for group in range(n_groups))


def _search(values: Floats, spreads: Floats, precision: Floats) -> Iterator[tuple[int, _Identity]]:
    """Each total, with its identity over all columns. The widest columns are tried first.

    A column that the others predict well is regressed on those with the largest partial
    correlations, as many as leave enough complete rows. If that fit is exact, its idle terms are
    dropped, and it is checked on every row that has the rest. A total is no term of a later one.
    """
    seen = ~np.isnan(values)
    diagonal = np.diag(precision)
    is_free = spreads > 0
    for j in np.argsort(-spreads, kind="stable").tolist():
        if not is_free[j] or diagonal[j] * _MOST_UNEXPLAINED < 1:
            continue
        by_relevance = np.argsort(-np.abs(precision[j]) / np.sqrt(diagonal), kind="stable")
        others = by_relevance[is_free[by_relevance] & (by_relevance != j)]
        candidates = np.r_[j, others[:_MOST_TERMS]]
        complete_so_far = np.logical_and.accumulate(seen[:, candidates], axis=1)
        rows_needed = 2 * np.arange(len(candidates)) + _SPARE_ROWS
        size = int(np.sum(complete_so_far.sum(axis=0) >= rows_needed))
        if size < 2:
            continue

        columns = candidates[:size]
        sample = values[np.flatnonzero(complete_so_far[:, size - 1])[:_TRIED_ROWS, None], columns]
        trial = _exact_fit(sample, spreads[columns])
        if trial is None:
            continue
        used = columns[_needed_terms(sample, spreads[columns], trial.coefficients)]
        if len(used) < 2:
            continue

        complete = values[np.flatnonzero(seen[:, used].all(axis=1))[:, None], used]
        identity = _exact_fit(complete, spreads[used])
        if identity is not None:
            is_free[j] = False
            coefficients = np.zeros(len(spreads))
            coefficients[used] = identity.coefficients
            yield j, _Identity(coefficients, identity.constant)


def _needed_terms(values: Floats, spreads: Floats, coefficients: Floats) -> Mask:
    """The total, and the terms without which its exact fit would fail, by backward elimination.

    A fit also spreads rounding errors over idle columns. Solved for one of those, the identity
    would magnify such an error into a wild value.
    """
    needed = np.ones(len(spreads), bool)
    for term in 1 + np.argsort(np.abs(coefficients * spreads)[1:], kind="stable"):
        needed[term] = False
        needed[term] = _exact_fit(values[:, needed], spreads[needed]) is None
    return needed


def _exact_fit(values: Floats, spreads: Floats) -> _Identity | None:
    """Regress the first column on the others. None unless the fit is exact, up to rounding.

    Rounded slopes, and a constant that is zero or rounded, are preferred where they fit.
    """
    Z = (values - values.mean(axis=0)) / spreads
    standardised_slopes = np.linalg.lstsq(Z[:, 1:], Z[:, 0], rcond=_ROUNDING_OF_SIZE)[0]
    slopes = standardised_slopes * spreads[0] / spreads[1:]
    for coefficients in np.append(1, -_neat(slopes)), np.append(1, -slopes):
        sums = values @ coefficients
        size = (np.abs(values) @ np.abs(coefficients)).max()
        tolerance = min(_ROUNDING_OF_SIZE * size, _ROUNDING_OF_SPREAD * spreads[0])
        median = np.median(sums)
        for constant in 0.0, _neat([median])[0], median:
            if np.abs(sums - constant).max() <= tolerance:
                return _Identity(coefficients, float(constant))
    return None


def _neat(numbers: Sequence[float] | Floats) -> Floats:
    """The numbers, rounded to a few significant digits."""
    return np.array([float(f"{number:.{_NEAT_DIGITS}g}") for number in numbers])
