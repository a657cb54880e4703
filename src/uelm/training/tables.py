"""The fit of independent rows.

`fit_table` draws a sample, learns from it how to read the rows, and chooses the loss. `fit_sample`,
which the fit of a log shares, then fits the networks, calibrates them and assembles the model.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from uelm._typing import Ints
from uelm.columns.schema import Schema
from uelm.columns.suspects import suspicions_of_cells
from uelm.columns.table import Table, labels
from uelm.encoding.encoder import N_FOLDS
from uelm.engine.rows import Batch, MemoryRows, Rows, weights_of
from uelm.messages import InputError, InputWarning, counted
from uelm.model.drift import fit_profile
from uelm.model.ensemble import Ensemble, column_importances
from uelm.model.health import fit_alarms
from uelm.model.model import Model
from uelm.options import Options
from uelm.targets import target_for
from uelm.targets.base import partial_label_warnings
from uelm.training.examples import (
    ExampleReader,
    Examples,
    Survey,
    Typos,
    fit_reader,
    labelled_rows,
    survey,
)
from uelm.training.folds import MOST_HELD_ROWS, among_labelled, encoding_folds
from uelm.training.losses import best_target
from uelm.training.members import Sample, fit_members
from uelm.training.neutral_flags import with_neutral_flags
from uelm.training.presets import recipe_for
from uelm.uncertainty.calibration import HeldOutAnswers
from uelm.uncertainty.inputs import Layout

_VETTED_ROWS = 20_000  # searched for suspect cells, at most
_BAD_SPLIT = "Each split of cv needs two training rows, and test rows apart from them."

Split = tuple[Ints, Ints]  # the rows that train, and those that test
Progress = Callable[[str], None]


def fit_table(rows: Rows, options: Options, progress: Progress) -> tuple[Model, list[InputWarning]]:
    """Fit a model to independent rows, and return it with the warnings about them."""
    rng = np.random.default_rng(options.seed)
    progress("Sampling rows")
    whole = survey(rows, target_for(options))
    indices, drawn = _draw_sample(rows, whole, options, rng)
    is_labelled = labelled_rows(drawn.y, target_for(options))
    batch = drawn if is_labelled.all() else drawn[np.flatnonzero(is_labelled)]
    _refuse_too_few(batch, whole)
    reader = fit_reader(drawn, indices, whole, options)
    examples, _ = reader.read(batch, indices[is_labelled])
    sample = Sample(whole.n_labelled, batch, examples)
    unlabelled_typos: Typos = []
    if not is_labelled.all():
        others = np.flatnonzero(~is_labelled)
        unlabelled, unlabelled_typos = reader.read_unlabelled(drawn[others], indices[others])
        sample = sample._replace(unlabelled=unlabelled)
        if options.splitter:
            splits = among_labelled(options.splitter(drawn), is_labelled)
            options = replace(options, splitter=lambda _: splits)

    target = best_target(sample, whole, reader, options)
    if target is not reader.target:
        progress(f"Held-out rows favour the {target.loss} loss")
        reader = replace(reader, target=target)
        examples, _ = reader.read(batch, examples.indices)
        sample = sample._replace(examples=examples)

    model, _, typos = fit_sample(rows, sample, reader, options, rng=rng, progress=progress)
    findings = [
        *_unlabelled_warnings(whole, options),
        *reader.warnings(typos + unlabelled_typos, batch, examples),
        *vetting_warnings(reader.schema, drawn.X, options),
    ]
    return model, findings


def fit_sample(
    rows: Rows,
    sample: Sample,
    reader: ExampleReader,
    options: Options,
    *,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Model, HeldOutAnswers, Typos]:
    """Fit and calibrate a model whose structure the sample chooses.

    Returns the model, each network's answers on its own fold, and the typos that were found.
    """
    fitted = fit_members(rows, sample, reader, recipe_for(options), rng, progress=progress)
    pieces = [fitted.held]
    if options.splitter:
        progress("Calibrating on the given splits")
        splits = _usable_splits(options.splitter(sample.batch), sample.examples)
        pieces = [_try_split(sample, reader, options, *split) for split in splits]
    held = HeldOutAnswers.join(pieces)
    folds = _independent_folds(sample)[held.rows]
    if len(pieces) > 1:  # the user's splits say which rows are independent
        folds = np.repeat(np.arange(len(pieces)) % N_FOLDS, [len(piece.y) for piece in pieces])
    target = fitted.target.tuned(held)
    calibration = target.calibrate(held._replace(folds=folds), _layout(reader, sample.examples))
    n_bad_targets = sum(column < 0 for _, column in fitted.typos)
    holdout = replace(calibration.holdout, n_left_out=n_bad_targets)

    learnt = sample.examples.where(sample.examples.weights > 0)
    ensemble = with_neutral_flags(Ensemble(target, fitted.members), learnt.cells, learnt.weights)
    model = Model(
        schema=reader.schema,
        profile=fit_profile(sample.examples.cells, sample.n_rows),
        ensemble=ensemble,
        calibration=replace(calibration, holdout=holdout),
        alarms=fit_alarms(fitted.surprises),
        importances=column_importances(ensemble, learnt.cells, rng),
    )
    return model, fitted.held, fitted.typos


def vetting_warnings(schema: Schema, table: Table, options: Options) -> list[InputWarning]:
    """Warn of suspect cells such as -999, unless a file's reader has done so already."""
    if not options.checks_cells:
        return []
    return suspicions_of_cells(schema, schema.read(table[:: len(table) // _VETTED_ROWS + 1]).values)


def _unlabelled_warnings(whole: Survey, options: Options) -> list[InputWarning]:
    """Count the rows without a target, unless the command has done so already."""
    found = partial_label_warnings(whole.n_partly_labelled)
    n_unlabelled = whole.n_rows - whole.n_labelled
    if n_unlabelled and options.checks_cells:
        rows = counted(n_unlabelled, "row")
        found.insert(0, InputWarning(f"{rows} without a target will teach only about the inputs"))
    return found


def _draw_sample(
    rows: Rows, whole: Survey, options: Options, rng: np.random.Generator
) -> tuple[Ints, Batch]:
    """Draw enough rows for one network's structure and fold. Return their indices, and them.

    Labelled rows come first, however rare they are. Unlabelled ones fill the sample up to the size
    that it would have if all rows had a target.
    """
    recipe = recipe_for(options)

    def draw(n_rows: int, size: int) -> Ints:
        # A user's splitter may index the rows itself, so in memory it gets them all.
        if size >= n_rows or (options.splitter and isinstance(rows, MemoryRows)):
            return np.arange(n_rows)
        return np.sort(rng.choice(n_rows, size, replace=False))

    indices = draw(whole.n_labelled, recipe.n_structure_rows(whole.n_labelled) + MOST_HELD_ROWS)
    if whole.n_labelled < whole.n_rows:
        is_labelled = whole.labelled()
        n_others = recipe.n_structure_rows(whole.n_rows) + MOST_HELD_ROWS - len(indices)
        others = np.flatnonzero(~is_labelled)[draw(whole.n_rows - whole.n_labelled, n_others)]
        indices = np.union1d(np.flatnonzero(is_labelled)[indices], others)
    return indices, rows.take(indices)


def _refuse_too_few(labelled: Batch, whole: Survey) -> None:
    n_weighted = int(np.count_nonzero(weights_of(labelled)))
    if n_weighted < 2:
        wanted = " with a weight that is not zero" if whole.n_labelled > 1 else ""
        if whole.n_labelled == 1 < whole.n_rows:
            wanted = " with a target"
        got = counted(n_weighted, "sample")
        raise InputError(f"Fitting needs two rows or more{wanted}; got {got}")


def _usable_splits(splits: Iterable[Split], examples: Examples) -> list[Split]:
    """Drop rows of no weight from a user's splits, and put each copy on its original's side."""
    has_weight = examples.weights > 0

    def usable_rows(side: Ints) -> Ints:
        return np.flatnonzero(has_weight & np.isin(examples.originals, examples.indices[side]))

    usable: list[Split] = []
    for given_train, given_test in splits:
        if np.intersect1d(given_train, given_test).size:
            raise ValueError(_BAD_SPLIT)
        train = usable_rows(given_train)
        test = usable_rows(given_test)
        if len(np.unique(examples.originals[train])) > 1 and len(test):
            usable.append((train, test))
    if not usable:
        raise ValueError(_BAD_SPLIT)
    return usable


def _try_split(
    sample: Sample, reader: ExampleReader, options: Options, train: Ints, test: Ints
) -> HeldOutAnswers:
    """Fit afresh on one side of a split, and predict the other."""
    part, reader = sample.part(train, reader)
    rng = np.random.default_rng(options.seed)
    fitted = fit_members(MemoryRows(part.batch), part, reader, recipe_for(options), rng)
    unseen = sample.examples.where(test)
    ensemble = Ensemble(fitted.target, fitted.members)
    return ensemble.try_on(unseen.cells, sample.batch.y[test], unseen.weights)._replace(rows=test)


def _independent_folds(sample: Sample) -> Ints:
    """Give each sampled row a fold, which it shares with its group or else with its copies."""
    if sample.batch.groups is None:
        return encoding_folds(sample.examples.originals)
    _, codes = np.unique(np.array(labels(sample.batch.groups), dtype=str), return_inverse=True)
    return codes % N_FOLDS


def _layout(reader: ExampleReader, examples: Examples) -> Layout:
    """Say which columns the spread may read. Not a log's dates, whose passing its labels follow."""
    columns = reader.schema.columns
    kinds = np.array([column.kind for column in columns])
    unbounded = (kinds == "number") | (kinds == "date") & (not reader.offer)
    values = examples.cells.at_limits()[examples.weights > 0]
    return Layout(
        labels=np.isin(kinds, ["category", "boolean"]),
        numbers=unbounded | (kinds == "time"),
        unbounded=unbounded & [not column.period for column in columns],
        ranges=np.array([np.fmin.reduce(values), np.fmax.reduce(values)]),
    )
