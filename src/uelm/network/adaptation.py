"""Draw neurons along the directions in which the target changes.

A small pilot network is fitted, and the mean outer product of its gradient becomes the covariance
of the next draw of weights: the idea of recursive feature machines.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from uelm._tune import TUNE
from uelm._typing import Floats
from uelm.network.inputs import Inputs
from uelm.network.projections import Projections

_PILOT_NEURONS = 128
_STEP = 0.01  # of the biases, for the activation's slope by differences


class Pilot(NamedTuple):
    root: Floats  # of the weights' covariance
    harm: Floats  # squared error per unit of each input's variance, over the noise


def draw_projections(
    X: Floats,
    root: Floats,
    size: int,
    activation: str,
    rng: np.random.Generator,
    sharpness: float,
    sparse_share: float = 0.0,
) -> Projections:
    """Neurons centred on rows of X. A share of them look at one to three inputs only."""
    p, n_sparse = len(root), int(size * sparse_share)
    weights = root @ rng.normal(size=(p, size))
    keys = 0.5 * np.log((root**2).sum(axis=1, keepdims=True) + 1e-30) + rng.gumbel(
        size=(p, n_sparse)
    )
    chosen = (-keys).argsort(axis=0).argsort(axis=0) < rng.integers(1, 4, n_sparse)
    weights[:, :n_sparse] = rng.normal(size=(p, n_sparse)) * chosen
    spreads = (X[:256] @ weights).std(axis=0) + 0.05 * np.linalg.norm(weights, axis=0) + 1e-30
    weights *= sharpness * rng.lognormal(0, TUNE.get("ln", 0.5), size) / spreads
    weights[:, :n_sparse] *= 1.5
    biases = -(X[rng.integers(len(X), size=size)] * weights.T).sum(axis=1)
    if activation == "cosine":
        biases = rng.uniform(0, 2 * np.pi, size)
    return Projections(weights.astype(np.float32), biases.astype(np.float32), activation)


def adapt(
    pieces: list[Inputs],
    Y: Floats,
    weights: Floats,
    n_columns: int,
    rounds: int,
    rng: np.random.Generator,
) -> Pilot:
    """The first ``n_columns`` inputs are the table's; the rest are flags, and start with less say."""
    X = np.vstack([piece.moments[0] for piece in pieces])
    Y, weights, n_inputs = Y[: len(X)], weights[: len(X)], X.shape[1]
    root = np.diag(np.where(np.arange(n_inputs) < n_columns, 1.0, TUNE.get("f0", 0.7)))
    for _ in range(rounds):
        neurons = draw_projections(
            X, root, TUNE.get("ph", _PILOT_NEURONS), "probit", rng, TUNE.get("pg", 0.8)
        )
        H = np.vstack([neurons.expected(piece) for piece in pieces])
        shifted = replace(neurons, biases=neurons.biases + np.float32(_STEP))
        slopes = (np.vstack([shifted.expected(piece) for piece in pieces]) - H) / np.float32(_STEP)
        scales = TUNE.get("pl", 0.5) * np.sqrt((root**2).sum(axis=1) / (root**2).sum(axis=1).max())
        readout, errors = _ridge(np.hstack([H, X * scales], dtype=np.float32), Y, weights)
        outer = np.eye(n_inputs) * 1e-12
        for column in readout.T:
            through = (neurons.weights * column[: neurons.size]).astype(np.float32)
            gradients = slopes @ through.T + column[neurons.size :] * scales
            outer += gradients.T @ gradients / len(X)
        d = TUNE.get("diag", 0.5)
        spectrum, axes = np.linalg.eigh((1 - d) * outer + d * np.diag(np.diag(outer)))
        root = (axes * np.maximum(spectrum, 0) ** TUNE.get("pw", 0.5)) @ axes.T
    if not rounds:
        return Pilot(root, np.zeros(n_inputs))
    doubts = np.concatenate([piece.moments[1] @ np.diag(outer) for piece in pieces])
    noise, slope = nnls(np.column_stack([np.ones(len(X)), doubts]), errors)[0]
    return Pilot(
        root, np.diag(outer) * slope / max(noise, TUNE.get("nf", 0.2) * errors.mean(), 1e-12)
    )


def _ridge(H: Floats, Y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Coefficients at the penalty of least generalised cross-validation, and each row's error."""
    shares, roots = weights / weights.sum(), np.sqrt(weights).astype(np.float32)[:, None]
    H, Y = H - shares.astype(np.float32) @ H, Y - shares @ Y
    A, B = H * roots, (Y * roots).astype(np.float32)
    spectrum, axes = np.linalg.eigh((A.T @ A).astype(np.float64))
    spectrum, along = np.maximum(spectrum, 0), axes.T @ (A.T @ B)
    alphas = np.logspace(-4, 2, 13)[:, None] * (spectrum.mean() + 1e-12)
    explained = ((spectrum + 2 * alphas) / (spectrum + alphas) ** 2) @ (along**2).sum(axis=1)
    freedom = np.maximum(len(H) - 1.2 * (spectrum / (spectrum + alphas)).sum(axis=1), 1e-3)
    alpha = alphas[np.argmin(((B**2).sum(dtype=np.float64) - explained) / freedom**2)]
    readout = axes @ (along / (spectrum + alpha)[:, None])
    return readout, ((Y - H @ readout.astype(np.float32)) ** 2).sum(axis=1)
