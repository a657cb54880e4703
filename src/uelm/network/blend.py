"""One output from a network's smooth block and its block of boxes."""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats

_DOUBT_ABOUT_HALF = 0.15  # the prior standard deviation of the share
_REACH = 1.5  # times the gap that 99% of the held-out rows stay within


@dataclass(frozen=True)
class Blend:
    """A weighted mean, which falls back on the boxes where the blocks differ unusually much.

    That happens away from the training rows: smooth neurons swing there, and boxes level off.
    """

    share: float  # of the smooth block
    reach: Floats  # (targets,): the gap at which that share is halved

    def __call__(self, outputs: Floats) -> Floats:
        """From the shape (n, targets, blocks). A single block passes through."""
        gap = outputs[..., 0] - outputs[..., -1]
        return np.asarray(outputs[..., -1] + self.share * gap / (1 + (gap / self.reach) ** 4))


def fit_blend(outputs: Floats, Y: Floats, weights: Floats) -> Blend:
    """Least squares on held-out rows. The share leaves a half only on clear evidence."""
    gap, missed = outputs[..., 0] - outputs[..., -1], Y - outputs[..., -1]
    weighted = (weights / weights.mean())[:, None]
    pull = np.mean(weighted * (missed - gap / 2) ** 2) / _DOUBT_ABOUT_HALF**2 + 1e-30
    share = (np.sum(weighted * gap * missed) + pull / 2) / (np.sum(weighted * gap**2) + pull)
    return Blend(
        float(np.clip(share, 0, 1)), _REACH * np.quantile(np.abs(gap), 0.99, axis=0) + 1e-9
    )
