"""What the hour, the weekday and the season add to each column."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Positive
from uelm._typing import Floats, Ints
from uelm.columns.zones import DAY, YEAR

_HARMONICS = {DAY: 4, 7 * DAY: 3, YEAR: 2}  # enough for two rush hours, a weekend and a monsoon
_FEWEST_TURNS = 3  # of a cycle; fewer cannot be told from a drift
_STEPS_PER_WAVE = 2.2  # or it is an alias of a slower one
_MOST_ROWS = 50_000
_EVIDENCE = 3.0  # times the variance that chance gives a wave, below which it counts for nothing


@dataclass(frozen=True)
class Cycles:
    lengths: Annotated[Floats, Positive("waves")]  # in seconds
    weights: Annotated[Floats, Finite("2 * waves", "all_channels")]  # the sines', then the cosines'

    def __call__(self, seconds: Floats) -> Floats:
        return _waves(seconds, self.lengths) @ self.weights


def _waves(seconds: Floats, lengths: Floats) -> Floats:
    angles = 2 * np.pi * (seconds[:, None] % lengths) / lengths
    return np.hstack([np.sin(angles), np.cos(angles)])


def no_cycles(p: int) -> Cycles:
    return Cycles(np.empty(0), np.empty((0, p)))


def fit_cycles(Z: Floats, seconds: Floats, step: float) -> Cycles:
    """Each wave is shrunk by how much it differs from one turn of its cycle to the next."""
    some = np.random.default_rng(0).permutation(len(Z))[:_MOST_ROWS]
    Z, seconds, found = Z[some], seconds[some], [no_cycles(Z.shape[1])]
    for period, count in _HARMONICS.items():
        lengths = period / np.arange(1, count + 1)
        lengths = lengths[lengths >= _STEPS_PER_WAVE * step]
        if len(lengths) and np.ptp(seconds) >= _FEWEST_TURNS * period:
            turns = np.unique((seconds - seconds.min()) // period, return_inverse=True)[1]
            waves = _waves(seconds, lengths)
            weights = np.column_stack([_fit_waves(waves, column, turns) for column in Z.T])
            found.append(Cycles(lengths, weights))
            Z = Z - waves @ weights
    sines, cosines = zip(*(np.vsplit(own.weights, 2) for own in found), strict=True)
    return Cycles(np.concatenate([own.lengths for own in found]), np.vstack([*sines, *cosines]))


def _fit_waves(waves: Floats, column: Floats, turns: Ints) -> Floats:
    seen = ~np.isnan(column)
    waves, column, turns = waves[seen], column[seen], turns[seen]
    if (n_turns := len(np.unique(turns))) < _FEWEST_TURNS:
        return np.zeros(waves.shape[1])
    column = column - (np.bincount(turns, column) / np.bincount(turns).clip(min=1))[turns]
    # The ridge spares a column that is only ever read at the same few hours.
    inverse = np.linalg.inv(waves.T @ waves + (1 + len(waves) / 100) * np.eye(waves.shape[1]))
    weights = inverse @ (waves.T @ column)
    errors = column - waves @ weights
    by_turn = inverse @ np.array([np.bincount(turns, wave * errors) for wave in waves.T])
    chance = (by_turn**2).sum(axis=1).reshape(2, -1).sum(axis=0) * n_turns / (n_turns - 1)
    power = (weights**2).reshape(2, -1).sum(axis=0) + 1e-300
    return np.asarray(weights * np.tile(np.maximum(1 - _EVIDENCE * chance / power, 0), 2))
