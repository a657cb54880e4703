"""Which cells disagree with the rest of their row or, in a log, with the rows before it.

From suspect cells to a word about each sensor: stuck, swapped or drifted.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema
from uelm.dynamics.clock import Stamps
from uelm.messages import Cell, InputWarning, counted, quoted
from uelm.model.ensemble import Ensemble
from uelm.model.memory import Memory

_MOST_SUSPECTS = 3  # in a row; more are a new state of the plant, and no sensor's fault
_ROW_ALARMS, _STEP_ALARMS = 0.01, 0.003  # the shares of healthy rows that may raise one
_UNMEASURED_LIMIT = 8.0  # of a surprise: four standard deviations
_LEAST_STEP_LIMIT, _RAISE = 5.0, 1.25  # standard deviations; the factor by which that grows
_MOST_ROWS = 6000  # that set the limits of steps


class Health(NamedTuple):
    """What `check` finds. Each array has the shape of X.

    Attributes
    ----------
    suspect : array of bool
        The cells that disagree with the others.
    surprise : array of float
        A cell's negative log density, given the others; 0 where a cell is not judged.
    expected : array of float
        The value that the others suggest; NaN where a cell is not judged.
    warnings : list of str
        One for each column that seems stuck, drifted, swapped, absent or far off.
    """

    suspect: Mask
    surprise: Floats
    expected: Floats
    warnings: list[str]


@dataclass(frozen=True)
class Alarms:
    """What healthy rows seldom pass."""

    surprise: float = _UNMEASURED_LIMIT
    # For each channel of a log, the distance from the filter's belief, in standard deviations.
    steps: Floats = field(default_factory=lambda: np.empty(0))


def fit_alarms(worst: Floats) -> Alarms:
    """From the greatest surprise in each of some unseen rows."""
    rank = int((len(worst) + 1) * (1 - _ROW_ALARMS))
    return Alarms(
        float(np.sort(worst)[rank] if rank < len(worst) else worst.max(initial=_UNMEASURED_LIMIT))
    )


def fit_step_limits(memory: Memory, schema: Schema, cells: Floats, stamps: Stamps) -> Floats:
    """A rejected cell makes the next one look wrong too, so the limits are tried as they act."""
    cells, stamps = cells[-_MOST_ROWS:], stamps.where(slice(-_MOST_ROWS, None))
    blank, features = replace(memory, series={}), memory.dynamics.channels.features
    judged = [
        k for k, own in enumerate(features) if own.kind == "plain" and schema.numbers[own.source]
    ]
    limits = np.full(len(memory.dynamics.autoregression.noise), np.inf)
    scores = np.nan_to_num(np.abs(blank.judge(cells, stamps, limits).scores[:, judged]))
    usual = np.quantile(scores, 1 - _STEP_ALARMS / max(len(judged), 1), axis=0, method="higher")
    limits[judged] = np.maximum(usual, _LEAST_STEP_LIMIT)
    while (np.abs(blank.judge(cells, stamps, limits).scores) > limits).any(
        axis=1
    ).mean() > _STEP_ALARMS:
        limits *= _RAISE
    return limits


def judge_steps(memory: Memory, cells: Floats, stamps: Stamps, limits: Floats) -> Health:
    """Only the cells that the filter rejects."""
    found, channels = memory.judge(cells, stamps, limits), memory.dynamics.channels
    health = nothing_found(cells)
    rejected = (np.abs(found.scores) > limits)[:, : len(channels.features)]
    rows, own = np.nonzero(rejected & ~np.isnan(cells[:, channels.sources]))
    places, expected = (
        (rows, channels.sources[own]),
        channels.warp.undo_all(found.expected[:, : len(channels.features)]),
    )
    health.suspect[places], health.surprise[places] = True, found.scores[rows, own] ** 2 / 2
    health.expected[places] = expected[rows, own]
    return health


def nothing_found(cells: Floats) -> Health:
    return Health(
        np.zeros(cells.shape, bool), np.zeros(cells.shape), np.full(cells.shape, np.nan), []
    )


def judge_rows(
    ensemble: Ensemble, schema: Schema, cells: Floats, limit: float, health: Health
) -> None:
    """Add to ``health``. A wrong cell makes others look wrong, so the worst is set aside first."""
    rows = np.arange(len(cells))
    for _ in range(_MOST_SUSPECTS + 1):
        known = health.suspect[rows]
        means, surprises = ensemble.leave_out(np.where(known, np.nan, cells[rows]), schema.numbers)
        health.expected[rows] = np.where(known, health.expected[rows], means)
        health.surprise[rows] = np.where(known, health.surprise[rows], np.nan_to_num(surprises))
        surprises = np.nan_to_num(surprises, nan=-np.inf)
        worse = (surprises.max(axis=1) > limit) & (known.sum(axis=1) < _MOST_SUSPECTS)
        if not len(rows := rows[worse]):
            break
        health.suspect[rows, surprises[worse].argmax(axis=1)] = True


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
