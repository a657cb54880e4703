"""Learn which inputs matter to the target, and draw smooth neurons accordingly.

*Screening* comes first. `useful_inputs` drops inputs that look like pure noise, and
`afforded_inputs` those that a network's rows are too few for.

*Pilots* then weigh the inputs that remain. `fit_pilot` fits a small network, and the mean outer
product of its gradient becomes the covariance with which `draw_projections` draws the next weights.
That is the idea of recursive feature machines (Radhakrishnan et al., 2024). This covariance is
called the *relevance*.

Shapes are given for n rows, p inputs and q targets.
"""

from dataclasses import dataclass, replace

import numpy as np

from uelm._typing import Floats, Mask
from uelm.density.belief import Inputs
from uelm.engine.threads import ordered_map
from uelm.kernels.lapack import upper_products
from uelm.network.neurons import Projections

# Screening
_FEWEST_INPUTS = 12  # among fewer, the idle ones do no harm
_LEAST_IDLE_SHARE = 0.4  # fewer idle inputs cost less than the risk of dropping a weak one
_ROUNDS = 4  # each finds inputs that stronger ones had hidden
_CLIP = 3  # standard deviations, so that no single row makes a score
_ROWS_PER_INPUT = 3  # for its two terms to be fitted
_ALWAYS_AFFORDED = 256  # inputs; half as many cost a tenth in error, and time grows as the cube
_MARGIN_OF_PAIRS = 1.0  # above the threshold, since pairs of inputs make many more tests
_MARGIN_OF_SQUARES = 0.3  # above the threshold, since the scores of squares are skewed

# Drawing neurons
_MOST_SPARSE_INPUTS = 3
_SPARSE_SHARPNESS = 1.5  # times the others': a curve in few inputs can afford to be finer
_SHARPNESS_SPREAD = 0.5  # of its logarithm, so that the neurons cover several scales
_SPREAD_ROWS = 256  # enough to tell a projection's deviation
_LEAST_SPREAD = 0.05  # of a weight's length, for a direction in which the rows hardly vary
_TREND_SCALE = 2.5  # of a linear term whose slope is as large as the noise
_MOST_TREND_SCALE = 30.0

# Pilots
_PILOT_SHARPNESS = 0.8  # smoother than the network's neurons, for a steadier gradient
_PILOT_LINEAR_SCALE = 0.5  # about the range of a probit neuron
_LEAST_RELEVANCE = 2e-5  # of the mean one, so that no input is ruled out
_STEP = np.float32(0.01)  # of the biases, for the activation's slope by differences
_PENALTIES = np.logspace(-4, 2, 13)  # relative to the mean eigenvalue
_FREEDOM_COST = 1.2  # above 1, since plain generalised cross-validation smooths too little


def useful_inputs(Z: Floats, Y: Floats) -> Mask:
    """Choose which standardised inputs to keep: all, unless many of them look like pure noise.

    An input is predictive when it, its square or its product with another is correlated with what
    the predictive inputs found so far leave unexplained. Those correlated with a predictive input
    stay too, to fill its holes. Z has the shape (n, p) and Y (n, q).
    """
    n_rows, n_inputs = Z.shape
    everything = np.ones(n_inputs, bool)
    if n_inputs < _FEWEST_INPUTS:
        return everything
    X = _clipped_and_centred(Z)
    threshold = _noise_threshold(n_inputs)
    most_kept = (1 - _LEAST_IDLE_SHARE) * n_inputs
    related = np.abs(_scores(X, X)) > threshold + _MARGIN_OF_PAIRS
    predictive = np.zeros(n_inputs, bool)
    residuals = (Y - Y.mean(axis=0)).astype(np.float32)
    for _ in range(_ROUNDS):
        predictive |= _predictive(X, residuals, threshold)
        kept = predictive | related[predictive].any(axis=0)
        too_many = kept.sum() > most_kept or _ROWS_PER_INPUT * predictive.sum() > n_rows
        if too_many or not predictive.any():
            return everything
        ones = np.ones((n_rows, 1), np.float32)
        terms = np.hstack([X[:, predictive], X[:, predictive] ** 2, ones])
        residuals = residuals - terms @ np.linalg.lstsq(terms, residuals)[0]

    # Many relations, each too weak to show, still show together. The mean squared score of m idle
    # inputs is about 1, with a standard deviation of sqrt(2 / m).
    dropped = X[:, ~kept]
    mean_square = max(
        np.mean(_scores(dropped, residuals) ** 2), np.mean(_scores(dropped, X[:, predictive]) ** 2)
    )
    return kept if mean_square < 1 + 2 * np.sqrt(2 / (n_inputs - kept.sum())) else everything


def afforded_inputs(Z: Floats, Y: Floats, rng: np.random.Generator) -> Mask:
    """Keep no more inputs than rows: the predictive ones, and a random draw of the others.

    The draw is uniform. Weighing it by weak scores picks inputs that fit these rows by chance.
    """
    n_rows, n_inputs = Z.shape
    most_kept = max(n_rows, _ALWAYS_AFFORDED)
    if n_inputs <= most_kept:
        return np.ones(n_inputs, bool)
    centred = (Y - Y.mean(axis=0)).astype(np.float32)
    predictive = _predictive(_clipped_and_centred(Z), centred, _noise_threshold(n_inputs))
    predictive_first = np.lexsort(np.stack([rng.random(n_inputs), ~predictive]))
    return np.asarray(predictive_first.argsort() < most_kept)


def _noise_threshold(n_tests: int) -> np.float64:
    """Return sqrt(2 log n), which the greatest of n standard normal scores seldom passes."""
    return np.float64(np.sqrt(2 * np.log(n_tests)))


def _clipped_and_centred(Z: Floats) -> Floats:
    """Prepare standardised inputs for scoring, in single precision and with zeros for holes."""
    X = np.nan_to_num(Z).clip(-_CLIP, _CLIP).astype(np.float32)
    return np.asarray(X - X.mean(axis=0))


def _predictive(X: Floats, residuals: Floats, threshold: float) -> Mask:
    """Find the inputs that go with the residuals: alone, squared, or times another input."""
    found = (np.abs(_scores(X, residuals)) > threshold).any(axis=1)
    for residual in residuals.T:
        product_scores = np.abs(_scores(X * residual[:, None], X))
        found |= np.diag(product_scores) > threshold + _MARGIN_OF_SQUARES
        found |= (product_scores > np.sqrt(2) * threshold).any(axis=1)  # the one for p² tests
    return np.asarray(found)


def _scores(A: Floats, B: Floats) -> Floats:
    """For each column of A and of B, give the mean of their product over its standard error."""
    return np.asarray(A.T @ B / np.sqrt((A * A).T @ (B * B) + 1e-20))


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
    """Draw ``size`` neurons, each centred on a row of X (n, p).

    A neuron's weights point in a direction drawn from N(0, relevance), and are scaled so that its
    input has a standard deviation of about ``sharpness`` over the rows. A ``sparse_share`` of the
    neurons look at one to three inputs only.
    """
    n_inputs = len(relevance)
    n_sparse = int(size * sparse_share)
    weights = np.linalg.cholesky(relevance) @ rng.normal(size=(n_inputs, size))

    # The greatest keys are a draw without replacement, by the root of each input's relevance.
    keys = 0.5 * np.log(np.diag(relevance))[:, None] + rng.gumbel(size=(n_inputs, n_sparse))
    n_chosen = rng.integers(1, _MOST_SPARSE_INPUTS + 1, n_sparse)
    chosen = (-keys).argsort(axis=0).argsort(axis=0) < n_chosen
    weights[:, :n_sparse] = rng.normal(size=(n_inputs, n_sparse)) * chosen

    least_spreads = _LEAST_SPREAD * np.linalg.norm(weights, axis=0)
    spreads = (X[:_SPREAD_ROWS] @ weights).std(axis=0) + least_spreads
    weights *= sharpness * rng.lognormal(0, _SHARPNESS_SPREAD, size) / spreads
    weights[:, :n_sparse] *= _SPARSE_SHARPNESS

    centres = X[rng.integers(len(X), size=size)]
    biases = -(centres * weights.T).sum(axis=1)
    if activation == "cosine":
        biases = rng.uniform(0, 2 * np.pi, size)
    return Projections(weights.astype(np.float32), biases.astype(np.float32), activation)


def linear_scales(relevance: Floats) -> Floats:
    """Scale the inputs as linear terms, so that the ridge penalty spares the relevant ones."""
    return np.asarray(np.sqrt(np.diag(relevance) / np.diag(relevance).max()), np.float32)


def trend_scales(X: Floats, Y: Floats, weights: Floats) -> Floats:
    """Scale each input by its slope in a linear fit, relative to that fit's error.

    This leaves a clear trend to its linear term, which goes on where neurons level off.
    """
    slopes, errors = _ridge(X.astype(np.float32), Y, weights)
    signal_to_noise = np.sqrt((slopes**2).sum(axis=1) / ((errors**2).sum(axis=1).mean() + 1e-12))
    return np.asarray(np.minimum(_TREND_SCALE * signal_to_noise, _MOST_TREND_SCALE), np.float32)


@dataclass(frozen=True)
class Pilot:
    """What a small trial network has shown about the inputs."""

    relevance: Floats  # (p, p): the covariance to draw the next weights with
    slopes: Floats  # (p,): the mean squared slope of the outputs in each input
    errors: Floats  # (n, q), about as if each row had been left out


def fit_pilot(
    pieces: list[Inputs],
    Y: Floats,
    weights: Floats,
    *,
    relevance: Floats,
    size: int,
    rng: np.random.Generator,
) -> Pilot:
    """Fit ``size`` probit neurons drawn with this ``relevance``, and estimate a better one.

    ``pieces`` hold the inputs of consecutive rows. With f the fitted network, the new relevance is
    the mean of G and its diagonal, where G = Σ_targets mean_rows ∇f ∇fᵀ.
    """
    X = np.vstack([piece.moments[0] for piece in pieces])
    neurons = draw_projections(X, relevance, size, "probit", rng, sharpness=_PILOT_SHARPNESS)
    shifted = replace(neurons, biases=neurons.biases + _STEP)
    H = np.vstack(list(ordered_map(neurons.expected, pieces)))
    shifted_H = shifted.expected(pieces[0])  # those rows are enough for the mean of the gradients
    activation_slopes = (shifted_H - H[: len(shifted_H)]) / _STEP
    scales = _PILOT_LINEAR_SCALE * linear_scales(relevance)
    readout, errors = _ridge(np.hstack([H, X * scales], dtype=np.float32), Y, weights)

    outer_product = np.zeros_like(relevance)
    for coefficients in readout.T.astype(np.float32):
        through_neurons = activation_slopes @ (neurons.weights * coefficients[:size]).T
        gradients = through_neurons + coefficients[size:] * scales
        outer_product += gradients.T @ gradients / len(gradients)
    squared_slopes = np.diag(outer_product)
    # Blending with the diagonal keeps directions that this pilot happened to miss.
    diagonal = np.diag(squared_slopes + _LEAST_RELEVANCE * squared_slopes.mean() + 1e-20)
    return Pilot((outer_product + diagonal) / 2, squared_slopes, errors)


def _ridge(H: Floats, Y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Regress Y (n, q) on H (n, m), with the ridge penalty of least generalised cross-validation.

    The criterion (Golub, Heath and Wahba, 1979) is RSS / (1 - c · df / n)², with c the cost of a
    degree of freedom. One eigendecomposition HᵀH = V diag(s) Vᵀ serves every penalty a::

        df  = Σ s / (s + a)
        RSS = |Y|² - Σ |VᵀHᵀY|² (s + 2a) / (s + a)²

    Returns the slopes (m, q), and the residuals (n, q) divided by 1 - c · df / n.
    """
    shares = weights / weights.sum()
    H = H - shares.astype(np.float32) @ H
    Y = Y - shares @ Y
    root_weights = np.sqrt(weights).astype(np.float32)[:, None]
    weighted_H = H * root_weights
    weighted_Y = (Y * root_weights).astype(np.float32)

    spectrum, axes = np.linalg.eigh(upper_products(weighted_H).astype(np.float64), "U")
    spectrum = np.maximum(spectrum, 0)
    rotated = axes.T @ (weighted_H.T @ weighted_Y)
    alphas = _PENALTIES[:, None] * (spectrum.mean() + 1e-12)
    explained = ((spectrum + 2 * alphas) / (spectrum + alphas) ** 2) @ (rotated**2).sum(axis=1)
    freedom_spent = _FREEDOM_COST * (spectrum / (spectrum + alphas)).sum(axis=1)
    share_left = np.maximum(1 - freedom_spent / len(H), 1e-3)
    best = np.argmin(((weighted_Y**2).sum(dtype=np.float64) - explained) / share_left**2)

    slopes = axes @ (rotated / (spectrum + alphas[best])[:, None])
    return slopes, (Y - H @ slopes.astype(np.float32)) / share_left[best]
