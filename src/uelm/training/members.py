"""Fit an ensemble's networks, each kept from one fold, and try each on that fold."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.encoding.targets import Classes
from uelm.engine.rows import Batch, Rows
from uelm.engine.threads import ordered_map
from uelm.network.blend import Blend, fit_blend
from uelm.network.block import Block
from uelm.network.readout import Gram, Triangle
from uelm.training.calibration import Trial, join_trials, try_out
from uelm.training.doubts import POINTS_FOR_VARIANCE
from uelm.training.examples import Examples, Reader
from uelm.training.folds import MOST_HELD_ROWS, deal_folds
from uelm.training.model import Ensemble
from uelm.training.network import Member, Network
from uelm.training.readouts import ReadoutPass, Tally, solve_block
from uelm.training.recipe import Recipe
from uelm.training.structure import adapted_network, paper_network

_MOST_POINTS = 32


class Sample(NamedTuple):
    """The rows that choose structure and calibrate."""

    n_rows: int  # of the whole table
    batch: Batch
    examples: Examples


def fit_ensemble(
    rows: Rows,
    sample: Sample,
    reader: Reader,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Callable[[str], None] = lambda step: None,
) -> tuple[Ensemble, Trial, list[tuple[int, int]]]:
    """Also returns the answers on held-out rows, and where the wild cells were."""
    usable = np.flatnonzero(sample.examples.weights > 0)
    sample = Sample(sample.n_rows, sample.batch[usable], sample.examples.where(usable))
    n_networks, (_, batch, examples) = recipe.n_networks(sample.n_rows), sample
    order = examples.Y @ np.arange(1, examples.Y.shape[1] + 1)
    folds = deal_folds(examples.indices, order, batch.groups, n_networks, rng)
    holders = folds.of(examples.indices, batch.groups)
    progress("Choosing mixtures and neurons")
    networks = _choose_networks(reader, sample, holders, recipe, rng.spawn(folds.count))
    progress("Learning from every row")
    record = Gram if recipe.alpha is None else Triangle
    tally = rows.reduce(ReadoutPass(reader, networks, folds, record), Tally.merge)
    progress("Solving and calibrating")
    solved = [solve_block(sums, n_networks, recipe) for sums in zip(*tally.sums, strict=True)]
    provisional, final = (zip(*readouts, strict=True) for readouts in zip(*solved, strict=True))
    held = _held_rows(holders)
    members = _blended(networks, list(provisional), examples, held)
    trial = _try_held_rows(reader, members, sample, held, n_networks)
    kept = (replace(member, readouts=own) for member, own in zip(members, final, strict=False))
    return Ensemble(reader.target, tuple(kept)), trial, tally.wild


def _choose_networks(
    reader: Reader, sample: Sample, holders: Ints, recipe: Recipe, rngs: list[np.random.Generator]
) -> list[Network]:
    def choose(turn: int) -> Network:
        rng = rngs[turn]
        if recipe.literal:  # the paper's EM never sees a target, so it can have held-out rows too
            rows, n_neurons = sample.examples.normalised(), recipe.n_neurons(sample.n_rows)
            return paper_network(reader.schema, rows, recipe, n_neurons, rng)
        allowed = rng.permutation(np.flatnonzero(holders != turn))
        rows = sample.examples.where(allowed[: recipe.n_structure_rows(sample.n_rows)]).normalised()
        network = adapted_network(reader.schema, rows, recipe, sample.n_rows, turn, rng)
        if isinstance(reader.target, Classes) and len(network.blocks) == 2:
            linear = Block.linear(network.blocks[0].linear_scales)
            return replace(network, blocks=(*network.blocks, linear))
        return network

    return list(ordered_map(choose, range(len(rngs))))


def _held_rows(holders: Ints) -> dict[int, Ints]:
    """For each network that holds rows out, a bounded number of them."""
    each = {int(turn): np.flatnonzero(holders == turn) for turn in np.unique(holders[holders >= 0])}
    return {turn: own[:: (len(own) - 1) // (2 * MOST_HELD_ROWS) + 1] for turn, own in each.items()}


def _blended(
    networks: list[Network],
    readouts: list[tuple[Floats, ...]],
    examples: Examples,
    held: dict[int, Ints],
) -> list[Member]:
    blend = Blend(0.5, np.ones(examples.Y.shape[1]))

    def run(turn: int) -> Floats:
        network = networks[turn]
        encoded = network.encode(examples.cells[held[turn]])
        return network.block_outputs(encoded, readouts[turn])[..., :2]

    if len(networks[0].blocks) > 1:
        rows = examples.where(np.concatenate(list(held.values())))
        blend = fit_blend(np.concatenate(list(ordered_map(run, held))), rows.Y, rows.weights)
    return [Member(network, own, blend) for network, own in zip(networks, readouts, strict=True)]


def _try_held_rows(
    reader: Reader, members: list[Member], sample: Sample, held: dict[int, Ints], n_networks: int
) -> Trial:
    # One network stands for the ensemble here, so it runs at as many points as they all would.
    n_points = min(POINTS_FOR_VARIANCE * n_networks, _MOST_POINTS)

    def run(turn: int) -> Trial:
        alone, rows = Ensemble(reader.target, (members[turn],)), sample.examples.where(held[turn])
        trial = try_out(alone, rows.cells, sample.batch.y[held[turn]], rows.weights, n_points)
        if n_networks == 1 or isinstance(reader.target, Classes):
            return trial
        each = [member.outputs(member.network.encode(rows.cells)) for member in members]
        return trial._replace(averaged_away=np.var(each, axis=0, ddof=1) * (1 - 1 / n_networks))

    return join_trials(list(ordered_map(run, held)))
