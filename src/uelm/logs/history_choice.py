"""Choose what of a log's past the networks see, by how a small stand-in predicts later rows.

A *choice* is a list of inputs: running averages of more or fewer spans, with or without the
neighbours' channels, and with or without the delays that cross-correlation finds. The stand-in is
a ridge regression on the inputs and on random neurons.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from uelm._typing import Floats, Ints, Mask
from uelm.engine.threads import ordered_map
from uelm.logs.history import LONGEST_DELAY, History, PastInput

_SPANS = 3, 10, 40, 160  # of the averages, in steps
_MOST_CHANNELS = 24  # that have averages; more would thin the neurons out
_MOST_DELAYS = 12
_DELAY_MARGIN = 1.0  # standard errors, above the best score that chance gives
_CLIP = 4.0  # standard deviations, so that no single row finds a delay
_NEURONS = 128
_PENALTIES = np.geomspace(1e-4, 3, 8)  # for each row
_INPUT_COST = 2.0  # labels, as in Akaike's criterion: a few periods flatter one of many choices
_LEAST_GAIN = 0.03  # in the squared error, for history to be used at all
_NEARLY_BEST = 0.3  # a choice with this much more squared error still gets networks
_MOST_CHOICES = 3


class Trial(NamedTuple):
    """Labelled rows in order, on which choices are tried."""

    plain: Floats  # the standardised inputs that are no channels, with zeros at the holes
    Y: Floats
    places: Ints  # among the steps of the log
    splits: Sequence[tuple[Mask, Mask]]  # the rows that train, and those that test


def choose_history(
    trial: Trial,
    filtered: Floats,
    n_channels: int,
    recall: Callable[[History], Floats],
    rng: np.random.Generator,
) -> tuple[History, list[Ints]]:
    """The inputs of the best few choices, and each choice as positions among them.

    ``filtered`` has a row for every step of the log. Its columns past the first ``n_channels`` are
    the neighbours'. ``recall`` computes a history's inputs for the trial's rows.
    """
    present = np.hstack([trial.plain, filtered[trial.places, :n_channels]])
    choices = _choices(trial, present, filtered, n_channels)
    offered = _all_inputs(choices)
    values = recall(History.of(offered))
    seed = rng.integers(2**32)

    def loss(choice: list[PastInput]) -> float:
        X = np.hstack([present, values[:, _positions(choice, offered)]])
        return _later_loss(X, trial, np.random.default_rng(seed))

    losses = np.array(list(ordered_map(loss, choices)))
    n_inputs = np.array([len(choice) for choice in choices])
    losses[1:] += _LEAST_GAIN + _INPUT_COST * n_inputs[1:] / len(present)
    most_loss = min(losses.min() + _NEARLY_BEST, losses[0])  # never worse than no history
    best = [choices[k] for k in np.argsort(losses)[:_MOST_CHOICES] if losses[k] <= most_loss]
    kept = _all_inputs(best)
    return History.of(kept), [_positions(choice, kept) for choice in best]


def _all_inputs(choices: Sequence[list[PastInput]]) -> list[PastInput]:
    return sorted(set().union(*choices))


def _positions(choice: list[PastInput], inputs: list[PastInput]) -> Ints:
    return np.array([inputs.index(past_input) for past_input in choice], np.intp)


def _choices(
    trial: Trial, present: Floats, filtered: Floats, n_channels: int
) -> list[list[PastInput]]:
    """List the choices to try. The first is empty."""
    neighbours = [PastInput(channel) for channel in range(n_channels, filtered.shape[1])]
    delays = list(_find_delays(trial, present, filtered))
    extras: list[list[PastInput]] = [[]]
    if neighbours:
        extras.append(neighbours)
    if delays:
        extras.append(neighbours + delays)

    closeness = np.abs(_standardised(filtered[trial.places]).T @ trial.Y).max(axis=1)
    channels = sorted(np.argsort(-closeness)[:_MOST_CHANNELS].tolist())
    choices = []
    for extra in extras:
        for n_spans in range(len(_SPANS) + 1):
            spans = _SPANS[:n_spans]
            averages = [PastInput(channel, span) for channel in channels for span in spans]
            choices.append(averages + extra)
    return choices


def _find_delays(trial: Trial, present: Floats, filtered: Floats) -> Iterator[PastInput]:
    """Yield, one by one, the delayed channel whose changes best explain the rest of the target's.

    This is forward selection among the channels and their squares, at every delay. Changes show a
    delay sharply, where the values themselves go with every delay near it. One Fourier transform
    gives the cross-correlations at all delays.
    """
    n_steps, n_channels = filtered.shape
    longest_delay = min(LONGEST_DELAY, n_steps // 8)
    changes = np.diff(trial.Y[:, 0])
    regressors = np.diff(np.hstack([present, present**2]), axis=0)
    if not longest_delay or len(changes) <= 2 * regressors.shape[1]:
        return

    candidates = _standardised(np.hstack([filtered, filtered**2]))
    scales = np.diff(candidates[trial.places], axis=0).std(axis=0) + 1e-9
    size = scipy.fft.next_fast_len(n_steps + LONGEST_DELAY)
    spectra = scipy.fft.rfft(candidates.astype(np.float32), size, axis=0).conj()
    # The greatest of m standard normal scores is about √(2 log m).
    least_score = np.sqrt(2 * np.log(longest_delay * candidates.shape[1])) + _DELAY_MARGIN
    found: set[PastInput] = set()
    for _ in range(_MOST_DELAYS):
        slopes = np.linalg.lstsq(regressors.T @ regressors, regressors.T @ changes)[0]
        residuals = _standardised(changes - regressors @ slopes)
        # Summation by parts moves the differencing from the candidates to the residuals.
        pulses = np.bincount(trial.places, np.diff(residuals, prepend=0, append=0), size)
        spectrum = scipy.fft.rfft(pulses.astype(np.float32))
        products = scipy.fft.irfft(spectra * spectrum[:, None], size, axis=0)
        scores = np.abs(products[1 : longest_delay + 1]) / (scales * np.sqrt(len(residuals)))

        row, column = np.unravel_index(scores.argmax(), scores.shape)
        best = PastInput(channel=int(column) % n_channels, delay=int(row) + 1)
        if scores.max() < least_score or best in found:
            return
        found.add(best)
        yield best
        delayed = candidates[np.maximum(trial.places - best.delay, 0), best.channel :: n_channels]
        regressors = np.hstack([regressors, np.diff(delayed, axis=0)])


def _standardised(values: Floats) -> Floats:
    scores = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
    return np.asarray(scores.clip(-_CLIP, _CLIP))


def _later_loss(X: Floats, trial: Trial, rng: np.random.Generator) -> float:
    """The stand-in's mean log squared error over the splits, at its best penalty."""
    if not trial.splits:
        return 0.0
    X = _standardised(X).astype(np.float32)
    weights = rng.normal(size=(X.shape[1], _NEURONS)) / np.sqrt(X.shape[1])
    biases = rng.normal(size=_NEURONS)
    H = np.hstack([X, np.tanh(X @ weights.astype(np.float32) + biases.astype(np.float32))])
    errors = np.array([_ridge_errors(H, trial.Y, train, test) for train, test in trial.splits])
    return float(np.log(errors + 1e-9).mean(axis=0).min())


def _ridge_errors(H: Floats, Y: Floats, train: Mask, test: Mask) -> list[float]:
    """The mean squared test error at each penalty, from one eigendecomposition."""
    centre = H[train].mean(axis=0)
    intercept = Y[train].mean(axis=0)
    design = H[train] - centre
    eigenvalues, eigenvectors = np.linalg.eigh((design.T @ design).astype(np.float64))
    rotated_cross = eigenvectors.T @ (design.T @ (Y[train] - intercept))
    rotated_test = (H[test] - centre) @ eigenvectors
    errors = []
    for penalty in _PENALTIES:
        slopes = rotated_cross / (eigenvalues + len(design) * penalty)[:, None]
        errors.append(np.mean((rotated_test @ slopes + intercept - Y[test]) ** 2))
    return errors
