"""The fit: sample, choose structure, pass over every row, solve, calibrate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.encoding.profile import fit_profile
from uelm.encoding.targets import Classes
from uelm.engine.rows import Batch, MemoryRows, Rows
from uelm.engine.threads import ordered_map
from uelm.network.readout import Gram, Triangle
from uelm.training.calibration import Trial, calibrate, join_trials, try_out, with_link
from uelm.training.doubts import POINTS_FOR_VARIANCE
from uelm.training.examples import (
    Examples,
    Reader,
    fit_reader,
    fit_target,
    survey,
    warn_about_input,
    weights_of,
)
from uelm.training.folds import MOST_HELD_ROWS, Folds, deal_folds
from uelm.training.model import Ensemble, Model
from uelm.training.network import Member, Network
from uelm.training.readouts import ReadoutPass, blend, solve_block
from uelm.training.recipe import Recipe
from uelm.training.structure import adapted_network, paper_network

Splitter = Callable[[Batch], Iterable[tuple[Ints, Ints]]]
_MOST_POINTS = 32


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


class _Sample(NamedTuple):
    n_rows: int  # of the whole table
    indices: Ints
    batch: Batch


def fit_model(rows: Rows, plan: Plan) -> tuple[Model, Batch]:
    """Also returns the sample on which the structure was chosen."""
    rng, robust = np.random.default_rng(plan.seed), not plan.recipe.literal
    plan.progress("Sampling rows")
    whole = survey(rows, plan.classify)
    sample = _draw_sample(rows, whole.n_rows, plan, rng)
    target = fit_target(sample.batch, whole, plan.classify, robust)
    reader = fit_reader(
        sample.batch, sample.indices, target, plan.categorical(sample.batch), robust
    )
    examples, _ = reader.read(sample.batch, sample.indices)
    ensemble, trial, wild = _fit_ensemble(rows, sample, examples, reader, plan, rng)
    warn_about_input(reader.schema, wild)
    class_weights = plan.class_weights(target) if isinstance(target, Classes) else None
    if plan.splitter:
        plan.progress("Calibrating on the given splits")
        trial = join_trials(
            [_try_split(sample, reader, plan, *s) for s in plan.splitter(sample.batch)]
        )
    ensemble = with_link(ensemble, trial, class_weights)
    profile = fit_profile(examples.cells[:: len(examples.cells) // 20_000 + 1], whole.n_rows)
    return Model(reader.schema, profile, ensemble, calibrate(ensemble, trial)), sample.batch


def _draw_sample(rows: Rows, n_rows: int, plan: Plan, rng: np.random.Generator) -> _Sample:
    size = plan.recipe.n_structure_rows(n_rows) + MOST_HELD_ROWS
    # A user's splitter may index the rows itself, so in memory it gets them all.
    if size >= n_rows or (plan.splitter and isinstance(rows, MemoryRows)):
        indices = np.arange(n_rows)
    else:
        indices = np.sort(rng.choice(n_rows, size, replace=False))
    sample = _Sample(n_rows, indices, rows.take(indices))
    if (n_weighted := np.count_nonzero(weights_of(sample.batch))) < 2:
        raise ValueError(
            f"Fitting needs two rows or more with a weight that is not zero; got {n_weighted} "
            "sample(s)."
            if n_rows > 1
            else "Fitting needs two rows or more; got 1 sample."
        )
    return sample


def _fit_ensemble(
    rows: Rows,
    sample: _Sample,
    examples: Examples,
    reader: Reader,
    plan: Plan,
    rng: np.random.Generator,
) -> tuple[Ensemble, Trial, list[tuple[int, int]]]:
    recipe, usable = plan.recipe, np.flatnonzero(examples.weights > 0)
    batch, examples = sample.batch[usable], examples.where(usable)
    order = examples.Y @ np.arange(1, examples.Y.shape[1] + 1)
    n_networks = recipe.n_networks(sample.n_rows)
    folds = deal_folds(examples.indices, order, batch.groups, n_networks, rng)
    holders = folds.of(examples.indices, batch.groups)
    plan.progress("Choosing mixtures and neurons")
    networks = _choose_networks(reader, examples, holders, folds, recipe, sample.n_rows, rng)
    plan.progress("Learning from every row")
    record = Gram if recipe.alpha is None else Triangle
    tally = rows.reduce(ReadoutPass(reader, networks, folds, record), lambda a, b: a.merge(b))
    plan.progress("Solving and calibrating")
    solved = [solve_block(sums, n_networks, recipe) for sums in zip(*tally.sums, strict=True)]
    provisional, final = (zip(*readouts, strict=True) for readouts in zip(*solved, strict=True))
    equal = np.full(len(solved), 1 / len(solved))
    members = [Member(n, own, equal) for n, own in zip(networks, provisional, strict=True)]
    shares = _blend_on_held_rows(members, examples, holders)
    members = [replace(member, shares=shares) for member in members]
    trial = _try_held_rows(reader, members, examples, batch.y, holders, n_networks)
    kept = (replace(member, readouts=own) for member, own in zip(members, final, strict=False))
    return Ensemble(reader.target, tuple(kept)), trial, tally.wild


def _choose_networks(
    reader: Reader,
    examples: Examples,
    holders: Ints,
    folds: Folds,
    recipe: Recipe,
    n_rows: int,
    rng: np.random.Generator,
) -> list[Network]:
    build = paper_network if recipe.literal else adapted_network

    def choose(job: tuple[int, np.random.Generator]) -> Network:
        turn, own_rng = job
        # The paper's EM never sees a target, so it can have the held-out rows too.
        allowed = np.flatnonzero((holders != turn) | recipe.literal)
        if not recipe.literal:
            allowed = own_rng.permutation(allowed)[: recipe.n_structure_rows(n_rows)]
        rows = examples.where(allowed)
        rows = rows._replace(weights=rows.weights / rows.weights.mean())
        return build(reader.schema, rows, recipe, recipe.n_neurons(n_rows), turn, own_rng)

    return list(ordered_map(choose, enumerate(rng.spawn(folds.count))))


def _held_rows(holders: Ints) -> list[tuple[int, Ints]]:
    """Each network that holds rows out, with a bounded number of them."""
    each = (
        (int(turn), np.flatnonzero(holders == turn)) for turn in np.unique(holders[holders >= 0])
    )
    return [(turn, rows[:: (len(rows) - 1) // (2 * MOST_HELD_ROWS) + 1]) for turn, rows in each]


def _blend_on_held_rows(members: list[Member], examples: Examples, holders: Ints) -> Floats:
    if len(members[0].shares) == 1:
        return members[0].shares

    def run(job: tuple[int, Ints]) -> Floats:
        member = members[job[0]]
        return member.block_outputs(member.network.encode(examples.cells[job[1]]))

    jobs = _held_rows(holders)
    held = examples.where(np.concatenate([rows for _, rows in jobs]))
    return blend(np.concatenate(list(ordered_map(run, jobs))), held.Y, held.weights)


def _try_held_rows(
    reader: Reader,
    members: list[Member],
    examples: Examples,
    y: NDArray[Any],
    holders: Ints,
    n_networks: int,
) -> Trial:
    # One network stands for the ensemble here, so it runs at as many points as they all would.
    n_points = min(POINTS_FOR_VARIANCE * n_networks, _MOST_POINTS)

    def run(job: tuple[int, Ints]) -> Trial:
        turn, rows = job
        alone = Ensemble(reader.target, (members[turn],))
        return try_out(alone, examples.cells[rows], y[rows], examples.weights[rows], n_points)

    return join_trials(list(ordered_map(run, _held_rows(holders))))


def _try_split(sample: _Sample, reader: Reader, plan: Plan, train: Ints, test: Ints) -> Trial:
    """Fit afresh on one side of a split, and predict the other."""
    if np.intersect1d(train, test).size or len(train) < 2 or not len(test):
        raise ValueError("Each split of cv needs two training rows, and test rows apart from them.")
    own = _Sample(len(train), np.arange(len(train)), sample.batch[train])
    quiet, rng = replace(plan, progress=lambda step: None), np.random.default_rng(plan.seed)
    examples, _ = reader.read(own.batch, own.indices)
    ensemble, _, _ = _fit_ensemble(MemoryRows(own.batch), own, examples, reader, quiet, rng)
    unseen, _ = reader.read(sample.batch[test], sample.indices[test])
    usable = unseen.weights > 0
    y = sample.batch.y[test][usable]
    return try_out(ensemble, unseen.cells[usable], y, unseen.weights[usable])
