"""One column's equations, each of which starts from what a mixture says of its cell."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import softmax

from uelm._typing import Floats, Mask
from uelm.imputation.completed import Completed, Conditional
from uelm.imputation.variables import Variable

# In standard deviations, about a fit's noise; and in log odds, so that no far component is woken.
_MOST_TILT, _MOST_TILTED = 0.5, 1.0

# Which bin a cell is in; a number's value; and its value if it is on none of its piles.
Role = Literal["choice", "mean", "amount"]


@dataclass(frozen=True)
class Equation:
    coefficients: Floats  # (terms, outputs)
    reliance: float
    trust: float  # the share of its departure from the mixture that is no noise
    level_variances: Floats  # of a subject's level in each output
    dispersion: float = 1.0  # a number's residual variance, within subjects
    scale: float = 1.0  # of a number's draws, over the mixture's own
    is_damped: bool = True  # a best guess then moves less where its row or a limit pins it down

    def __call__(self, offsets: Floats, terms: Floats) -> Floats:
        if self.coefficients.shape[1] > 1:
            return self.reliance * offsets + terms @ self.coefficients
        # BLAS would round a row's sum by the size of its batch.
        sums: Floats = np.einsum("ij,j->i", terms, self.coefficients[:, 0])
        return self.reliance * offsets + sums[:, None]

    def shrunk(self) -> "Equation":
        """For a best guess, which noise only harms. A draw needs the effects whole."""
        reliance = 1 + self.trust * (self.reliance - 1)
        return replace(self, coefficients=self.trust * self.coefficients, reliance=reliance)

    def reshaped(self, odds: Floats, given: Conditional, predicted: Floats) -> Conditional:
        """A number's mixture, with this equation's spread and the ``predicted`` mean.

        The components' odds take up what they can of the move, so that a sharp branch stays put.
        """
        centres = (odds * given.means).sum(axis=1, keepdims=True)
        offsets, spreads = self.scale * (given.means - centres), self.scale * given.spreads
        deviations = np.sqrt((odds * (offsets**2 + spreads**2)).sum(axis=1, keepdims=True))
        tilts = ((predicted - centres) / deviations).clip(-_MOST_TILT, _MOST_TILT) / deviations
        scores = np.log(odds + 1e-300) + (tilts * offsets).clip(-_MOST_TILTED, _MOST_TILTED)
        odds = softmax(scores, axis=1)
        means = predicted + offsets - (odds * offsets).sum(axis=1, keepdims=True)
        return Conditional(scores, odds, means, spreads)


@dataclass(frozen=True)
class Step:
    """One variable's equations."""

    variable: Variable
    bin_shares: Floats  # (bins, components)
    equations: dict[Role, Equation]

    @property
    def roles(self) -> list[Role]:
        own = self.variable
        has: dict[Role, bool] = {
            "choice": own.n_bins > 1,
            "mean": not own.is_category,
            "amount": bool(own.rest),
        }
        return [role for role in has if has[role]]

    def odds(self, role: Role, given: Conditional) -> Floats:
        """Of the components. One that sits on a pile says nothing of the amounts."""
        if role != "amount":
            return given.odds
        odds = given.odds * self.bin_shares[-1]
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def offsets(self, role: Role, given: Conditional) -> Floats:
        if role == "choice":
            return np.asarray(np.log(given.odds @ self.bin_shares.T))
        return np.asarray((self.odds(role, given) * given.means).sum(axis=1, keepdims=True))


def truths(role: Role, rows: Completed, k: int, known: Mask) -> tuple[Floats, Mask]:
    """What an equation is to predict, and the rows that it is about."""
    if role == "choice":
        return rows.members[k], known
    return rows.Z[:, k, None], known & (rows.members[k][:, -1] > 0) if role == "amount" else known


def residuals(role: Role, linear: Floats, truth: Floats, counts: Mask) -> tuple[Floats, Floats]:
    """And the slopes of the means. Both are zero in the rows that do not count."""
    means = softmax(linear, axis=1) if role == "choice" else linear
    slopes = means * (1 - means) if role == "choice" else np.ones_like(means)
    return (truth - means) * counts[:, None], slopes * counts[:, None]
