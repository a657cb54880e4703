"""The fit of independent rows: sample, read, fit the networks, calibrate."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from uelm._typing import Ints
from uelm.columns.schema import Schema
from uelm.columns.suspects import suspicions_of_cells
from uelm.columns.table import Table
from uelm.engine.rows import Batch, MemoryRows, Rows, weights_of
from uelm.messages import InputError, InputWarning, counted
from uelm.model.drift import fit_profile
from uelm.model.ensemble import Ensemble, column_importances
from uelm.model.health import fit_alarms
from uelm.model.model import Model
from uelm.options import Options
from uelm.targets import target_for
from uelm.training.examples import ExampleReader, Examples, Typos, fit_reader, survey
from uelm.training.folds import MOST_HELD_ROWS
from uelm.training.losses import best_target
from uelm.training.members import Sample, fit_members
from uelm.training.neutral_flags import with_neutral_flags
from uelm.training.presets import recipe_for
from uelm.uncertainty.calibration import HeldOutAnswers

_VETTED_ROWS = 20_000
_BAD_SPLIT = "Each split of cv needs two training rows, and test rows apart from them."

Split = tuple[Ints, Ints]  # the rows that train, and those that test
Progress = Callable[[str], None]


def fit_table(rows: Rows, options: Options, progress: Progress) -> tuple[Model, list[InputWarning]]:
    rng = np.random.default_rng(options.seed)
    progress("Sampling rows")
    whole = survey(rows, target_for(options))
    indices, batch = _draw_sample(rows, whole.n_rows, options, rng)
    reader = fit_reader(batch, indices, whole, options)
    sample = Sample(whole.n_rows, batch, reader.read(batch, indices)[0])
    if (target := best_target(sample, whole, reader, options)) is not reader.target:
        progress(f"Held-out rows favour the {target.loss} loss")
        reader = replace(reader, target=target)
        sample = sample._replace(examples=reader.read(batch, indices)[0])
    model, _, typos = fit_sample(rows, sample, reader, options, rng, progress)
    findings = reader.warnings(typos, batch, sample.examples)
    return model, findings + vetting_warnings(reader.schema, batch.X, options)


def fit_sample(
    rows: Rows,
    sample: Sample,
    reader: ExampleReader,
    options: Options,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Model, HeldOutAnswers, Typos]:
    """Also returns each network's answers on its own fold, and the typos that were found."""
    members, own, surprises, typos = fit_members(
        rows, sample, reader, recipe_for(options), rng, progress
    )
    held = own
    if options.splitter:
        progress("Calibrating on the given splits")
        splits = _usable_splits(options.splitter(sample.batch), sample.examples)
        held = HeldOutAnswers.join(_try_split(sample, reader, options, *own) for own in splits)
    target = reader.target.tuned(held)
    calibration, n_left_out = target.calibrate(held), sum(j < 0 for _, j in typos)
    learnt = sample.examples.where(sample.examples.weights > 0)
    ensemble = with_neutral_flags(Ensemble(target, members), learnt.cells, learnt.weights)
    model = Model(
        schema=reader.schema,
        profile=fit_profile(sample.examples.cells, sample.n_rows),
        ensemble=ensemble,
        calibration=replace(
            calibration, holdout=replace(calibration.holdout, n_left_out=n_left_out)
        ),
        alarms=fit_alarms(surprises),
        importances=column_importances(ensemble, learnt.cells, rng),
    )
    return model, own, typos


def vetting_warnings(schema: Schema, table: Table, options: Options) -> list[InputWarning]:
    if not options.checks_cells:
        return []
    return suspicions_of_cells(schema, schema.read(table[:: len(table) // _VETTED_ROWS + 1]))


def _draw_sample(
    rows: Rows, n_rows: int, options: Options, rng: np.random.Generator
) -> tuple[Ints, Batch]:
    size = recipe_for(options).n_structure_rows(n_rows) + MOST_HELD_ROWS
    # A user's splitter may index the rows itself, so in memory it gets them all.
    if size >= n_rows or (options.splitter and isinstance(rows, MemoryRows)):
        indices = np.arange(n_rows)
    else:
        indices = np.sort(rng.choice(n_rows, size, replace=False))
    batch = rows.take(indices)
    if (n_weighted := int(np.count_nonzero(weights_of(batch)))) < 2:
        weighted = " with a weight that is not zero" * (n_rows > 1)
        got = counted(n_weighted, "sample")
        raise InputError(f"Fitting needs two rows or more{weighted}; got {got}")
    return indices, batch


def _usable_splits(splits: Iterable[Split], examples: Examples) -> list[Split]:
    """A user's splits without rows of no weight, and with each copy on its original's side."""
    counts = examples.weights > 0
    usable: list[Split] = []
    for train, test in splits:
        if np.intersect1d(train, test).size:
            raise ValueError(_BAD_SPLIT)
        train, test = (
            np.flatnonzero(counts & np.isin(examples.originals, examples.indices[side]))
            for side in (train, test)
        )
        if len(np.unique(examples.originals[train])) > 1 and len(test):
            usable.append((train, test))
    if not usable:
        raise ValueError(_BAD_SPLIT)
    return usable


def _try_split(
    sample: Sample, reader: ExampleReader, options: Options, train: Ints, test: Ints
) -> HeldOutAnswers:
    """Fit afresh on one side of a split, and predict the other."""
    (own, reader), rng = sample.part(train, reader), np.random.default_rng(options.seed)
    members = fit_members(MemoryRows(own.batch), own, reader, recipe_for(options), rng).members
    unseen = sample.examples.where(test)
    ensemble = Ensemble(reader.target, members)
    return ensemble.try_on(unseen.cells, sample.batch.y[test], unseen.weights)
