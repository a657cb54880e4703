"""What the training cells looked like, to tell when new ones do not."""

from dataclasses import dataclass

import numpy as np

from uelm._typing import Floats


@dataclass(frozen=True)
class Profile:
    """Arrays have one entry a column, NaN where it had no value. They describe a sample."""

    n_rows: int  # of the whole table
    lows: Floats
    highs: Floats
    hole_shares: Floats
    mode_shares: Floats  # the commonest value's share of the observed cells
    most_holes: int  # in a row, leaving out the worst hundredth of the rows


def fit_profile(cells: Floats, n_rows: int) -> Profile:
    holes = np.isnan(cells)
    counts = (
        np.unique(column[~np.isnan(column)], return_counts=True)[1] for column in cells[:2000].T
    )
    return Profile(
        n_rows,
        np.fmin.reduce(cells, axis=0),
        np.fmax.reduce(cells, axis=0),
        holes.mean(axis=0),
        np.array([count.max() / count.sum() if len(count) else np.nan for count in counts]),
        int(np.quantile(holes.sum(axis=1), 0.99)),
    )
