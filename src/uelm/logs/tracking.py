"""Follow a model's error through the labels that arrive.

A bank of Kalman filters, from quick to everlasting, each tracks the error as a drifting level. Each
also tells how far the model's output has moved since those labels, which may deserve less trust. A
linear blend of all that corrects the output. Its weights start from training's held-out errors, and
go on learning by recursive least squares. A running mean of what error is left stretches the
intervals.

A label that lies very far from its answer is *odd*, and is held back. If the next two agree with
it, the level has shifted, and jumps to them at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
import scipy

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Correction
from uelm.kernels.compiler import inlined, kernel

_MEMORIES = np.array([2, 8, 32, 128, 512, 4096, 1e9])  # steps in which a level is forgotten
_NOISES = np.array([0.02, 0.02, 0.02, 0.1, 0.5, 1.0, 3.0])  # of a label, over the level's variance
# What each filter holds: the levels of the errors, of the outputs and of ones, and their variance.
_ERROR, _OUTPUT, _ONE, _VARIANCE = range(4)

# These sizes of errors are in usual errors.
_OUTLIER = 3.0  # past which a label moves the weights no further
_WILD = 10.0  # past which it widens the intervals no further
_LEAST_ODD = 7.0  # past which it is odd, unless training's errors often went further
_ODD_SHARE = 0.002  # of training's labels, at most
_SHIFT = 3  # odd labels in a row that agree
_SIZE_MARGIN = 1.025  # for the running mean's noise: Student's quantile over the normal's
_LEAST_SHARE = 1e-3  # of the variance, that labels leave

# The fit.
_LABEL_SPACINGS = 1, 3, 10, 30, 100  # that training's labels are thinned to, as later ones may be
_PENALTY = 0.003  # on a weight, beside errors of variance one
_FEWEST_ROWS = 30.0  # whose evidence a weight must outweigh
_MOST_NUMBERS = 2**22  # of the filters' history


class Labelled(NamedTuple):
    """Consecutive timestamps of a series. All but the first are (timestamps, outputs), or NaN."""

    pauses: Floats  # in steps
    targets: Floats  # the working response
    outputs: Floats
    deviations: Floats  # of the errors; NaN where they were learnt from, and seem too small


class Tracked(NamedTuple):
    """What a series' labels have told so far. Each array has a first axis of outputs."""

    filters: Annotated[Floats, Finite("outputs", 4, "filters")]
    weights: Annotated[Floats, Finite("outputs", "2 * filters + 1")]
    covariances: Annotated[Floats, Finite("outputs", "2 * filters + 1", "2 * filters + 1")]
    sizes: Annotated[Floats, Finite("outputs")]  # of recent errors, over those of training
    tested: Annotated[Floats, Finite("outputs")]  # the share of the variance expected of them
    jumps: Annotated[Floats, Finite("outputs")]  # the sum of the level's shifts
    # The number of the latest labels that are odd and agree, and their mean error.
    odd_counts: Annotated[Floats, Finite("outputs")]
    odd_means: Annotated[Floats, Finite("outputs")]


class Rates(NamedTuple):
    """How fast a tracker learns."""

    weight_variance: float = 0.03  # of a weight about training's
    forgetting: float = 0.002  # of the weights, for each label
    size_rate: float = 1 / 25  # of the errors' running mean


class _Fitted(NamedTuple):
    """A `Tracker` as the kernel takes it."""

    weights: Floats
    shares: Floats
    memories: Floats
    noises: Floats
    usual: float
    odd_limit: float
    rates: Rates


@dataclass(frozen=True)
class Tracker:
    """The filters, and what training's held-out errors told of them."""

    # Of each filter's error, of the output's change since each filter's labels, and of the output.
    weights: Annotated[Floats, Finite("2 * filters + 1")] = field(
        default_factory=lambda: np.zeros(2 * len(_MEMORIES) + 1)
    )
    # Of the error's variance, that each filter's variance stands for; the last is the noise's.
    shares: Annotated[Floats, Finite("filters + 1")] = field(
        default_factory=lambda: np.eye(len(_MEMORIES) + 1)[-1]
    )
    usual: float = 1.0  # the mean size of an error, in standard deviations
    odd_limit: float = np.inf  # in usual errors
    newcomer_size: float = 1.0  # of the errors in a series that training never saw
    memories: Annotated[Floats, Finite("filters")] = field(default_factory=_MEMORIES.copy)
    noises: Annotated[Floats, Finite("filters")] = field(default_factory=_NOISES.copy)
    rates: Rates = field(default_factory=Rates)

    def start(self, n_outputs: int, *, is_newcomer: bool = False) -> Tracked:
        """The state before a series' first label."""
        filters = np.zeros((n_outputs, 4, len(self.memories)))
        filters[:, _VARIANCE] = 1
        covariance = self.rates.weight_variance * np.eye(len(self.weights))
        return Tracked(
            filters=filters,
            weights=np.tile(self.weights, (n_outputs, 1)),
            covariances=np.tile(covariance, (n_outputs, 1, 1)),
            sizes=np.full(n_outputs, self.newcomer_size if is_newcomer else 1.0),
            tested=np.ones(n_outputs),
            jumps=np.zeros(n_outputs),
            odd_counts=np.zeros(n_outputs),
            odd_means=np.zeros(n_outputs),
        )

    def follow(self, rows: Labelled, earlier: Tracked) -> tuple[Correction, Ints, Tracked]:
        """Correct each timestamp by the labels before it.

        Also returns each label's place in its run of odd ones, or 0, and the state after the rows.
        """
        state = Tracked(*map(np.copy, earlier))
        fitted = _Fitted(
            self.weights,
            self.shares,
            self.memories,
            self.noises,
            float(self.usual),
            float(self.odd_limit),
            Rates(*map(float, self.rates)),
        )
        correction, odd_places = _follow(Labelled(*map(np.ascontiguousarray, rows)), fitted, state)
        return correction, odd_places, state

    def validate(self, sizes: Sizes) -> None:
        require(min(self.usual, self.odd_limit, self.newcomer_size) > 0, "the tracking of errors")


def held_back(odd_places: Ints) -> Mask:
    """Which of a series' labels are odd, and were not borne out by the labels after them."""
    is_held = odd_places > 0
    shifts, outputs = np.nonzero(odd_places == _SHIFT)
    for back in range(_SHIFT):
        is_held[(shifts - back).clip(min=0), outputs] = False
    return np.asarray(is_held.any(axis=1))


@kernel
def _follow(rows: Labelled, fitted: _Fitted, state: Tracked) -> tuple[Correction, Ints]:
    """Run the tracker over the rows, and update ``state`` in place."""
    n, n_outputs = rows.targets.shape
    n_filters = len(fitted.memories)
    shift = np.empty((n, n_outputs))
    gain = np.empty((n, n_outputs))
    stretch = np.empty((n, n_outputs))
    odd_places = np.zeros((n, n_outputs), np.int64)
    terms = np.empty(len(fitted.weights))
    scratch = np.empty(len(fitted.weights))
    for t in range(n):
        for c in range(n_outputs):
            filters = state.filters[c]
            weights = state.weights[c]
            output = rows.outputs[t, c]
            _age(filters, rows.pauses[t], fitted.memories)

            # The correction is the weights times the terms, which are linear in the output.
            shift[t, c] = state.jumps[c]
            gain[t, c] = weights[-1]
            terms[-1] = output
            share = fitted.shares[-1]
            for m in range(n_filters):
                terms[m] = filters[_ERROR, m]
                terms[n_filters + m] = filters[_ONE, m] * output - filters[_OUTPUT, m]
                shift[t, c] += weights[m] * terms[m] - weights[n_filters + m] * filters[_OUTPUT, m]
                gain[t, c] += weights[n_filters + m] * filters[_ONE, m]
                share += fitted.shares[m] * filters[_VARIANCE, m]
            # Errors that have grown may be noise, from which a fresher label would not save a row.
            grown = max(state.sizes[c] ** 2 - 1, 0.0) * max(state.tested[c] - share, 0.0)
            stretch[t, c] = np.sqrt(state.sizes[c] ** 2 * share + grown)

            error = rows.targets[t, c] - (1 + gain[t, c]) * output - shift[t, c]
            if np.isnan(error):
                continue
            deviation = fitted.usual * rows.deviations[t, c]
            usual_error = deviation * stretch[t, c]
            # A quiet spell narrows the intervals, but does not make an ordinary error odd.
            odd_error = fitted.odd_limit * deviation * max(stretch[t, c], np.sqrt(share))
            if abs(error) > odd_error:
                follows_odd = state.odd_counts[c] > 0
                odd_places[t, c] = _count_odd(state, c, error, odd_error)
                if follows_odd and odd_places[t, c] == 1:  # they disagree, so the noise has grown
                    _resize(state, c, abs(error) / usual_error, fitted.rates)
                continue
            state.odd_counts[c] = 0
            _observe(filters, rows.targets[t, c] - state.jumps[c], output, fitted.noises)
            if not np.isnan(usual_error):
                score = abs(error) / usual_error
                variance = (usual_error * max(score / _OUTLIER, 1.0)) ** 2 * np.pi / 2
                _reweigh(weights, state.covariances[c], terms, error, variance, fitted, scratch)
                state.tested[c] += (share - state.tested[c]) / 2
                _resize(state, c, score, fitted.rates)
    return Correction(shift, gain, stretch), odd_places


@inlined
def _age(filters: Floats, pause: float, memories: Floats) -> None:
    """Let time pass: each filter's levels decay, and its variance grows toward one."""
    for m in range(len(memories)):
        kept = np.exp(-pause / memories[m])
        for level in range(_VARIANCE):
            filters[level, m] *= kept
        filters[_VARIANCE, m] = 1 - kept**2 * (1 - filters[_VARIANCE, m])


@inlined
def _observe(filters: Floats, target: float, output: float, noises: Floats) -> None:
    """Move each filter toward a label, by its Kalman gain."""
    for m in range(len(noises)):
        gain = filters[_VARIANCE, m] / (filters[_VARIANCE, m] + noises[m])
        for level, value in enumerate((target - output, output, 1.0, 0.0)):
            filters[level, m] += gain * (value - filters[level, m])


@inlined
def _count_odd(state: Tracked, c: int, error: float, odd_error: float) -> int:
    """Add an odd label to the run that it agrees with, or start one. Returns its place there."""
    mean = state.odd_means[c]
    agrees = abs(error - mean) <= max(odd_error, abs(mean) / 2)
    place = int(state.odd_counts[c]) + 1 if agrees else 1
    state.odd_means[c] = error if place == 1 else mean + (error - mean) / place
    state.odd_counts[c] = place % _SHIFT
    if place == _SHIFT:
        state.jumps[c] += state.odd_means[c]
    return place


@inlined
def _resize(state: Tracked, c: int, score: float, rates: Rates) -> None:
    """Move the errors' running size toward one more error, of ``score`` times that size."""
    change = rates.size_rate * (_SIZE_MARGIN * min(score, _WILD) - 1)
    state.sizes[c] = max(state.sizes[c] * (1 + change), _LEAST_SHARE)


@inlined
def _reweigh(  # noqa: PLR0917
    weights: Floats,
    covariance: Floats,
    terms: Floats,
    error: float,
    variance: float,
    fitted: _Fitted,
    with_error: Floats,
) -> None:
    """Take a step of recursive least squares, which slowly forgets toward training's weights.

    ``variance`` is that of the label's noise. ``with_error`` is scratch space, for the weights'
    covariances with the error.
    """
    size = len(weights)
    forgetting = fitted.rates.forgetting
    for a in range(size):
        with_error[a] = 0.0
        for b in range(size):
            with_error[a] += covariance[a, b] * terms[b]
        variance += with_error[a] * terms[a]
    for a in range(size):
        forgotten = forgetting * (fitted.weights[a] - weights[a])
        weights[a] += with_error[a] * error / variance + forgotten
        for b in range(size):
            left = covariance[a, b] - with_error[a] * with_error[b] / variance
            prior = fitted.rates.weight_variance if a == b else 0.0
            covariance[a, b] = left + 2 * forgetting * (prior - left)


@kernel
def _filter_states(rows: Labelled, memories: Floats, noises: Floats, filters: Floats) -> Floats:
    """The filters before each timestamp's label, of shape (timestamps, outputs, 4, filters)."""
    n, n_outputs = rows.targets.shape
    states = np.empty((n, n_outputs, 4, len(memories)))
    for t in range(n):
        for c in range(n_outputs):
            _age(filters[c], rows.pauses[t], memories)
            for level in range(4):
                for m in range(len(memories)):
                    states[t, c, level, m] = filters[c, level, m]
            if not np.isnan(rows.targets[t, c]):
                _observe(filters[c], rows.targets[t, c], rows.outputs[t, c], noises)
    return states


def fit_tracker(held: Labelled) -> Tracker:
    """Fit on the errors of unseen rows, with an infinite pause where one stretch of them ends.

    The labels are thinned to several spacings, and the weights are one ridge regression for all.
    """
    n_filters = len(_MEMORIES)
    n_outputs = held.targets.shape[1]
    held = Labelled(*(part[: _MOST_NUMBERS // (4 * n_filters * n_outputs)] for part in held))
    outputs = held.outputs.reshape(-1, 1)
    deviations = held.deviations.reshape(-1, 1)
    errors = ((held.targets - held.outputs) / held.deviations).ravel()
    designs = []
    variances = []
    for thinned in _thinned(held):
        states = _filter_states(thinned, _MEMORIES, _NOISES, Tracker().start(n_outputs).filters)
        states = states.reshape(-1, 4, n_filters)
        changes = states[:, _ONE] * outputs - states[:, _OUTPUT]
        designs.append(np.hstack([states[:, _ERROR], changes]) / deviations)
        variances.append(np.column_stack([states[:, _VARIANCE], np.ones(len(states))]))

    design = np.array(designs)
    residuals = np.tile(errors, (len(design), 1))
    ridge = (_PENALTY + _FEWEST_ROWS / len(errors)) * np.eye(2 * n_filters)
    for _ in range(2):  # each spacing counts by its own error, so that the densest matter too
        scales = len(design) * (residuals**2).sum(axis=1) + 1e-12
        weighted = design.transpose(0, 2, 1) / scales[:, None, None]
        weights = np.linalg.solve((weighted @ design).sum(0) + ridge, (weighted @ errors).sum(0))
        residuals = errors - design @ weights

    usual = float(np.abs(errors).mean()) + 1e-12
    sizes = np.abs(residuals).ravel() / usual
    shares = _fit_shares(np.vstack(variances), sizes)
    scores = sizes / np.sqrt(np.vstack(variances) @ shares)
    odd_limit = max(float(np.quantile(scores, 1 - _ODD_SHARE)), _LEAST_ODD)
    return Tracker(np.append(weights, 0.0), shares, usual, odd_limit)


def _thinned(held: Labelled) -> Iterator[Labelled]:
    for spacing in _LABEL_SPACINGS:
        is_kept = np.arange(len(held.pauses))[:, None] % spacing == 0
        thinned = held._replace(targets=np.where(is_kept, held.targets, np.nan))
        yield Labelled(*map(np.ascontiguousarray, thinned))


def _fit_shares(variances: Floats, sizes: Floats) -> Floats:
    """Fit ``sizes`` by the root of ``variances @ shares``, with shares that add up to one."""
    shares = np.eye(variances.shape[1])[-1]
    total = np.full(len(shares), 10 * np.sqrt(len(sizes)))  # a heavy equation for their sum
    for _ in range(4):  # damped Gauss-Newton steps
        roots = np.sqrt(variances @ shares)
        design = np.vstack([variances / roots[:, None] ** 2, total])
        solution, _ = scipy.optimize.nnls(design, np.append(2 * sizes / roots - 1, total[0]))
        shares = (shares + 3 * solution) / 4
    shares[-1] = max(shares[-1], _LEAST_SHARE)
    return np.asarray(shares / shares.sum())
