"""Fit a log's gap filler, and learn how far to trust each guess, on cells that are hidden again.

A *trial* hides some of a log's cells, fits everything anew, and guesses them. The guesses' weights
are then fitted to their errors in each series' own scale. They start from the plain guess alone, so
every other guess has to earn its share. This is stacking (Breiman, 1996).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.engine.threads import ordered_map, together
from uelm.imputation.ensemble import ImputationEnsemble
from uelm.imputation.gap_errors import DISTANCES, Fills, Outcomes, fit_gap_errors
from uelm.imputation.gaps import GapFiller, blend, windows
from uelm.imputation.guesses import GUESSES, Guesser, Guesses, fit_guesser
from uelm.imputation.mixtures import Domains
from uelm.logs.blending import convex_weights, nearness
from uelm.logs.clock import Clock, Stamps, Timeline, Times
from uelm.logs.dynamics import measured_columns
from uelm.logs.lines import nearest_labels
from uelm.logs.patterns import Patterns, find_patterns

_MOST_FITTED_CELLS = 2_000_000  # a longer log is learnt from evenly spaced stretches
_STRETCHES = 16
_TRIAL_ROWS = 12_000  # in all trials, so that a short log is tried several times
_MOST_TRIALS = 8
# What a trial hides: shares of the cells, and the lengths of outages.
_SINGLE_SHARE = 0.04
_OUTAGE_SHARE = 0.05
_BLACKOUT_SHARE = 0.02  # in outages of all columns at once
_OUTAGE_LENGTHS = np.array([2, 64])
# Cells that speak for the plain guess alone, for equal weights of the others, and for the weights
# that suit all channels.
_PLAIN_PRIOR = 3
_EQUAL_PRIOR = 50
_CHANNEL_PRIOR = 200
_KINK = 4.0  # times the mean size of an error, past which the loss is absolute, as Huber's is
_BIAS_TOLERANCE = 50  # a mean error of z standard errors adds z² over this to the relative loss
_LEAST_GAIN = 0.01  # in the error; a log in which no channel gains more is filled row by row

FitMixtures = Callable[[Floats, np.random.Generator], ImputationEnsemble]


class _Trial(NamedTuple):
    """Rows with some cells hidden, and what was made of them."""

    stamps: Stamps
    truth: Floats
    shown: Floats
    by_rows: Floats  # as the mixtures alone fill them
    guesser: Guesser
    guesses: Guesses
    times: Times
    hidden: Sequence[Ints]  # for each channel, the rows in which it was hidden

    def errors(self, k: int, guesses: Floats) -> Floats:
        """The errors of guesses at channel k's hidden cells, in their series' spreads."""
        rows = self.hidden[k]
        truths = self.truth[rows, self.guesser.columns[k]]
        spreads = self.guesses.scaling.at(rows, k).in_own_units(truths)
        return np.asarray((guesses - truths) / spreads)


def fit_gap_filler(
    schema: Schema,
    cells: Floats,
    stamps: Stamps,
    clock: Clock,
    *,
    domains: Domains,
    fit_mixtures: FitMixtures,
    rng: np.random.Generator,
) -> GapFiller | None:
    """The filler of a log, or None where the order of its rows tells nothing."""
    columns = measured_columns(schema, cells, clock)
    if not len(columns) or Timeline.of(stamps).starts.all():
        return None
    fitted = _fitted_rows(stamps, cells.size)
    guesser = fit_guesser(schema, cells[fitted], stamps.where(fitted), clock, columns)
    times = clock.times(cells, stamps)
    periods = [season.period for season in guesser.departures.seasons]
    patterns = find_patterns(times.timeline.merged(cells[:, columns]), times, periods)

    parts = windows(guesser.forward, cells, stamps)
    n_trials = int(np.clip(_TRIAL_ROWS // len(parts[0].rows), 1, _MOST_TRIALS))
    n_trials = max(n_trials, min(len(parts), 2))
    rngs = rng.spawn(n_trials)

    def run_trial(turn: int) -> _Trial:
        rows = parts[len(parts) * (2 * turn + 1) // (2 * n_trials)].rows
        truth = cells[rows]
        trial_stamps = stamps.where(rows)
        shown = np.where(_hide(trial_stamps, truth.shape[1], clock, rngs[turn]), np.nan, truth)
        mixtures, refitted = together(
            partial(fit_mixtures, shown, rngs[turn]),
            partial(fit_guesser, schema, shown, trial_stamps, clock, columns),
        )
        guesses = refitted.guess(mixtures.members, shown, trial_stamps)
        by_rows = mixtures.fill(Cells(shown), [])
        hidden = [np.flatnonzero(np.isnan(shown[:, j]) & ~np.isnan(truth[:, j])) for j in columns]
        times = refitted.forward.clock.times(shown, trial_stamps)
        return _Trial(trial_stamps, truth, shown, by_rows, refitted, guesses, times, hidden)

    trials = list(ordered_map(run_trial, range(n_trials)))
    weights = _fit_weights(trials, len(columns))
    fills = [
        [
            blend(t.guesser, t.guesses, k, t.hidden[k], weights=weights[k], domain=domains[j])
            for t in trials
        ]
        for k, j in enumerate(columns.tolist())
    ]
    lasting = _lasting_columns(schema, trials, clock)
    if not len(lasting) and not any(_beats_rows(trials, each, k) for k, each in enumerate(fills)):
        return None
    outcomes = [
        _outcomes(trials, fills[k], k, patterns, domains[j].ends)
        for k, j in enumerate(columns.tolist())
    ]
    return GapFiller(guesser, weights, fit_gap_errors(outcomes), patterns, lasting)


def _fitted_rows(stamps: Stamps, n_cells: int) -> Ints:
    """All rows or, if they have too many cells, those of evenly spaced stretches of time."""
    by_time = np.argsort(stamps.instants, kind="stable")
    places_in_stretch = np.arange(len(by_time)) * _STRETCHES / len(by_time) % 1
    return np.sort(by_time[places_in_stretch < _MOST_FITTED_CELLS / n_cells])


def _hide(stamps: Stamps, n_columns: int, clock: Clock, rng: np.random.Generator) -> Mask:
    """Choose single cells, outages of one column, and outages of them all."""
    timeline = Timeline.of(stamps)
    n_timestamps = len(timeline.series)
    hidden = np.column_stack([_outages(n_timestamps, _OUTAGE_SHARE, rng) for _ in range(n_columns)])
    hidden[_outages(n_timestamps, _BLACKOUT_SHARE, rng)] = True
    hidden = hidden[timeline.of_row]
    hidden |= rng.random(hidden.shape) < _SINGLE_SHARE
    hidden[:, clock.columns] = False
    return hidden


def _outages(n_timestamps: int, share: float, rng: np.random.Generator) -> Mask:
    """Mark about this share of the timestamps, in runs whose lengths are log-uniform."""
    shortest, longest = np.log(_OUTAGE_LENGTHS)
    mean_length = np.ptp(_OUTAGE_LENGTHS) / (longest - shortest)
    n_outages = int(share * n_timestamps / mean_length + rng.random())
    hidden = np.zeros(n_timestamps, bool)
    for length in np.exp(rng.uniform(shortest, longest, n_outages)):
        start = rng.integers(n_timestamps)
        hidden[start : start + int(min(length, n_timestamps / 4))] = True
    return hidden


def _fit_weights(trials: list[_Trial], n_channels: int) -> Floats:
    """Fit the guesses' weights for each channel and distance."""
    errors = []
    counts = []
    for k in range(n_channels):
        each = [t.errors(k, t.guesses.candidates[:, t.hidden[k], k]).T for t in trials]
        distances = np.concatenate([t.guesses.distances[t.hidden[k], k] for t in trials])
        errors.append(np.vstack(each))
        counts.append(nearness(distances, DISTANCES).T * _independence(distances))

    weights = []
    for at_distance in zip(*counts, strict=True):
        # Each channel's errors are brought to one size, so that all have a say in the pooled fit.
        alike = [
            each / (count @ np.median(np.abs(each), axis=1) / (count.sum() + 1e-300) + 1e-3)
            for each, count in zip(errors, at_distance, strict=True)
        ]
        pooled = _pooled_weights(np.vstack(alike), np.concatenate(at_distance))
        weights.append(
            [
                _stack(each, count, pooled, _CHANNEL_PRIOR)
                for each, count in zip(alike, at_distance, strict=True)
            ]
        )
    return np.ascontiguousarray(np.swapaxes(weights, 0, 1))


def _pooled_weights(errors: Floats, counts: Floats) -> Floats:
    """The weights that suit all channels.

    The other guesses first earn a share from the plain one together, as their mean. It takes more
    cells to tell them apart.
    """
    n_others = len(GUESSES) - 1
    two = np.column_stack([errors[:, 0], errors[:, 1:].mean(axis=1)])
    plain, others = _stack(two, counts, np.array([1.0, 0.0]), _PLAIN_PRIOR)
    return _stack(errors, counts, np.r_[plain, [others / n_others] * n_others], _EQUAL_PRIOR)


def _independence(distances: Floats) -> Floats:
    """How much each hidden cell counts. Those of one outage have much of their error in common."""
    return np.asarray(1 / np.sqrt(np.maximum(distances, 1)))


def _stack(errors: Floats, counts: Floats, prior: Floats, n_prior: float) -> Floats:
    """Weights that are not negative and add up to one, under which the errors are least.

    ``errors`` has the shape (cells, guesses). The weights are drawn toward ``prior``, as if
    ``n_prior`` more cells had spoken for it. Huber's loss is minimised by reweighting. That loss
    would favour low guesses at a skewed column and spoil its totals, so the mean error counts too.
    """
    errors = errors[counts > 0]
    counts = counts[counts > 0]
    if not errors.any():
        return prior
    differences = errors - (errors @ prior)[:, None]
    biases = counts @ errors / np.sqrt(_BIAS_TOLERANCE)
    weights = prior
    for _ in range(3):
        sizes = np.abs(errors @ weights)
        kink = _KINK * np.average(sizes, weights=counts) + 1e-300
        cell_weights = counts / np.maximum(sizes / kink, 1)
        total = np.sqrt(np.sum(cell_weights @ errors**2))
        pull = np.sqrt(n_prior * (cell_weights @ differences**2) / counts.sum()) + 1e-6 * total
        fit = errors * np.sqrt(cell_weights)[:, None]
        # As the weights add up to one, these rows give pull · (weights - prior).
        from_prior = np.diag(pull) - (pull * prior)[:, None]
        weights = convex_weights(np.vstack([fit, biases, from_prior]))
    return weights


def _beats_rows(trials: list[_Trial], fills: list[Fills], k: int) -> bool:
    """Whether channel k's fills have less squared error than those of the mixtures alone."""
    squares = np.zeros(2)
    for trial, (means, _, distances) in zip(trials, fills, strict=True):
        by_rows = trial.by_rows[trial.hidden[k], trial.guesser.columns[k]]
        squares += trial.errors(k, np.array([means, by_rows])) ** 2 @ _independence(distances)
    return bool(squares[0] <= (1 - _LEAST_GAIN) ** 2 * squares[1])


def _lasting_columns(schema: Schema, trials: list[_Trial], clock: Clock) -> Ints:
    """The categories whose hidden labels the neighbouring rows tell more often than their own."""

    def n_more_right(j: int, trial: _Trial) -> int:
        carried = nearest_labels(trial.shown[:, j], trial.stamps)
        truth = trial.truth[:, j]
        return int(np.sum(carried == truth) - np.sum(trial.by_rows[:, j] == truth))

    lasting = [
        j
        for j, column in enumerate(schema.columns)
        if len(column.levels) > 2 and j != clock.series
        if sum(n_more_right(j, trial) for trial in trials) > 0
    ]
    return np.array(lasting, np.intp)


def _outcomes(
    trials: list[_Trial], fills: list[Fills], k: int, patterns: Patterns, ends: Floats
) -> Outcomes:
    """Gather channel k's hidden cells, but for those whose value a pattern settles."""
    open_fills = []
    truths = []
    for trial, trial_fills in zip(trials, fills, strict=True):
        j = trial.guesser.columns[k]
        rows = trial.hidden[k]
        times = trial.times
        settled = patterns.settled(k, times.timeline.merged(trial.shown[:, j]), times)
        is_open = np.isnan(settled[times.timeline.of_row[rows]])
        open_fills.append(trial_fills.where(is_open))
        truths.append(trial.truth[rows[is_open], j])
    joined = Fills(*map(np.concatenate, zip(*open_fills, strict=True)))
    return Outcomes(joined, np.concatenate(truths), ends)
