"""A table made ready for comparing methods on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.encoding.schema import Schema
from uelm.encoding.targets import Classes, Quantities
from uelm.engine.rows import Batch, MemoryRows
from uelm.estimators.arguments import categorical_positions
from uelm.training.examples import fit_reader, fit_target, survey, warn_about_input, weights_of


@dataclass(frozen=True)
class Study:
    """Rows, and what is asked of them.

    ``schema`` and ``target`` describe all rows. They serve to score and to present results: a
    method gets its own training rows, and learns its encoding from those.
    """

    rows: Batch
    target_names: tuple[str, ...]
    target: Quantities | Classes
    schema: Schema
    categorical: frozenset[int]  # the columns that the user declared so
    seed: int

    @classmethod
    def of(
        cls,
        rows: Batch,
        target_names: tuple[str, ...],
        *,
        classify: bool,
        categorical: tuple[str, ...] = (),
        seed: int = 0,
    ) -> Self:
        """Raise and warn as a fit would, while messages can still count the whole table's rows."""
        whole, indices = survey(MemoryRows(rows), classify), np.arange(len(rows))
        if len(weighted := np.flatnonzero(weights_of(rows))) < 2:
            raise ValueError("Comparing methods needs two rows or more whose weight is not zero.")
        declared = categorical_positions(list(categorical) or None, rows.X)
        target = fit_target(rows, whole, classify, robust=True)
        reader = fit_reader(rows, indices, target, declared, robust=True)
        warn_about_input(reader.schema, reader.read(rows, indices)[1])
        if not any(column.is_used for column in reader.schema.columns):
            raise ValueError("No column is left to predict from: all are empty, ids or free text.")
        return cls(rows[weighted], target_names, target, reader.schema, declared, seed)

    @property
    def classify(self) -> bool:
        return isinstance(self.target, Classes)

    @property
    def classes(self) -> NDArray[Any]:
        return self.target.labels if isinstance(self.target, Classes) else np.empty(0)

    @cached_property
    def used_columns(self) -> Ints:
        return np.flatnonzero([column.is_used for column in self.schema.columns])

    @cached_property
    def holes(self) -> Mask:
        """Of shape (rows, used columns)."""
        return np.isnan(self.schema.read(self.rows.X))[:, self.used_columns]

    def over_all_classes(self, probabilities: Floats, known: NDArray[Any]) -> Floats:
        """Widen the probabilities of a model that was not trained on every class."""
        widened = np.zeros((len(probabilities), len(self.classes)))
        widened[:, np.searchsorted(self.classes, known)] = probabilities
        return widened

    def at_most(self, n_rows: int) -> Self:
        """A random sample of the rows, in their order."""
        chosen = np.random.default_rng(self.seed).permutation(len(self.rows))[:n_rows]
        return replace(self, rows=self.rows[np.sort(chosen)])
