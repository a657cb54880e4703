"""The pass over every row that the readouts learn from, and their solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.encoding.encoder import N_FOLDS
from uelm.engine.rows import Batch
from uelm.engine.threads import ordered_map, row_slices
from uelm.model.member import BlockName, ByBlock, Network
from uelm.network.block import filled
from uelm.network.readout import Gram, QRFactor
from uelm.training.examples import ExampleReader, Examples, Typos
from uelm.training.folds import Folds, encoding_folds
from uelm.training.presets import Recipe

_PENALTIES = np.geomspace(2e-4, 200, 11)  # relative to the Gram matrix's diagonal
_FIRST_PENALTY = len(_PENALTIES) // 2
_NOISY_PENALTY = 8.0  # one this heavy is there for the noise, and an ensemble needs it whole
_LEAST_OF_PENALTY = 0.1  # that an ensemble keeps of what one network needed

Record = Any  # a Gram, a QRFactor, or None for no rows


class Sums(NamedTuple):
    """One block's records: of the rows that its network may learn from, and of those held out."""

    kept: Record
    held: Record


class ReadoutSums(NamedTuple):
    sums: list[dict[BlockName, Sums]]  # by network
    typos: Typos

    def merge(self, other: "ReadoutSums") -> "ReadoutSums":
        sums = [
            {name: Sums(*map(_add, own[name], others[name])) for name in own}
            for own, others in zip(self.sums, other.sums, strict=True)
        ]
        return ReadoutSums(sums, self.typos + other.typos)


def _add(a: Record, b: Record) -> Record:
    """It may reuse the first."""
    if a is None or b is None:
        return a or b
    a += b
    return a


@dataclass(frozen=True)
class ReadoutPass:
    """All that a worker needs to summarise a chunk."""

    reader: ExampleReader
    networks: Sequence[Network]
    folds: Folds
    record: type[Gram] | type[QRFactor]
    starts: Sequence[ByBlock] = ()  # each network's readouts, from which to take a Newton step

    def __call__(self, start: int, batch: Batch) -> ReadoutSums:
        rows, typos = self.reader.read(batch, np.arange(start, start + len(batch)))
        rows = rows if (counts := rows.weights > 0).all() else rows.where(counts)
        groups = None if batch.groups is None else batch.groups[counts]
        return ReadoutSums(self.sums(rows, self.folds.of(rows.originals, groups)), typos)

    def sums(self, rows: Examples, holders: Ints) -> list[dict[BlockName, Sums]]:
        def summarise(turn: int) -> dict[BlockName, Sums]:
            kept = self._records(turn, rows.where(holders != turn), seen=True)
            held = self._records(turn, rows.where(holders == turn), seen=False)
            return {name: Sums(kept[name], held[name]) for name in kept}

        return list(ordered_map(summarise, range(len(self.networks))))

    def _records(self, turn: int, rows: Examples, seen: bool) -> dict[BlockName, Record]:
        network, q = self.networks[turn], rows.Y.shape[1]
        records = dict.fromkeys(network.blocks)
        for piece in map(rows.where, row_slices(len(rows.Y), network.rows_at_once)):
            folds = encoding_folds(piece.originals) if seen else N_FOLDS
            inputs = network.inputs(network.encode(piece.cells, folds=folds))
            for name, block in network.blocks.items():
                design, Y, weights = block.design(inputs, q), piece.Y, piece.weights
                if self.starts:
                    shift = network.shift(inputs)
                    outputs = design[:, :-q] @ self.starts[turn][name].astype(design.dtype) + shift
                    response, curvatures = self.reader.target.respond(Y, outputs)
                    Y, weights = response - shift, weights * curvatures
                records[name] = _add(records[name], self.record.of(filled(design, Y, weights), q))
        return records


def solve_readouts(
    sums: Sequence[dict[BlockName, Sums]], n_networks: int, recipe: Recipe
) -> tuple[list[ByBlock], list[ByBlock]]:
    """Each network's readouts without its held-out rows, and those of the first few with them."""
    names = list(sums[0])
    solved = ordered_map(
        lambda name: _solve_block([own[name] for own in sums], n_networks, recipe), names
    )
    provisional, final = (
        [dict(zip(names, own, strict=True)) for own in zip(*stage, strict=True)]
        for stage in zip(*solved, strict=True)
    )
    return provisional, final


def _solve_block(
    sums: Sequence[Sums], n_networks: int, recipe: Recipe
) -> tuple[list[Floats], list[Floats]]:
    """``sums`` holds this block's records in every network; the networks share one penalty."""

    def solve(record: Record, penalty: float) -> Floats:
        if recipe.alpha is None:
            return np.asarray(record.solve(penalty * record.scale))
        return np.asarray(record.solve(recipe.alpha, intercept=not recipe.as_published))

    @cache
    def provisional(step: int) -> dict[int, Floats]:
        """Of the networks that hold rows out."""
        turns = [turn for turn, own in enumerate(sums) if own.held]
        solved = ordered_map(lambda turn: solve(sums[turn].kept, _PENALTIES[step]), turns)
        return dict(zip(turns, solved, strict=True))

    @cache
    def loss(step: int) -> float:
        errors = sum(sums[turn].held.squared_errors(own) for turn, own in provisional(step).items())
        return float(np.log(np.maximum(errors, 1e-12)).sum())

    step = _FIRST_PENALTY
    for direction in (-1, 1) if recipe.alpha is None else ():
        while 0 <= step + direction < len(_PENALTIES) and loss(step + direction) < loss(step):
            step += direction
    penalty, tried = _PENALTIES[step], provisional(step)
    if n_networks > 1:  # averaging removes the neurons' randomness, but not the targets' noise
        penalty *= np.clip(penalty / _NOISY_PENALTY, _LEAST_OF_PENALTY, 1)
    turns = [turn for turn in range(len(sums)) if turn < n_networks or turn not in tried]
    wholes = (
        sums[turn].kept + own if (own := sums[turn].held) else sums[turn].kept for turn in turns
    )
    final = dict(zip(turns, ordered_map(lambda whole: solve(whole, penalty), wholes), strict=True))
    return [(final | tried)[turn] for turn in range(len(sums))], [*final.values()][:n_networks]
