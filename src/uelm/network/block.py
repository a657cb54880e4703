"""Blocks of neurons, each with its own readout, and the blend of their outputs.

A `Block` gives the design matrix that its readout is fitted to (see `readout`), and predicts with
the coefficients that come back. A `Blend` joins the predictions of a network's smooth block and its
box block.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import as_strided

from uelm._shapes import Finite, Positive, Sizes, require
from uelm._typing import Floats
from uelm.density.belief import Inputs
from uelm.kernels.compiler import reduction
from uelm.network.neurons import Boxes, Projections

_SHARE_PRIOR = 0.15  # the standard deviation of the smooth block's share about a half
_USUAL_GAPS = 0.99  # the quantile of the held-out rows' gaps that still counts as usual
_REACH = 1.5  # times that gap, the smooth block's share is halved
_FALL_OFF = 4  # a power that leaves the usual gaps nearly alone
_MOST_KERNEL_TARGETS = 4  # with more, a copy in double precision for BLAS pays


@dataclass(frozen=True)
class Block:
    """Hidden neurons, beside the inputs themselves as linear terms."""

    neurons: Projections | Boxes
    # One for each input, or empty; a larger scale means a weaker penalty.
    linear_scales: Annotated[Floats, Finite("linear_terms")]

    @classmethod
    def linear(cls, scales: Floats, n_inputs: int) -> "Block":
        """Make a block of linear terms alone, with no neurons."""
        weights = np.empty((n_inputs, 0), np.float32)
        biases = weights[0]
        return cls(Projections(weights, biases, "probit"), scales)

    def design(self, inputs: Inputs, n_targets: int) -> Floats:
        """Return the matrix ``[H | 1 | Y]``, whose columns Y are left for `filled` to write.

        H holds the neurons' expected outputs, and then the inputs' means times `linear_scales`.
        """
        n_neurons = self.neurons.size
        n_linear = len(self.linear_scales)
        design = self.neurons.expected(inputs, spare=n_linear + 1 + n_targets)
        if n_linear:
            means, _ = inputs.lanes
            terms = means[:, : len(inputs)] * self.linear_scales[:, None]
            design[:, n_neurons : n_neurons + n_linear] = terms.T
        design[:, n_neurons + n_linear] = 1
        return design

    def predict(self, inputs: Inputs, coefficients: Floats) -> Floats:
        """Return ``[H | 1] @ coefficients``, of shape (n, targets), for the H of `design`."""
        n_neurons = self.neurons.size
        intercept = coefficients[-1]
        result = intercept + _product(self.neurons.expected(inputs), coefficients[:n_neurons])
        if len(self.linear_scales):
            means, _ = inputs.lanes
            slopes = coefficients[n_neurons:-1] * self.linear_scales[:, None]
            result += _product(means.T[: len(inputs)], slopes)
        return np.asarray(result)

    def validate(self, sizes: Sizes) -> None:
        n_inputs = sizes["inputs"] + sizes["indicators"]
        require(sizes["linear_terms"] in (0, n_inputs), "Block.linear_scales")


def filled(design: Floats, Y: Floats, weights: Floats) -> Floats:
    """Write the targets into a design, and multiply each row by the root of its weight.

    The design is changed in place, and returned.
    """
    design[:, -Y.shape[1] :] = Y
    if (weights != 1).any():
        design *= np.sqrt(weights).astype(design.dtype)[:, None]
    return design


def _product(H: Floats, coefficients: Floats) -> Floats:
    """Return H @ coefficients in doubles: in singles, rounding would depend on the batch."""
    n_targets = coefficients.shape[1]
    if H.dtype == np.float64 or n_targets > _MOST_KERNEL_TARGETS or not H.size:
        return H.astype(np.float64, copy=False) @ coefficients
    is_by_columns = H.strides[0] < H.strides[1]
    lines = H.T if is_by_columns else H
    # With the padding after each line, the matrix is contiguous, as the kernels want it.
    padded = as_strided(lines, (len(lines), lines.strides[0] // H.itemsize))
    multiply = _product_by_columns if is_by_columns else _product_by_rows
    out = np.zeros((n_targets, len(H)))
    multiply(padded, np.ascontiguousarray(coefficients.T), out)
    return out.T


@reduction
def _product_by_rows(H: Floats, coefficients: Floats, out: Floats) -> None:
    """Fill ``out`` (targets, n) from H (n, m + padding) and coefficients (targets, m)."""
    for i in range(len(H)):
        for target in range(len(coefficients)):
            total = 0.0
            for j in range(coefficients.shape[1]):
                total += H[i, j] * coefficients[target, j]
            out[target, i] = total


@reduction
def _product_by_columns(Ht: Floats, coefficients: Floats, out: Floats) -> None:
    """Add to ``out`` (targets, n) from Hᵀ (m, n + padding) and coefficients (targets, m)."""
    for j in range(coefficients.shape[1]):
        for target in range(len(coefficients)):
            coefficient = coefficients[target, j]
            for i in range(out.shape[1]):
                out[target, i] += Ht[j, i] * coefficient


@dataclass(frozen=True)
class Blend:
    """A weighted mean of two blocks, which falls back on the boxes where they differ unusually.

    That happens away from the training rows: smooth neurons swing there, and boxes level off. With
    gap = smooth - boxes::

        prediction = boxes + share · gap / (1 + (gap / reach)⁴)
    """

    share: float  # of the smooth block
    reach: Annotated[Floats, Positive("outputs")]  # the gap at which that share is halved

    def __call__(self, smooth: Floats, boxes: Floats) -> Floats:
        gap = smooth - boxes
        return np.asarray(boxes + self.share * gap / (1 + (gap / self.reach) ** _FALL_OFF))

    def validate(self, sizes: Sizes) -> None:
        require(0 <= self.share <= 1, "the blend")


def fit_blend(smooth: Floats, boxes: Floats, Y: Floats, weights: Floats) -> Blend:
    """Fit a blend to the blocks' predictions of held-out targets, all of shape (n, targets).

    The share is the slope of the boxes' residuals on the gap, under a normal prior about a half, so
    it leaves a half only on clear evidence::

        share = (Σ w · gap · residual + penalty / 2) / (Σ w · gap² + penalty)

    The penalty is the mean squared error of an even blend, over the prior's variance.
    """
    gap = smooth - boxes
    residuals = Y - boxes
    w = (weights / weights.mean())[:, None]
    penalty = np.mean(w * (residuals - gap / 2) ** 2) / _SHARE_PRIOR**2 + 1e-30
    share = (np.sum(w * gap * residuals) + penalty / 2) / (np.sum(w * gap**2) + penalty)
    reach = _REACH * np.quantile(np.abs(gap), _USUAL_GAPS, axis=0) + 1e-9
    return Blend(float(np.clip(share, 0, 1)), reach)
