"""From raw rows to checked examples: cells, working responses and weights."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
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
from uelm.model.recall import Offer
from uelm.options import Options
from uelm.targets import target_for
from uelm.targets.base import Target, TargetSample
from uelm.training.presets import recipe_for

Typos = list[tuple[int, int]]  # the row and the column of each, with -1 for the target


class Survey(NamedTuple):
    """What must be known of every row before a sample can stand for them."""

    n_rows: int
    targets: NDArray[Any]  # as the kind of target summarises them


class Examples(NamedTuple):
    indices: Ints  # in the whole table
    cells: Floats
    Y: Floats
    weights: Floats
    originals: Ints  # the index of the row that each may be a copy of; folds go by these

    def where(self, rows: NDArray[Any] | slice) -> "Examples":
        parts: list[NDArray[Any]] = [part[rows] for part in self]
        return Examples(*parts)

    def distinct(self) -> "Examples":
        """One row for each original, with the weight of all its copies."""
        firsts, weights = merge_copies(self.originals, self.weights)
        return self.where(firsts)._replace(weights=weights)

    def normalised(self) -> "Examples":
        return self._replace(weights=self.weights / self.weights.mean())


@dataclass(frozen=True)
class ExampleReader:
    schema: Schema
    target: Target
    fences: Floats  # (2, p): a training cell outside is an outlier
    copies: Copies | None = None
    offer: Offer | None = None  # in a log, whose rows come as fenced cells beside their past

    def read(self, batch: Batch, indices: Ints) -> tuple[Examples, Typos]:
        """A typo in an input becomes a hole, and a row with one in its target loses its weight."""
        cells = batch.X if self.offer else self.schema.read(batch.X, indices)
        weights = weights_of(batch)
        originals = indices
        if self.copies:
            originals = self.copies.originals(self._whole_rows(cells, batch.y), indices)
        bad_targets = self.target.outliers(batch.y)
        Y = np.where(bad_targets[:, None], 0.0, self.target.encode(batch.y))
        typos = [(int(row), -1) for row in indices[bad_targets & (weights > 0)]]
        if not self.offer and (bad := outside(cells, self.fences)).any():
            cells[bad] = np.nan
            typos += [(int(indices[i]), int(j)) for i, j in np.argwhere(bad) if weights[i]]
        return Examples(indices, cells, Y, weights * ~bad_targets, originals), typos

    def with_copies_among(self, cells: Floats, batch: Batch, indices: Ints) -> "ExampleReader":
        """A reader that knows which of these rows may be copies. ``cells`` are the batch's."""
        counts = weights_of(batch) > 0
        rows = self._whole_rows(cells, batch.y)[counts]
        return replace(self, copies=find_copies(self.schema, rows, indices[counts]))

    def _whole_rows(self, cells: Floats, y: NDArray[Any]) -> Floats:
        return np.hstack([cells, self.target.identity(y)])

    def warnings(self, typos: Typos, sample: Batch, examples: Examples) -> list[InputWarning]:
        rows = examples.where(examples.weights > 0)
        return [
            *self.schema.unused_warnings(),
            *outlier_warnings(self.schema, typos),
            *dominance_warnings(rows.Y, rows.indices),
            *(subject_warnings(self.schema, rows.cells) if sample.groups is None else ()),
        ]


def survey(rows: Rows, kind: type[Target]) -> Survey:
    def look(start: int, batch: Batch) -> Survey:
        refuse_bad_weights(weights_of(batch), start)
        return Survey(len(batch), kind.summarise(batch.y, start))

    def merge(a: Survey, b: Survey) -> Survey:
        both = np.concatenate([a.targets, b.targets])
        return Survey(a.n_rows + b.n_rows, kind.summarise(both, 0))

    return rows.reduce(look, merge)


def fit_reader(sample: Batch, indices: Ints, whole: Survey, options: Options) -> ExampleReader:
    schema = infer_schema(sample.X, options)
    cells, weights = schema.read(sample.X, indices), weights_of(sample)
    reader = fit_limits(schema, cells, sample.y, weights, whole.targets, options)
    if recipe_for(options).as_published:
        return reader
    return reader.with_copies_among(cells, sample, indices)


def fit_limits(
    schema: Schema,
    cells: Floats,
    y: NDArray[Any],
    weights: Floats,
    summary: NDArray[Any],
    options: Options,
) -> ExampleReader:
    """The target, and the fences. A far target and a far input in one row explain each other."""
    as_published = recipe_for(options).as_published  # which takes every value as it is
    keeps = as_published or options.keeps_outliers
    kind = target_for(options)
    limits = fit_fences(cells, schema.numbers & (not keeps))
    sample = TargetSample(
        y, weights, summary, None if keeps else y[:0], infers_bounds=not as_published
    )
    target = kind.fit(sample, options)
    # A row that is far out in most columns is a row of totals, or garbled.
    n_far = outside(cells, limits).sum(axis=1)
    explained = target.outliers(y) & (n_far > 0) & (n_far <= max(1, schema.numbers.sum() / 2))
    if explained.any():
        target = kind.fit(sample._replace(known_true=y[explained]), options)
    return ExampleReader(schema, target, widened(limits, cells[explained]))
