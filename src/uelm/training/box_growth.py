"""Choose box neurons by how much of the remaining error each explains.

Nested splits are grown in rounds, each on random subsets of the rows and columns, and
the error is reduced a little after each. Only the boxes are kept: the readout sets their weights.
"""

from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.kernels.compiler import kernel
from uelm.network.boxes import Boxes

_SOFTNESS = 0.05  # standard deviations: about a bin, within which an edge is arbitrary
_BINS = 64  # a power of two, for the search
_EDGE_ROWS = 4096  # enough to place that many quantiles
_CAPPING_ROUNDS = 3  # each shrinks the bins, and so the cap
_NO_SOURCES = np.empty(0, np.int64)
_LEAF_ROWS, _DEPTHS = 32, (2, 6)  # boxes nest until they hold about this many rows, within these
_MOST_RATE = 0.5  # so that later rounds find some error left
_OFF_MIDDLE = 0.500013  # on a grid the middle is itself a value, and rounding would pick its side
_TOTAL_RATE = 4.5  # the rounds' rates add up to about this
_COLUMN_SHARE, _ROW_SHARE = 0.75, 0.7  # tried in a round, so that rounds differ
_FEWEST_ROWS = 3.0  # on either side of a split
_DAMPING = 3.0  # rows without error that each split is given


class _Search(NamedTuple):
    depth: int
    rate: float  # the share of a split's effect that is taken off the error
    n_columns: int  # tried at each split


class _Binned(NamedTuple):
    bins: Ints  # (inputs, rows)
    n_bins: Ints  # of each input that is no indicator
    raised: Ints  # (rows, sources): the indicator that is up, counted from 1, or 0


def grow_boxes(
    X: Floats,
    Y: Floats,
    weights: Floats,
    size: int,
    rng: np.random.Generator,
    sources: Ints = _NO_SOURCES,
) -> Boxes:
    """At most ``size`` neurons for complete inputs X and centred targets Y.

    The last inputs are indicators, and those with one of the ``sources`` exclude each other.
    """
    n_ordered = X.shape[1] - len(sources)
    edges = [_edges(column) for column in X[:: len(X) // _EDGE_ROWS + 1, :n_ordered].T]
    n_bins = np.array([len(own) + 1 for own in edges])
    edges += [np.array([_OFF_MIDDLE])] * len(sources)
    table = np.full((len(edges), _BINS), np.inf)
    for j, own in enumerate(edges):
        table[j, : len(own)] = own
    depth = int(np.clip(np.log2(len(X) / _LEAF_ROWS), *_DEPTHS))
    rate = min(_MOST_RATE, _TOTAL_RATE * 2**depth / size)
    search, bins = _Search(depth, rate, int(np.ceil(_COLUMN_SHARE * n_ordered))), _bin(X, table)
    binned = _Binned(bins, n_bins, _raised(bins[n_ordered:], sources))
    errors, seed = np.array(Y, order="C"), int(rng.integers(2**31))
    found = _grow(binned, errors, weights, size, search, seed)
    parents, columns, bins = (np.ascontiguousarray(found[:, c], np.int64) for c in range(3))
    return Boxes(parents, columns, table[columns, bins], found[:, 3].copy(), _SOFTNESS)


def _edges(column: Floats) -> Floats:
    """Quantiles, in which no value counts for more than a bin, so that a common one leaves room."""
    values, counts = np.unique(column, return_counts=True)
    for _ in range(_CAPPING_ROUNDS):
        counts = np.minimum(counts, np.ceil(counts.sum() / _BINS).astype(int))
    ordered = values.repeat(counts)
    marks = np.unique(ordered[np.linspace(0, len(ordered) - 1, _BINS).astype(int)])
    return np.asarray(marks[:-1] + _OFF_MIDDLE * np.diff(marks))


def _raised(indicators: Ints, sources: Ints) -> Ints:
    distinct, codes = np.unique(sources, return_inverse=True)
    raised = np.zeros((indicators.shape[1], len(distinct)), np.uint16)
    places, rows = np.nonzero(indicators)
    raised[rows, codes[places]] = places + 1
    return raised


@kernel
def _bin(X: Floats, edges: Floats) -> Ints:
    bins = np.empty(X.shape[::-1], np.uint8)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            k = 0
            for step in (32, 16, 8, 4, 2, 1):
                k += step * (X[i, j] > edges[j, k + step - 1])
            bins[j, i] = k
    return bins


@kernel
def _grow(
    binned: _Binned, errors: Floats, weights: Floats, size: int, search: _Search, seed: int
) -> Floats:
    """One row a neuron: parent box, column, bin, and the share of rows below."""
    np.random.seed(seed)  # noqa: NPY002 (numba's generator, which is private to the thread)
    (n, q), bins = errors.shape, binned.bins
    found, count = np.empty((size, 4)), 0
    rows, spare = np.arange(n).astype(np.uint32), np.empty(n, np.uint32)
    drawn, loads, sums = np.empty(n), np.empty((n, q + 1)), np.empty((2, q + 1))
    for _ in range(size):
        for i in range(n):
            rows[i] = i
            drawn[i] = weights[i] * (np.random.random() < _ROW_SHARE)  # noqa: NPY002
        pending = [(0, n, 0, 1)]
        while pending and count < size:
            low, high, box, depth = pending.pop(0)
            own = rows[low:high]
            for k, i in enumerate(own):
                loads[k, q] = drawn[i]
                for c in range(q):
                    loads[k, c] = drawn[i] * errors[i, c]
            column, edge = _best_split(binned, own, loads, search, sums)
            if column < 0:
                continue
            share = sums[0, q] / sums[1, q]
            for c in range(q):
                step = (sums[0, c] - share * sums[1, c]) / (sums[0, q] * (1 - share) + _DAMPING)
                for i in own:
                    errors[i, c] -= search.rate * step * ((bins[column, i] <= edge) - share)
            middle = low + _partition(own, bins[column], edge, spare)
            if depth < search.depth:
                pending.append((low, middle, 2 * count + 1, depth + 1))
                pending.append((middle, high, 2 * count + 2, depth + 1))
            for c, value in enumerate((float(box), float(column), float(edge), share)):
                found[count, c] = value
            count += 1
        if count == size:
            break
    return found[:count]


@kernel
def _best_split(
    binned: _Binned, rows: Ints, loads: Floats, search: _Search, sums: Floats
) -> tuple[int, int]:
    """The best column and bin, or -1. ``sums`` gets the loads below that edge, and in the box."""
    (bins, n_bins, raised), q = binned, loads.shape[1] - 1
    histogram, best, best_column, best_edge = np.empty((_BINS, q + 1)), 1e-12, -1, 0
    needed, n_ordered = search.n_columns, len(n_bins)
    by_indicator = _sum_by_indicator(raised, rows, loads, len(bins) - n_ordered)
    for j in range(len(bins)):
        if j < n_ordered:
            if np.random.random() * (n_ordered - j) >= needed:  # noqa: NPY002
                continue
            needed, last = needed - 1, n_bins[j] - 1
            _accumulate(bins[j], rows, loads, histogram[: last + 1])
        else:
            if np.random.random() >= _COLUMN_SHARE:  # noqa: NPY002
                continue
            last = 1
            for c in range(q + 1):
                histogram[1, c] = by_indicator[-1, c]
                histogram[0, c] = by_indicator[-1, c] - by_indicator[j - n_ordered + 1, c]
        total = histogram[last, q]
        for edge in range(last):
            below = histogram[edge, q]
            if min(below, total - below) < _FEWEST_ROWS:
                continue
            gain = 0.0
            for c in range(q):
                gain += (histogram[edge, c] - histogram[last, c] * below / total) ** 2
            gain /= below * (1 - below / total) + _DAMPING
            if gain > best * (1 + 1e-9):  # rounding must not decide between equal splits
                best, best_column, best_edge = gain, j, edge
                for c in range(q + 1):
                    sums[0, c], sums[1, c] = histogram[edge, c], histogram[last, c]
    return best_column, best_edge


@kernel
def _sum_by_indicator(raised: Ints, rows: Ints, loads: Floats, count: int) -> Floats:
    """The loads of the rows where each is up, from place 1 on, and last those of all rows."""
    sums = np.zeros((count + 2, loads.shape[1]))
    for k in range(len(rows) if count else 0):
        for c in range(loads.shape[1]):
            sums[-1, c] += loads[k, c]
            for j in range(raised.shape[1]):
                sums[raised[rows[k], j], c] += loads[k, c]
    return sums


@kernel
def _accumulate(bins: Ints, rows: Ints, loads: Floats, histogram: Floats) -> None:
    """Sum the rows' loads over each bin and all those below it."""
    histogram[:] = 0.0
    if loads.shape[1] == 2:  # one target: no inner loop
        for k, i in enumerate(rows):
            histogram[bins[i], 0] += loads[k, 0]
            histogram[bins[i], 1] += loads[k, 1]
    else:
        for k, i in enumerate(rows):
            for c in range(loads.shape[1]):
                histogram[bins[i], c] += loads[k, c]
    for c in range(loads.shape[1]):
        total = 0.0
        for k in range(len(histogram)):
            total += histogram[k, c]
            histogram[k, c] = total


@kernel
def _partition(rows: Ints, bins: Ints, edge: int, spare: Ints) -> int:
    """Move the rows at or below the edge to the front, and count them."""
    below = above = 0
    for i in rows:
        rows[below], spare[above] = i, i
        is_below = bins[i] <= edge
        below, above = below + is_below, above + 1 - is_below
    for k in range(above):
        rows[below + k] = spare[k]
    return below
