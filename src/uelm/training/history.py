"""Choose what of a log's past the networks see, by how a small stand-in predicts later rows."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from uelm._typing import Floats, Ints, Mask
from uelm.dynamics.history import LONGEST_DELAY, History
from uelm.engine.threads import ordered_map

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

Input = tuple[int, float, int]  # a channel, the span of its average, and a delay


class Trial(NamedTuple):
    """Labelled rows in order, on which choices are tried."""

    plain: Floats  # the standardised inputs that are no channels, with zeros at the holes
    Y: Floats
    places: Ints  # among the steps of the log
    splits: Sequence[tuple[Mask, Mask]]


def choose_history(
    trial: Trial,
    filtered: Floats,
    n_own: int,
    recall: Callable[[History], Floats],
    rng: np.random.Generator,
) -> tuple[History, list[Ints]]:
    """The inputs, and a few sets of them. ``filtered`` has every step, and neighbours last."""
    now = np.hstack([trial.plain, filtered[trial.places, :n_own]])
    choices = _choices(trial, now, filtered, n_own)
    offered = sorted({own for choice in choices for own in choice})
    values, seed = recall(History.of(offered)), rng.integers(2**32)

    def loss(choice: list[Input]) -> float:
        X = np.hstack([now, values[:, [offered.index(own) for own in choice]]])
        return _later_loss(X, trial, np.random.default_rng(seed))

    losses = np.array(list(ordered_map(loss, choices)))
    losses[1:] += _LEAST_GAIN + _INPUT_COST * np.array(list(map(len, choices[1:]))) / len(now)
    best = [
        k for k in np.argsort(losses)[:_MOST_CHOICES] if losses[k] <= losses.min() + _NEARLY_BEST
    ]
    best = [k for k in best if losses[k] <= losses[0]]
    kept = sorted({own for k in best for own in choices[k]})
    return History.of(kept), [
        np.array([kept.index(own) for own in choices[k]], np.intp) for k in best
    ]


def _choices(trial: Trial, now: Floats, filtered: Floats, n_own: int) -> list[list[Input]]:
    """The first is no history."""
    delays = list(_find_delays(trial, now, filtered))
    neighbours = [(c, 1.0, 0) for c in range(n_own, filtered.shape[1])]
    closeness = np.abs(_standardised(filtered[trial.places]).T @ trial.Y).max(axis=1)
    channels = sorted(np.argsort(-closeness)[:_MOST_CHANNELS].tolist())
    averages = [list(product(channels, _SPANS[:count], [0])) for count in range(len(_SPANS) + 1)]
    extras = dict.fromkeys(map(tuple, ([], neighbours, neighbours + delays)))
    return [[*own, *extra] for extra, own in product(extras, averages)]


def _find_delays(trial: Trial, now: Floats, filtered: Floats) -> Iterator[Input]:
    """One by one, the late value whose changes best explain what is left of the target's.

    Changes show a delay sharply, where the values themselves go with every delay near it.
    """
    powers = _standardised(np.hstack([filtered, filtered**2]))
    reach, size = (
        min(LONGEST_DELAY, len(powers) // 8),
        scipy.fft.next_fast_len(len(powers) + LONGEST_DELAY),
    )
    spectra = scipy.fft.rfft(powers.astype(np.float32), size, axis=0).conj()
    scales = np.diff(powers[trial.places], axis=0).std(axis=0) + 1e-9
    known, changes = np.diff(np.hstack([now, now**2]), axis=0), np.diff(trial.Y[:, 0])
    bar = np.sqrt(2 * np.log(max(reach, 1) * powers.shape[1])) + _DELAY_MARGIN
    seen: set[Input] = set()
    for _ in range(_MOST_DELAYS if reach and len(changes) > 2 * known.shape[1] else 0):
        left = _standardised(
            changes - known @ np.linalg.lstsq(known.T @ known, known.T @ changes)[0]
        )
        pulses = np.bincount(trial.places, np.diff(left, prepend=0, append=0), size)
        products = scipy.fft.irfft(
            spectra * scipy.fft.rfft(pulses.astype(np.float32))[:, None], size, axis=0
        )
        scores = np.abs(products[1 : reach + 1]) / (scales * np.sqrt(len(left)))
        delay, column = np.unravel_index(scores.argmax(), scores.shape)
        found = int(column) % filtered.shape[1], 1.0, int(delay) + 1
        if scores.max() < bar or found in seen:
            return
        seen.add(found)
        yield found
        late = powers[np.maximum(trial.places - found[2], 0), found[0] :: filtered.shape[1]]
        known = np.hstack([known, np.diff(late, axis=0)])


def _standardised(values: Floats) -> Floats:
    scores = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
    return np.asarray(scores.clip(-_CLIP, _CLIP))


def _later_loss(X: Floats, trial: Trial, rng: np.random.Generator) -> float:
    """The mean logarithm of the squared error, of a ridge on the inputs and on random neurons."""
    X = _standardised(X).astype(np.float32)
    weights = rng.normal(size=(X.shape[1], _NEURONS)) / np.sqrt(X.shape[1])
    hidden = np.tanh(X @ weights.astype(np.float32) + rng.normal(size=_NEURONS).astype(np.float32))
    H, losses = np.hstack([X, hidden]), []
    for train, test in trial.splits:
        centre, mean = H[train].mean(axis=0), trial.Y[train].mean(axis=0)
        A = H[train] - centre
        spectrum, axes = np.linalg.eigh((A.T @ A).astype(np.float64))
        along, turned = axes.T @ (A.T @ (trial.Y[train] - mean)), (H[test] - centre) @ axes
        readouts = (along / (spectrum + len(A) * own)[:, None] for own in _PENALTIES)
        losses.append([np.mean((turned @ own + mean - trial.Y[test]) ** 2) for own in readouts])
    return float(np.log(np.add(losses, 1e-9)).mean(axis=0).min()) if losses else 0.0
