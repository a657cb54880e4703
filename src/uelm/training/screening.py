"""Find the inputs that are related neither to the target nor to any input that is."""

import numpy as np

from uelm._typing import Floats, Mask
from uelm.density.truncation import settled

_FEWEST_INPUTS = 12  # among fewer, the idle ones do no harm
_LEAST_IDLE_SHARE = 0.4  # fewer idle inputs cost less than the risk of dropping a weak one
_ROUNDS = 4  # each finds inputs that stronger ones had hidden
_CLIP = 3  # standard deviations, so that no single row makes a score
_ROWS_PER_INPUT = 3  # for its two terms to be fitted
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
    V = np.nan_to_num(settled(Z)).clip(-_CLIP, _CLIP).astype(np.float32)
    V -= V.mean(axis=0)
    bar, most = np.sqrt(2 * np.log(p)), (1 - _LEAST_IDLE_SHARE) * p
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


def _telling(V: Floats, left: Floats, bar: float) -> Mask:
    found = (np.abs(_scores(V, left)) > bar).any(axis=1)
    for column in left.T:
        products = np.abs(_scores(V * column[:, None], V))
        found |= (np.diag(products) > bar + _MARGIN_OF_SQUARES) | (products > np.sqrt(2) * bar).any(
            axis=1
        )
    return np.asarray(found)


def _scores(A: Floats, B: Floats) -> Floats:
    """For each pair of columns, the mean of their product in units of its standard error."""
    return np.asarray(A.T @ B / np.sqrt((A * A).T @ (B * B) + 1e-20))
