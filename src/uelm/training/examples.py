"""From raw rows to checked examples: cells, working responses and weights.

`survey` passes over every row for what a sample cannot tell. `fit_reader` then learns from a sample
how rows are to be read: the columns' types, the target's scale, the fences beyond which a value is
a typo, and which rows are copies. Its `ExampleReader` turns any chunk of rows into `Examples`.

A row without a target is *unlabelled*. It teaches the columns' types, the fences, the encoders and
the mixtures, and is no part of a fold or a readout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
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
from uelm.messages import InputError, InputWarning, naming
from uelm.options import Options
from uelm.targets import target_for
from uelm.targets.base import Target, TargetSample, count_partly_labelled, has_label
from uelm.training.monotone import check_directions, given_directions
from uelm.training.offer import Offer
from uelm.training.presets import recipe_for

Typos = list[tuple[int, int]]  # the row and the column of each, with -1 for the target


class Survey(NamedTuple):
    """What must be known of every row before a sample can stand for them."""

    n_rows: int
    n_labelled: int
    targets: NDArray[Any]  # as the kind of target summarises them
    labelled_bits: list[NDArray[np.uint8]]  # for each chunk, packed
    n_partly_labelled: int  # rows that have some of several targets, and count as unlabelled

    def labelled(self) -> Mask:
        """A mask of the rows that have a target."""
        return np.unpackbits(np.concatenate(self.labelled_bits), count=self.n_rows).view(bool)


class Examples(NamedTuple):
    """Rows that are ready to be learnt from."""

    indices: Ints  # in the whole table
    cells: Cells  # (n, columns)
    Y: Floats  # (n, outputs): the working response
    weights: Floats
    originals: Ints  # the index of the row that each may be a copy of; folds go by these
    known: Cells  # the targets' values and limits

    def where(self, rows: NDArray[Any] | slice) -> "Examples":
        parts: list[Any] = [part[rows] for part in self]
        return Examples(*parts)

    @classmethod
    def concatenate(cls, pieces: Sequence["Examples"]) -> "Examples":
        parts: list[Any] = [
            Cells.concatenate(part) if isinstance(part[0], Cells) else np.concatenate(part)
            for part in zip(*pieces, strict=True)
        ]
        return cls(*parts)

    def distinct(self) -> "Examples":
        """Keep one row for each original, with the weight of all its copies."""
        firsts, weights = merge_copies(self.originals, self.weights)
        return self.where(firsts)._replace(weights=weights)

    def normalised(self) -> "Examples":
        """Scale the weights to a mean of one."""
        return self._replace(weights=self.weights / self.weights.mean())


class Unlabelled(NamedTuple):
    """Rows that have no target."""

    cells: Cells
    weights: Floats

    @classmethod
    def none(cls, like: Examples) -> "Unlabelled":
        return cls(like.cells[:0], np.empty(0))

    def where(self, rows: NDArray[Any] | slice) -> "Unlabelled":
        return Unlabelled(self.cells[rows], self.weights[rows])


@dataclass(frozen=True)
class ExampleReader:
    """Turns any chunk of the training rows into examples, in the same way in every process."""

    schema: Schema
    target: Target
    fences: Floats  # (2, columns): a training cell outside is a typo
    copies: Copies | None = None
    offer: Offer | None = None  # in a log, whose rows come as fenced cells with their past
    directions: Ints | None = None  # of a monotone effect: 1, -1 or 0 for each column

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
            cells, bad_cells = self._without_typos(cells, indices, weights)
            typos += bad_cells
        known = self.target.known(batch.y)
        return Examples(indices, cells, Y, weights * ~bad_targets, originals, known), typos

    def read_unlabelled(self, batch: Batch, indices: Ints) -> tuple[Unlabelled, Typos]:
        """Read rows that have no target, as `read` does those that have one."""
        weights = weights_of(batch)
        cells, typos = self._without_typos(self.schema.read(batch.X, indices), indices, weights)
        return Unlabelled(cells, weights).where(weights > 0), typos

    def _without_typos(self, cells: Cells, indices: Ints, weights: Floats) -> tuple[Cells, Typos]:
        """Hide the cells that lie outside the fences, and list those of rows with some weight."""
        is_bad = outside(cells.values, self.fences)
        if not is_bad.any():
            return cells, []
        typos = [(int(indices[i]), int(j)) for i, j in np.argwhere(is_bad) if weights[i]]
        return cells.hiding(is_bad), typos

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
        is_labelled = labelled_rows(batch.y, kind)
        rows = np.flatnonzero(is_labelled)
        targets = batch.y[rows]
        if len(rows):
            with naming("", lambda row: start + int(rows[row])):
                targets = kind.summarise(targets, 0)
        bits = [np.packbits(is_labelled)]
        return Survey(len(batch), len(rows), targets, bits, count_partly_labelled(batch.y))

    def merge(first: Survey, second: Survey) -> Survey:
        targets = first.targets if first.n_labelled else second.targets
        if first.n_labelled and second.n_labelled:
            targets = kind.summarise(np.concatenate([first.targets, second.targets]), 0)
        first.labelled_bits.extend(second.labelled_bits)
        return Survey(
            n_rows=first.n_rows + second.n_rows,
            n_labelled=first.n_labelled + second.n_labelled,
            targets=targets,
            labelled_bits=first.labelled_bits,
            n_partly_labelled=first.n_partly_labelled + second.n_partly_labelled,
        )

    whole = rows.reduce(survey_chunk, merge)
    if not whole.n_labelled:
        problem = "No row has every target" if whole.n_partly_labelled else "No row has a target"
        raise InputError(f"{problem}: y is NaN or missing, so there is nothing to learn from")
    return whole


def labelled_rows(y: NDArray[Any], kind: type[Target]) -> Mask:
    """Mark the rows with a target. A kind that needs one in every row refuses the others later."""
    return has_label(y) if kind.may_be_missing else np.ones(len(y), bool)


def fit_reader(sample: Batch, indices: Ints, whole: Survey, options: Options) -> ExampleReader:
    """Learn how to read a table from a sample, whose rows have these ``indices`` in it."""
    schema = infer_schema(sample.X, options)
    cells = schema.read(sample.X, indices).values
    rows = np.flatnonzero(labelled_rows(sample.y, target_for(options)))
    has_unlabelled = len(rows) < len(sample)
    labelled = sample[rows] if has_unlabelled else sample
    labelled_cells = cells[rows] if has_unlabelled else cells
    weights = weights_of(labelled)
    reader = fit_limits(
        schema, labelled_cells, labelled.y, weights, summary=whole.targets, options=options
    )
    directions = given_directions(sample.X, options)
    if directions is not None:
        check_directions(directions, schema, reader.target)
        reader = replace(reader, directions=directions)
    if recipe_for(options).as_published:
        return reader
    if has_unlabelled:  # whose values may keep a far one company
        reader = replace(reader, fences=widened(reader.fences, fit_fences(cells, schema.numbers)))
    return reader.with_copies_among(labelled_cells, labelled, indices[rows])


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
