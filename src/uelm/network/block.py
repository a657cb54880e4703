"""Blocks of neurons, each with its own readout, and the blend of their outputs."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from uelm._typing import Floats
from uelm.density.belief import Inputs
from uelm.kernels.compiler import reduction
from uelm.network.neurons import Boxes, Projections

_SHARE_PRIOR = 0.15  # the standard deviation of the smooth block's share about a half
_REACH, _USUAL_GAPS = 1.5, 0.99  # that many times the gap that this share of held-out rows keep
_FALL_OFF = 4  # a power that leaves the usual gaps nearly alone
_MOST_OWN_PRODUCTS = 4  # targets; with more, a copy in double precision for BLAS pays


@dataclass(frozen=True)
class Block:
    """Hidden neurons, beside the inputs themselves as linear terms."""

    neurons: Projections | Boxes
    linear_scales: Floats  # one a linear term, or none; a larger scale means a weaker penalty

    @classmethod
    def linear(cls, scales: Floats, n_inputs: int) -> "Block":
        weights = np.empty((n_inputs, 0), np.float32)
        return cls(Projections(weights, weights[0], "probit"), scales)

    def design(self, inputs: Inputs, n_targets: int) -> Floats:
        """The rows ``[H | 1 | Y]``, with Y left to `filled`."""
        size, n_linear = self.neurons.size, len(self.linear_scales)
        design = self.neurons.expected(inputs, spare=n_linear + 1 + n_targets)
        if n_linear:
            terms = inputs.lanes[0][:, : len(inputs)] * self.linear_scales[:, None]
            design[:, size : size + n_linear] = terms.T
        design[:, size + n_linear] = 1
        return design

    def predict(self, inputs: Inputs, coefficients: Floats) -> Floats:
        size = self.neurons.size
        result = coefficients[-1] + _product(self.neurons.expected(inputs), coefficients[:size])
        if len(self.linear_scales):
            slopes = coefficients[size:-1] * self.linear_scales[:, None]
            result += _product(inputs.lanes[0].T[: len(inputs)], slopes)
        return np.asarray(result)


def filled(design: Floats, Y: Floats, weights: Floats) -> Floats:
    """The design itself, now with its targets, and each row times the root of its weight."""
    design[:, -Y.shape[1] :] = Y
    if (weights != 1).any():
        design *= np.sqrt(weights).astype(design.dtype)[:, None]
    return design


def _product(H: Floats, coefficients: Floats) -> Floats:
    """H @ coefficients, in double precision: in single, rounding would depend on the batch."""
    if H.dtype == np.float64 or coefficients.shape[1] > _MOST_OWN_PRODUCTS or not H.size:
        return H.astype(np.float64, copy=False) @ coefficients
    is_by_columns = H.strides[0] < H.strides[1]
    lines = H.T if is_by_columns else H
    # With the padding after each line, the matrix is contiguous, as the kernels want it.
    padded = as_strided(lines, (len(lines), lines.strides[0] // H.itemsize))
    out = np.zeros((coefficients.shape[1], len(H)))
    (_by_columns if is_by_columns else _by_rows)(padded, np.ascontiguousarray(coefficients.T), out)
    return out.T


@reduction
def _by_rows(H: Floats, coefficients: Floats, out: Floats) -> None:
    for i in range(len(H)):
        for c in range(len(coefficients)):
            total = 0.0
            for j in range(coefficients.shape[1]):
                total += H[i, j] * coefficients[c, j]
            out[c, i] = total


@reduction
def _by_columns(Ht: Floats, coefficients: Floats, out: Floats) -> None:
    for j in range(coefficients.shape[1]):
        for c in range(len(coefficients)):
            coefficient = coefficients[c, j]
            for i in range(out.shape[1]):
                out[c, i] += Ht[j, i] * coefficient


@dataclass(frozen=True)
class Blend:
    """A weighted mean, which falls back on the boxes where the blocks differ unusually much.

    That happens away from the training rows: smooth neurons swing there, and boxes level off.
    """

    share: float  # of the smooth block
    reach: Floats  # (targets,): the gap at which that share is halved

    def __call__(self, smooth: Floats, boxes: Floats) -> Floats:
        gap = smooth - boxes
        return np.asarray(boxes + self.share * gap / (1 + (gap / self.reach) ** _FALL_OFF))


def fit_blend(smooth: Floats, boxes: Floats, Y: Floats, weights: Floats) -> Blend:
    """Least squares on held-out rows. The share leaves a half only on clear evidence."""
    gap, missed = smooth - boxes, Y - boxes
    weighted = (weights / weights.mean())[:, None]
    pull = np.mean(weighted * (missed - gap / 2) ** 2) / _SHARE_PRIOR**2 + 1e-30
    share = (np.sum(weighted * gap * missed) + pull / 2) / (np.sum(weighted * gap**2) + pull)
    reach = _REACH * np.quantile(np.abs(gap), _USUAL_GAPS, axis=0) + 1e-9
    return Blend(float(np.clip(share, 0, 1)), reach)
