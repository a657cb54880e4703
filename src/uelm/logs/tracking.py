"""Follow a model's error through the labels that arrive.

A bank of Kalman filters, from quick to everlasting, each tracks the error as a drifting level. Each
also tells how far the model's output has moved since those labels, which may deserve less trust. A
linear blend of all that corrects the output. Its weights start from training's held-out errors and
go on learning. A running mean of what error is left stretches the intervals.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
import scipy

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats
from uelm.cells import Correction
from uelm.kernels.compiler import kernel

_MEMORIES = np.array([2, 8, 32, 128, 512, 4096, 1e9])  # steps in which a level is forgotten
_NOISES = np.array([0.02, 0.02, 0.02, 0.1, 0.5, 1.0, 3.0])  # of a label, over the level's variance
_LABEL_SPACINGS = 1, 3, 10, 30, 100  # that training's labels are thinned to, for any later habit
_PENALTY = 0.003  # on a weight, beside errors of variance one
_FEWEST_ROWS = 30.0  # whose evidence a weight must outweigh
_DOUBT = 0.03  # the variance of a weight about training's
_FORGETTING = 0.002  # for each label
_SIZE_RATE = 1 / 25  # of the errors' running mean
_SIZE_MARGIN = 1.025  # for that mean's noise: Student's quantile over the normal's, at 90% to 95%
_OUTLIER = 3.0  # errors, in usual ones, past which a label moves the weights no further
_WILD = 10.0  # and past which it widens the intervals no further
_LEAST_SHARE = 1e-3  # of the variance, that labels leave
_MOST_NUMBERS = 2**22  # of the filters' history, while fitting


class Labelled(NamedTuple):
    """Consecutive timestamps of a series. All but the first are (timestamps, outputs), or NaN."""

    pauses: Floats  # in steps
    targets: Floats  # the working response
    outputs: Floats
    deviations: Floats  # of the errors; NaN where they were learnt from, and seem too small


class Tracked(NamedTuple):
    """Each has a first axis of outputs."""

    # The levels of errors, outputs and ones, and their variances.
    filters: Annotated[Floats, Finite("outputs", 4, "filters")]
    weights: Annotated[Floats, Finite("outputs", "2 * filters + 1")]
    # The weights' covariance.
    doubts: Annotated[Floats, Finite("outputs", "2 * filters + 1", "2 * filters + 1")]
    sizes: Annotated[Floats, Finite("outputs")]  # of recent errors, over those of training
    # The share of the variance that was expected of them.
    tested: Annotated[Floats, Finite("outputs")]


@dataclass(frozen=True)
class Tracker:
    weights: Annotated[Floats, Finite("2 * filters + 1")] = field(
        default_factory=lambda: np.zeros(2 * len(_MEMORIES) + 1)
    )
    # Of the error's variance, that each filter's variance stands for; the last is the noise's.
    shares: Annotated[Floats, Finite("filters + 1")] = field(
        default_factory=lambda: np.eye(len(_MEMORIES) + 1)[-1]
    )
    usual: float = 1.0  # the mean size of an error, in standard deviations
    memories: Annotated[Floats, Finite("filters")] = field(default_factory=_MEMORIES.copy)
    noises: Annotated[Floats, Finite("filters")] = field(default_factory=_NOISES.copy)
    habits: tuple[float, ...] = (_DOUBT, _FORGETTING, _SIZE_RATE)

    def start(self, n_outputs: int) -> Tracked:
        filters = np.zeros((n_outputs, 4, len(self.memories)))
        filters[:, 3] = 1
        doubts = np.tile(self.habits[0] * np.eye(len(self.weights)), (n_outputs, 1, 1))
        return Tracked(
            filters, np.tile(self.weights, (n_outputs, 1)), doubts, *np.ones((2, n_outputs))
        )

    def follow(self, rows: Labelled, earlier: Tracked | None) -> tuple[Correction, Tracked]:
        """Each timestamp's correction comes from the labels before it."""
        state = Tracked(*map(np.copy, earlier)) if earlier else self.start(rows.targets.shape[1])
        rows = Labelled(*map(np.ascontiguousarray, rows))
        known = _filter(rows, self.memories, self.noises, state.filters)
        habits = np.array([*self.habits, self.usual], float)
        return Correction(*_blend(rows, known, self.weights, self.shares, habits, state)), state

    def validate(self, sizes: Sizes) -> None:
        require(len(self.habits) == 3 and self.usual > 0, "the tracking of errors")


@kernel
def _filter(rows: Labelled, memories: Floats, noises: Floats, filters: Floats) -> Floats:
    """The filters before each timestamp's label, of shape (timestamps, outputs, 4, bank)."""
    n, q = rows.targets.shape
    known = np.empty((n, q, 4, len(memories)))
    for t in range(n):
        for m in range(len(memories)):
            kept = np.exp(-rows.pauses[t] / memories[m])
            for c in range(q):
                for k in range(3):
                    known[t, c, k, m] = filters[c, k, m] = kept * filters[c, k, m]
                known[t, c, 3, m] = filters[c, 3, m] = 1 - kept**2 * (1 - filters[c, 3, m])
                error = rows.targets[t, c] - rows.outputs[t, c]
                if not np.isnan(error):
                    gain = filters[c, 3, m] / (filters[c, 3, m] + noises[m])
                    for k, value in enumerate((error, rows.outputs[t, c], 1.0, 0.0)):
                        filters[c, k, m] += gain * (value - filters[c, k, m])
    return known


@kernel
def _blend(  # noqa: PLR0917
    rows: Labelled, known: Floats, first: Floats, shares: Floats, habits: Floats, state: Tracked
) -> tuple[Floats, Floats, Floats]:
    (n, q, _, bank), size = known.shape, len(first)
    doubt, forgetting, size_rate, usual = habits
    shift, gain, stretch = np.zeros((n, q)), np.zeros((n, q)), np.empty((n, q))
    terms, pull = np.empty(size), np.empty(size)
    for t in range(n):
        for c in range(q):
            weights, doubts, filters, share = (
                state.weights[c],
                state.doubts[c],
                known[t, c],
                shares[bank],
            )
            gain[t, c], terms[-1] = weights[-1], rows.outputs[t, c]
            for m in range(bank):
                shift[t, c] += weights[m] * filters[0, m] - weights[bank + m] * filters[1, m]
                gain[t, c] += weights[bank + m] * filters[2, m]
                terms[m], terms[bank + m] = filters[0, m], filters[2, m] * terms[-1] - filters[1, m]
                share += shares[m] * filters[3, m]
            # Errors that have grown may be noise, from which a fresher label would not save a row.
            grown = max(state.sizes[c] ** 2 - 1, 0.0) * max(state.tested[c] - share, 0.0)
            stretch[t, c] = np.sqrt(state.sizes[c] ** 2 * share + grown)
            error = rows.targets[t, c] - (1 + gain[t, c]) * rows.outputs[t, c] - shift[t, c]
            deviation = rows.deviations[t, c] * stretch[t, c]
            if np.isnan(error + deviation):
                continue
            score = abs(error) / (usual * deviation)
            variance = (usual * deviation) ** 2 * np.pi / 2 * max(score / _OUTLIER, 1.0) ** 2
            for a in range(size):
                pull[a] = 0.0
                for b in range(size):
                    pull[a] += doubts[a, b] * terms[b]
                variance += pull[a] * terms[a]
            for a in range(size):
                weights[a] += pull[a] * error / variance + forgetting * (first[a] - weights[a])
                for b in range(size):
                    left = doubts[a, b] - pull[a] * pull[b] / variance
                    doubts[a, b] = left + 2 * forgetting * (doubt * (a == b) - left)
            state.tested[c] += (share - state.tested[c]) / 2
            change = size_rate * (_SIZE_MARGIN * min(score, _WILD) - 1)
            state.sizes[c] = max(state.sizes[c] * (1 + change), _LEAST_SHARE)
    return shift, gain, stretch


def fit_tracker(held: Labelled) -> Tracker:
    """On the errors of unseen rows, with an infinite pause where one stretch of them ends."""
    bank, q = len(_MEMORIES), held.targets.shape[1]
    held = Labelled(*(part[: _MOST_NUMBERS // (4 * bank * q)] for part in held))
    knowns = [
        _filter(thinned, _MEMORIES, _NOISES, Tracker().start(q).filters)
        for thinned in _thinned(held)
    ]
    outputs, deviations = held.outputs.reshape(-1, 1), held.deviations.reshape(-1, 1)
    errors = ((held.targets - held.outputs) / held.deviations).ravel()
    states = [known.reshape(-1, 4, bank) for known in knowns]
    designs = [
        np.hstack([state[:, 0], state[:, 2] * outputs - state[:, 1]]) / deviations
        for state in states
    ]
    lefts = [errors] * len(designs)
    for _ in range(2):  # each spacing counts by its own error, so that the densest matter too
        scales = [len(designs) * (left @ left) + 1e-12 for left in lefts]
        gram = sum(design.T @ design / scale for design, scale in zip(designs, scales, strict=True))
        right = sum(
            design.T @ errors / scale for design, scale in zip(designs, scales, strict=True)
        )
        weights = np.linalg.solve(
            gram + (_PENALTY + _FEWEST_ROWS / len(errors)) * np.eye(2 * bank), right
        )
        lefts = [errors - design @ weights for design in designs]
    usual = float(np.abs(errors).mean()) + 1e-12
    variances = np.vstack([np.column_stack([state[:, 3], np.ones(len(state))]) for state in states])
    shares = _fit_shares(variances, np.abs(np.concatenate(lefts)) / usual)
    return Tracker(np.append(weights, 0.0), shares, usual)


def _thinned(held: Labelled) -> Iterator[Labelled]:
    for spacing in _LABEL_SPACINGS:
        is_told = np.arange(len(held.pauses))[:, None] % spacing == 0
        told = held._replace(targets=np.where(is_told, held.targets, np.nan))
        yield Labelled(*map(np.ascontiguousarray, told))


def _fit_shares(variances: Floats, sizes: Floats) -> Floats:
    """``sizes`` ≈ the root of ``variances @ shares``, which is one where no label is known."""
    shares = np.eye(variances.shape[1])[-1]
    for _ in range(4):  # Gauss-Newton steps
        roots = np.sqrt(variances @ shares)
        design = variances / roots[:, None] ** 2
        whole = np.full(len(shares), 10 * np.sqrt(len(sizes)))
        wanted = np.append(2 * sizes / roots - 1, whole[0])
        shares = (shares + 3 * scipy.optimize.nnls(np.vstack([design, whole]), wanted)[0]) / 4
    shares[-1] = max(shares[-1], _LEAST_SHARE)
    return np.asarray(shares / shares.sum())
