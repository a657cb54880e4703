"""From raw rows to checked examples: cells, working responses and weights."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema, infer_schema
from uelm.encoding.outliers import fit_fences, outside
from uelm.engine.rows import Batch, Rows, weights_of
from uelm.messages import Cell, InputError
from uelm.targets import target_for
from uelm.targets.base import Target, Task
from uelm.training.presets import Recipe, recipe_for

Splitter = Callable[[Batch], Iterable[tuple[Ints, Ints]]]


@dataclass(frozen=True)
class Settings:
    """What a caller asks of a fit."""

    task: Task
    arguments: Mapping[str, Any]  # an estimator's; all but the preset may be absent
    seed: int
    splitter: Splitter | None = None  # calibrate on its splits, not on the networks' own folds

    @property
    def recipe(self) -> Recipe:
        return recipe_for(self.arguments)

    @property
    def kind(self) -> type[Target]:
        return target_for(self.task, self.arguments)


class Survey(NamedTuple):
    """What must be known of every row before a sample can stand for them."""

    n_rows: int
    targets: NDArray[Any]  # as the kind of target summarises them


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
class ExampleReader:
    schema: Schema
    target: Target
    fences: Floats  # (2, p): a training cell outside is an outlier

    def read(self, batch: Batch, indices: Ints) -> tuple[Examples, list[tuple[int, int]]]:
        """Outlying cells become holes, and outlying targets lose their weight.

        Also returns where they were, as (row, column) with -1 for the target.
        """
        cells, bad_targets = self.schema.read(batch.X, indices), self.target.outliers(batch.y)
        Y = np.where(bad_targets[:, None], 0.0, self.target.encode(batch.y))
        places = [(int(row), -1) for row in indices[bad_targets]]
        if (bad := outside(cells, self.fences)).any():
            cells[bad] = np.nan
            places += [(int(indices[i]), int(j)) for i, j in np.argwhere(bad)]
        return Examples(indices, cells, Y, weights_of(batch) * ~bad_targets), places


def survey(rows: Rows, kind: type[Target]) -> Survey:
    def look(start: int, batch: Batch) -> Survey:
        refuse_bad_weights(weights_of(batch), start)
        return Survey(len(batch), kind.summarise(batch.y, start))

    def merge(a: Survey, b: Survey) -> Survey:
        both = np.concatenate([a.targets, b.targets])
        return Survey(a.n_rows + b.n_rows, kind.summarise(both, 0))

    return rows.reduce(look, merge)


def refuse_bad_weights(weights: Floats, start: int = 0) -> None:
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        problem, cells = f"The weight is {weights[bad][0]:g} in", [Cell(start + int(bad.argmax()))]
        raise InputError(problem, "weights must be finite and not negative", cells=cells)


def fit_reader(sample: Batch, indices: Ints, whole: Survey, settings: Settings) -> ExampleReader:
    as_published = settings.recipe.as_published
    arguments = {**settings.arguments, "as_published": as_published}
    target = settings.kind.fit(sample.y, weights_of(sample), whole.targets, arguments)
    schema = infer_schema(sample.X, arguments.get("categorical_features"))
    judged = schema.numbers & (not as_published)
    return ExampleReader(schema, target, fit_fences(schema.read(sample.X, indices), judged))
