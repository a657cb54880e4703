"""Choose box neurons by how much of the remaining error each explains.

This is stochastic gradient boosting of trees (Friedman, 2002), on binned inputs. Each round grows
one tree of nested splits, the best first, on random subsets of the rows and columns, and the error
is reduced a little after each split. Only the splits are kept: the readout sets their weights.

A split of a box is a neuron. Inside that box its output is ``1[x <= threshold] - share``, where
``share`` is the part of the box's weight that lies below the threshold, and outside it is zero.
Take the rows below the threshold, with total weight W and a weighted sum S of errors, and let T be
that sum over the whole box. A ridge regression of the errors on the neuron then gives::

    step = (S - share · T) / (W · (1 - share) + damping)
    gain = (S - share · T)² / (W · (1 - share) + damping), summed over the targets

Shapes are given for n rows, p inputs and q targets. `grow_boxes` bins the inputs and allocates the
scratch space, and the kernel `_grow` does the rest.
"""

from typing import NamedTuple, Self

import numpy as np

from uelm._typing import Floats, Ints
from uelm.kernels.compiler import inlined, kernel
from uelm.network.neurons import Boxes

_SOFTNESS = 0.05  # standard deviations: about a bin, within which an edge is arbitrary
_BINS = 64  # a power of two, for the binary search
_EDGE_ROWS = 4096  # enough to place that many quantiles
_CAPPING_ROUNDS = 3  # each shrinks the bins, and so the cap
_OFF_MIDDLE = 0.500013  # on a grid the middle is itself a value, and rounding would pick its side
_NO_SOURCES = np.empty(0, np.int64)

_LEAF_ROWS = 32  # boxes nest until they hold about this many rows
_DEPTH_RANGE = (2, 4)
_MOST_RATE = 0.8  # so that later rounds find some error left
_TOTAL_RATE = 8.0  # the rounds' rates add up to about this
# The shares of the columns and of the rows that a round tries, so that rounds differ.
_COLUMN_SHARE = 0.75
_ROW_SHARE = 0.7
_FEWEST_ROWS = 3.0  # on either side of a split
_DAMPING = 3.0  # rows without error that each split is given
_NO_GAIN = 1e-12
_CLEARLY = 1 + 1e-9  # a better split gains this many times more: rounding must not break a tie

# The two lines of `_Scratch.rows`.
_BY_BOX = 0  # the rows' numbers, box after box
_SPARE = 1  # room to select or reorder them

# The columns of `_Scratch.boxes`.
_START = 0  # where the box's rows start in `_Scratch.rows`
_END = 1
_NUMBER = 2  # as `Boxes` numbers the box
_BEST_COLUMN = 3  # the input of its best split
_BEST_EDGE = 4  # the last bin below that split
_BOX_FIELDS = 5

# The columns of `_Scratch.splits`.
_GAIN = 0
_SHARE = 1
_FIRST_STEP = 2  # each target has a step, from here on

# The columns of the table of neurons that `_grow` fills.
_NEURON_PARENT = 0  # the number of the box that is split
_NEURON_COLUMN = 1
_NEURON_EDGE = 2
_NEURON_SHARE = 3
_NEURON_FIELDS = 4


class _Search(NamedTuple):
    """The settings of the boosting."""

    n_splits: int  # in a round
    rate: float  # the share of a split's effect that is taken off the error
    n_columns: int  # tried at each split, besides the indicators


class _Binned(NamedTuple):
    """The inputs, each replaced by the number of its bin."""

    bins: Ints  # (n, p)
    n_bins: Ints  # of each input that is no indicator
    raised: Ints  # (n, sources): the indicator that is up, counted from 1, or 0


class _Scratch(NamedTuple):
    """The kernels' working space.

    The *sums* of some rows are q + 1 numbers: the weighted sum of each target's errors, and last
    the total weight.
    """

    rows: Ints  # (2, n)
    round_weights: Floats  # (n,): each row's weight in this round, or 0 if it was not drawn
    boxes: Ints  # (boxes of this round, _BOX_FIELDS)
    splits: Floats  # (boxes of this round, _FIRST_STEP + q): the best split of each
    tried: Ints  # (p,): it starts with the inputs that are tried for one box
    histograms: Floats  # (tried, bins, q + 1): each bin's sums; the indicators share the last
    by_indicator: Floats  # the sums where each is up, from place 1 on, and last those of all rows
    below: Floats  # (q + 1,): the sums below an edge
    random_state: Ints  # (1,)

    @classmethod
    def allocate(
        cls, binned: _Binned, n_targets: int, search: _Search, rng: np.random.Generator
    ) -> Self:
        n_rows, n_inputs = binned.bins.shape
        n_boxes = 2 * search.n_splits + 1
        n_indicators = n_inputs - len(binned.n_bins)
        return cls(
            rows=np.empty((2, n_rows), np.uint32),
            round_weights=np.empty(n_rows),
            boxes=np.empty((n_boxes, _BOX_FIELDS), np.int64),
            splits=np.empty((n_boxes, _FIRST_STEP + n_targets)),
            tried=np.empty(n_inputs, np.uint32),
            histograms=np.empty((search.n_columns + 1, _BINS, n_targets + 1)),
            by_indicator=np.empty((n_indicators + 2, n_targets + 1)),
            below=np.empty(n_targets + 1),
            random_state=rng.integers(2**63, size=1, dtype=np.uint64),
        )


def grow_boxes(
    X: Floats,
    Y: Floats,
    weights: Floats,
    size: int,
    rng: np.random.Generator,
    *,
    sources: Ints = _NO_SOURCES,
) -> Boxes:
    """Grow at most ``size`` neurons for complete inputs X (n, p) and centred targets Y (n, q).

    The last inputs are indicators, and ``sources`` names the column behind each of them. Those of
    one column exclude each other.
    """
    n_ordered = X.shape[1] - len(sources)
    edges, n_bins = _edge_table(X, n_ordered)
    bins = np.empty(X.shape, np.uint8)
    _bin(np.ascontiguousarray(X), edges, bins)
    binned = _Binned(bins, n_bins, _raised(bins[:, n_ordered:], sources))

    depth = int(np.clip(np.log2(len(X) / _LEAF_ROWS), *_DEPTH_RANGE))
    search = _Search(
        n_splits=2**depth - 1,
        rate=min(_MOST_RATE, _TOTAL_RATE * 2**depth / size),
        n_columns=int(np.ceil(_COLUMN_SHARE * n_ordered)),
    )
    scratch = _Scratch.allocate(binned, Y.shape[1], search, rng)
    neurons = np.empty((size, _NEURON_FIELDS))
    n_grown = _grow(binned, np.array(Y, order="C"), weights, search, scratch, neurons)

    neurons = neurons[:n_grown]
    parents = neurons[:, _NEURON_PARENT].astype(np.int64)
    columns = neurons[:, _NEURON_COLUMN].astype(np.int64)
    thresholds = edges[columns, neurons[:, _NEURON_EDGE].astype(np.int64)]
    return Boxes(parents, columns, thresholds, neurons[:, _NEURON_SHARE].copy(), _SOFTNESS)


def _edge_table(X: Floats, n_ordered: int) -> tuple[Floats, Ints]:
    """Return each input's edges, padded with infinity, and the ordered inputs' numbers of bins."""
    sample = X[:: len(X) // _EDGE_ROWS + 1, :n_ordered]
    ordered_edges = [_edges(column) for column in sample.T]
    table = np.full((X.shape[1], _BINS), np.inf)
    for j, edges in enumerate(ordered_edges):
        table[j, : len(edges)] = edges
    table[n_ordered:, 0] = _OFF_MIDDLE  # an indicator's only edge lies between 0 and 1
    return table, np.array([len(edges) + 1 for edges in ordered_edges])


def _edges(column: Floats) -> Floats:
    """Place the edges of a column's bins between its quantiles.

    No value counts for more than one bin, so that a common one leaves room for the others.
    """
    values, counts = np.unique(column, return_counts=True)
    for _ in range(_CAPPING_ROUNDS):
        counts = np.minimum(counts, np.ceil(counts.sum() / _BINS).astype(int))
    ordered = values.repeat(counts)
    quantiles = np.unique(ordered[np.linspace(0, len(ordered) - 1, _BINS).astype(int)])
    return np.asarray(quantiles[:-1] + _OFF_MIDDLE * np.diff(quantiles))


def _raised(indicators: Ints, sources: Ints) -> Ints:
    """For each row and source column, find the indicator that is up: counted from 1, or 0."""
    distinct, codes = np.unique(sources, return_inverse=True)
    raised = np.zeros((len(indicators), len(distinct)), np.uint16)
    rows, places = np.nonzero(indicators)
    raised[rows, codes[places]] = places + 1
    return raised


@kernel
def _bin(X: Floats, edges: Floats, bins: Ints) -> None:
    """Fill ``bins`` with the number of edges below each cell, by a branchless binary search."""
    for i in range(len(X)):
        for j in range(X.shape[1]):
            k = np.uint64(0)
            for step in (32, 16, 8, 4, 2, 1):
                k += np.uint64(step * (X[i, j] > edges[j, k + np.uint64(step - 1)]))
            bins[i, j] = k


@kernel
def _grow(  # noqa: PLR0917
    binned: _Binned,
    errors: Floats,
    weights: Floats,
    search: _Search,
    scratch: _Scratch,
    neurons: Floats,
) -> int:
    """Fill a row of ``neurons`` for each split, and return how many were filled.

    ``errors`` (n, q) start as the targets, and are reduced in place.
    """
    n, q = errors.shape
    bins = binned.bins
    n_grown = 0
    rows, round_weights, boxes, splits, _, _, _, _, random_state = scratch
    for _round in range(len(neurons)):
        # A round starts from one box, the whole space.
        for i in range(n if n_grown < len(neurons) else 0):
            rows[_BY_BOX, i] = i
            round_weights[i] = weights[i] * (_uniform(random_state) < _ROW_SHARE)
        boxes[0, _START] = 0
        boxes[0, _END] = n
        boxes[0, _NUMBER] = 0
        n_boxes = 1
        while n_boxes < len(boxes) and n_grown < len(neurons):
            best = 0
            for box in range(n_boxes):
                if box >= n_boxes - 2:  # the older boxes know their best split already
                    n_tried = _accumulate(binned, errors, box, search.n_columns, scratch)
                    _find_split(binned, box, n_tried, scratch)
                best = box if splits[box, _GAIN] > splits[best, _GAIN] * _CLEARLY else best
            if splits[best, _GAIN] <= _NO_GAIN:
                break

            start = np.uint64(boxes[best, _START])
            end = np.uint64(boxes[best, _END])
            column = np.uint64(boxes[best, _BEST_COLUMN])
            edge = boxes[best, _BEST_EDGE]
            share = splits[best, _SHARE]
            for c in range(q):
                step = search.rate * splits[best, _FIRST_STEP + c]
                for k in range(start, end):
                    errors[rows[_BY_BOX, k], c] -= step * (
                        (bins[rows[_BY_BOX, k], column] <= edge) - share
                    )

            middle = _partition(rows, start, end, bins, column, edge)
            splits[best, _GAIN] = 0.0  # no box is split twice
            for side in range(2):
                boxes[n_boxes, _START] = middle if side else start
                boxes[n_boxes, _END] = end if side else middle
                boxes[n_boxes, _NUMBER] = 2 * n_grown + 1 + side
                n_boxes += 1
            neurons[n_grown, _NEURON_PARENT] = boxes[best, _NUMBER]
            neurons[n_grown, _NEURON_COLUMN] = column
            neurons[n_grown, _NEURON_EDGE] = edge
            neurons[n_grown, _NEURON_SHARE] = share
            n_grown += 1
    return n_grown


@inlined
def _uniform(state: Ints) -> float:
    """Draw from [0, 1) with Knuth's linear congruential generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return float(np.int64(state[0] >> np.uint64(11)) * 2.0**-53)


@inlined
def _accumulate(
    binned: _Binned, errors: Floats, box: int, n_columns: int, scratch: _Scratch
) -> int:
    """Draw the inputs to try for a box, and add up its rows' sums by their bins and indicators.

    Exactly ``n_columns`` ordered inputs are drawn, by selection sampling, and then each indicator
    by its own chance. Returns the number of both together.
    """
    bins, n_bins, raised = binned
    q = errors.shape[1]
    n_tried = 0
    rows, round_weights, boxes, _, tried, histograms, by_indicator, _, random_state = scratch
    start = np.uint64(boxes[box, _START])
    end = np.uint64(boxes[box, _END])
    for j in range(bins.shape[1]):
        chance = (n_columns - n_tried) / (len(n_bins) - j) if j < len(n_bins) else _COLUMN_SHARE
        tried[n_tried] = j
        n_tried += _uniform(random_state) < chance

    for c in range(q + 1):
        for t in range(n_columns):
            for edge in range(n_bins[tried[t]]):
                histograms[t, edge, c] = 0.0
        for place in range(len(by_indicator)):
            by_indicator[place, c] = 0.0

    end_of_drawn = start
    for k in range(start, end):  # a branch on each row's luck would be mispredicted
        rows[_SPARE, end_of_drawn] = rows[_BY_BOX, k]
        end_of_drawn += np.uint64(round_weights[rows[_BY_BOX, k]] > 0)
    for k in range(start, end_of_drawn):
        i = rows[_SPARE, k]
        for c in range(q + 1):
            term = round_weights[i] * (errors[i, c] if c < q else 1.0)
            by_indicator[-1, c] += term
            for t in range(n_columns):
                histograms[t, bins[i, tried[t]], c] += term
            for source in range(raised.shape[1]):
                by_indicator[raised[i, source], c] += term
    return n_tried


@inlined
def _find_split(binned: _Binned, box: int, n_tried: int, scratch: _Scratch) -> None:
    """Scan the sums that `_accumulate` left, and record the box's split of greatest gain."""
    _, _, boxes, splits, tried, histograms, by_indicator, below, _ = scratch
    q = len(below) - 1
    indicator_slot = len(histograms) - 1
    n_ordered = len(binned.n_bins)
    splits[box, _GAIN] = _NO_GAIN
    total_weight = by_indicator[-1, q]
    for trial in range(n_tried if total_weight >= 2 * _FEWEST_ROWS else 0):
        j = np.int64(tried[trial])
        slot = np.uint64(trial if trial < indicator_slot else indicator_slot)
        for c in range(q + 1):
            below[c] = 0.0
            if trial >= indicator_slot:  # its first bin holds the rows where it is not up
                histograms[slot, 0, c] = by_indicator[-1, c] - by_indicator[j - n_ordered + 1, c]
        for edge in range(1 if trial >= indicator_slot else binned.n_bins[j] - 1):
            below[q] += histograms[slot, edge, q]
            share = below[q] * (1 / total_weight)
            numerator = 0.0
            for c in range(q):
                below[c] += histograms[slot, edge, c]
                excess = below[c] - by_indicator[-1, c] * share
                numerator += excess * excess
            denominator = below[q] * (1 - share) + _DAMPING
            if (
                numerator > _CLEARLY * splits[box, _GAIN] * denominator
                and _FEWEST_ROWS <= below[q] <= total_weight - _FEWEST_ROWS
            ):
                boxes[box, _BEST_COLUMN] = j
                boxes[box, _BEST_EDGE] = edge
                splits[box, _GAIN] = numerator / denominator
                splits[box, _SHARE] = share
                for c in range(q):
                    excess = below[c] - by_indicator[-1, c] * share
                    splits[box, _FIRST_STEP + c] = excess / denominator


@inlined
def _partition(  # noqa: PLR0917
    rows: Ints, start: np.uint64, end: np.uint64, bins: Ints, column: np.uint64, edge: int
) -> np.uint64:
    """Move a box's rows at or below the edge to its front, and return where they end."""
    below = start
    above = start
    for k in range(start, end):
        i = rows[_BY_BOX, k]
        rows[_BY_BOX, below] = i
        rows[_SPARE, above] = i
        below += np.uint64(bins[i, column] <= edge)
        above += np.uint64(bins[i, column] > edge)
    for k in range(start, above):
        rows[_BY_BOX, below + k - start] = rows[_SPARE, k]
    return below
