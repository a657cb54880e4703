"""Choose box neurons by how much of the remaining error each explains.

Nested splits are grown in rounds, the best first, on random subsets of the rows and columns, and
the error is reduced a little after each. Only the boxes are kept: the readout sets their weights.
"""

from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.kernels.compiler import inlined, kernel
from uelm.network.neurons import Boxes

_SOFTNESS = 0.05  # standard deviations: about a bin, within which an edge is arbitrary
_BINS = 64  # a power of two, for the search
_EDGE_ROWS = 4096  # enough to place that many quantiles
_CAPPING_ROUNDS = 3  # each shrinks the bins, and so the cap
_NO_SOURCES = np.empty(0, np.int64)
_LEAF_ROWS, _DEPTHS = 32, (2, 4)  # boxes nest until they hold about this many rows, within these
_MOST_RATE = 0.8  # so that later rounds find some error left
_OFF_MIDDLE = 0.500013  # on a grid the middle is itself a value, and rounding would pick its side
_TOTAL_RATE = 8.0  # the rounds' rates add up to about this
_COLUMN_SHARE, _ROW_SHARE = 0.75, 0.7  # tried in a round, so that rounds differ
_FEWEST_ROWS = 3.0  # on either side of a split
_DAMPING = 3.0  # rows without error that each split is given
_NO_GAIN, _CLEARLY = 1e-12, 1 + 1e-9  # rounding must not decide between equal splits


class _Search(NamedTuple):
    n_splits: int  # in a round
    rate: float  # the share of a split's effect that is taken off the error
    n_columns: int  # tried at each split


class _Binned(NamedTuple):
    bins: Ints  # (rows, inputs)
    n_bins: Ints  # of each input that is no indicator
    raised: Ints  # (rows, sources): the indicator that is up, counted from 1, or 0


class _Scratch(NamedTuple):
    rows: Ints  # (2, n): box after box, and room to reorder them
    drawn: Floats  # each row's weight in this round
    boxes: Ints  # of this round: the first row, the end, the number, the best column and its edge
    splits: Floats  # of those boxes: the gain, the share of rows below, and each error's step
    tried: Ints  # the inputs of this split
    histograms: Floats  # (tried, bins, loads): the errors' weighted sums, and last the weight
    by_indicator: Floats  # the loads where each is up, from place 1 on, and last those of all rows
    below: Floats  # the loads below an edge
    state: Ints  # of the random numbers

    @classmethod
    def of(cls, binned: _Binned, q: int, search: _Search, rng: np.random.Generator) -> "_Scratch":
        n, p = binned.bins.shape
        return cls(
            np.empty((2, n), np.uint32),
            np.empty(n),
            np.empty((2 * search.n_splits + 1, 5), np.int64),
            np.empty((2 * search.n_splits + 1, 2 + q)),
            np.empty(p, np.uint32),
            np.empty((search.n_columns + 1, _BINS, q + 1)),
            np.empty((p - len(binned.n_bins) + 2, q + 1)),
            np.empty(q + 1),
            rng.integers(2**63, size=1, dtype=np.uint64),
        )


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
    search = _Search(2**depth - 1, rate, int(np.ceil(_COLUMN_SHARE * n_ordered)))
    _bin(np.ascontiguousarray(X), table, bins := np.empty(X.shape, np.uint8))
    binned = _Binned(bins, n_bins, _raised(bins[:, n_ordered:], sources))
    scratch, found = _Scratch.of(binned, Y.shape[1], search, rng), np.empty((size, 4))
    found = found[: _grow(binned, np.array(Y, order="C"), weights, search, scratch, found)]
    parents, columns, places = np.ascontiguousarray(found[:, :3].T, np.int64)
    return Boxes(parents, columns, table[columns, places], found[:, 3].copy(), _SOFTNESS)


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
    raised = np.zeros((len(indicators), len(distinct)), np.uint16)
    rows, places = np.nonzero(indicators)
    raised[rows, codes[places]] = places + 1
    return raised


@kernel
def _bin(X: Floats, edges: Floats, bins: Ints) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            k = np.uint64(0)
            for step in (32, 16, 8, 4, 2, 1):
                k += np.uint64(step * (X[i, j] > edges[j, k + np.uint64(step - 1)]))
            bins[i, j] = k


@kernel
def _grow(
    binned: _Binned,
    errors: Floats,
    weights: Floats,
    search: _Search,
    scratch: _Scratch,
    found: Floats,
) -> int:
    """Fill and count rows of ``found``: parent box, column, bin, and the share of rows below."""
    (n, q), bins, count = errors.shape, binned.bins, 0
    rows, drawn, boxes, splits, _, _, _, _, state = scratch
    for _round in range(len(found)):
        for i in range(n if count < len(found) else 0):
            rows[0, i], drawn[i] = i, weights[i] * (_uniform(state) < _ROW_SHARE)
        boxes[0, 0], boxes[0, 1], boxes[0, 2], n_boxes = 0, n, 0, 1
        while n_boxes < len(boxes) and count < len(found):
            best = 0
            for box in range(n_boxes):
                if box >= n_boxes - 2:
                    n_tried = _accumulate(binned, errors, box, search.n_columns, scratch)
                    _find_split(binned, box, n_tried, scratch)
                best = box if splits[box, 0] > splits[best, 0] * _CLEARLY else best
            if splits[best, 0] <= _NO_GAIN:
                break
            low, high = np.uint64(boxes[best, 0]), np.uint64(boxes[best, 1])
            column, edge, share = np.uint64(boxes[best, 3]), boxes[best, 4], splits[best, 1]
            for c in range(q):
                step = search.rate * splits[best, 2 + c]
                for k in range(low, high):
                    errors[rows[0, k], c] -= step * ((bins[rows[0, k], column] <= edge) - share)
            middle, splits[best, 0] = _partition(rows, low, high, bins, column, edge), 0.0
            for side in range(2):
                boxes[n_boxes, 0], boxes[n_boxes, 1] = (middle, high) if side else (low, middle)
                boxes[n_boxes, 2], n_boxes = 2 * count + 1 + side, n_boxes + 1
            found[count, 0], found[count, 1], found[count, 2] = boxes[best, 2], column, edge
            found[count, 3], count = share, count + 1
    return count


@inlined
def _uniform(state: Ints) -> float:
    """Knuth's linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(np.int64(state[0] >> np.uint64(11)) * 2.0**-53)


@inlined
def _accumulate(
    binned: _Binned, errors: Floats, box: int, n_columns: int, scratch: _Scratch
) -> int:
    """Choose and count the inputs to try, the indicators last, and sum this box's loads by them."""
    (bins, n_bins, raised), q, n_tried = binned, errors.shape[1], 0
    rows, drawn, boxes, _, tried, histograms, by_indicator, _, state = scratch
    low, high = np.uint64(boxes[box, 0]), np.uint64(boxes[box, 1])
    for j in range(bins.shape[1]):
        chance = (n_columns - n_tried) / (len(n_bins) - j) if j < len(n_bins) else _COLUMN_SHARE
        tried[n_tried] = j
        n_tried += _uniform(state) < chance
    for c in range(q + 1):
        for t in range(n_columns):
            for edge in range(n_bins[tried[t]]):
                histograms[t, edge, c] = 0.0
        for place in range(len(by_indicator)):
            by_indicator[place, c] = 0.0
    n_drawn = low
    for k in range(low, high):  # a branch on each row's luck would be mispredicted
        rows[1, n_drawn] = rows[0, k]
        n_drawn += np.uint64(drawn[rows[0, k]] > 0)
    for k in range(low, n_drawn):
        i = rows[1, k]
        for c in range(q + 1):
            load = drawn[i] * (errors[i, c] if c < q else 1.0)
            by_indicator[-1, c] += load
            for t in range(n_columns):
                histograms[t, bins[i, tried[t]], c] += load
            for source in range(raised.shape[1]):
                by_indicator[raised[i, source], c] += load
    return n_tried


@inlined
def _find_split(binned: _Binned, box: int, n_tried: int, scratch: _Scratch) -> None:
    _, _, boxes, splits, tried, histograms, by_indicator, below, _ = scratch
    q, spare, n_ordered = len(below) - 1, len(histograms) - 1, len(binned.n_bins)
    splits[box, 0], total = _NO_GAIN, by_indicator[-1, q]
    for turn in range(n_tried if total >= 2 * _FEWEST_ROWS else 0):
        j, t = np.int64(tried[turn]), np.uint64(turn if turn < spare else spare)
        for c in range(q + 1):
            below[c] = 0.0
            if turn >= spare:
                histograms[t, 0, c] = by_indicator[-1, c] - by_indicator[j - n_ordered + 1, c]
        for edge in range(1 if turn >= spare else binned.n_bins[j] - 1):
            below[q] += histograms[t, edge, q]
            share, gain = below[q] * (1 / total), 0.0
            for c in range(q):
                below[c] += histograms[t, edge, c]
                excess = below[c] - by_indicator[-1, c] * share
                gain += excess * excess
            size = below[q] * (1 - share) + _DAMPING
            if (
                gain > _CLEARLY * splits[box, 0] * size
                and _FEWEST_ROWS <= below[q] <= total - _FEWEST_ROWS
            ):
                boxes[box, 3], boxes[box, 4] = j, edge
                splits[box, 0], splits[box, 1] = gain / size, share
                for c in range(q):
                    splits[box, 2 + c] = (below[c] - by_indicator[-1, c] * share) / size


@inlined
def _partition(
    rows: Ints, low: np.uint64, high: np.uint64, bins: Ints, column: np.uint64, edge: int
) -> np.uint64:
    """Move the rows at or below the edge to the front, and return where they end."""
    below = above = low
    for k in range(low, high):
        i = rows[0, k]
        rows[0, below] = rows[1, above] = i
        below += np.uint64(bins[i, column] <= edge)
        above += np.uint64(bins[i, column] > edge)
    for k in range(low, above):
        rows[0, below + k - low] = rows[1, k]
    return below
