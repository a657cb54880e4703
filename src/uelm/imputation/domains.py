"""The values that are possible in a column, and the bounds that a user gives it.

Columns that wrap round are filled as a sine and a cosine, so that 359 and 1 average to 0.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import at_limits, is_censored, limit_texts, ranges_of
from uelm.columns.schema import Schema, position
from uelm.columns.table import Table
from uelm.columns.zones import DAY
from uelm.messages import InputError, quoted

_MOST_GRADES = 12  # months, or a rating scale
_ROWS_PER_GRADE = 5  # with fewer, the values seen say little about those that are possible
_CLOCK_STEPS = (DAY, 3600.0, 60.0, 1.0)
_TRACE = 1e-6  # of the least size seen: a value below a limit keeps its sign, and no more
_PILE_SHARE, FEWEST_ROWS = 0.05, 5  # on a pile; and off it too
OPEN = (-np.inf, np.inf)


@dataclass(frozen=True)
class Domain:
    low: float
    high: float
    step: float  # every value is a multiple of this; 0 if there is no such rule
    grades: Floats  # all possible values, rising, if they are few; otherwise empty
    floor: float = -np.inf  # these two keep the sign where low and high give way, as at a limit
    ceiling: float = np.inf
    has_pile: bool = False  # on its low or its high end

    @property
    def is_cut(self) -> bool:
        """Whether values thin out toward its ends, and do not gather on them."""
        return not (len(self.grades) or self.has_pile) and bool(
            np.isfinite([self.low, self.high]).any()
        )

    @property
    def is_whole(self) -> bool:
        """Whether every value is a whole number."""
        return not (self.grades % 1).any() if len(self.grades) else bool(self.step)

    def ranges(self, cells: Floats) -> Floats:
        """The least and the greatest value of each of these holes or censored cells."""
        ends = np.outer([self.low, self.high], np.ones(len(cells)))
        if (limited := is_censored(cells)).any():
            lows, highs = ranges_of(cells[limited])
            ends[0, limited] = np.where(self.floor <= highs, np.maximum(lows, self.floor), lows)
            ends[1, limited] = np.where(self.ceiling >= lows, highs.clip(max=self.ceiling), highs)
        return ends

    def clip(self, values: Floats) -> Floats:
        return np.clip(values, self.low, self.high)

    def nearest(self, values: Floats, ranges: Floats | None = None) -> Floats:
        """The closest possible values. In a range that holds none, a value is only clipped."""
        lows, highs = np.array([self.low, self.high]) if ranges is None else ranges
        clipped = np.clip(values, lows, highs)
        if len(grades := self.grades):
            first, last = np.searchsorted(grades, lows), np.searchsorted(grades, highs, "right") - 1
            places = np.searchsorted((grades[1:] + grades[:-1]) / 2, values).clip(first, last)
            return np.where(first <= last, grades[places], clipped)
        if not self.step:
            return np.asarray(clipped)
        first, last = np.ceil(lows / self.step), np.floor(highs / self.step)
        steps = np.round(values / self.step).clip(first, last)
        return np.where(first <= last, steps * self.step + 0.0, clipped)


def fit_domain(kind: str, cells: Floats, bounds: Any = OPEN) -> Domain:
    """``cells`` are a column's, with at least one that is no hole.

    Without bounds, a number keeps its sign, and may fall to half of the least size seen. A time
    stays within the day, and a date is free. `uelm.imputation.ensemble` says when a row may leave
    these patterns.

    >>> fit_domain("number", np.array([3.0, 8.0, 20.0])).nearest(np.array([-1.0, 4.4, 99.9]))
    array([  2.,   4., 100.])
    """
    values, has_limits = at_limits(cells), is_censored(cells).any()
    distinct = np.unique(values := values[~np.isnan(values)])
    least, most = float(distinct[0]), float(distinct[-1])
    low, high = least / 2 if least >= 0 else -np.inf, most / 2 if most <= 0 else np.inf
    has_low, has_high = np.isfinite(bounds)
    floor = float(bounds[0]) if has_low else low * _TRACE
    ceiling = float(bounds[1]) if has_high else high * _TRACE
    is_graded = len(distinct) <= min(_MOST_GRADES, len(values) // _ROWS_PER_GRADE)
    is_graded = not has_limits and (is_graded or distinct.tolist() == [0, 1])
    if is_graded or kind == "category" or least == most:
        return Domain(least, most, 0.0, distinct, floor, ceiling)
    if kind in ("date", "time"):
        step = next((step for step in _CLOCK_STEPS if not (distinct % step).any()), 0.0)
        low, high = OPEN if kind == "date" else (0.0, DAY - (step or 1.0))
        return Domain(low, high, step, np.empty(0))
    low, high = floor if has_low or has_limits else low, ceiling if has_high or has_limits else high
    step = 0.0 if (distinct % 1).any() else 1.0
    if step and not has_limits:  # below a limit of 1 lie fractions
        low, high = float(np.ceil(low)), float(np.floor(high))
    return Domain(
        low, high, step, np.empty(0), floor, ceiling, bool(len(piles(values, [low, high])))
    )


def piles(values: Floats, candidates: Iterable[float]) -> Floats:
    """Those of the candidates, rising, that many of the values equal exactly."""
    least = max(_PILE_SHARE * len(values), FEWEST_ROWS)
    return np.array([own for own in sorted(set(candidates)) if np.sum(values == own) >= least])


def given_bounds(schema: Schema, table: Table, given: Mapping[Any, Any] | None) -> Floats:
    """An estimator's argument, as an array of shape (2, columns)."""
    bounds = np.outer(OPEN, np.ones(len(schema.columns)))
    for key, pair in (given or {}).items():
        column = schema.columns[j := position(table, key, "bounds")]
        if not (column.takes_limits or column.kind == "empty"):
            kind = "wraps round" if column.period else f"is a {column.kind} column"
            raise InputError(f"needs numbers, and {quoted(column.name)} {kind}", option="bounds")
        bounds[:, j] = _ends(pair, column.name)
    return bounds


def _ends(pair: Any, name: str) -> Floats:
    with suppress(TypeError, ValueError):
        if (ends := np.array(pair, float)).shape == (2,):
            ends = np.where(np.isnan(ends), OPEN, ends)
            if ends[0] < ends[1]:
                return ends
    problem = f"needs a low end and a higher one for {quoted(name)}, or None for either"
    raise InputError(f"{problem}; got {pair!r}", option="bounds")


def refuse_excluded(schema: Schema, cells: Floats, bounds: Floats) -> None:
    for j in np.flatnonzero(np.isfinite(bounds).any(axis=0)):
        own, (low, high) = cells[:, j], bounds[:, j]
        least, greatest = np.where(np.isnan(own), ranges_of(own), own)
        if (excluded := (greatest < low) | (least > high)).any():
            cell = own[[row := int(excluded.argmax())]]
            shown = limit_texts(cell)[0] if np.isnan(cell[0]) else f"{cell[0]:.10g}"
            problem = f"{shown} is outside its bounds, {low:g} to {high:g}"
            remedy = "correct it, or widen {bounds}"
            raise InputError(problem, remedy, column=schema.columns[j].name, row=row)


@dataclass(frozen=True)
class Angles:
    columns: Ints
    periods: Floats
    domains: tuple[Domain, ...]

    def widen(self, schema: Schema) -> Schema:
        plain = tuple(replace(column, period=None) for column in schema.columns)
        return Schema(plain + tuple(plain[j] for j in self.columns))

    def unwrap(self, cells: Floats) -> Floats:
        """A sine takes each angle's place, and the cosines follow the other columns."""
        if not len(self.columns):
            return cells
        radians = 2 * np.pi * cells[:, self.columns] / self.periods
        wide = np.hstack([cells, np.cos(radians)])
        wide[:, self.columns] = np.sin(radians)
        return wide

    def wrap(self, wide: Floats, is_drawn: bool) -> Floats:
        """Angles run from 0 or, where training had negative ones, from minus half a period."""
        cells, cosines = np.hsplit(wide, [wide.shape[1] - len(self.columns)])
        for j, period, domain, cosine in zip(
            self.columns, self.periods, self.domains, cosines.T, strict=True
        ):
            start = -period / 2 if domain.low < 0 else 0.0
            angles = (
                np.arctan2(cells[:, j], cosine) * period / (2 * np.pi) - start
            ) % period + start
            cells[:, j] = domain.nearest(angles) if is_drawn else angles
        return cells


def find_angles(schema: Schema, cells: Floats) -> Angles:
    columns = [j for j, column in enumerate(schema.columns) if column.period and column.is_used]
    periods = np.array([schema.columns[j].period for j in columns], float)
    domains = (fit_domain("number", cells[:, j]) for j in columns)
    # Unlike a size, an angle may fall to zero however large those of training were.
    open_ended = tuple(replace(own, low=min(own.low, 0.0), high=np.inf) for own in domains)
    return Angles(np.array(columns, np.intp), periods, open_ended)
