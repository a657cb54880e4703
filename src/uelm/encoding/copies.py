"""Find the rows that may be copies of others, so that they can share a fold.

A table that was pasted in twice, a bootstrap sample and an oversampled class all hold copies. With
a copy on the other side of a split, a model looks right where it has only memorised. Separate
events can coincide too, as two sales of one product do. Later rows will coincide in the same way,
so those need no common fold.

Either way every row counts. A wrong guess here changes the folds, and never a row's weight.

The routines here work on *points*: rows measured in their columns' tolerances. Two rows are *twins*
if their points differ by at most 1 in every column.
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

    origin: Floats  # each column's low end, from which points are measured
    tolerances: Floats
    tree: "scipy.spatial.KDTree"  # over the points of the rows that may have copies
    indices: Ints  # of those rows in the whole table

    def originals(self, rows: Floats, indices: Ints) -> Ints:
        """For each row, the index of the row that it may be a copy of, or else its own index."""
        points = _as_points(rows, self.origin, self.tolerances)
        distances, nearest = self.tree.query(points, p=np.inf, distance_upper_bound=1)
        return np.where(distances <= 1, self.indices.take(nearest, mode="clip"), indices)


def find_copies(schema: Schema, rows: Floats, indices: Ints) -> Copies | None:
    """Find the rows of a sample that may have copies, or return None if the table has no copies.

    ``rows`` holds the cells and then the targets, if any, and ``indices`` their places in the whole
    table. Twins are taken for copies where they are several times as many as separate events would
    give.
    """
    n_inputs = len(schema.columns)
    is_label = np.zeros(rows.shape[1], bool)
    is_label[:n_inputs] = [column.kind == "category" for column in schema.columns]
    origin, tolerances = _tolerances(rows[:: len(rows) // _SCALE_ROWS + 1], is_label)
    points = _as_points(rows, origin, tolerances)
    if _estimate_twins(points) < _FEW_ROWS:
        return None

    firsts, sizes = _cluster(points)
    by_chance = _twins_by_chance(points, n_inputs, firsts, sizes)
    # A row with no twin in the sample may have one in the rest of the table.
    may_be_copied = np.maximum(sizes - 1, 1) > _ABOVE_CHANCE * by_chance
    may_be_copied &= sizes <= max(_STATE_SHARE * len(rows), _FEW_ROWS)
    firsts = firsts[may_be_copied]
    sizes = sizes[may_be_copied]
    by_chance = by_chance[may_be_copied]
    n_twins = (sizes - 1).sum()
    if n_twins < _FEW_ROWS:
        return None

    tree = scipy.spatial.KDTree(points[firsts])
    n_by_chance = (sizes @ by_chance) / 2  # each pair was counted from both sides
    if n_twins < max(_ABOVE_CHANCE * n_by_chance, _count_just_apart(tree)):
        return None
    return Copies(origin, tolerances, tree, indices[firsts])


def merge_copies(originals: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """The first row of each original, and the summed weight of all its rows."""
    _, firsts, codes = np.unique(originals, return_index=True, return_inverse=True)
    return firsts, np.asarray(np.bincount(codes, weights), float)


def _tolerances(rows: Floats, is_label: Mask) -> tuple[Floats, Floats]:
    """Each column's low end, and the distance within which two of its cells agree."""
    ordered = np.nan_to_num(np.sort(rows, axis=0))
    counts = (~np.isnan(rows)).sum(axis=0)
    ranks = np.outer(_CENTRAL, np.maximum(counts - 1, 0)).round().astype(int)
    low, high = np.take_along_axis(ordered, ranks, axis=0)
    rounding = _ROUNDING * np.maximum(np.abs(low), 1.0)
    return low, np.where(is_label | (high == low), rounding, _TOLERANCE * (high - low))


def _as_points(rows: Floats, origin: Floats, tolerances: Floats) -> Floats:
    """The rows in units of their columns' tolerances, with holes far from every value."""
    with np.errstate(over="ignore"):
        scaled = (rows - origin) / tolerances
    return np.nan_to_num(np.clip(scaled, _HOLE / 2, -_HOLE / 2), nan=_HOLE)


def _estimate_twins(points: Floats) -> int:
    """Count twins quickly, as they are nearly always neighbours along a random direction."""
    direction = np.random.default_rng(0).random(points.shape[1])
    ordered = points[np.argsort(points @ direction)]
    distances = np.abs(np.diff(ordered, axis=0)).max(axis=1)
    return int((distances <= 1).sum())


def _cluster(points: Floats) -> tuple[Ints, Ints]:
    """Group twins, and return each group's first row and its size.

    The rows are taken in order. One that is in no group yet starts one, which takes in its later
    twins that are still free.
    """
    _, distinct, counts = np.unique(points, axis=0, return_index=True, return_counts=True)
    sizes = np.zeros(len(points), int)
    sizes[distinct] = counts
    distinct.sort()
    tree = scipy.spatial.KDTree(points[distinct])
    # A point's nearest neighbour is itself, so the second is asked for.
    distances, _ = tree.query(tree.data, [2], p=np.inf, distance_upper_bound=1)
    for row in distinct[distances[:, 0] <= 1]:
        if sizes[row]:
            near = distinct[tree.query_ball_point(points[row], 1, p=np.inf)]
            later = near[near > row]
            sizes[row] += sizes[later].sum()
            sizes[later] = 0
    return np.flatnonzero(sizes), sizes[sizes > 0]


def _twins_by_chance(points: Floats, n_inputs: int, firsts: Ints, sizes: Ints) -> Floats:
    """How many twins each of the ``firsts`` would have if no row was copied.

    Rows with the same inputs and different targets are surely separate events. Where a row's
    inputs show that, or most of the table's do, its twins by chance are the rows with its inputs
    times the chance that two targets agree. A target that follows exactly from the inputs gives no
    such sign. So twins are also taken for separate events, by an infinite count, in a table whose
    columns allow so few combinations that they must recur.
    """
    inputs, targets = np.hsplit(points, [n_inputs])
    agree = _agreement_of_random_pairs(points)
    chance_of_same_target = agree[:, n_inputs:].all(axis=1).mean()
    n_same_inputs = _count_near(inputs, inputs[firsts])
    has_mixed_targets = n_same_inputs > sizes
    by_chance = chance_of_same_target * (n_same_inputs - 1)

    # Count each set of inputs once, and ask how many would be mixed if the targets were shuffled.
    shares = sizes / n_same_inputs
    mixed_if_shuffled = _chance_of_mixed_targets(targets, n_same_inputs)
    mostly_separate = shares @ has_mixed_targets > shares @ mixed_if_shuffled / 2
    by_chance[~(has_mixed_targets | mostly_separate)] = 0

    n_expected = len(points) * _chance_of_same_inputs(agree, n_inputs)
    must_recur = (n_expected > _ABOVE_CHANCE) & (sizes > n_expected / _ABOVE_CHANCE)
    return np.where(must_recur, np.inf, by_chance)


def _agreement_of_random_pairs(points: Floats) -> Floats:
    """Draw pairs of rows, and return 1 where a pair agrees, in the shape (pairs, columns)."""
    rng = np.random.default_rng(0)
    first = rng.integers(len(points), size=_PAIRS)
    second = (first + rng.integers(1, len(points), _PAIRS)) % len(points)
    return np.asarray(np.abs(points[first] - points[second]) <= 1, np.float32)


def _count_near(points: Floats, centres: Floats) -> Ints:
    """For each centre, itself one of the points, the number that agree with it in every column."""
    tree = scipy.spatial.KDTree(points)
    # Most centres are alone, which a search for their second neighbour tells far sooner.
    distances, _ = tree.query(centres, [2], p=np.inf, distance_upper_bound=np.nextafter(1, 2))
    has_company = distances[:, 0] <= 1
    counts = np.ones(len(centres), np.intp)
    counts[has_company] = tree.query_ball_point(
        centres[has_company], 1, p=np.inf, return_length=True
    )
    return counts


def _chance_of_mixed_targets(targets: Floats, sizes: Ints) -> Floats:
    """For groups of these sizes, the chance that targets drawn at random are not all the same."""
    _, counts = np.unique(targets, axis=0, return_counts=True)
    shares = counts / len(targets)
    distinct_sizes, codes = np.unique(sizes, return_inverse=True)
    return np.array([1 - np.sum(shares**size) for size in distinct_sizes])[codes]


def _chance_of_same_inputs(agree: Floats, n_inputs: int) -> float:
    """The chance that two separate rows agree in all inputs.

    It is a product over the columns, from the most varied on. Each column's chance is taken given
    the earlier column that raises it most, so one that follows from another adds no surprise.
    Those chances come from pairs that differ somewhere, which cannot be copies.
    """
    chances = agree[:, :n_inputs].mean(axis=0)
    separate = agree[~agree.all(axis=1)][:, np.argsort(chances)]
    n_both_agree = separate.T @ separate + 1
    conditional = n_both_agree / np.diag(n_both_agree)[:, None]  # [i, j]: j agrees, given i does
    given_earlier = np.triu(conditional, 1).max(axis=0)
    return float(chances.min() * given_earlier[1:].prod(dtype=float))


def _count_just_apart(tree: "scipy.spatial.KDTree") -> int:
    """Count the neighbours, up to two for each row, that lie just too far away to be its twins.

    Rows along a densely sampled curve have twins that are no copies, and such neighbours too.
    """
    distances, _ = tree.query(tree.data, [2, 3], p=np.inf, distance_upper_bound=2)
    return int(np.isfinite(distances).sum())
