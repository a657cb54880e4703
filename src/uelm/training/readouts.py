"""Fit the readouts, the linear maps from each block's expected hidden outputs to the response.

`ReadoutPass` condenses a chunk of rows into *records* of least squares, which add up over the
chunks. Each block of each network has two: one of the rows that the network may learn from, and one
of its held-out fold. `solve_readouts` chooses each block's ridge penalty on the held-out records,
and then solves with both.

The same pass gathers a bounded share of the rows themselves, for the boosted trees.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.points import golden_fractions
from uelm.encoding.encoder import N_FOLDS
from uelm.engine.rows import Batch
from uelm.engine.threads import ordered_map, row_slices
from uelm.model.member import BlockName, ByBlock, Network
from uelm.network.block import filled
from uelm.network.readout import Gram, QRFactor
from uelm.training.examples import ExampleReader, Examples, Typos, labelled_rows
from uelm.training.folds import Folds, encoding_folds
from uelm.training.presets import Recipe

_PENALTIES = np.geomspace(2e-4, 200, 11)  # relative to the Gram matrix's diagonal
_FIRST_PENALTY = len(_PENALTIES) // 2  # where the search among them starts
_NOISY_PENALTY = 8.0  # one this heavy is there for the noise, and an ensemble needs it whole
_LEAST_OF_PENALTY = 0.1  # that an ensemble keeps of what one network needed

Record = Any  # a Gram, a QRFactor, or None for no rows


class Sums(NamedTuple):
    """One block's records: of the rows that its network may learn from, and of those held out."""

    kept: Record
    held: Record

    def whole(self) -> Record:
        """Return the record of all rows, and leave both parts as they are."""
        return self.kept + self.held if self.held else self.kept


class ReadoutSums(NamedTuple):
    """What a pass has gathered from some chunks."""

    sums: list[dict[BlockName, Sums]]  # by network
    typos: Typos
    gathered: list[tuple[Examples, Ints]]  # some rows of each chunk, and their holders

    def merge(self, other: "ReadoutSums") -> "ReadoutSums":
        sums = [
            {name: Sums(*map(_add, first[name], second[name])) for name in first}
            for first, second in zip(self.sums, other.sums, strict=True)
        ]
        return ReadoutSums(sums, self.typos + other.typos, self.gathered + other.gathered)


def _add(first: Record, second: Record) -> Record:
    """Add two records, of which either may be None. The sum may overwrite the first."""
    if first is None:
        return second
    if second is not None:
        first += second
    return first


@dataclass(frozen=True)
class ReadoutPass:
    """The work on one chunk of rows, with all that a worker needs to do it."""

    reader: ExampleReader
    networks: Sequence[Network]
    folds: Folds
    record: type[Gram] | type[QRFactor]
    gathered_share: float  # of the rows
    starts: Sequence[ByBlock] = ()  # each network's readouts, from which to take a Newton step

    def __call__(self, start: int, batch: Batch) -> ReadoutSums:
        labelled = np.flatnonzero(labelled_rows(batch.y, type(self.reader.target)))
        if not len(labelled):
            nothing = [dict.fromkeys(network.blocks, Sums(None, None)) for network in self.networks]
            return ReadoutSums(nothing, [], [])
        if len(labelled) < len(batch):
            batch = batch[labelled]
        rows, typos = self.reader.read(batch, start + labelled)
        has_weight = rows.weights > 0
        if not has_weight.all():
            rows = rows.where(has_weight)
        groups = None if batch.groups is None else batch.groups[has_weight]
        holders = self.folds.of(rows.originals, groups)
        is_gathered = golden_fractions(rows.originals) < self.gathered_share
        gathered = [(rows.where(is_gathered), holders[is_gathered])] if is_gathered.any() else []
        return ReadoutSums(self.sums(rows, holders), typos, gathered)

    def sums(self, rows: Examples, holders: Ints) -> list[dict[BlockName, Sums]]:
        """Summarise rows for every network. ``holders`` names the one that holds each row out."""

        def summarise(turn: int) -> dict[BlockName, Sums]:
            kept = self._records(turn, rows.where(holders != turn), cross_fit=True)
            held = self._records(turn, rows.where(holders == turn), cross_fit=False)
            return {name: Sums(kept[name], held[name]) for name in kept}

        return list(ordered_map(summarise, range(len(self.networks))))

    def _records(self, turn: int, rows: Examples, *, cross_fit: bool) -> dict[BlockName, Record]:
        """Make a record of these rows for each block of one network.

        Rows that the encoder may have seen must ``cross_fit`` their categories, or each would find
        its own target in its inputs. For a Newton step, the response and the weights are those of
        iteratively reweighted least squares at the block's starting outputs.
        """
        network = self.networks[turn]
        n_outputs = rows.Y.shape[1]
        records = dict.fromkeys(network.blocks)
        for piece in map(rows.where, row_slices(len(rows.Y), network.rows_at_once)):
            folds = encoding_folds(piece.originals) if cross_fit else N_FOLDS
            inputs = network.inputs(network.encode(piece.cells, folds=folds))
            for name, block in network.blocks.items():
                design = block.design(inputs, n_outputs)
                Y = piece.Y
                weights = piece.weights
                if self.starts:
                    shift = network.shift(inputs)
                    readout = self.starts[turn][name].astype(design.dtype)
                    outputs = design[:, :-n_outputs] @ readout + shift
                    response, curvatures = self.reader.target.respond(Y, outputs, piece.known)
                    Y = response - shift
                    weights = weights * curvatures
                record = self.record.of(filled(design, Y, weights), n_outputs)
                records[name] = _add(records[name], record)
        return records


def solve_readouts(
    sums: Sequence[dict[BlockName, Sums]], n_networks: int, recipe: Recipe
) -> tuple[list[ByBlock], list[ByBlock]]:
    """Return the provisional readouts of all networks, and the final ones of the first few.

    Provisional readouts leave the network's held-out rows out. Final ones take them in, and are
    solved for the ``n_networks`` that the ensemble keeps.
    """

    def solve_block(name: BlockName) -> tuple[list[Floats], list[Floats]]:
        return _solve_block([by_block[name] for by_block in sums], n_networks, recipe)

    def by_network(by_block: Sequence[list[Floats]]) -> list[ByBlock]:
        return [dict(zip(names, readouts, strict=True)) for readouts in zip(*by_block, strict=True)]

    names = list(sums[0])
    provisional, final = zip(*ordered_map(solve_block, names), strict=True)
    return by_network(provisional), by_network(final)


def _solve_block(
    sums: Sequence[Sums], n_networks: int, recipe: Recipe
) -> tuple[list[Floats], list[Floats]]:
    """Solve one block's provisional and final readouts, from its records in every network."""
    holding = [turn for turn, records in enumerate(sums) if records.held]

    def solve(record: Record) -> Floats:
        if recipe.alpha is None:
            return np.asarray(record.solve(penalty * record.scale))
        return np.asarray(record.solve(recipe.alpha, intercept=not recipe.as_published))

    if recipe.alpha is None:
        penalty, without_held_rows = best_penalty(sums)
        if n_networks > 1:  # averaging removes the neurons' randomness, but not the targets' noise
            penalty *= np.clip(penalty / _NOISY_PENALTY, _LEAST_OF_PENALTY, 1)
    else:
        without_held_rows = list(ordered_map(solve, (sums[turn].kept for turn in holding)))

    # A network that holds no rows out has one readout, which also serves as its provisional one.
    turns = [turn for turn in range(len(sums)) if turn < n_networks or turn not in holding]
    wholes = (sums[turn].whole() for turn in turns)
    final = dict(zip(turns, ordered_map(solve, wholes), strict=True))
    provisional = final | dict(zip(holding, without_held_rows, strict=True))
    return [provisional[turn] for turn in range(len(sums))], list(final.values())[:n_networks]


def best_penalty(sums: Sequence[Sums]) -> tuple[float, list[Floats]]:
    """Choose the ridge penalty that the networks share for one block, relative to `Gram.scale`.

    The search walks along `_PENALTIES` for as long as the product of the targets' held-out squared
    errors falls. Also returns the readouts under that penalty, of the networks that hold rows out.
    """
    holding = [records for records in sums if records.held]

    @cache
    def readouts(place: int) -> list[Floats]:
        kept = (records.kept for records in holding)
        return list(ordered_map(lambda gram: gram.solve(_PENALTIES[place] * gram.scale), kept))

    @cache
    def loss(place: int) -> float:
        pairs = zip(holding, readouts(place), strict=True)
        errors = sum(records.held.squared_errors(readout) for records, readout in pairs)
        return float(np.log(np.maximum(errors, 1e-12)).sum())

    place = _FIRST_PENALTY
    for step in (-1, 1):
        while 0 <= place + step < len(_PENALTIES) and loss(place + step) < loss(place):
            place += step
    return _PENALTIES[place], readouts(place)
