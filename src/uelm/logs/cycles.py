"""What the hour, the weekday and the season add to each channel, by harmonic regression."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uelm._shapes import Finite, Positive
from uelm._typing import Floats, Ints
from uelm.columns.zones import DAY, YEAR

_HARMONICS = {DAY: 4, 7 * DAY: 3, YEAR: 2}  # enough for two rush hours, a weekend and a monsoon
_FEWEST_TURNS = 3  # of a cycle; fewer cannot be told from a drift
_STEPS_PER_WAVE = 2.2  # at least, or the wave is an alias of a slower one
_MOST_ROWS = 50_000
_EVIDENCE = 3.0  # times the variance that chance gives a wave, below which it counts for nothing


@dataclass(frozen=True)
class Cycles:
    """A sum of sines and cosines of the time, for each channel."""

    lengths: Annotated[Floats, Positive("waves")]  # in seconds
    weights: Annotated[Floats, Finite("2 * waves", "all_channels")]  # the sines', then the cosines'

    def __call__(self, seconds: Floats) -> Floats:
        """The cycles' values at these times, of shape (times, channels)."""
        return _waves(seconds, self.lengths) @ self.weights


def _waves(seconds: Floats, lengths: Floats) -> Floats:
    angles = 2 * np.pi * (seconds[:, None] % lengths) / lengths
    return np.hstack([np.sin(angles), np.cos(angles)])


def no_cycles(n_channels: int) -> Cycles:
    return Cycles(np.empty(0), np.empty((0, n_channels)))


def fit_cycles(Z: Floats, seconds: Floats, step: float) -> Cycles:
    """Fit the day, the week and the year in turn, each to what the earlier ones leave of Z."""
    sample = np.random.default_rng(0).permutation(len(Z))[:_MOST_ROWS]
    residuals = Z[sample]
    seconds = seconds[sample]
    parts = [no_cycles(Z.shape[1])]
    for period, n_harmonics in _HARMONICS.items():
        lengths = period / np.arange(1, n_harmonics + 1)
        lengths = lengths[lengths >= _STEPS_PER_WAVE * step]
        if len(lengths) and np.ptp(seconds) >= _FEWEST_TURNS * period:
            _, turns = np.unique((seconds - seconds.min()) // period, return_inverse=True)
            waves = _waves(seconds, lengths)
            weights = np.column_stack([_fit_waves(waves, column, turns) for column in residuals.T])
            parts.append(Cycles(lengths, weights))
            residuals = residuals - waves @ weights
    sines, cosines = zip(*(np.vsplit(part.weights, 2) for part in parts), strict=True)
    return Cycles(np.concatenate([part.lengths for part in parts]), np.vstack([*sines, *cosines]))


def _fit_waves(waves: Floats, column: Floats, turns: Ints) -> Floats:
    """Regress one column on the waves of one period, and shrink each wave by its noise.

    ``turns`` numbers each row's day, week or year. The noise is the weights' cluster-robust
    variance, with a cluster for each turn, so only a wave that recurs is kept. A wave's sine and
    cosine are scaled together, by ``max(1 - _EVIDENCE · noise / squared amplitude, 0)``.
    """
    seen = ~np.isnan(column)
    waves = waves[seen]
    column = column[seen]
    turns = turns[seen]
    n_turns = len(np.unique(turns))
    if n_turns < _FEWEST_TURNS:
        return np.zeros(waves.shape[1])
    turn_means = np.bincount(turns, column) / np.bincount(turns).clip(min=1)
    column = column - turn_means[turns]

    # The ridge spares a column that is only ever read at the same few hours.
    inverse = np.linalg.inv(waves.T @ waves + (1 + len(waves) / 100) * np.eye(waves.shape[1]))
    weights = inverse @ (waves.T @ column)
    errors = column - waves @ weights
    influences = inverse @ np.array([np.bincount(turns, wave * errors) for wave in waves.T])
    noise = (influences**2).sum(axis=1).reshape(2, -1).sum(axis=0) * n_turns / (n_turns - 1)
    squared_amplitudes = (weights**2).reshape(2, -1).sum(axis=0) + 1e-300
    shrinkage = np.maximum(1 - _EVIDENCE * noise / squared_amplitudes, 0)
    return np.asarray(weights * np.tile(shrinkage, 2))
