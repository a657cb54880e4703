"""From raw rows to checked examples: cells, working responses and weights.

`survey` passes over every row for what a sample cannot tell. `fit_reader` then learns from a sample
how rows are to be read: the columns' types, the target's scale, the fences beyond which a value is
a typo, and which rows are copies. Its `ExampleReader` turns any chunk of rows into `Examples`.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Schema, infer_schema
from uelm.columns.suspects import subject_warnings
from uelm.encoding.copies import Copies, find_copies, merge_copies
from uelm.encoding.outliers import (
    dominance_warnings,
    fit_fences,
    outlier_warnings,
    outside,
    widened,
)
from uelm.engine.rows import Batch, Rows, refuse_bad_weights, weights_of
from uelm.messages import InputWarning
from uelm.options import Options
from uelm.targets import target_for
from uelm.targets.base import Target, TargetSample
from uelm.training.offer import Offer
from uelm.training.presets import recipe_for

Typos = list[tuple[int, int]]  # the row and the column of each, with -1 for the target


class Survey(NamedTuple):
    """What must be known of every row before a sample can stand for them."""

    n_rows: int
    targets: NDArray[Any]  # as the kind of target summarises them


class Examples(NamedTuple):
    """Rows that are ready to be learnt from."""

    indices: Ints  # in the whole table
    cells: Cells  # (n, columns)
    Y: Floats  # (n, outputs): the working response
    weights: Floats
    originals: Ints  # the index of the row that each may be a copy of; folds go by these

    def where(self, rows: NDArray[Any] | slice) -> "Examples":
        parts: list[Any] = [part[rows] for part in self]
        return Examples(*parts)

    def distinct(self) -> "Examples":
        """Keep one row for each original, with the weight of all its copies."""
        firsts, weights = merge_copies(self.originals, self.weights)
        return self.where(firsts)._replace(weights=weights)

    def normalised(self) -> "Examples":
        """Scale the weights to a mean of one."""
        return self._replace(weights=self.weights / self.weights.mean())


@dataclass(frozen=True)
class ExampleReader:
    """Turns any chunk of the training rows into examples, in the same way in every process."""

    schema: Schema
    target: Target
    fences: Floats  # (2, columns): a training cell outside is a typo
    copies: Copies | None = None
    offer: Offer | None = None  # in a log, whose rows come as fenced cells with their past

    def read(self, batch: Batch, indices: Ints) -> tuple[Examples, Typos]:
        """Read a batch, whose rows have these ``indices`` in the whole table.

        A typo in an input becomes a hole, and a row with one in its target loses its weight.
        """
        cells: Cells = batch.X if self.offer else self.schema.read(batch.X, indices)
        weights = weights_of(batch)
        originals = indices
        if self.copies:
            originals = self.copies.originals(self._with_target(cells.values, batch.y), indices)

        bad_targets = self.target.outliers(batch.y)
        Y = np.where(bad_targets[:, None], 0.0, self.target.encode(batch.y))
        typos = [(int(row), -1) for row in indices[bad_targets & (weights > 0)]]
        if not self.offer:
            bad_cells = outside(cells.values, self.fences)
            if bad_cells.any():
                cells = cells.hiding(bad_cells)
                typos += [
                    (int(indices[i]), int(j)) for i, j in np.argwhere(bad_cells) if weights[i]
                ]
        return Examples(indices, cells, Y, weights * ~bad_targets, originals), typos

    def with_copies_among(self, cells: Floats, batch: Batch, indices: Ints) -> "ExampleReader":
        """Return a reader that knows which rows of the batch, with these cells, may be copies."""
        has_weight = weights_of(batch) > 0
        rows = self._with_target(cells, batch.y)[has_weight]
        return replace(self, copies=find_copies(self.schema, rows, indices[has_weight]))

    def _with_target(self, cells: Floats, y: NDArray[Any]) -> Floats:
        """Append the target to the cells, since a copy repeats that too."""
        return np.hstack([cells, self.target.identity(y)])

    def warnings(self, typos: Typos, sample: Batch, examples: Examples) -> list[InputWarning]:
        """Warn of unused columns, typos, dominant targets and columns that look like groups."""
        rows = examples.where(examples.weights > 0)
        found = [
            *self.schema.unused_warnings(),
            *outlier_warnings(self.schema, typos),
            *dominance_warnings(rows.Y, rows.indices),
        ]
        if sample.groups is None:
            found.extend(subject_warnings(self.schema, rows.cells.values))
        return found


def survey(rows: Rows, kind: type[Target]) -> Survey:
    """Count all rows, check their weights and targets, and summarise the targets, in one pass."""

    def survey_chunk(start: int, batch: Batch) -> Survey:
        refuse_bad_weights(weights_of(batch), start)
        return Survey(len(batch), kind.summarise(batch.y, start))

    def merge(first: Survey, second: Survey) -> Survey:
        targets = np.concatenate([first.targets, second.targets])
        return Survey(first.n_rows + second.n_rows, kind.summarise(targets, 0))

    return rows.reduce(survey_chunk, merge)


def fit_reader(sample: Batch, indices: Ints, whole: Survey, options: Options) -> ExampleReader:
    """Learn how to read a table from a sample, whose rows have these ``indices`` in it."""
    schema = infer_schema(sample.X, options)
    cells = schema.read(sample.X, indices).values
    reader = fit_limits(
        schema, cells, sample.y, weights_of(sample), summary=whole.targets, options=options
    )
    if recipe_for(options).as_published:
        return reader
    return reader.with_copies_among(cells, sample, indices)


def fit_limits(
    schema: Schema,
    cells: Floats,
    y: NDArray[Any],
    weights: Floats,
    *,
    summary: NDArray[Any],
    options: Options,
) -> ExampleReader:
    """Fit the target and the inputs' fences, and return a reader that knows of no copies.

    ``summary`` is that of the whole table's targets. A far target and a far input in one row
    explain each other, so that neither is taken for a typo.
    """
    as_published = recipe_for(options).as_published  # which takes every value as it is
    keeps_outliers = as_published or options.keeps_outliers
    kind = target_for(options)
    fences = fit_fences(cells, schema.numbers & (not keeps_outliers))
    known_true = None if keeps_outliers else y[:0]  # all targets, or none so far
    sample = TargetSample(y, weights, summary, known_true, infers_bounds=not as_published)
    target = kind.fit(sample, options)

    # A row that is far out in most columns is a row of totals, or garbled.
    n_far = outside(cells, fences).sum(axis=1)
    explained = target.outliers(y) & (n_far > 0) & (n_far <= max(1, schema.numbers.sum() / 2))
    if explained.any():
        target = kind.fit(sample._replace(known_true=y[explained]), options)
    return ExampleReader(schema, target, widened(fences, cells[explained]))
