"""Find the rows that may be copies of others, so that they can share a fold.

A table that was pasted in twice, a bootstrap sample and an oversampled class all hold copies. With
a copy on the other side of a split, a model looks right where it has only memorised. Separate
events can coincide too, as two sales of one product do. Later rows will coincide in the same way,
so those need no common fold.

Either way every row counts. A wrong guess here changes the folds, and never a row's weight.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from uelm._typing import Floats, Ints, Mask
from uelm.columns.schema import Schema

_TOLERANCE = 0.01  # of a column's central range: a changed fourth digit stays within it
_CENTRAL = 0.05, 0.95  # quantiles, which no typo moves
_SCALE_ROWS = 2000  # enough to tell that range
_ROUNDING = 1e-6  # the tolerance of a label's code, or of a column that is mostly one value
_HOLE = -1e9  # in tolerances; holes match each other and nothing else
_FEW_ROWS = 5  # so few copies move no estimate
_PAIRS = 20_000  # drawn at random, to tell how often columns agree by chance
_ABOVE_CHANCE = 4  # times as many twins as chance would give
_STATE_SHARE = 0.05  # a row that fills more of the table is a state, such as a machine's idling


@dataclass(frozen=True)
class Copies:
    """The distinct rows of a sample, against which any row of the table can be matched."""

    origin: Floats
    tolerances: Floats
    tree: "scipy.spatial.KDTree"  # over the rows that may have copies, in tolerances
    indices: Ints  # of those rows in the whole table

    def originals(self, rows: Floats, indices: Ints) -> Ints:
        """For each row, the index of the row that it may be a copy of, or else its own index."""
        points = _scaled(rows, self.origin, self.tolerances)
        distances, nearest = self.tree.query(points, p=np.inf, distance_upper_bound=1)
        return np.where(distances <= 1, self.indices.take(nearest, mode="clip"), indices)


def find_copies(schema: Schema, rows: Floats, indices: Ints) -> Copies | None:
    """``rows`` holds the cells and then the targets, if any. None means that there are no copies.

    Rows are *twins* if they agree in every column, within a tolerance. Twins are taken for copies
    where they are several times as many as separate events would be.
    """
    n_inputs = len(schema.columns)
    is_label = np.zeros(rows.shape[1], bool)
    is_label[:n_inputs] = [column.kind == "category" for column in schema.columns]
    origin, tolerances = _tolerances(rows[:: len(rows) // _SCALE_ROWS + 1], is_label)
    points = _scaled(rows, origin, tolerances)
    if _count_close(points) < _FEW_ROWS:
        return None
    firsts, sizes = _cluster(points)
    by_chance = _twins_by_chance(points, n_inputs, firsts, sizes)
    # A row with no twin in the sample may have one in the rest of the table.
    may_be_copied = np.maximum(sizes - 1, 1) > _ABOVE_CHANCE * by_chance
    may_be_copied &= sizes <= max(_STATE_SHARE * len(rows), _FEW_ROWS)
    firsts, sizes, by_chance = firsts[may_be_copied], sizes[may_be_copied], by_chance[may_be_copied]
    if (sizes - 1).sum() < _FEW_ROWS:
        return None
    tree = scipy.spatial.KDTree(points[firsts])
    if (sizes - 1).sum() < max(_ABOVE_CHANCE * (sizes @ by_chance) / 2, _count_just_apart(tree)):
        return None
    return Copies(origin, tolerances, tree, indices[firsts])


def merge_copies(originals: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """The first row of each original, and the summed weight of all its rows."""
    _, firsts, codes = np.unique(originals, return_index=True, return_inverse=True)
    return firsts, np.asarray(np.bincount(codes, weights), float)


def _twins_by_chance(points: Floats, n_inputs: int, firsts: Ints, sizes: Ints) -> Floats:
    """How many twins each of the ``firsts`` would have if no row was copied.

    Rows with the same inputs and different targets are surely separate events. Where a row's
    inputs show that, or most of the table's do, its twins by chance are the rows with its inputs
    times the chance that two targets agree. An exact law gives no such sign, so the twins are also
    believed in a table whose columns allow so few combinations that they must recur.
    """
    inputs, targets = np.hsplit(points, [n_inputs])
    agree = _agreement_of_random_pairs(points)
    same_target = agree[:, n_inputs:].all(axis=1).mean()
    n_alike = _count_near(inputs, inputs[firsts])
    are_mixed = n_alike > sizes
    by_chance = same_target * (n_alike - 1)
    # Count each set of inputs once, and ask how many would be mixed if the targets were shuffled.
    shares = sizes / n_alike
    shuffled = _chance_of_mixed_targets(targets, n_alike)
    mostly_separate = shares @ are_mixed > shares @ shuffled / 2
    by_chance[~(are_mixed | mostly_separate)] = 0
    crowd = len(points) * _chance_of_same_inputs(agree, n_inputs)
    are_crowded = (crowd > _ABOVE_CHANCE) & (sizes > crowd / _ABOVE_CHANCE)
    return np.where(are_crowded, np.inf, by_chance)


def _count_just_apart(tree: "scipy.spatial.KDTree") -> int:
    """The neighbours, up to two for each row, that lie just too far away to be its twins.

    Rows along a densely sampled curve have twins that are no copies, and such neighbours too.
    """
    distances = tree.query(tree.data, [2, 3], p=np.inf, distance_upper_bound=2)[0]
    return int(np.isfinite(distances).sum())


def _count_near(points: Floats, centres: Floats) -> Ints:
    tree = scipy.spatial.KDTree(points)
    return np.asarray(tree.query_ball_point(centres, 1, p=np.inf, return_length=True))


def _chance_of_mixed_targets(targets: Floats, sizes: Ints) -> Floats:
    """For groups of these sizes, the chance that targets drawn at random are not all the same."""
    shares = np.unique(targets, axis=0, return_counts=True)[1] / len(targets)
    distinct, which = np.unique(sizes, return_inverse=True)
    return np.array([1 - np.sum(shares**size) for size in distinct])[which]


def _agreement_of_random_pairs(points: Floats) -> Floats:
    """Of shape (pairs, columns): 1 where the two rows of a pair agree."""
    rng = np.random.default_rng(0)
    first = rng.integers(len(points), size=_PAIRS)
    second = (first + rng.integers(1, len(points), _PAIRS)) % len(points)
    return np.asarray(np.abs(points[first] - points[second]) <= 1, np.float32)


def _chance_of_same_inputs(agree: Floats, n_inputs: int) -> float:
    """The chance that two separate rows agree in all inputs.

    It is a product over the columns, from the most varied on. Each column's chance is taken given
    the earlier column that raises it most, so one that follows from another adds no surprise.
    Those chances come from pairs that differ somewhere, which cannot be copies.
    """
    shares = agree[:, :n_inputs].mean(axis=0)
    separate = agree[~agree.all(axis=1)][:, np.argsort(shares)]
    together = separate.T @ separate + 1
    given_earlier = np.triu(together / np.diag(together)[:, None], 1).max(axis=0)
    return float(shares.min() * given_earlier[1:].prod(dtype=float))


def _tolerances(rows: Floats, is_label: Mask) -> tuple[Floats, Floats]:
    """Each column's low end, and the distance within which two of its cells agree."""
    ordered = np.nan_to_num(np.sort(rows, axis=0))
    counts = (~np.isnan(rows)).sum(axis=0)
    places = np.outer(_CENTRAL, np.maximum(counts - 1, 0)).round().astype(int)
    low, high = np.take_along_axis(ordered, places, axis=0)
    rounding = _ROUNDING * np.maximum(np.abs(low), 1.0)
    return low, np.where(is_label | (high == low), rounding, _TOLERANCE * (high - low))


def _scaled(rows: Floats, origin: Floats, tolerances: Floats) -> Floats:
    with np.errstate(over="ignore"):
        scaled = (rows - origin) / tolerances
    return np.nan_to_num(np.clip(scaled, _HOLE / 2, -_HOLE / 2), nan=_HOLE)


def _count_close(points: Floats) -> int:
    """A quick count of twins, which are nearly always neighbours along a random direction."""
    ordered = points[np.argsort(points @ np.random.default_rng(0).random(points.shape[1]))]
    return int((np.abs(np.diff(ordered, axis=0)).max(axis=1) <= 1).sum())


def _cluster(points: Floats) -> tuple[Ints, Ints]:
    """The rows that are the twin of no earlier such row, and how many rows each stands for."""
    _, distinct, counts = np.unique(points, axis=0, return_index=True, return_counts=True)
    sizes = np.zeros(len(points), int)
    sizes[distinct] = counts
    distinct.sort()
    tree = scipy.spatial.KDTree(points[distinct])
    to_nearest = tree.query(tree.data, [2], p=np.inf, distance_upper_bound=1)[0][:, 0]
    for row in distinct[to_nearest <= 1]:
        if sizes[row]:
            near = distinct[tree.query_ball_point(points[row], 1, p=np.inf)]
            later = near[near > row]
            sizes[row] += sizes[later].sum()
            sizes[later] = 0
    return np.flatnonzero(sizes), sizes[sizes > 0]
