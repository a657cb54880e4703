"""Learn how far to trust each guess at a log's holes, on cells that are hidden again."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import scipy
from scipy.special import ndtri

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Schema
from uelm.encoding.warp import Warp
from uelm.engine.threads import ordered_map
from uelm.imputation.ensemble import ImputationEnsemble
from uelm.imputation.gaps import GapFiller, nearest_labels, nearness, windows
from uelm.imputation.guesses import Guesses, guess
from uelm.logs.clock import Clock, Stamps, Timeline
from uelm.logs.dynamics import Channels, Dynamics, fit_channels, fit_dynamics

_WARP = 0.3  # of the forward model, which draws; the backward one keeps linear relations
_TRIAL_ROWS, _MOST_TRIALS = 12_000, 4  # a short log is tried several times
_SINGLE_SHARE, _RUN_SHARE, _WHOLE_ROW_SHARE = 0.04, 0.05, 0.02  # of the cells, to hide
_SHORTEST_RUN, _LONGEST_RUN = 2, 64
_POOLED_PRIOR, _COLUMN_PRIOR = 50, 500  # cells that back equal weights, and then the pooled ones
_LEAST_GAIN = 0.01  # in the error; a log that gains less is filled row by row
# Over nine in ten: the blend was fitted to these cells, and the quantiles of a few dozen draws lie
# inside the true ones.
_COVERAGE = 0.93
_WIDTH_PRIOR = 30  # cells that back the pooled width
_HEAVY = 100.0  # a weight that makes an equation hold, beside the errors' size

FitMixtures = Callable[[Floats, np.random.Generator], ImputationEnsemble]


class Trial(NamedTuple):
    """An entry for each hidden number."""

    channels: Ints
    distances: Floats
    truths: Floats
    errors: Floats  # (cells, guesses)
    row_errors: Floats  # of the mixtures alone
    spreads: Floats


def fit_gap_filler(
    schema: Schema,
    cells: Floats,
    stamps: Stamps,
    clock: Clock,
    *,
    fit_mixtures: FitMixtures,
    rng: np.random.Generator,
) -> GapFiller | None:
    """None where the order of the rows tells nothing."""
    encoders = [fit_channels(schema, Cells(cells), clock, strength) for strength in (_WARP, 0.0)]
    if not (encoders[0] and encoders[1]) or not np.isfinite(Timeline.of(stamps).pauses).any():
        return None
    channels = cast(list[Channels], encoders)
    categories = [
        j for j, column in enumerate(schema.columns) if len(column.levels) > 2 and j != clock.series
    ]

    def fit_both(cells: Floats, stamps: Stamps) -> list[Dynamics]:
        return [
            fit_dynamics(
                schema, Cells(cells), stamps, clock, encoder, backwards=encoder is channels[1]
            )
            for encoder in channels
        ]

    def try_on(rows: Ints, rng: np.random.Generator) -> tuple[Trial, Ints]:
        truth, trial_stamps = cells[rows], stamps.where(rows)
        shown = np.where(
            _hide(Timeline.of(trial_stamps), truth.shape[1], clock, rng), np.nan, truth
        )
        mixtures = fit_mixtures(shown, rng)
        by_rows = mixtures.fill(Cells(shown), [])
        forward, backward = fit_both(shown, trial_stamps)
        guesses = guess(forward, backward, mixtures.members, shown, trial_stamps)
        by_time = [nearest_labels(shown[:, j], trial_stamps) for j in categories]
        wins = [
            np.sum(a == truth[:, j]) - np.sum(by_rows[:, j] == truth[:, j])
            for a, j in zip(by_time, categories, strict=True)
        ]
        columns = forward.channels.sources
        return _trial(guesses, truth[:, columns], shown[:, columns], by_rows[:, columns]), np.array(
            wins
        )

    forward, backward = fit_both(cells, stamps)
    parts = windows(forward, cells, stamps)
    n_trials = int(np.clip(_TRIAL_ROWS // len(parts[0].rows), 2, _MOST_TRIALS))
    chosen = (parts[len(parts) * (2 * k + 1) // (2 * n_trials)].rows for k in range(n_trials))
    trials, wins = zip(
        *ordered_map(lambda pair: try_on(*pair), zip(chosen, rng.spawn(n_trials), strict=True)),
        strict=True,
    )
    trial = Trial(*map(np.concatenate, zip(*trials, strict=True)))
    weights = _fit_weights(trial, forward.n_channels)
    errors = np.einsum(
        "cd,cdg,cg->c", nearness(trial.distances), weights[trial.channels], trial.errors
    )
    lasting = np.array(categories, np.intp)[np.sum(wins, axis=0) > 0]
    if not len(lasting) and not _gains(trial, errors):
        return None
    return GapFiller(
        forward, backward, weights, _fit_widths(trial, errors, forward.channels.warp), lasting
    )


def _hide(timeline: Timeline, n_columns: int, clock: Clock, rng: np.random.Generator) -> Mask:
    """Single cells, outages of one column, and outages of them all."""
    n = len(timeline.series)
    hidden, ends = np.zeros((n, n_columns), bool), np.log([_SHORTEST_RUN, _LONGEST_RUN])
    mean_length = (_LONGEST_RUN - _SHORTEST_RUN) / np.ptp(ends)
    for lines, share in *((column, _RUN_SHARE) for column in hidden.T), (hidden, _WHOLE_ROW_SHARE):
        for length in np.exp(
            rng.uniform(ends[0], ends[1], int(share * n / mean_length + rng.random()))
        ):
            start = rng.integers(n)
            lines[start : start + int(min(length, n / 4))] = True
    hidden = hidden[timeline.of_row] | (
        rng.random((len(timeline.of_row), n_columns)) < _SINGLE_SHARE
    )
    hidden[:, clock.columns] = False
    return hidden


def _trial(guesses: Guesses, truth: Floats, shown: Floats, by_rows: Floats) -> Trial:
    hidden = np.isnan(shown) & ~np.isnan(truth)
    return Trial(
        channels=np.nonzero(hidden)[1],
        distances=guesses.distances[hidden],
        truths=truth[hidden],
        errors=(guesses.candidates[:, hidden] - truth[hidden]).T,
        row_errors=(by_rows - truth)[hidden],
        spreads=guesses.spreads[hidden],
    )


def _shares(trial: Trial) -> Floats:
    """Each cell's weight for each distance. The cells of one outage tell little more than one."""
    return np.asarray(nearness(trial.distances) / np.maximum(trial.distances, 1)[:, None]).T


def _fit_weights(trial: Trial, n_channels: int) -> Floats:
    """Each column's weights are drawn toward those that suit all columns."""
    n_guesses, found = trial.errors.shape[1], []
    for shares in _shares(trial):
        squares, counts = (
            np.bincount(trial.channels, shares * term, n_channels)
            for term in (trial.errors.mean(axis=1) ** 2, 1)
        )
        errors = trial.errors / np.sqrt(squares / (counts + 1e-300) + 1e-300)[trial.channels, None]
        pooled = _blend(errors, shares, np.full(n_guesses, 1 / n_guesses), _POOLED_PRIOR)
        by_channel = (trial.channels == k for k in range(n_channels))
        found.append(
            [_blend(errors[cells], shares[cells], pooled, _COLUMN_PRIOR) for cells in by_channel]
        )
    return np.ascontiguousarray(np.swapaxes(found, 0, 1))


def _blend(errors: Floats, shares: Floats, prior: Floats, n_prior: float) -> Floats:
    """Weights that are not negative and add up to one, by least squares."""
    errors, shares = errors[shares > 0], shares[shares > 0]
    size = np.sqrt(np.sum(shares @ errors**2))
    if not size:
        return prior
    pull = (
        np.sqrt(n_prior * (shares @ (errors - (errors @ prior)[:, None]) ** 2) / shares.sum())
        + 1e-6 * size
    )
    design = np.vstack(
        [errors * np.sqrt(shares)[:, None], np.diag(pull), np.full(len(prior), _HEAVY * size)]
    )
    weights = scipy.optimize.nnls(
        design, np.r_[np.zeros(len(errors)), pull * prior, _HEAVY * size]
    )[0]
    return np.asarray(weights / weights.sum())


def _gains(trial: Trial, errors: Floats) -> bool:
    ours, theirs = (
        np.bincount(trial.channels, misses**2 / np.maximum(trial.distances, 1))
        for misses in (errors, trial.row_errors)
    )
    return bool(
        np.sum(ours / (theirs + 1e-300)) < (1 - _LEAST_GAIN) ** 2 * np.count_nonzero(theirs)
    )


def _fit_widths(trial: Trial, errors: Floats, warp: Warp) -> Floats:
    both = np.zeros((2, len(errors), len(warp.knots)))
    both[:, np.arange(len(errors)), trial.channels] = trial.truths, trial.truths + errors
    misses = np.abs(warp(both[0]) - warp(both[1]))[np.arange(len(errors)), trial.channels]
    ratios = misses / (ndtri((1 + _COVERAGE) / 2) * trial.spreads + 1e-9)

    def width(shares: Floats, prior: float) -> float:
        count = shares.sum()
        if not count:
            return prior
        quantile = np.quantile(ratios, _COVERAGE, weights=shares, method="inverted_cdf")
        return float((count * quantile + _WIDTH_PRIOR * prior) / (count + _WIDTH_PRIOR))

    pooled = [(shares, width(shares, 1.0)) for shares in nearness(trial.distances).T]
    by_channel = (trial.channels == k for k in range(len(warp.knots)))
    return np.array(
        [[width(shares * cells, prior) for shares, prior in pooled] for cells in by_channel]
    )
