"""From suspect cells to a word about each sensor: stuck, swapped or drifted."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.messages import Cell, InputWarning, counted, quoted
from uelm.model.health import Health

_FEWEST_ROWS, _LEAST_SHARE = 5, 0.02  # that a column must be suspect in, added up
BLANK_IT = "if a sensor has failed, blank its readings, as holes do less harm"
_MOSTLY = 0.5  # of a column's suspect cells, which one cause must explain
_ROWS_TRIED, _COLUMNS_TRIED = 40, 4  # for a swap, which costs a check for each other column


@dataclass(frozen=True)
class Faults:
    """What some rows show, for each column. Those of consecutive parts add up."""

    n_rows: int
    counts: Ints
    first_rows: Ints
    offsets: Floats  # the sum of the suspect values less the expected ones
    values: Counter[tuple[int, float]]  # a column and its commonest suspect value in a part
    swaps: Counter[tuple[int, int]]  # a column, and one whose value would fit in its place

    def __add__(self, later: Self) -> "Faults":
        return Faults(
            n_rows=self.n_rows + later.n_rows,
            counts=self.counts + later.counts,
            first_rows=np.where(self.counts, self.first_rows, self.n_rows + later.first_rows),
            offsets=self.offsets + later.offsets,
            values=self.values + later.values,
            swaps=self.swaps + later.swaps,
        )


def find_faults(cells: Floats, health: Health, are_healthy: Callable[[Floats], Mask]) -> Faults:
    counts, values, swaps = (
        health.suspect.sum(axis=0),
        Counter[tuple[int, float]](),
        Counter[tuple[int, int]](),
    )
    judged = np.flatnonzero(~np.isnan(health.expected).all(axis=0))
    often = [j for j in np.argsort(-counts).tolist() if counts[j] >= _FEWEST_ROWS]
    for rank, j in enumerate(often):
        rows = cells[health.suspect[:, j]]
        distinct, repeats = np.unique(rows[:, j], return_counts=True)
        values[j, float(distinct[repeats.argmax()])] = int(repeats.max())
        if rank < _COLUMNS_TRIED and _is_often(counts[j], len(cells)):
            rows = rows[:: len(rows) // _ROWS_TRIED + 1]
            rows = rows[~are_healthy(rows)]
            for k in judged[judged != j].tolist() if len(rows) else ():
                swapped = rows.copy()
                swapped[:, [j, k]] = rows[:, [k, j]]
                swaps[j, k] = round(
                    counts[j] * np.mean(are_healthy(swapped) & ~np.isnan(rows[:, k]))
                )
    offsets = np.where(health.suspect, cells - health.expected, 0).sum(axis=0)
    return Faults(len(cells), counts, health.suspect.argmax(axis=0), offsets, values, swaps)


def _is_often(count: int, n_rows: int) -> bool:
    return bool(count >= _FEWEST_ROWS + _LEAST_SHARE * n_rows)


def fault_warnings(
    faults: Faults, names: Sequence[str | None], said: Collection[int]
) -> Iterator[InputWarning]:
    """One for each column that is often suspect, unless it is ``said`` to be stuck already."""
    done = set(said)
    for j in np.argsort(-faults.counts, kind="stable").tolist():
        if j in done or not _is_often(count := int(faults.counts[j]), faults.n_rows):
            continue
        name, most = quoted(names[j] or ""), _MOSTLY * count
        values = [value for (own, value), n in faults.values.most_common() if own == j and n > most]
        partners = [k for (own, k), n in faults.swaps.most_common() if own == j and n > most]
        remedy = BLANK_IT
        if values:
            problem = f"{name} seems stuck on {values[0]:.6g}"
        elif partners:
            problem, remedy = (
                f"{name} and {quoted(names[partners[0]] or '')} seem swapped",
                "check their order",
            )
            done.add(partners[0])
        else:
            offset = faults.offsets[j] / count
            side = f"{abs(offset):.3g} {'more' if offset > 0 else 'less'} than expected"
            problem = f"{name} seems to have drifted: it reads {side}, on average,"
        where = f"in {counted(count, 'row')} of {faults.n_rows:,}, from"
        yield InputWarning(f"{problem} {where}", remedy, cells=[Cell(int(faults.first_rows[j]))])
