"""Fit an ensemble's networks, each kept from one fold, and try each on that fold."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.censoring import is_missing
from uelm.encoding.flags import fit_patterns
from uelm.engine.rows import Batch, Rows
from uelm.engine.threads import ordered_map
from uelm.model.ensemble import Ensemble
from uelm.model.member import POINTS_FOR_VARIANCE, ByBlock, Member, Network
from uelm.network.block import Blend, Block, fit_blend
from uelm.network.readout import Gram, QRFactor
from uelm.targets.base import Target
from uelm.training.examples import ExampleReader, Examples, Typos
from uelm.training.folds import MOST_HELD_ROWS, deal_folds
from uelm.training.presets import Recipe
from uelm.training.readouts import ReadoutPass, ReadoutSums, solve_readouts
from uelm.training.structure import adapted_network, paper_network
from uelm.uncertainty.calibration import HeldOutAnswers

_JUDGED_ROWS = 3000  # enough for the surprise that one row in a hundred passes
_MOST_POINTS = 32  # past which a variance hardly steadies
_POINTS_FOR_EACH_ROW = 12  # of the recipe's held-out rows; a table with fewer gives each more
_COMPARED_ROWS = 1000  # which tell how much the networks differ on average


class Sample(NamedTuple):
    """The rows that choose structure and calibrate."""

    n_rows: int  # of the whole table
    batch: Batch
    examples: Examples

    def part(self, rows: Ints, reader: ExampleReader) -> tuple["Sample", ExampleReader]:
        """These rows as a table of their own, which is numbered anew, and a reader for it."""
        batch = replace(self.batch[rows], weights=self.examples.weights[rows])
        indices = np.arange(len(rows))
        if reader.copies:
            reader = reader.with_copies_among(self.examples.cells[rows], batch, indices)
        return Sample(len(rows), batch, reader.read(batch, indices)[0]), reader


class Fitted(NamedTuple):
    members: tuple[Member, ...]
    held: HeldOutAnswers
    surprises: Floats  # the greatest in each of some held-out rows
    typos: Typos


def fit_members(
    rows: Rows,
    sample: Sample,
    reader: ExampleReader,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Callable[[str], None] = lambda step: None,
) -> Fitted:
    usable = np.flatnonzero(sample.examples.weights > 0)
    batch, examples = sample.batch[usable], sample.examples.where(usable)
    distinct = examples.distinct()
    # Copies add weight but no information, so the model's size follows the distinct rows.
    n_rows = round(sample.n_rows * len(distinct.Y) / len(sample.batch))
    sample = Sample(n_rows, batch, examples)
    n_networks = recipe.n_networks(n_rows)
    order = distinct.Y @ np.arange(1, distinct.Y.shape[1] + 1)
    folds = deal_folds(distinct.originals, order, batch.groups, n_networks, recipe.held_rows, rng)
    holders = folds.of(examples.originals, batch.groups)
    progress("Choosing mixtures and neurons")
    networks = _choose_networks(reader, sample, holders, recipe, rng.spawn(folds.count))
    progress("Learning from every row")
    record = Gram if recipe.alpha is None else QRFactor
    summarise = ReadoutPass(reader, networks, folds, record)
    for _ in range(reader.target.n_newton_steps):  # only the last needs more than the sample
        starts, _ = solve_readouts(summarise.sums(examples, holders), 0, recipe)
        summarise = replace(summarise, starts=starts)
    sums, typos = rows.reduce(summarise, ReadoutSums.merge)
    progress("Solving and calibrating")
    provisional, final = solve_readouts(sums, n_networks, recipe)
    held = _held_rows(holders)
    holes = is_missing(examples.cells[:, : len(reader.schema.columns)])
    tell = recipe.informative_holes and any(own.hole_flags.groups.size for own in networks)
    patterns = fit_patterns(holes) if tell else None
    networks = [own.trained(holes, patterns) for own in networks]
    members = _blended(reader.target, networks, provisional, examples, held)
    kept = (replace(member, readouts=own) for member, own in zip(members, final, strict=False))
    answers = _try_held_rows(reader, members, sample, held, recipe)
    answers = answers._replace(rows=usable[np.concatenate(list(held.values()))])
    return Fitted(tuple(kept), answers, _surprises(reader, members, examples, held), typos)


def _choose_networks(
    reader: ExampleReader,
    sample: Sample,
    holders: Ints,
    recipe: Recipe,
    rngs: list[np.random.Generator],
) -> list[Network]:
    def choose(turn: int) -> Network:
        rng = rngs[turn]
        if recipe.as_published:  # its EM never sees a target, so it can have held-out rows too
            rows, n_neurons = sample.examples.normalised(), recipe.n_neurons(sample.n_rows)
            return paper_network(reader, rows, recipe, n_neurons, rng)
        allowed = sample.examples.where(holders != turn).distinct()
        chosen = rng.permutation(len(allowed.Y))[: recipe.n_structure_rows(sample.n_rows)]
        rows = allowed.where(chosen).normalised()
        network = adapted_network(reader, rows, recipe, sample.n_rows, turn, rng)
        if reader.target.needs_linear_model and "boxes" in network.blocks:
            scales = network.blocks["smooth"].linear_scales
            linear = Block.linear(scales, len(scales) - len(network.indicators.sources))
            return replace(network, blocks={**network.blocks, "linear": linear})
        return network

    return list(ordered_map(choose, range(len(rngs))))


def _held_rows(holders: Ints) -> dict[int, Ints]:
    """For each network that holds rows out, a bounded number of them."""
    each = {int(turn): np.flatnonzero(holders == turn) for turn in np.unique(holders[holders >= 0])}
    return {turn: own[:: (len(own) - 1) // (2 * MOST_HELD_ROWS) + 1] for turn, own in each.items()}


def _blended(
    target: Target,
    networks: list[Network],
    readouts: list[ByBlock],
    examples: Examples,
    held: dict[int, Ints],
) -> list[Member]:
    blend = Blend(0.5, np.ones(examples.Y.shape[1]))

    def run(turn: int) -> tuple[Floats, Floats]:
        network = networks[turn]
        outputs = network.block_outputs(network.encode(examples.cells[held[turn]]), readouts[turn])
        return outputs["smooth"], outputs["boxes"]

    if "boxes" in networks[0].blocks:
        rows = examples.where(np.concatenate(list(held.values())))
        smooth, boxes = map(np.concatenate, zip(*ordered_map(run, held), strict=True))
        Y, weights = target.respond(rows.Y, (smooth + boxes) / 2)
        blend = fit_blend(smooth, boxes, Y, rows.weights * weights)
    return [Member(network, own, blend) for network, own in zip(networks, readouts, strict=True)]


def _try_held_rows(
    reader: ExampleReader,
    members: list[Member],
    sample: Sample,
    held: dict[int, Ints],
    recipe: Recipe,
) -> HeldOutAnswers:
    n_networks, n_held = recipe.n_networks(sample.n_rows), sum(map(len, held.values()))
    affordable = max(
        _POINTS_FOR_EACH_ROW * recipe.held_rows // n_held // 2 * 2, POINTS_FOR_VARIANCE
    )
    # One network stands for the ensemble here, so it runs at as many points as they all would.
    n_points = min(POINTS_FOR_VARIANCE * n_networks, _MOST_POINTS, affordable)

    def run(turn: int) -> HeldOutAnswers:
        alone, rows = Ensemble(reader.target, (members[turn],)), sample.examples.where(held[turn])
        answers = alone.try_on(rows.cells, sample.batch.y[held[turn]], rows.weights, n_points)
        # A log's later rows are harder than its held-out ones, by more than averaging gains.
        if n_networks == 1 or not reader.target.needs_variance or reader.offer:
            return answers
        some = slice(None, None, n_held // (_COMPARED_ROWS + 1) + 1)
        each = [member.outputs(member.network.encode(rows.cells[some])) for member in members]
        away = np.full(answers.outputs.shape, np.nan)
        away[some] = np.var(each, axis=0, ddof=1) * (1 - 1 / n_networks)
        return answers._replace(averaged_away=away)

    return HeldOutAnswers.join(ordered_map(run, held))


def _surprises(
    reader: ExampleReader, members: list[Member], examples: Examples, held: dict[int, Ints]
) -> Floats:
    step, numbers = sum(map(len, held.values())) // _JUDGED_ROWS + 1, reader.schema.numbers

    def run(turn: int) -> Floats:
        alone = Ensemble(reader.target, (members[turn],))
        found = alone.leave_out(examples.cells[held[turn][::step], : len(numbers)], numbers)
        return np.asarray(np.fmax.reduce(found.surprises, axis=1))

    worst: Floats = np.concatenate(list(ordered_map(run, held)))
    return worst[~np.isnan(worst)]
