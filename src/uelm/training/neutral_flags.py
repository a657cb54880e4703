"""Find the level at which a model's hole flags say nothing.

In a row whose holes are unlike training's, a flag is doubted and falls back on this level. The
flag's share of the training rows is only a first guess at it, since answers are curved in the
flags: the risk at the mean of a flag is not the mean risk. So all shares are moved by one shift of
their log odds, until the model's mean answer is the same as with the true flags.
"""

from dataclasses import replace

import numpy as np
from scipy.interpolate import pchip_interpolate
from scipy.special import expit, logit

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.encoding.flags import Trust
from uelm.model.ensemble import Ensemble
from uelm.model.member import Member

_MOST_ROWS = 1000
_TRIED_SHIFTS = np.linspace(-1.5, 1.5, 5)  # of the log odds; the model is run at each
_N_INTERPOLATED_SHIFTS = 61


def with_neutral_flags(ensemble: Ensemble, cells: Cells, weights: Floats) -> Ensemble:
    """Set the level of the ensemble's doubted flags so that these rows keep their mean answer."""
    trusts = [member.network.hole_flags.trust for member in ensemble.members]
    if not any(trust and trust.patterns for trust in trusts):
        return ensemble
    rows = np.random.default_rng(0).permutation(len(cells))[:_MOST_ROWS]
    cells = cells[rows]
    shares = weights[rows] / weights[rows].sum()

    answers = ensemble.predict(cells)
    doubting = [_shifted(ensemble, shift, believes=False) for shift in _TRIED_SHIFTS]
    changes = np.array([variant.predict(cells) - answers for variant in doubting])
    biases = shares @ changes  # (shifts, answers)
    bias_variances = (shares**2 @ (changes - biases[:, None]) ** 2).mean(axis=0) + 1e-300

    shifts = np.linspace(_TRIED_SHIFTS[0], _TRIED_SHIFTS[-1], _N_INTERPOLATED_SHIFTS)
    misfits = (pchip_interpolate(_TRIED_SHIFTS, biases, shifts) ** 2 / bias_variances).sum(axis=1)
    # A standard normal prior leaves the shares alone where the mean hardly depends on them.
    return _shifted(ensemble, shifts[np.argmin(misfits + shifts**2)], believes=True)


def _shifted(ensemble: Ensemble, shift: float, *, believes: bool) -> Ensemble:
    """Move the log odds of the flags' levels. Unless it ``believes`` flags, all rows get those."""

    def moved(member: Member) -> Member:
        flags = member.network.hole_flags
        if not flags.trust:
            return member
        levels = expit(logit(flags.trust.shares) + shift)
        trust = Trust(levels, flags.trust.patterns if believes else None)
        network = replace(member.network, hole_flags=replace(flags, trust=trust))
        return replace(member, network=network)

    return replace(ensemble, members=tuple(map(moved, ensemble.members)))
