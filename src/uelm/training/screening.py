"""Which inputs a network does without: idle ones, and those that its rows cannot afford."""

import numpy as np

from uelm._typing import Floats, Mask
from uelm.density.truncation import settled

_FEWEST_INPUTS = 12  # among fewer, the idle ones do no harm
_LEAST_IDLE_SHARE = 0.4  # fewer idle inputs cost less than the risk of dropping a weak one
_ROUNDS = 4  # each finds inputs that stronger ones had hidden
_CLIP = 3  # standard deviations, so that no single row makes a score
_ROWS_PER_INPUT = 3  # for its two terms to be fitted
_ALWAYS_AFFORDED = 256  # inputs; half as many cost a tenth in error, and time grows as the cube
_MARGIN_OF_PAIRS, _MARGIN_OF_SQUARES = 1.0, 0.3  # above the bar: many more tests; skewed scores


def useful_inputs(Z: Floats, Y: Floats) -> Mask:
    """Which standardised inputs to keep: all, unless many of them look like pure noise.

    An input tells when it, its square or its product with another goes with what the telling
    inputs leave unexplained. Those correlated with a telling input stay too, to fill its holes.
    """
    n, p = Z.shape
    everything = np.ones(p, bool)
    if p < _FEWEST_INPUTS:
        return everything
    V, bar, most = _centred(Z), np.sqrt(2 * np.log(p)), (1 - _LEAST_IDLE_SHARE) * p
    related = np.abs(_scores(V, V)) > bar + _MARGIN_OF_PAIRS
    telling, left = ~everything, (Y - Y.mean(axis=0)).astype(np.float32)
    for _ in range(_ROUNDS):
        telling |= _telling(V, left, bar)
        kept = telling | related[telling].any(axis=0)
        if not telling.any() or kept.sum() > most or _ROWS_PER_INPUT * telling.sum() > n:
            return everything
        terms = np.hstack([V[:, telling], V[:, telling] ** 2, np.ones((n, 1), np.float32)])
        left = left - terms @ np.linalg.lstsq(terms, left)[0]
    # Many relations, each too weak to show, still show together.
    together = max(np.mean(_scores(V[:, ~kept], B) ** 2) for B in (left, V[:, telling]))
    return kept if together < 1 + 2 * np.sqrt(2 / (p - kept.sum())) else everything


def afforded_inputs(Z: Floats, Y: Floats, rng: np.random.Generator) -> Mask:
    """No more inputs than rows: those that tell, and others that each network draws for itself.

    The draw is even. Weighing it by weak scores picks inputs that fit these rows by chance.
    """
    p, most = Z.shape[1], max(len(Z), _ALWAYS_AFFORDED)
    if p <= most:
        return np.ones(p, bool)
    centred = (Y - Y.mean(axis=0)).astype(np.float32)
    telling = _telling(_centred(Z), centred, np.sqrt(2 * np.log(p)))
    return np.asarray(np.lexsort(np.stack([rng.random(p), ~telling])).argsort() < most)


def _centred(Z: Floats) -> Floats:
    V = np.nan_to_num(settled(Z)).clip(-_CLIP, _CLIP).astype(np.float32)
    return np.asarray(V - V.mean(axis=0))


def _telling(V: Floats, left: Floats, bar: float) -> Mask:
    found = (np.abs(_scores(V, left)) > bar).any(axis=1)
    for column in left.T:
        products = np.abs(_scores(V * column[:, None], V))
        found |= np.diag(products) > bar + _MARGIN_OF_SQUARES
        found |= (products > np.sqrt(2) * bar).any(axis=1)
    return np.asarray(found)


def _scores(A: Floats, B: Floats) -> Floats:
    """For each pair of columns, the mean of their product in units of its standard error."""
    return np.asarray(A.T @ B / np.sqrt((A * A).T @ (B * B) + 1e-20))
