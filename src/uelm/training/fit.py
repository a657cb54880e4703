"""The fit: sample, read, fit the networks, calibrate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats, Ints
from uelm.encoding.profile import fit_profile
from uelm.encoding.targets import Classes
from uelm.engine.rows import Batch, MemoryRows, Rows
from uelm.training.calibration import Trial, calibrate, join_trials, try_out, with_link
from uelm.training.examples import (
    Reader,
    fit_reader,
    fit_target,
    survey,
    warn_about_input,
    weights_of,
)
from uelm.training.folds import MOST_HELD_ROWS
from uelm.training.members import Sample, fit_ensemble
from uelm.training.model import Model
from uelm.training.recipe import Recipe

Splitter = Callable[[Batch], Iterable[tuple[Ints, Ints]]]


@dataclass(frozen=True)
class Plan:
    """A recipe, and what the caller knows about this particular table."""

    recipe: Recipe
    classify: bool
    seed: int
    categorical: Callable[[Batch], frozenset[int]]
    class_weights: Callable[[Classes], Floats | None]
    splitter: Splitter | None = None  # calibrate on its splits, not on the networks' own folds
    progress: Callable[[str], None] = lambda step: None


def fit_model(rows: Rows, plan: Plan) -> tuple[Model, Batch]:
    """Also returns the sample on which the structure was chosen."""
    rng, robust = np.random.default_rng(plan.seed), not plan.recipe.literal
    plan.progress("Sampling rows")
    whole = survey(rows, plan.classify)
    indices, batch = _draw_sample(rows, whole.n_rows, plan, rng)
    target = fit_target(batch, whole, plan.classify, robust)
    class_weights = plan.class_weights(target) if isinstance(target, Classes) else None
    reader = fit_reader(batch, indices, target, plan.categorical(batch), robust)
    sample = Sample(whole.n_rows, batch, reader.read(batch, indices)[0])
    ensemble, trial, wild = fit_ensemble(rows, sample, reader, plan.recipe, rng, plan.progress)
    warn_about_input(reader.schema, wild)
    if plan.splitter:
        plan.progress("Calibrating on the given splits")
        trial = join_trials([_try_split(sample, reader, plan, *s) for s in plan.splitter(batch)])
    ensemble = with_link(ensemble, trial, class_weights)
    profile = fit_profile(sample.examples.cells[:: len(batch) // 20_000 + 1], whole.n_rows)
    return Model(reader.schema, profile, ensemble, calibrate(ensemble, trial)), batch


def _draw_sample(
    rows: Rows, n_rows: int, plan: Plan, rng: np.random.Generator
) -> tuple[Ints, Batch]:
    size = plan.recipe.n_structure_rows(n_rows) + MOST_HELD_ROWS
    # A user's splitter may index the rows itself, so in memory it gets them all.
    if size >= n_rows or (plan.splitter and isinstance(rows, MemoryRows)):
        indices = np.arange(n_rows)
    else:
        indices = np.sort(rng.choice(n_rows, size, replace=False))
    batch = rows.take(indices)
    if (n_weighted := np.count_nonzero(weights_of(batch))) < 2:
        raise ValueError(
            f"Fitting needs two rows or more with a weight that is not zero; got {n_weighted} "
            "sample(s)."
            if n_rows > 1
            else "Fitting needs two rows or more; got 1 sample."
        )
    return indices, batch


def _try_split(sample: Sample, reader: Reader, plan: Plan, train: Ints, test: Ints) -> Trial:
    """Fit afresh on one side of a split, and predict the other."""
    if np.intersect1d(train, test).size or len(train) < 2 or not len(test):
        raise ValueError("Each split of cv needs two training rows, and test rows apart from them.")
    batch, rng = sample.batch[train], np.random.default_rng(plan.seed)
    own = Sample(len(train), batch, reader.read(batch, np.arange(len(train)))[0])
    ensemble, _, _ = fit_ensemble(MemoryRows(batch), own, reader, plan.recipe, rng)
    usable = test[sample.examples.weights[test] > 0]
    unseen = sample.examples.where(usable)
    return try_out(ensemble, unseen.cells, sample.batch.y[usable], unseen.weights)
