"""Fit an ensemble's networks, each kept from one fold, and try each on that fold.

`fit_members` takes these steps:

1. It deals the folds, and chooses each network's structure on the sample without its fold.
2. One pass over every row sums what the readouts need, apart for the fold and for the other rows.
   On a large table, the smooth neurons that those sums show to be idle are dropped.
3. *Provisional* readouts, which leave the fold out, answer its rows. Those answers set the blend
   of the blocks.
4. Boosted trees, which leave the fold out too, are added for as long as its rows gain by them. The
   fold's answers, with the trees, are returned for calibration.
5. *Final* readouts take the fold in, and are the ones that the ensemble keeps.

A network's number is called its *turn*, and a row's *holder* is the turn that holds it out, or -1.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.table import labels
from uelm.encoding.flags import fit_patterns
from uelm.engine.rows import Batch, Rows
from uelm.engine.threads import ordered_map
from uelm.model.ensemble import Ensemble
from uelm.model.member import POINTS_FOR_VARIANCE, ByBlock, Member, Network
from uelm.network.block import Blend, Block, fit_blend
from uelm.network.readout import Gram, QRFactor
from uelm.targets.base import Target
from uelm.training.boosting import BoostedRows, with_trees
from uelm.training.examples import ExampleReader, Examples, Typos, Unlabelled
from uelm.training.folds import MOST_HELD_ROWS, deal_folds
from uelm.training.presets import Recipe
from uelm.training.pruning import pruned
from uelm.training.readouts import ReadoutPass, ReadoutSums, solve_readouts
from uelm.training.structure import adapted_network, paper_network
from uelm.uncertainty.calibration import HeldOutAnswers

_JUDGED_ROWS = 3000  # enough for the surprise that one row in a hundred passes
_MOST_POINTS = 32  # past which a variance hardly steadies
_POINTS_FOR_EACH_ROW = 12  # of the recipe's held-out rows; a table with fewer gives each more
_COMPARED_ROWS = 1000  # which tell how much the networks differ on average
# The trees learn from a share of a larger table, since one process holds their rows in memory.
_MOST_BOOSTED_ROWS = 250_000
_MOST_BOOSTED_CELLS = 5_000_000


class Sample(NamedTuple):
    """The rows that choose structure and calibrate."""

    n_rows: int  # of the whole table, that have a target
    batch: Batch
    examples: Examples
    unlabelled: Unlabelled | None = None

    def part(self, rows: Ints, reader: ExampleReader) -> tuple["Sample", ExampleReader]:
        """Make these rows a table of their own, numbered anew, and return it with its reader."""
        batch = replace(self.batch[rows], weights=self.examples.weights[rows])
        indices = np.arange(len(rows))
        if reader.copies:
            reader = reader.with_copies_among(self.examples.cells.values[rows], batch, indices)
        examples, _ = reader.read(batch, indices)
        return Sample(len(rows), batch, examples, self.unlabelled), reader


class Fitted(NamedTuple):
    """The networks of an ensemble, and what was found on the way to them."""

    target: Target  # with the noise that the readouts were fitted under
    members: tuple[Member, ...]
    held: HeldOutAnswers  # each network's, on its own fold
    surprises: Floats  # the greatest in each of some held-out rows
    typos: Typos


def fit_members(
    rows: Rows,
    sample: Sample,
    reader: ExampleReader,
    recipe: Recipe,
    rng: np.random.Generator,
    *,
    progress: Callable[[str], None] = lambda step: None,
) -> Fitted:
    """Choose the networks on the ``sample``, and fit their readouts to all the ``rows``."""
    usable = np.flatnonzero(sample.examples.weights > 0)
    examples = sample.examples.where(usable)
    distinct = examples.distinct()
    # Copies add weight but no information, so the model's size follows the distinct rows.
    n_with_copies = sample.n_rows
    n_rows = round(n_with_copies * len(distinct.Y) / len(sample.batch))
    sample = Sample(n_rows, sample.batch[usable], examples, sample.unlabelled)
    n_networks = recipe.n_networks(n_rows)

    groups = sample.batch.groups
    strata = distinct.Y @ np.arange(1, distinct.Y.shape[1] + 1)  # a number that parts the classes
    folds = deal_folds(
        distinct.originals, strata, groups, n_networks=n_networks, enough=recipe.held_rows, rng=rng
    )
    holders = folds.of(examples.originals, groups)
    held = _held_rows(holders)

    progress("Choosing mixtures and neurons")
    networks = _choose_networks(reader, sample, holders, recipe, rng.spawn(folds.count))

    progress("Learning from every row")
    record = Gram if recipe.alpha is None else QRFactor
    schedule = recipe.boosting(n_rows, is_monotone=reader.directions is not None)
    n_gathered = _most_boosted_rows(reader, networks) if schedule.most_weight else 0
    readout_pass = ReadoutPass(reader, networks, folds, record, n_gathered / n_with_copies)
    for _ in range(reader.target.n_newton_steps):  # only the last needs more than the sample
        starts, _ = solve_readouts(readout_pass.sums(examples, holders), 0, recipe)
        if reader.target.needs_noise:
            target = _with_noise(reader.target, networks, starts, examples, held)
            reader = replace(reader, target=target)
        readout_pass = replace(readout_pass, reader=reader, starts=starts)
    sums, typos, gathered = rows.reduce(readout_pass, ReadoutSums.merge)

    progress("Solving and calibrating")
    tolerance = recipe.pruning_tolerance(n_rows)
    if tolerance:
        networks, sums = pruned(networks, sums, tolerance)
    provisional, final = solve_readouts(sums, n_networks, recipe)
    holes = examples.cells.missing
    has_flags = any(network.hole_flags.groups.size for network in networks)
    patterns = fit_patterns(holes) if recipe.informative_holes and has_flags else None
    trained = [network.trained(holes, patterns) for network in networks]
    members = _blended(reader.target, trained, provisional, examples, held)
    if gathered:
        boosted_rows = _boosted_rows(gathered, sample, held)
        members = with_trees(
            members, networks, boosted_rows, target=reader.target, schedule=schedule, rng=rng
        )

    answers = _try_held_rows(reader, members, sample, held, recipe)
    answers = answers._replace(rows=usable[np.concatenate(list(held.values()))])
    # Networks past the ensemble's size were fitted only to hold rows out, and have no final ones.
    kept = tuple(replace(members[turn], readouts=readouts) for turn, readouts in enumerate(final))
    return Fitted(reader.target, kept, answers, _surprises(reader, members, examples, held), typos)


def _choose_networks(
    reader: ExampleReader,
    sample: Sample,
    holders: Ints,
    recipe: Recipe,
    rngs: list[np.random.Generator],
) -> list[Network]:
    """Choose a network's structure for each generator, on rows that the network does not hold."""

    def choose(turn: int) -> Network:
        rng = rngs[turn]
        if recipe.as_published:  # its EM never sees a target, so it can have held-out rows too
            n_neurons = recipe.n_neurons(sample.n_rows)
            rows = sample.examples.normalised()
            others = _unlabelled_beside(sample.examples, sample.unlabelled, rng)
            return paper_network(reader, rows, recipe, n_neurons, rng, unlabelled=others)
        allowed = sample.examples.where(holders != turn).distinct()
        chosen = rng.permutation(len(allowed.Y))[: recipe.n_structure_rows(sample.n_rows)]
        rows = allowed.where(chosen)
        others = _unlabelled_beside(rows, sample.unlabelled, rng)
        network = adapted_network(
            reader,
            rows.normalised(),
            recipe,
            n_rows=sample.n_rows,
            turn=turn,
            rng=rng,
            unlabelled=others,
        )
        if reader.target.needs_linear_model and "boxes" in network.blocks:
            scales = network.blocks["smooth"].linear_scales
            linear = Block.linear(scales, len(scales) - len(network.indicators.sources))
            return replace(network, blocks={**network.blocks, "linear": linear})
        return network

    return list(ordered_map(choose, range(len(rngs))))


def _unlabelled_beside(
    rows: Examples, unlabelled: Unlabelled | None, rng: np.random.Generator
) -> Unlabelled:
    """Shuffle any unlabelled rows, and scale their weights as `Examples.normalised` does."""
    if unlabelled is None:
        return Unlabelled.none(rows)
    shuffled = unlabelled.where(rng.permutation(len(unlabelled.weights)))
    return shuffled._replace(weights=shuffled.weights / rows.weights.mean())


def _held_rows(holders: Ints) -> dict[int, Ints]:
    """For each network that holds rows out, pick a bounded number of them, evenly spaced."""
    held: dict[int, Ints] = {}
    for turn in np.unique(holders[holders >= 0]).tolist():
        rows = np.flatnonzero(holders == turn)
        stride = (len(rows) - 1) // (2 * MOST_HELD_ROWS) + 1
        held[turn] = rows[::stride]
    return held


def _with_noise(
    target: Target,
    networks: list[Network],
    readouts: list[ByBlock],
    examples: Examples,
    held: dict[int, Ints],
) -> Target:
    """Let the target learn the size of its errors, from the blocks' mean on the held-out rows."""

    def run(turn: int) -> Floats:
        network = networks[turn]
        outputs = network.block_outputs(network.encode(examples.cells[held[turn]]), readouts[turn])
        return np.asarray(np.mean(list(outputs.values()), axis=0))

    rows = examples.where(np.concatenate(list(held.values())))
    return target.with_noise(rows.known, np.vstack(list(ordered_map(run, held))), rows.weights)


def _blended(
    target: Target,
    networks: list[Network],
    readouts: list[ByBlock],
    examples: Examples,
    held: dict[int, Ints],
) -> list[Member]:
    """Make members of the networks, with one blend of the blocks, fitted on the held-out rows."""

    def run(turn: int) -> tuple[Floats, Floats]:
        network = networks[turn]
        outputs = network.block_outputs(network.encode(examples.cells[held[turn]]), readouts[turn])
        return outputs["smooth"], outputs["boxes"]

    if "boxes" in networks[0].blocks:
        rows = examples.where(np.concatenate(list(held.values())))
        smooth, boxes = map(np.concatenate, zip(*ordered_map(run, held), strict=True))
        response, curvatures = target.respond(rows.Y, (smooth + boxes) / 2, rows.known)
        blend = fit_blend(smooth, boxes, response, rows.weights * curvatures)
    else:
        blend = Blend(0.5, np.ones(examples.Y.shape[1]))  # never applied, with one block
    return [Member(network, readouts[turn], blend) for turn, network in enumerate(networks)]


def _most_boosted_rows(reader: ExampleReader, networks: list[Network]) -> int:
    widths = [len(reader.schema.columns), *(each.dimensions()["inputs"] for each in networks)]
    return min(_MOST_BOOSTED_ROWS, _MOST_BOOSTED_CELLS // max(widths))


def _boosted_rows(
    gathered: list[tuple[Examples, Ints]], sample: Sample, held: dict[int, Ints]
) -> BoostedRows:
    """Join the rows that the pass gathered. Held rows err alike if of one group, or else copies."""
    pieces, holders = zip(*gathered, strict=True)
    all_held = np.concatenate(list(held.values()))
    names = sample.examples.originals[all_held]
    if sample.batch.groups is not None:
        names = np.array(labels(sample.batch.groups[all_held]), dtype=str)
    return BoostedRows(
        examples=Examples.concatenate(pieces),
        holders=np.concatenate(holders),
        held={turn: sample.examples.where(rows) for turn, rows in held.items()},
        clusters=np.unique(names, return_inverse=True)[1],
    )


def _try_held_rows(
    reader: ExampleReader,
    members: list[Member],
    sample: Sample,
    held: dict[int, Ints],
    recipe: Recipe,
) -> HeldOutAnswers:
    """Let each network answer its own fold.

    One network errs more than the ensemble will. So, on some rows, the variance between the
    networks that averaging removes is measured too.
    """
    n_networks = recipe.n_networks(sample.n_rows)
    n_held = sum(map(len, held.values()))
    affordable = _POINTS_FOR_EACH_ROW * recipe.held_rows // n_held // 2 * 2  # an even number
    affordable = max(affordable, POINTS_FOR_VARIANCE)
    # One network stands for the ensemble here, so it runs at as many points as they all would.
    n_points = min(POINTS_FOR_VARIANCE * n_networks, _MOST_POINTS, affordable)

    def run(turn: int) -> HeldOutAnswers:
        alone = Ensemble(reader.target, (members[turn],))
        rows = sample.examples.where(held[turn])
        answers = alone.try_on(rows.cells, sample.batch.y[held[turn]], rows.weights, n_points)
        # A log's later rows are harder than its held-out ones, by more than averaging gains.
        if n_networks == 1 or not reader.target.needs_variance or reader.offer:
            return answers
        compared = slice(None, None, n_held // (_COMPARED_ROWS + 1) + 1)
        cells = rows.cells[compared]
        outputs = [_network_part(member, cells) for member in members]
        averaged_away = np.full(answers.outputs.shape, np.nan)
        averaged_away[compared] = np.var(outputs, axis=0, ddof=1) * (1 - 1 / n_networks)
        return answers._replace(averaged_away=averaged_away)

    return HeldOutAnswers.join(ordered_map(run, held))


def _network_part(member: Member, cells: Cells) -> Floats:
    """Give a member's outputs without what its trees add.

    Trees learn their rows' noise. Those of the other members have seen a held-out row, and so would
    differ from its holder's far more than they will on a new row.
    """
    share = member.boost.network_share if member.boost else 1.0
    return share * replace(member, boost=None).outputs(member.network.encode(cells))


def _surprises(
    reader: ExampleReader, members: list[Member], examples: Examples, held: dict[int, Ints]
) -> Floats:
    """Find the greatest surprise of a cell in each of some held-out rows, to set the alarm by."""
    stride = sum(map(len, held.values())) // _JUDGED_ROWS + 1
    numbers = reader.schema.numbers

    def run(turn: int) -> Floats:
        alone = Ensemble(reader.target, (members[turn],))
        left_out = alone.leave_out(examples.cells.values[held[turn][::stride]], numbers)
        return np.asarray(np.fmax.reduce(left_out.surprises, axis=1))

    greatest: Floats = np.concatenate(list(ordered_map(run, held)))
    return greatest[~np.isnan(greatest)]
