"""Exact linear identities among columns, such as a total and its parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from uelm._typing import Floats, Ints, Mask
from uelm.imputation.mixtures import Domains

_MOST_TERMS, _TRIED_ROWS = 30, 500
_SPARE_ROWS = 10  # beyond two for each term, so that no identity holds by chance
_MOST_UNEXPLAINED = 0.5  # of a column's variance under the mixture, for it to be tried
# A miss counts as rounding below this share of the values' size, which single floats keep, and
# below this share of their spread.
_OF_SIZE, _OF_SPREAD = 1e-6, 1e-4
_NEAT_DIGITS = 5  # of a coefficient that someone chose
_EAGER = 1e3  # how much more readily a total moves than a part, and a part than a drawn zero


@dataclass(frozen=True)
class Identities:
    """``coefficients @ values = constants``, for columns that these identities tie together."""

    columns: Ints
    coefficients: Floats  # (identities, columns)
    constants: Floats
    spreads: Floats  # of the columns
    totals: Ints  # for each identity, the column that is taken to follow from the others

    def deduce(self, cells: Floats, domains: Domains, reach: Floats) -> None:
        """Fill, in place, the holes that the row's other cells leave no choice about.

        ``reach`` holds each column's least and greatest plausible value. The identities give way
        in a row where they lead outside it.
        """
        values = cells[:, self.columns]
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        values, holes = values[rows], np.isnan(values[rows])
        moved, are_forced = self._moved(np.nan_to_num(values), holes * 1.0)
        are_forced &= holes
        are_forced[self._lead_outside(moved, are_forced, reach)] = False
        for k, j in enumerate(self.columns):
            forced = moved[are_forced[:, k], k]
            cells[rows[are_forced[:, k]], j] = self._tidied(k, forced, domains[j].nearest(forced))

    def enforce(
        self, cells: Floats, filled: Floats, domains: Domains, *, reach: Floats, is_drawn: bool
    ) -> None:
        """Move the filled cells, in place, until the identities hold.

        One by one they settle on a possible value, the most out of range first, and the others
        share what is then missing. A row stays as it is where that would lead outside ``reach``.
        """
        values, free = filled[:, self.columns], np.isnan(cells[:, self.columns])
        ranges = np.stack([domains[j].ranges(cells[:, j]) for j in self.columns], axis=-1)
        eagerness = np.where(values == 0, 1 / _EAGER, 1.0)
        eagerness[:, np.isin(self.columns, self.totals)] = _EAGER
        while len(rows := np.flatnonzero(free.any(axis=1))):
            moved, are_forced = self._moved(values[rows], eagerness[rows] * free[rows])
            moved = np.where((values[rows] == 0) & ~are_forced, 0.0, moved)
            strays = np.abs(moved - moved.clip(*ranges[:, rows])) / self.spreads
            urgency = np.where(strays > _OF_SPREAD, _EAGER + strays, 1 / eagerness[rows])
            picks = np.where(free[rows], urgency, -1).argmax(axis=1)
            for k in np.unique(picks):
                own, ends = moved[picks == k, k], ranges[:, rows[picks == k], k]
                possible = (
                    domains[int(self.columns[k])].nearest(own, ends)
                    if is_drawn
                    else own.clip(*ends)
                )
                moved[picks == k, k] = np.where(
                    are_forced[picks == k, k], self._tidied(k, own, possible), possible
                )
            values[rows], free[rows, picks] = np.where(free[rows], moved, values[rows]), False
        gives_way = self._lead_outside(values, np.isnan(cells[:, self.columns]), reach)
        filled[:, self.columns] = np.where(gives_way[:, None], filled[:, self.columns], values)

    def _lead_outside(self, values: Floats, are_filled: Mask, reach: Floats) -> Mask:
        """The rows in which a filled value lies outside its reach by more than rounding."""
        excess = np.abs(values - values.clip(*reach[:, self.columns]))
        return np.asarray((are_filled & (excess > _OF_SPREAD * self.spreads)).any(axis=1))

    def _moved(self, values: Floats, eagerness: Floats) -> tuple[Floats, Mask]:
        """The nearest values that satisfy the identities, and which of them have no choice."""
        patterns, which = np.unique(eagerness, axis=0, return_inverse=True)
        scaled = self.coefficients * (patterns * self.spreads)[:, None]
        inverses = np.linalg.pinv(scaled, rcond=1e-10) * (patterns * self.spreads)[..., None]
        plain = self.coefficients * ((patterns > 0) * self.spreads)[:, None]
        leverages = np.einsum("pkr,prk->pk", np.linalg.pinv(plain, rcond=1e-10), plain)
        misses = self.constants - values @ self.coefficients.T
        moves = np.einsum("nkr,nr->nk", inverses[which.ravel()], misses)
        return values + moves, (leverages > 1 - 1e-12)[which.ravel()]

    def _tidied(self, k: int, values: Floats, possible: Floats) -> Floats:
        """Without the rounding error that would turn 3 into 2.9999999."""
        return np.where(np.abs(values - possible) < 1e-9 * self.spreads[k], possible, values)


def find_identities(cells: Floats, columns: Ints, precision: Floats) -> tuple[Identities, ...]:
    """``precision`` is that of these columns' z-scores, which tells where to look."""
    values = cells[:, columns]
    spreads = np.nanstd(values / (sizes := np.nanmax(np.abs(values), axis=0)), axis=0) * sizes
    found = list(_search(values, spreads, precision))
    if not found:
        return ()
    totals, rows = np.array([own[0] for own in found]), np.array([own[1] for own in found])
    involved = rows[:, :-1] != 0
    count, groups = scipy.sparse.csgraph.connected_components(involved @ involved.T)

    def gather(own: Mask) -> Identities:
        used = involved[own].any(axis=0)
        coefficients = rows[own, :-1][:, used]
        return Identities(
            columns[used], coefficients, rows[own, -1], spreads[used], columns[totals[own]]
        )

    return tuple(gather(groups == group) for group in range(count))


def _search(values: Floats, spreads: Floats, precision: Floats) -> Iterator[tuple[int, Floats]]:
    """Each total, with its identity's coefficients and constant. The widest columns go first."""
    seen, diagonal, is_free = ~np.isnan(values), np.diag(precision), spreads > 0
    for j in np.argsort(-spreads, kind="stable").tolist():
        if not is_free[j] or diagonal[j] * _MOST_UNEXPLAINED < 1:
            continue
        order = np.argsort(-np.abs(precision[j]) / np.sqrt(diagonal), kind="stable")
        order = np.r_[j, order[is_free[order] & (order != j)][:_MOST_TERMS]]
        whole = np.logical_and.accumulate(seen[:, order], axis=1)
        size = int(np.sum(whole.sum(axis=0) >= 2 * np.arange(len(order)) + _SPARE_ROWS))
        some = values[np.flatnonzero(whole[:, size - 1])[:_TRIED_ROWS, None], order[:size]]
        if size < 2 or (first := _exact_fit(some, spreads[order[:size]])) is None:
            continue
        columns = order[:size]
        used = columns[_needed_terms(some, spreads[columns], first[:-1])]
        every = values[np.flatnonzero(seen[:, used].all(axis=1))[:, None], used]
        if len(used) > 1 and (row := _exact_fit(every, spreads[used])) is not None:
            is_free[j], wide = False, np.zeros(len(spreads) + 1)
            wide[np.append(used, -1)] = row
            yield j, wide


def _needed_terms(values: Floats, spreads: Floats, coefficients: Floats) -> Mask:
    """The total, and the terms without which its exact fit would fail.

    A fit also spreads rounding errors over idle columns. Solved for one of those, the identity
    would magnify such an error into a wild value.
    """
    needed = np.ones(len(spreads), bool)
    for term in 1 + np.argsort(np.abs(coefficients * spreads)[1:], kind="stable"):
        needed[term] = False
        needed[term] = _exact_fit(values[:, needed], spreads[needed]) is None
    return needed


def _exact_fit(values: Floats, spreads: Floats) -> Floats | None:
    """The coefficients, 1 for the first column, and the constant; None unless they fit exactly."""
    Z = (values - values.mean(axis=0)) / spreads
    slopes = np.linalg.lstsq(Z[:, 1:], Z[:, 0], rcond=_OF_SIZE)[0] * spreads[0] / spreads[1:]
    for coefficients in np.append(1, -_neat(slopes)), np.append(1, -slopes):
        sums, size = values @ coefficients, (np.abs(values) @ np.abs(coefficients)).max()
        tolerance, middle = min(_OF_SIZE * size, _OF_SPREAD * spreads[0]), np.median(sums)
        for constant in 0.0, _neat([middle])[0], middle:
            if np.abs(sums - constant).max() <= tolerance:
                return np.append(coefficients, constant)
    return None


def _neat(numbers: Sequence[float] | Floats) -> Floats:
    return np.array([float(f"{own:.{_NEAT_DIGITS}g}") for own in numbers])
