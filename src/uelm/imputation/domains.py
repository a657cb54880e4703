"""The values that are possible in a column.

A `Domain` is what training showed of a column: its sign, its few grades, or that it holds whole
numbers. Every imputed value is brought into it, which does the job that predictive mean matching
does in mice. The bounds that a user gives are read and checked here too, and become a domain's
ends. Last, `Angles` has a column that wraps round filled as a sine and a cosine, so that 359 and 1
average to 0.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from uelm._shapes import Indices, Positive, Shape, Sizes
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema, position
from uelm.columns.table import Table
from uelm.columns.zones import DAY
from uelm.encoding.outliers import open_bounds
from uelm.messages import InputError, quoted

OPEN = (-np.inf, np.inf)  # the bounds of a column that has none
FEWEST_ROWS = 5  # on each side of a yes-or-no split, such as on a point mass and off it
_POINT_MASS_SHARE = 0.05  # of a column's values, at least
_MOST_GRADES = 12  # months, or a rating scale
_ROWS_PER_GRADE = 5  # with fewer, the values seen say little about those that are possible
_CLOCK_STEPS = (DAY, 3600.0, 60.0, 1.0)  # the resolutions of dates and times, in seconds
_TRACE = 1e-6  # of the least size seen: a value below a limit keeps its sign, and no more


@dataclass(frozen=True)
class Domain:
    """The values that a column's holes may be given."""

    low: float
    high: float
    step: float  # every value is a multiple of this; 0 if there is no such rule
    grades: Annotated[Floats, Shape("grades")]  # all possible values, rising, if few; else empty
    # Wider ends, which hold where low and high give way, as beyond a detection limit. Each is the
    # user's bound, or else only keeps the sign.
    floor: float = -np.inf
    ceiling: float = np.inf
    has_pile: bool = False  # whether there is a point mass on its low or its high end

    @property
    def ends(self) -> Floats:
        return np.array([self.low, self.high])

    @property
    def is_cut(self) -> bool:
        """Whether it has an end toward which values thin out, as a truncated distribution's do."""
        if len(self.grades) or self.has_pile:
            return False
        return bool(np.isfinite([self.low, self.high]).any())

    @property
    def is_whole(self) -> bool:
        """Whether every value is a whole number."""
        return not (self.grades % 1).any() if len(self.grades) else bool(self.step)

    def ranges(self, cells: Cells) -> Floats:
        """The least and the greatest value of each of n holes or censored cells, of shape (2, n).

        A hole lies between low and high. A censored cell lies between its limit and the floor or
        the ceiling, unless its limit rules that end out.
        """
        ends = np.outer(self.ends, np.ones(len(cells)))
        if cells.limits:
            censored = cells.censored
            lows, highs = cells[censored].ranges()
            ends[0, censored] = np.where(self.floor <= highs, np.maximum(lows, self.floor), lows)
            ends[1, censored] = np.where(self.ceiling >= lows, highs.clip(max=self.ceiling), highs)
        return ends

    def giving_way(self, cells: Floats) -> "Domain":
        """The domain less each of its patterns that these cells break."""
        values = cells[~np.isnan(cells)]
        if (self.nearest(values) == values).all():
            return self
        is_graded = len(self.grades) > 0
        return replace(
            self,
            low=-np.inf if is_graded or values.min() < self.low else self.low,
            high=np.inf if is_graded or values.max() > self.high else self.high,
            step=0.0 if self.step and (values % self.step).any() else self.step,
            grades=np.empty(0),
        )

    def clip(self, values: Floats) -> Floats:
        return np.clip(values, self.low, self.high)

    def nearest(self, values: Floats, ranges: Floats | None = None) -> Floats:
        """The closest possible values, within the cells' ``ranges`` if those are given.

        In a range that holds no possible value, a value is only clipped.
        """
        lows, highs = self.ends if ranges is None else ranges
        clipped = np.clip(values, lows, highs)
        grades = self.grades
        if len(grades):
            first = np.searchsorted(grades, lows)
            last = np.searchsorted(grades, highs, "right") - 1
            places = np.searchsorted((grades[1:] + grades[:-1]) / 2, values).clip(first, last)
            return np.where(first <= last, grades[places], clipped)
        if not self.step:
            return np.asarray(clipped)
        first = np.ceil(lows / self.step)
        last = np.floor(highs / self.step)
        steps = np.round(values / self.step).clip(first, last)
        return np.where(first <= last, steps * self.step + 0.0, clipped)  # adding 0 turns -0 into 0


def fit_domain(kind: str, cells: Cells, bounds: Any = OPEN) -> Domain:
    """The domain of a column of this kind, from its cells, of which at least one is no hole.

    Without bounds, a number keeps its sign, and may fall to half of the least size seen. A time
    stays within the day, and a date is free. `uelm.imputation.ensemble` says when a row may leave
    these patterns.

    >>> domain = fit_domain("number", Cells(np.array([3.0, 8.0, 20.0])))
    >>> domain.nearest(np.array([-1.0, 4.4, 99.9]))
    array([  2.,   4., 100.])
    """
    has_limits = cells.limits is not None
    values = cells.at_limits()
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    least = float(distinct[0])
    most = float(distinct[-1])
    low = least / 2 if least >= 0 else -np.inf
    high = most / 2 if most <= 0 else np.inf
    has_low, has_high = np.isfinite(bounds)
    floor = float(bounds[0]) if has_low else low * _TRACE
    ceiling = float(bounds[1]) if has_high else high * _TRACE

    has_few_values = len(distinct) <= min(_MOST_GRADES, len(values) // _ROWS_PER_GRADE)
    is_graded = not has_limits and (has_few_values or distinct.tolist() == [0, 1])
    if is_graded or kind == "category" or least == most:
        return Domain(least, most, step=0.0, grades=distinct, floor=floor, ceiling=ceiling)
    if kind in ("date", "time"):
        step = next((step for step in _CLOCK_STEPS if not (distinct % step).any()), 0.0)
        if kind == "date":
            return Domain(*OPEN, step=step, grades=np.empty(0))
        return Domain(0.0, DAY - (step or 1.0), step=step, grades=np.empty(0))

    if has_low or has_limits:
        low = floor
    if has_high or has_limits:
        high = ceiling
    step = 0.0 if (distinct % 1).any() else 1.0
    if step and not has_limits:  # below a limit of 1 lie fractions
        low = float(np.ceil(low))
        high = float(np.floor(high))
    has_point_mass = len(find_point_masses(values, [low, high])) > 0
    return Domain(
        low, high, step, grades=np.empty(0), floor=floor, ceiling=ceiling, has_pile=has_point_mass
    )


def find_point_masses(values: Floats, candidates: Iterable[float]) -> Floats:
    """Those of the candidates, rising, that many of the values equal exactly."""
    fewest = max(_POINT_MASS_SHARE * len(values), FEWEST_ROWS)
    points = sorted(set(candidates))
    return np.array([point for point in points if np.sum(values == point) >= fewest])


def given_bounds(schema: Schema, table: Table, given: Mapping[Any, Any] | None) -> Floats:
    """The argument ``bounds`` as an array of shape (2, columns), infinite at the open ends."""
    bounds = open_bounds(len(schema.columns))
    for key, pair in (given or {}).items():
        j = position(table, key, "bounds")
        column = schema.columns[j]
        if not (column.takes_limits or column.kind == "empty"):
            kind = "is cyclic" if column.period else f"is a {column.kind} column"
            raise InputError(f"needs numbers, and {quoted(column.name)} {kind}", option="bounds")
        bounds[:, j] = _checked_ends(pair, column.name)
    return bounds


def _checked_ends(pair: Any, name: str) -> Floats:
    """A user's (low, high) for the named column as two floats, with None made infinite."""
    with suppress(TypeError, ValueError):
        ends = np.array(pair, float)
        if ends.shape == (2,):
            ends = np.where(np.isnan(ends), OPEN, ends)
            if ends[0] < ends[1]:
                return ends
    problem = f"needs a low end and a higher one for {quoted(name)}, of which either may be open"
    raise InputError(f"{problem}; got {pair!r}", option="bounds")


def refuse_excluded(schema: Schema, cells: Cells, bounds: Floats) -> None:
    """Raise an error for the first cell whose value, or whose limit, lies outside its bounds."""
    for j in np.flatnonzero(np.isfinite(bounds).any(axis=0)):
        column = cells[:, j]
        values = column.values
        low, high = bounds[:, j]
        least, greatest = np.where(np.isnan(values), column.ranges(), values)
        excluded = (greatest < low) | (least > high)
        if excluded.any():
            row = int(excluded.argmax())
            value = values[row]
            shown = column[[row]].limit_texts()[0] if np.isnan(value) else f"{value:.10g}"
            problem = f"{shown} is outside its bounds, {low:g} to {high:g}"
            remedy = "correct it, or widen {bounds}"
            raise InputError(problem, remedy, column=schema.columns[j].name, row=row)


@dataclass(frozen=True)
class Angles:
    """The columns that wrap round, such as a wind direction.

    In the *wide* table that the imputer models, a sine takes each angle's place, and the cosines
    follow the other columns.
    """

    columns: Annotated[Ints, Indices("angles", into="given_columns")]
    periods: Annotated[Floats, Positive("angles")]
    domains: tuple[Domain, ...]  # of the angles themselves

    def widen(self, schema: Schema) -> Schema:
        """The wide table's schema, in which no column wraps round."""
        plain = tuple(replace(column, period=None) for column in schema.columns)
        return Schema(plain + tuple(plain[j] for j in self.columns))

    def unwrap(self, cells: Cells) -> Cells:
        """The wide table's cells. Without angles, those are the same cells and no copy."""
        if not len(self.columns):
            return cells
        radians = 2 * np.pi * cells.values[:, self.columns] / self.periods
        wide = cells.beside(np.cos(radians))
        wide.values[:, self.columns] = np.sin(radians)
        return wide

    def wrap(self, wide: Floats, *, is_drawn: bool) -> Floats:
        """Turn the wide table back into cells, overwriting it. A draw gets a possible value.

        Angles run from 0 or, where training had negative ones, from minus half a period.
        """
        cells, cosines = np.hsplit(wide, [wide.shape[1] - len(self.columns)])
        for j, period, domain, cosine in zip(
            self.columns, self.periods, self.domains, cosines.T, strict=True
        ):
            start = -period / 2 if domain.low < 0 else 0.0
            angles = np.arctan2(cells[:, j], cosine) * period / (2 * np.pi)
            angles = (angles - start) % period + start
            cells[:, j] = domain.nearest(angles) if is_drawn else angles
        return cells

    def dimensions(self) -> Sizes:
        return {"angles": len(self.domains)}


def find_angles(schema: Schema, cells: Cells) -> Angles:
    """The used columns to which the schema gives a period, with their domains."""
    columns = [j for j, column in enumerate(schema.columns) if column.period and column.is_used]
    periods = np.array([schema.columns[j].period for j in columns], float)
    domains = (fit_domain("number", cells[:, j]) for j in columns)
    # Unlike a size, an angle may fall to zero however large those of training were.
    open_ended = tuple(replace(domain, low=min(domain.low, 0.0), high=np.inf) for domain in domains)
    return Angles(np.array(columns, np.intp), periods, open_ended)
