"""Which inputs a network does without: idle ones, and those that its rows cannot afford.

Draw neurons along the directions in which the target changes.

A small pilot network is fitted, and the mean outer product of its gradient becomes the covariance
of the next draw of weights: the idea of recursive feature machines.
"""

from dataclasses import dataclass, replace

import numpy as np

from uelm._typing import Floats, Mask
from uelm.density.belief import Inputs
from uelm.density.evidence import settled
from uelm.engine.threads import ordered_map
from uelm.kernels.lapack import upper_products
from uelm.network.neurons import Projections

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


_PILOT_SHARPNESS = 0.8  # smoother than the network's neurons, for a steadier gradient
_PILOT_LINEAR_SCALE = 0.5  # about the range of a probit neuron
_MOST_SPARSE_INPUTS = 3
_SPARSE_SHARPNESS = 1.5  # times the others': a curve in few inputs can afford to be finer
_SHARPNESS_SPREAD = 0.5  # of its logarithm, so that the neurons cover several scales
_SPREAD_ROWS = 256  # enough to tell a projection's deviation
_LEAST_SPREAD = 0.05  # of a weight's length, for a direction in which the rows hardly vary
_LEAST_RELEVANCE = 2e-5  # of the mean one, so that no input is ruled out
_PENALTIES = np.logspace(-4, 2, 13)  # relative to the mean eigenvalue
_FREEDOM_COST = 1.2  # above 1, since plain generalised cross-validation smooths too little
_TREND_SCALE, _MOST_TREND_SCALE = 2.5, 30.0  # for a slope as large as the noise; at most
_STEP = np.float32(0.01)  # of the biases, for the activation's slope by differences


@dataclass(frozen=True)
class Pilot:
    relevance: Floats  # the covariance to draw weights with, of shape (inputs, inputs)
    slopes: Floats  # the mean squared one of each input
    errors: Floats  # (n, targets), as if each row had been left out


def draw_projections(
    X: Floats,
    relevance: Floats,
    size: int,
    activation: str,
    rng: np.random.Generator,
    *,
    sharpness: float = 1.0,
    sparse_share: float = 0.0,
) -> Projections:
    """Neurons centred on rows of X. A share of them look at one to three inputs only."""
    p, n_sparse = len(relevance), int(size * sparse_share)
    weights = np.linalg.cholesky(relevance) @ rng.normal(size=(p, size))
    keys = 0.5 * np.log(np.diag(relevance))[:, None] + rng.gumbel(size=(p, n_sparse))
    n_inputs = rng.integers(1, _MOST_SPARSE_INPUTS + 1, n_sparse)
    chosen = (-keys).argsort(axis=0).argsort(axis=0) < n_inputs
    weights[:, :n_sparse] = rng.normal(size=(p, n_sparse)) * chosen
    least = _LEAST_SPREAD * np.linalg.norm(weights, axis=0)
    spreads = (X[:_SPREAD_ROWS] @ weights).std(axis=0) + least
    weights *= sharpness * rng.lognormal(0, _SHARPNESS_SPREAD, size) / spreads
    weights[:, :n_sparse] *= _SPARSE_SHARPNESS
    biases = -(X[rng.integers(len(X), size=size)] * weights.T).sum(axis=1)
    if activation == "cosine":
        biases = rng.uniform(0, 2 * np.pi, size)
    return Projections(weights.astype(np.float32), biases.astype(np.float32), activation)


def linear_scales(relevance: Floats) -> Floats:
    """Scales for the inputs as linear terms, so that the ridge spares the relevant ones."""
    return np.asarray(np.sqrt(np.diag(relevance) / np.diag(relevance).max()), np.float32)


def trend_scales(X: Floats, Y: Floats, weights: Floats) -> Floats:
    """Scales that leave a clear trend to its linear term, which goes on where neurons level off."""
    slopes, errors = _ridge(X.astype(np.float32), Y, weights)
    clarity = np.sqrt((slopes**2).sum(axis=1) / ((errors**2).sum(axis=1).mean() + 1e-12))
    return np.asarray(np.minimum(_TREND_SCALE * clarity, _MOST_TREND_SCALE), np.float32)


def fit_pilot(
    pieces: list[Inputs],
    Y: Floats,
    weights: Floats,
    relevance: Floats,
    size: int,
    rng: np.random.Generator,
) -> Pilot:
    X = np.vstack([piece.moments[0] for piece in pieces])
    neurons = draw_projections(X, relevance, size, "probit", rng, sharpness=_PILOT_SHARPNESS)
    shifted = replace(neurons, biases=neurons.biases + _STEP)
    pairs = ordered_map(lambda piece: (neurons.expected(piece), shifted.expected(piece)), pieces)
    H, slopes = map(np.vstack, zip(*pairs, strict=True))
    slopes, scales = (slopes - H) / _STEP, _PILOT_LINEAR_SCALE * linear_scales(relevance)
    readout, errors = _ridge(np.hstack([H, X * scales], dtype=np.float32), Y, weights)
    outer = np.zeros_like(relevance)
    for column in readout.T.astype(np.float32):
        gradients = slopes @ (neurons.weights * column[:size]).T + column[size:] * scales
        outer += gradients.T @ gradients / len(X)
    importance = np.diag(outer)
    # Blending with the diagonal keeps directions that this pilot happened to miss.
    diagonal = np.diag(importance + _LEAST_RELEVANCE * importance.mean() + 1e-20)
    return Pilot((outer + diagonal) / 2, importance, errors)


def _ridge(H: Floats, Y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Coefficients at the penalty of least generalised cross-validation, and the errors."""
    shares, roots = weights / weights.sum(), np.sqrt(weights).astype(np.float32)[:, None]
    H, Y = H - shares.astype(np.float32) @ H, Y - shares @ Y
    A, B = H * roots, (Y * roots).astype(np.float32)
    spectrum, axes = np.linalg.eigh(upper_products(A).astype(np.float64), "U")
    spectrum, along = np.maximum(spectrum, 0), axes.T @ (A.T @ B)
    alphas = _PENALTIES[:, None] * (spectrum.mean() + 1e-12)
    explained = ((spectrum + 2 * alphas) / (spectrum + alphas) ** 2) @ (along**2).sum(axis=1)
    spent = _FREEDOM_COST * (spectrum / (spectrum + alphas)).sum(axis=1)
    freedom = np.maximum(1 - spent / len(H), 1e-3)
    best = np.argmin(((B**2).sum(dtype=np.float64) - explained) / freedom**2)
    readout = axes @ (along / (spectrum + alphas[best])[:, None])
    return readout, (Y - H @ readout.astype(np.float32)) / freedom[best]
