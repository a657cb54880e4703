"""Grow one regression tree on binned inputs, for the box neurons and for the boosted trees alike.

A tree's nodes are *boxes*. Box 0 is the whole space, and split s cuts an earlier box into box
2s + 1, at or below an edge of one input, and box 2s + 2, above it. The split of greatest gain comes
first. A tree sees a random share of the rows, and each box a random share of the inputs.

Take a box's rows below an edge, with total weight W and a weighted sum S of errors. Let T be that
sum over the whole box, and ``share`` the part of its weight that W is. A ridge regression of the
errors on ``1[x <= edge] - share`` gives::

    step = (S - share · T) / (W · (1 - share) + damping)
    gain = (S - share · T)² / (W · (1 - share) + damping), summed over the targets

The lower box's value is its parent's plus ``step · (1 - share)``, and the upper one's is its
parent's less ``step · share``. Only the smaller of the two adds up its rows, and the other takes
the rest of its parent's sums.

An input may have a *direction*, in which the tree must not fall. A split on it must then keep the
order of its two values, and all later values on either side stay on their side of the middle.

Shapes are given for n rows, p inputs and q targets.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.kernels.compiler import inlined, kernel

USUAL_BINS = 64
MOST_BINS = 256  # that a byte can number; a power of two, for the binary search
_EDGE_ROWS = 64  # for each bin, which are enough to place the quantiles
_CAPPING_ROUNDS = 3  # each shrinks the bins, and so the cap
_OFF_MIDDLE = 0.500013  # on a grid the middle is itself a value, and rounding would pick its side
_NO_SOURCES = np.empty(0, np.int64)

_FEWEST_ROWS = 3.0  # on either side of a split, by their weight
_DAMPING = 3.0  # rows without error that each split is given
_NO_GAIN = 1e-12
_CLEARLY = 1 + 1e-9  # a better split gains this many times more: rounding must not break a tie
_MARGIN = 1e-4  # that ordered values keep from their middle: rounding must not turn their order

# The columns of `_Scratch.boxes`.
_START = 0  # where the box's rows start in `_Scratch.rows`
_END = 1
_SLOT = 2  # its place in `_Scratch.sums`
_BEST_COLUMN = 3  # the input of its best split
_BEST_EDGE = 4  # the last bin below that split
_BOX_FIELDS = 5


class Search(NamedTuple):
    """The settings of a tree's growth."""

    n_splits: int
    row_share: float
    column_share: float


class Binned(NamedTuple):
    """The inputs, each replaced by the number of its bin. *Ordered* ones come before indicators.

    All the bins are also numbered as one series of *places*: those of each ordered input, one that
    is idle, and one for each indicator.
    """

    edges: Floats  # (p, MOST_BINS), padded with infinity
    bins: Ints  # (n, p)
    n_bins: Ints  # of each ordered input
    firsts: Ints  # (p,): each input's first place
    raised: Ints  # (n, sources): the place of the indicator that is up, or else the idle one


class Tree(NamedTuple):
    """The S splits of a tree, and its 2S + 1 boxes."""

    parents: Ints  # (S,): the box that each split cuts
    columns: Ints  # (S,)
    edges: Ints  # (S,): the last bin below the split
    shares: Floats  # (S,)
    splits: Ints  # (boxes,): the split that cuts each box, or -1 for a leaf
    values: Floats  # (boxes, q)

    @classmethod
    def empty(cls, n_splits: int, n_targets: int) -> Self:
        """Make room for a tree. Splits that are not grown stay zero, and nothing leads to them."""
        return cls(
            parents=np.zeros(n_splits, np.int64),
            columns=np.zeros(n_splits, np.int64),
            edges=np.zeros(n_splits, np.int64),
            shares=np.zeros(n_splits),
            splits=np.full(2 * n_splits + 1, -1),
            values=np.zeros((2 * n_splits + 1, n_targets)),
        )


class _Scratch(NamedTuple):
    """The kernel's working space."""

    rows: Ints  # (2, n): the drawn rows' numbers, box after box; and room to reorder them
    boxes: Ints  # (boxes, _BOX_FIELDS)
    best_gains: Floats  # (boxes,)
    ranges: Floats  # (boxes, 2): the least and the greatest value that each may have
    # (leaves, q + 1, places): over a leaf's rows up to each edge, the weighted sum of each
    # target's errors, and last the total weight.
    sums: Floats
    gains: Floats  # (places,): of one box's splits
    pairs: NDArray[np.complex128]  # (places,): for `_accumulate`
    random_state: Ints  # (1,)


class Grower:
    """Grows trees on one set of binned rows, with weights of about 1."""

    def __init__(
        self,
        binned: Binned,
        n_targets: int,
        search: Search,
        rng: np.random.Generator,
        directions: Ints | None = None,
    ) -> None:
        """``directions`` has 1, -1 or 0 for each input, and needs a single target."""
        n_rows, n_inputs = binned.bins.shape
        n_boxes = 2 * search.n_splits + 1
        n_places = binned.n_bins.sum() + 1 + n_inputs - len(binned.n_bins)
        self._binned = binned
        self._search = search
        self._directions = np.zeros(n_inputs, np.int64) if directions is None else directions
        self._scratch = _Scratch(
            rows=np.empty((2, n_rows), np.uint32),
            boxes=np.empty((n_boxes, _BOX_FIELDS), np.int64),
            best_gains=np.empty(n_boxes),
            ranges=np.empty((n_boxes, 2)),
            sums=np.empty((search.n_splits, n_targets + 1, n_places)),
            gains=np.empty(n_places),
            pairs=np.empty(n_places, complex),
            random_state=rng.integers(2**63, size=1, dtype=np.uint64),
        )

    def __call__(self, errors: Floats, weights: Floats, n_splits: int) -> tuple[Tree, int]:
        """Fit a tree of at most ``n_splits`` to errors (n, q). Also returns how many it has."""
        tree = Tree.empty(min(n_splits, self._search.n_splits), errors.shape[1])
        inputs = self._binned, self._directions
        return tree, _grow(*inputs, errors, weights, self._search, self._scratch, tree)


def ordered_values(column: Floats, most_bins: int = USUAL_BINS) -> Floats:
    """Sort a sample of a column, to take its quantiles from.

    No value counts for more than one bin, so that a common one leaves room for the others.
    """
    sample = column[:: len(column) // (_EDGE_ROWS * most_bins) + 1]
    values, counts = np.unique(sample, return_counts=True)
    for _ in range(_CAPPING_ROUNDS):
        counts = np.minimum(counts, np.ceil(counts.sum() / most_bins).astype(int))
    return np.asarray(values.repeat(counts), np.float64)


def bin_inputs(
    X: Floats,
    ordered: list[Floats],
    most_bins: int = USUAL_BINS,
    *,
    shift: float = 0.0,
    sources: Ints = _NO_SOURCES,
) -> Binned:
    """Bin X (n, p), with edges between the quantiles of each ordered input's `ordered_values`.

    The inner quantiles move by ``shift`` bins, less than one. The last inputs are indicators, and
    ``sources`` names the column behind each of them. Those of one column exclude each other.
    """
    edges = np.full((X.shape[1], MOST_BINS), np.inf)
    n_bins = np.empty(len(ordered), np.int64)
    for j, values in enumerate(ordered):
        positions, step = np.linspace(0, len(values) - 1, most_bins, retstep=True)
        positions[1:-1] += shift * step
        quantiles = np.unique(values[positions.astype(int)])
        n_bins[j] = len(quantiles)
        edges[j, : n_bins[j] - 1] = quantiles[:-1] + _OFF_MIDDLE * np.diff(quantiles)
    edges[len(ordered) :, 0] = _OFF_MIDDLE  # an indicator's only edge lies between 0 and 1
    bins = np.empty(X.shape, np.uint8)
    _bin(np.ascontiguousarray(X), edges, bins)

    idle = n_bins.sum()
    firsts = np.r_[n_bins.cumsum() - n_bins, idle + 1 + np.arange(len(sources))]
    distinct, codes = np.unique(sources, return_inverse=True)
    raised = np.full((len(X), len(distinct)), idle, np.uint32)
    rows, indicators = np.nonzero(bins[:, len(ordered) :])
    raised[rows, codes[indicators]] = idle + 1 + indicators
    return Binned(edges, bins, n_bins, firsts.astype(np.uint32), raised)


@kernel
def _bin(X: Floats, edges: Floats, bins: Ints) -> None:
    """Fill ``bins`` with the number of edges below each cell, by a branchless binary search."""
    for i in range(len(X)):
        for j in range(X.shape[1]):
            k = np.uint64(0)
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                k += np.uint64(step * (X[i, j] > edges[j, k + np.uint64(step - 1)]))
            bins[i, j] = k


@kernel
def _grow(  # noqa: PLR0917
    binned: Binned,
    directions: Ints,
    errors: Floats,
    weights: Floats,
    search: Search,
    scratch: _Scratch,
    tree: Tree,
) -> int:
    """Fill an empty tree, and return its number of splits."""
    rows, boxes, best_gains, ranges, sums, _, _, random_state = scratch
    q = errors.shape[1]
    whole = binned.n_bins[0] - 1  # all rows lie at or below the first input's last bin
    n_drawn = 0
    for i in range(len(errors)):  # a branch on each row's luck would be mispredicted
        rows[0, n_drawn] = i
        n_drawn += _uniform(random_state) < search.row_share
    boxes[0, _START] = 0
    boxes[0, _END] = n_drawn
    boxes[0, _SLOT] = 0
    ranges[0, 0] = -np.inf
    ranges[0, 1] = np.inf

    smaller = 0  # of the newest boxes
    for s in range(len(tree.parents)):
        _accumulate(binned, errors, weights, smaller, scratch)
        for c in range(q + 1 if s else 0):
            slot = np.uint64(boxes[tree.parents[s - 1], _SLOT])
            for k in range(np.uint64(sums.shape[2])):
                sums[slot, c, k] -= sums[s, c, k]
        for c in range(0 if s else q):
            tree.values[0, c] = sums[0, c, whole] / (sums[0, q, whole] + _DAMPING)

        best = 0
        for box in range(2 * s + 1):
            if box >= 2 * s - 1:  # the older boxes know their best split already
                _find_split(binned, directions, box, search, scratch, tree)
            best = box if best_gains[box] > best_gains[best] * _CLEARLY else best
        if best_gains[best] <= _NO_GAIN:
            return s

        slot = np.uint64(boxes[best, _SLOT])
        column = boxes[best, _BEST_COLUMN]
        edge = boxes[best, _BEST_EDGE]
        place = binned.firsts[column] + edge
        lower = 2 * s + 1
        upper = 2 * s + 2
        best_gains[best] = 0.0  # no box is split twice
        tree.splits[best] = s
        tree.parents[s] = best
        tree.columns[s] = column
        tree.edges[s] = edge
        tree.shares[s] = sums[slot, q, place] / sums[slot, q, whole]
        for c in range(q):
            values = _values(best, c, place, whole, scratch, tree)
            tree.values[lower, c], tree.values[upper, c] = values

        end_of_lower = _partition(rows, boxes[best], binned.bins, column, edge)
        n_lower = end_of_lower - boxes[best, _START]
        smaller = lower if n_lower < boxes[best, _END] - end_of_lower else upper
        middle = (tree.values[lower, 0] + tree.values[upper, 0]) / 2
        for box in range(lower, upper + 1):
            boxes[box, _START] = boxes[best, _START] if box == lower else end_of_lower
            boxes[box, _END] = end_of_lower if box == lower else boxes[best, _END]
            boxes[box, _SLOT] = s + 1 if box == smaller else boxes[best, _SLOT]
            side = directions[column] * (-1 if box == lower else 1)  # of the middle
            ranges[box, 0] = middle + _MARGIN if side > 0 else ranges[best, 0]
            ranges[box, 1] = middle - _MARGIN if side < 0 else ranges[best, 1]
    return len(tree.parents)


@inlined
def _uniform(state: Ints) -> float:
    """Draw from [0, 1) with Knuth's linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(np.int64(state[0] >> np.uint64(11)) * 2.0**-53)


@inlined
def _accumulate(
    binned: Binned, errors: Floats, weights: Floats, box: int, scratch: _Scratch
) -> None:
    """Fill a box's slot of `_Scratch.sums` from its rows.

    A row's weighted error and its weight travel as one complex number, so one pass sums both.
    """
    _, bins, n_bins, firsts, raised = binned
    rows, boxes, _, _, sums, _, pairs, _ = scratch
    q = errors.shape[1]
    slot = np.uint64(boxes[box, _SLOT])
    for c in range(np.uint64(q)):
        for place in range(np.uint64(len(pairs))):
            pairs[place] = 0
        for k in range(np.uint64(boxes[box, _START]), np.uint64(boxes[box, _END])):
            i = rows[0, k]
            pair = complex(weights[i] * errors[i, c], weights[i])
            for j in range(len(n_bins)):
                pairs[firsts[j] + bins[i, j]] += pair
            for source in range(raised.shape[1]):
                pairs[raised[i, source]] += pair

        total = 0j
        for j in range(len(n_bins)):
            total = 0j
            for place in range(np.uint64(firsts[j]), np.uint64(firsts[j] + n_bins[j])):
                total += pairs[place]
                pairs[place] = total
        for j in range(len(n_bins), len(firsts)):  # the rows below its edge are the others
            pairs[firsts[j]] = total - pairs[firsts[j]]
        for place in range(np.uint64(len(pairs))):
            sums[slot, c, place] = pairs[place].real
            sums[slot, q, place] = pairs[place].imag


@inlined
def _find_split(  # noqa: PLR0917
    binned: Binned, directions: Ints, box: int, search: Search, scratch: _Scratch, tree: Tree
) -> None:
    """Record a box's split of greatest gain, among inputs that are drawn for it.

    A fixed number of ordered inputs is drawn, by selection sampling, and then each indicator by its
    own chance.
    """
    _, _, n_bins, firsts, _ = binned
    _, boxes, best_gains, _, sums, gains, _, random_state = scratch
    q = np.uint64(sums.shape[1] - 1)
    slot = np.uint64(boxes[box, _SLOT])
    whole = n_bins[0] - 1
    weight = sums[slot, q, whole]
    places = range(np.uint64(len(gains)))
    for place in places:
        gains[place] = 0.0
    for c in range(q):
        mean = sums[slot, c, whole] / weight
        for place in places:
            excess = sums[slot, c, place] - mean * sums[slot, q, place]
            gains[place] += excess * excess
    for place in places:
        below = sums[slot, q, place]
        gain = gains[place] / (below - below * below * (1 / weight) + _DAMPING)
        has_rows = (below >= _FEWEST_ROWS) & (weight - below >= _FEWEST_ROWS)
        gains[place] = gain if has_rows else 0.0

    best_gain = _NO_GAIN
    n_wanted = np.ceil(search.column_share * len(n_bins))
    for j in range(len(firsts)):
        is_ordered = j < len(n_bins)
        chance = n_wanted / (len(n_bins) - j) if is_ordered else search.column_share
        if _uniform(random_state) >= chance:
            continue
        n_wanted -= 1
        for edge in range(n_bins[j] - 1 if is_ordered else 1):
            place = firsts[j] + edge
            gain = gains[np.uint64(place)]
            if gain <= _CLEARLY * best_gain:
                continue
            if directions[j]:
                lower, upper = _values(box, 0, place, whole, scratch, tree)
                if directions[j] * (upper - lower) <= 2 * _MARGIN:
                    continue
            best_gain = gain
            boxes[box, _BEST_COLUMN] = j
            boxes[box, _BEST_EDGE] = edge
    best_gains[box] = best_gain


@inlined
def _values(  # noqa: PLR0917
    box: int, c: int, place: int, whole: int, scratch: _Scratch, tree: Tree
) -> tuple[float, float]:
    """Give target c's values in the lower and the upper part of a box that is split at a place."""
    _, boxes, _, ranges, sums, _, _, _ = scratch
    slot = boxes[box, _SLOT]
    below = sums[slot, -1, place]
    share = below / sums[slot, -1, whole]
    excess = sums[slot, c, place] - share * sums[slot, c, whole]
    step = excess / (below * (1 - share) + _DAMPING)
    lower = _clip(tree.values[box, c] + step * (1 - share), ranges[box, 0], ranges[box, 1])
    upper = _clip(tree.values[box, c] - step * share, ranges[box, 0], ranges[box, 1])
    return lower, upper


@inlined
def _clip(value: float, least: float, greatest: float) -> float:
    return least if value < least else greatest if value > greatest else value


@inlined
def _partition(rows: Ints, box: Ints, bins: Ints, column: int, edge: int) -> int:
    """Move a box's rows at or below the edge to its front, and return where they end."""
    start = np.uint64(box[_START])
    below = start
    above = start
    for k in range(start, np.uint64(box[_END])):
        i = rows[0, k]
        rows[0, below] = i
        rows[1, above] = i
        is_below = bins[i, np.uint64(column)] <= edge
        below += np.uint64(is_below)
        above += np.uint64(not is_below)
    for k in range(start, above):
        rows[0, below + k - start] = rows[1, k]
    return int(np.int64(below))
