"""The fit: sample, read, fit the networks, calibrate."""

from collections.abc import Callable

import numpy as np

from uelm._typing import Ints
from uelm.encoding.outliers import input_warnings
from uelm.engine.rows import Batch, MemoryRows, Rows, weights_of
from uelm.messages import InputError, InputWarning, counted
from uelm.model.drift import fit_profile
from uelm.model.model import Ensemble, Model
from uelm.training.examples import ExampleReader, Settings, fit_reader, survey
from uelm.training.folds import MOST_HELD_ROWS
from uelm.training.members import Sample, fit_members
from uelm.uncertainty.calibration import HeldOutAnswers

_PROFILED_ROWS = 20_000  # enough for a column's range and shares


def fit_model(
    rows: Rows, settings: Settings, progress: Callable[[str], None] = lambda step: None
) -> tuple[Model, list[InputWarning]]:
    rng = np.random.default_rng(settings.seed)
    progress("Sampling rows")
    whole = survey(rows, settings.kind)
    indices, batch = _draw_sample(rows, whole.n_rows, settings, rng)
    reader = fit_reader(batch, indices, whole, settings)
    sample = Sample(whole.n_rows, batch, reader.read(batch, indices)[0])
    members, held, outliers = fit_members(rows, sample, reader, settings.recipe, rng, progress)
    if settings.splitter:
        progress("Calibrating on the given splits")
        splits = settings.splitter(batch)
        held = HeldOutAnswers.join(_try_split(sample, reader, settings, *own) for own in splits)
    target = reader.target.tuned(held)
    profiled = sample.examples.cells[:: len(batch) // _PROFILED_ROWS + 1]
    model = Model(
        schema=reader.schema,
        profile=fit_profile(profiled, whole.n_rows),
        ensemble=Ensemble(target, members),
        calibration=target.calibrate(held),
    )
    return model, input_warnings(reader.schema, outliers)


def _draw_sample(
    rows: Rows, n_rows: int, settings: Settings, rng: np.random.Generator
) -> tuple[Ints, Batch]:
    size = settings.recipe.n_structure_rows(n_rows) + MOST_HELD_ROWS
    # A user's splitter may index the rows itself, so in memory it gets them all.
    if size >= n_rows or (settings.splitter and isinstance(rows, MemoryRows)):
        indices = np.arange(n_rows)
    else:
        indices = np.sort(rng.choice(n_rows, size, replace=False))
    batch = rows.take(indices)
    if (n_weighted := int(np.count_nonzero(weights_of(batch)))) < 2:
        weighted = " with a weight that is not zero" * (n_rows > 1)
        got = counted(n_weighted, "sample")
        raise InputError(f"Fitting needs two rows or more{weighted}; got {got}")
    return indices, batch


def _try_split(
    sample: Sample, reader: ExampleReader, settings: Settings, train: Ints, test: Ints
) -> HeldOutAnswers:
    """Fit afresh on one side of a split, and predict the other."""
    if np.intersect1d(train, test).size or len(train) < 2 or not len(test):
        raise ValueError("Each split of cv needs two training rows, and test rows apart from them.")
    batch, rng = sample.batch[train], np.random.default_rng(settings.seed)
    own = Sample(len(train), batch, reader.read(batch, np.arange(len(train)))[0])
    members, _, _ = fit_members(MemoryRows(batch), own, reader, settings.recipe, rng)
    usable = test[sample.examples.weights[test] > 0]
    unseen = sample.examples.where(usable)
    ensemble = Ensemble(reader.target, members)
    return ensemble.try_on(unseen.cells, sample.batch.y[usable], unseen.weights)
