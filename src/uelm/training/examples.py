"""From raw rows to checked examples: cells, standardised targets and weights."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.encoding.fences import fences
from uelm.encoding.schema import Schema, infer_schema
from uelm.encoding.targets import (
    Classes,
    Quantities,
    distinct_labels,
    fit_classes,
    fit_quantities,
    quantities,
)
from uelm.engine.rows import Batch, Rows

_WILD_CELLS_NAMED = 5


class Survey(NamedTuple):
    """What must be known of every row before a sample can stand for them."""

    n_rows: int
    targets: NDArray[Any]  # the distinct labels, or each target's least and greatest value


class Examples(NamedTuple):
    indices: Ints  # in the whole table
    cells: Floats
    Y: Floats
    weights: Floats

    def where(self, rows: NDArray[Any] | slice) -> "Examples":
        return Examples(self.indices[rows], self.cells[rows], self.Y[rows], self.weights[rows])

    def normalised(self) -> "Examples":
        return self._replace(weights=self.weights / self.weights.mean())


@dataclass(frozen=True)
class Reader:
    schema: Schema
    target: Quantities | Classes
    fences: Floats  # (2, p): a training cell outside is wild

    def read(self, batch: Batch, indices: Ints) -> tuple[Examples, list[tuple[int, int]]]:
        """Wild cells become holes, and wild targets lose their weight.

        Also returns where they were, as (row, column) with -1 for the target.
        """
        cells = self.schema.read(batch.X, indices)
        Y, wild_targets = self.target.encode(batch.y)
        wild = (cells < self.fences[0]) | (cells > self.fences[1])
        places = [(int(row), -1) for row in indices[wild_targets]]
        if wild.any():
            cells[wild] = np.nan
            places += [(int(indices[i]), int(j)) for i, j in np.argwhere(wild)]
        return Examples(indices, cells, Y, weights_of(batch) * ~wild_targets), places


def weights_of(batch: Batch) -> Floats:
    return np.ones(len(batch)) if batch.weights is None else batch.weights


def survey(rows: Rows, classify: bool) -> Survey:
    def condense(y: NDArray[Any], start: int) -> NDArray[Any]:
        if classify:
            return distinct_labels(y, start)
        values = quantities(y, start)
        return np.array([values.min(axis=0), values.max(axis=0)])

    def look(start: int, batch: Batch) -> Survey:
        if (bad := ~(np.isfinite(weights := weights_of(batch)) & (weights >= 0))).any():
            raise ValueError(
                f"The sample weight of row {start + bad.argmax()} is {weights[bad][0]}; "
                "weights must be finite and not negative."
            )
        return Survey(len(batch), condense(batch.y, start))

    def merge(a: Survey, b: Survey) -> Survey:
        return Survey(a.n_rows + b.n_rows, condense(np.concatenate([a.targets, b.targets]), 0))

    return rows.reduce(look, merge)


def fit_reader(
    sample: Batch,
    indices: Ints,
    target: Quantities | Classes,
    categorical: frozenset[int],
    robust: bool,
) -> Reader:
    schema = infer_schema(sample.X, categorical)
    limits = np.outer([-np.inf, np.inf], np.ones(len(schema.columns)))
    if robust:
        for j, values in enumerate(schema.read(sample.X, indices).T):
            if schema.columns[j].kind == "number":
                limits[:, j] = fences(values)
    return Reader(schema, target, limits)


def fit_target(sample: Batch, whole: Survey, classify: bool, robust: bool) -> Quantities | Classes:
    if classify:
        return fit_classes(sample.y, weights_of(sample), whole.targets)
    return fit_quantities(sample.y, weights_of(sample), whole.targets, robust)


def warn_about_input(schema: Schema, wild: list[tuple[int, int]]) -> None:
    reasons = {
        "empty": "has no value in training, so its later values will have no effect",
        "text": "looks like an id or free text, and is left out; declare it categorical to keep it",
    }
    for column in schema.columns:
        if not column.is_used:
            warnings.warn(f"Column {column.name!r} {reasons[column.kind]}.", stacklevel=5)
    if wild:
        names = [repr(column.name) for column in schema.columns] + ["the target"]
        places = ", ".join(f"row {i} in {names[j]}" for i, j in sorted(wild)[:_WILD_CELLS_NAMED])
        more = len(wild) - _WILD_CELLS_NAMED
        warnings.warn(
            f"Values far from all others were taken for errors and ignored: {places}"
            f"{f' and {more} more' if more > 0 else ''} (rows count from 0).",
            stacklevel=5,
        )
