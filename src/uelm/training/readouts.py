"""The pass over every row that the readouts learn from, and their solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from uelm._typing import Floats
from uelm.encoding.encoder import N_FOLDS
from uelm.engine.rows import Batch
from uelm.engine.threads import ordered_map, row_slices
from uelm.network.readout import Gram, Triangle
from uelm.training.examples import Examples, Reader
from uelm.training.folds import Folds, encoding_folds
from uelm.training.network import Network
from uelm.training.recipe import Recipe

_PENALTIES = np.geomspace(2e-4, 200, 11)  # relative to the Gram matrix's diagonal
_FIRST_PENALTY = 5
_NOISY_PENALTY = 8.0  # one this heavy is there for the noise, and an ensemble needs it whole
_LEAST_OF_PENALTY = 0.1

Record = Any  # a Gram, a Triangle, or None for no rows


class Sums(NamedTuple):
    """One block's records: of the rows that its network may learn from, and of those held out."""

    kept: Record
    held: Record


class Tally(NamedTuple):
    sums: list[list[Sums]]  # by network, then by block
    wild: list[tuple[int, int]]

    def merge(self, other: "Tally") -> "Tally":
        sums = [
            [Sums(*map(_add, a, b)) for a, b in zip(own, others, strict=True)]
            for own, others in zip(self.sums, other.sums, strict=True)
        ]
        return Tally(sums, self.wild + other.wild)


def _add(a: Record, b: Record) -> Record:
    return b if a is None else a if b is None else a + b


@dataclass(frozen=True)
class ReadoutPass:
    """All that a worker needs to summarise a chunk."""

    reader: Reader
    networks: Sequence[Network]
    folds: Folds
    record: type[Gram] | type[Triangle]

    def __call__(self, start: int, batch: Batch) -> Tally:
        rows, wild = self.reader.read(batch, np.arange(start, start + len(batch)))
        holders = self.folds.of(rows.indices, batch.groups)

        def summarise(turn: int) -> list[Sums]:
            kept = self._records(self.networks[turn], rows.where(holders != turn), seen=True)
            held = self._records(self.networks[turn], rows.where(holders == turn), seen=False)
            return list(map(Sums, kept, held))

        return Tally(list(ordered_map(summarise, range(len(self.networks)))), wild)

    def _records(self, network: Network, rows: Examples, seen: bool) -> list[Record]:
        records: list[Record] = [None] * len(network.blocks)
        for piece in map(rows.where, row_slices(len(rows.Y), network.rows_at_once)):
            folds = encoding_folds(piece.indices) if seen else N_FOLDS
            inputs = network.inputs(network.encode(piece.cells, folds=folds))
            weights = piece.weights * network.reliability(inputs)
            for b, block in enumerate(network.blocks):
                design = block.design(inputs, piece.Y, weights)
                records[b] = _add(records[b], self.record.of(design, piece.Y.shape[1]))
        return records


class Readouts(NamedTuple):
    """One block's coefficients in each network."""

    provisional: list[Floats]  # without the held-out rows
    final: list[Floats]


def solve_block(sums: Sequence[Sums], n_networks: int, recipe: Recipe) -> Readouts:
    """``sums`` holds this block's records in every network; the networks share one penalty."""
    wholes = ordered_map(lambda own: _add(*own), sums[:n_networks])
    if recipe.alpha is not None:
        both = [own.kept for own in sums] + list(wholes)
        solved = list(
            ordered_map(lambda r: r.solve(recipe.alpha, intercept=not recipe.literal), both)
        )
        return Readouts(solved[: len(sums)], solved[len(sums) :])

    @cache
    def provisional(step: int) -> list[Floats]:
        return list(ordered_map(lambda s: s.kept.solve(_PENALTIES[step] * s.kept.scale), sums))

    @cache
    def loss(step: int) -> float:
        pairs = zip(sums, provisional(step), strict=True)
        errors = sum(own.held.squared_errors(readout) for own, readout in pairs if own.held)
        return float(np.log(np.maximum(errors, 1e-12)).sum())

    step = _FIRST_PENALTY
    for direction in (-1, 1):
        while 0 <= step + direction < len(_PENALTIES) and loss(step + direction) < loss(step):
            step += direction
    penalty = _PENALTIES[step]
    if n_networks > 1:  # averaging removes the neurons' randomness, but not the targets' noise
        penalty *= np.clip(penalty / _NOISY_PENALTY, _LEAST_OF_PENALTY, 1)
    final = ordered_map(lambda whole: whole.solve(penalty * whole.scale), wholes)
    return Readouts(provisional(step), list(final))
