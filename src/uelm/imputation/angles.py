"""Columns that wrap round are filled as a sine and a cosine, so that 359 and 1 average to 0."""

from dataclasses import dataclass, replace

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema
from uelm.imputation.domains import Domain, fit_domain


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
