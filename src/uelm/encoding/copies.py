"""Find rows that are copies, or near copies, of others, so that each counts once.

A copy on the other side of a split makes a model look right where it has only memorised. Rows that
coincide by chance, as in a table of few categories, are no copies: later rows will coincide too.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from uelm._typing import Floats, Ints, Mask
from uelm.columns.kinds import FEW_LABELS
from uelm.columns.schema import Schema
from uelm.messages import InputWarning

_TOLERANCE = 0.01  # of a column's central range: a changed fourth digit stays within it
_CENTRAL = 0.05, 0.95  # quantiles, which no typo moves
_SCALE_ROWS = 2000  # enough to tell that range
_ROUNDING = 1e-6  # the tolerance of a label's code, or of a column that is mostly one value
_HOLE = -1e9  # in tolerances; holes match each other and nothing else
_FEWEST_COPIES = 5  # fewer move no choice
_PAIRS = 20_000  # drawn at random, to tell how often columns agree by chance
_ABOVE_CHANCE = 4  # times; a pairwise model of chance can be wrong by half as much
_CROWDED = 4  # rows with the same inputs: among so many, none can be memorised
# A row that recurs this many times more than all but this many others is a state, such as idling.
_STATE_EXCESS, _MOST_STATES = 5, 4


@dataclass(frozen=True)
class Copies:
    """The rows of a sample, against which any row of the table can be told for a copy."""

    origin: Floats
    tolerances: Floats
    tree: "scipy.spatial.KDTree"  # over the rows that count, in tolerances
    indices: Ints  # of those rows in the whole table

    def among(self, rows: Floats, indices: Ints) -> Mask:
        """Which of these rows are near a row that counts, without being one."""
        points = _scaled(rows, self.origin, self.tolerances)
        distances = self.tree.query(points, p=np.inf, distance_upper_bound=1)[0]
        return np.asarray((distances <= 1) & ~np.isin(indices, self.indices))


def find_copies(schema: Schema, rows: Floats, indices: Ints) -> Copies | None:
    """``rows`` holds the cells and then the targets, if any."""
    n_inputs, exact = len(schema.columns), np.zeros(rows.shape[1], bool)
    exact[:n_inputs] = [column.kind == "category" for column in schema.columns]
    origin, tolerances = _tolerances(rows[:: len(rows) // _SCALE_ROWS + 1], exact)
    points = _scaled(rows, origin, tolerances)
    if _count_close(points) < _FEWEST_COPIES:
        return None
    by_inputs, by_all = _chances_to_agree(points, n_inputs)
    if by_inputs * len(rows) > _CROWDED:
        return None
    firsts, sizes = _cluster(points)
    plain = sizes <= _STATE_EXCESS * max(np.sort(sizes)[-_MOST_STATES - 1 :][0], 2)
    if n_inputs < rows.shape[1] and len(np.unique(rows[:, -1])) <= FEW_LABELS:
        # Where the same inputs come with several classes, the counts are the probabilities.
        plain &= ~_have_neighbours(points[firsts, :n_inputs])
    firsts, sizes = firsts[plain], sizes[plain]
    tree = scipy.spatial.KDTree(points[firsts])
    expected_pairs = max(by_all * len(rows) * (len(rows) - 1), _pairs_just_apart(tree, sizes))
    if (sizes - 1).sum() < _FEWEST_COPIES or sizes @ (sizes - 1) < _ABOVE_CHANCE * expected_pairs:
        return None
    return Copies(origin, tolerances, tree, indices[firsts])


def copies_warning(n_copies: int, n_rows: int) -> list[InputWarning]:
    problem = f"{n_copies:,} of {n_rows:,} rows are copies or near copies of others"
    return [InputWarning(problem, "each counts once")] if n_copies else []


def _tolerances(rows: Floats, exact: Mask) -> tuple[Floats, Floats]:
    ordered, counts = np.nan_to_num(np.sort(rows, axis=0)), (~np.isnan(rows)).sum(axis=0)
    places = np.outer(_CENTRAL, np.maximum(counts - 1, 0)).round().astype(int)
    low, high = np.take_along_axis(ordered, places, axis=0)
    rounding = _ROUNDING * np.maximum(np.abs(low), 1.0)
    return low, np.where(exact | (high == low), rounding, _TOLERANCE * (high - low))


def _scaled(rows: Floats, origin: Floats, tolerances: Floats) -> Floats:
    with np.errstate(over="ignore"):
        scaled = (rows - origin) / tolerances
    return np.nan_to_num(np.clip(scaled, _HOLE / 2, -_HOLE / 2), nan=_HOLE)


def _count_close(points: Floats) -> int:
    """A quick look for rows that coincide: they are nearly always neighbours in some order."""
    ordered = points[np.argsort(points @ np.random.default_rng(0).random(points.shape[1]))]
    return int((np.abs(np.diff(ordered, axis=0)).max(axis=1) <= 1).sum())


def _chances_to_agree(points: Floats, n_inputs: int) -> tuple[float, float]:
    """That two rows agree in all inputs, and in all columns, if nothing was copied.

    Each column's chance is taken given the earlier column that raises it most, from pairs that
    differ somewhere. So a column that follows from another adds no surprise.
    """
    rng, n = np.random.default_rng(0), len(points)
    first = rng.integers(n, size=_PAIRS)
    agree = np.abs(points[first] - points[(first + rng.integers(1, n, _PAIRS)) % n]) <= 1
    order = np.r_[np.argsort(agree[:, :n_inputs].mean(axis=0)), n_inputs : points.shape[1]]
    others = agree[~agree.all(axis=1)][:, order].astype(np.float32)
    together = others.T @ others + 1
    chances = np.triu(together / np.diag(together)[:, None], 1).max(axis=0).astype(float)
    chances[0] = agree[:, order[0]].mean()
    return float(chances[:n_inputs].prod()), float(chances.prod())


def _pairs_just_apart(tree: "scipy.spatial.KDTree", sizes: Ints) -> float:
    """Along a densely sampled curve, as many rows lie just beyond the tolerance as within it."""
    nearest = tree.query(tree.data, [2, 3], p=np.inf, distance_upper_bound=2)[1]
    return float(sizes @ np.append(sizes, 0)[nearest].sum(axis=1))


def _have_neighbours(points: Floats) -> Mask:
    second = scipy.spatial.KDTree(points).query(points, [2], p=np.inf, distance_upper_bound=1)[0]
    return np.asarray(second[:, 0] <= 1)


def _cluster(points: Floats) -> tuple[Ints, Ints]:
    """The rows that are near no earlier such row, and how many rows each stands for."""
    _, distinct, counts = np.unique(points, axis=0, return_index=True, return_counts=True)
    sizes = np.zeros(len(points), int)
    sizes[distinct] = counts
    distinct.sort()
    tree = scipy.spatial.KDTree(points[distinct])
    for row in distinct[_have_neighbours(tree.data)]:
        if sizes[row]:
            near = distinct[tree.query_ball_point(points[row], 1, p=np.inf)]
            later = near[near > row]
            sizes[row], sizes[later] = sizes[row] + sizes[later].sum(), 0
    return np.flatnonzero(sizes), sizes[sizes > 0]
