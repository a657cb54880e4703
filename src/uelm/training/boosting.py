"""The last stage of a fit: boosted trees on what the networks leave unexplained.

Each network gets trees of its own, which never see its fold. They start from half of its outputs,
so they can correct it where it overfits as well as add what it lacks. The held-out rows then say
when to stop, and how far to go from the network alone toward that sum::

    outputs = (1 - weight) · network + weight · (network / 2 + trees)

This is gradient boosting (Friedman, 2001) of the trees' *expected* outputs. A tree is grown on one
random completion of the holes. Its expectation under the belief is then regressed on the errors,
and a part of that fit is taken off them. With several outputs, a tree is grown for a random mix of
their errors, and the regression gives its loading on each.

Trees come in *rounds*. Each round draws the holes and shifts the bins' edges anew, and takes a new
response and new weights from `Target.respond`.

The network does not see an input with a monotone effect. Its trees keep that input's order, and a
linear term then holds over the whole range, since steps alone follow a smooth effect poorly.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from uelm._typing import Floats, Ints
from uelm.encoding.encoder import N_FOLDS
from uelm.engine.threads import ordered_map, row_slices
from uelm.model.member import Member, Network
from uelm.network.trees import Boost, Trees, Uniforms
from uelm.targets.base import Target
from uelm.training.examples import Examples
from uelm.training.folds import encoding_folds
from uelm.training.presets import Schedule
from uelm.training.tree_growth import (
    MOST_BINS,
    USUAL_BINS,
    Binned,
    Grower,
    Search,
    Tree,
    bin_inputs,
    ordered_values,
)

_STARTING_SHARE = 0.5  # of a network's outputs
_LINEAR_PENALTY = 0.01  # of an input's variance, so that inputs that go together share a slope
_ROUND_TREES = 10
_MOST_SPLITS = 127  # a tree has the root of the rows' number, up to this
_BINS_PER_ROOT = 0.6  # of the rows' number, so that searching bins costs no more than filling them
_ROW_SHARE = 0.9
_COLUMN_SHARE = 0.5
_PATIENCE = 2  # rounds without a gain, after which growth stops
_LEAST_GAIN = 1e-3  # of the held-out squared error, for a round to count as one


class BoostedRows(NamedTuple):
    """The rows that the trees learn from, and those that judge them."""

    examples: Examples
    holders: Ints  # the network that holds each of those out, or -1
    held: dict[int, Examples]  # by the network that holds them out
    clusters: Ints  # a code for each held row, network after network; rows of one may err alike


class _Seen(NamedTuple):
    """Some rows as one network sees them."""

    uniforms: Uniforms
    outputs: Floats  # (n, outputs), without those of any linear block

    @classmethod
    def by(cls, member: Member, rows: Examples, *, cross_fit: bool) -> "_Seen":
        network = member.network

        def run(part: slice) -> tuple[Floats, Floats, Floats]:
            folds = encoding_folds(rows.originals[part]) if cross_fit else N_FOLDS
            inputs = network.inputs(network.encode(rows.cells[part], folds=folds))
            return *Uniforms.of(inputs), member.outputs_at(inputs)[:, : rows.Y.shape[1]]

        pieces = ordered_map(run, row_slices(len(rows.Y), network.rows_at_once))
        means, widths, outputs = map(np.concatenate, zip(*pieces, strict=True))
        return cls(Uniforms(means, widths), outputs)


class _Booster:
    """Grows one network's trees, a round at a time."""

    def __init__(
        self, member: Member, rows: Examples, target: Target, rate: float, rng: np.random.Generator
    ) -> None:
        seen = _Seen.by(member, rows, cross_fit=True)
        means, widths = seen.uniforms
        self._rows = rows
        self._target = target
        self._rate = rate
        self._rng = rng
        self._directions = np.zeros(means.shape[1], np.int64)
        if member.network.directions is not None:  # the features lead the inputs
            self._directions[: len(member.network.directions)] = member.network.directions
        self.start = _fit_start(seen, rows, target, self._directions)
        self._outputs = self.start(seen.outputs, seen.uniforms)
        self._means = means
        self._lanes = seen.uniforms.lanes()
        self._holes = np.flatnonzero(widths)
        self._hole_widths = widths.ravel()[self._holes]
        self._n_bins = int(np.clip(_BINS_PER_ROOT * np.sqrt(len(means)), USUAL_BINS, MOST_BINS))
        self._ordered = [
            ordered_values(column if is_hole.all() else column[~is_hole], self._n_bins)
            for column, is_hole in zip(means.T, widths.T > 0, strict=True)
        ]
        n_splits = min(round(np.sqrt(len(means))), _MOST_SPLITS)
        self._search = Search(n_splits, _ROW_SHARE, _COLUMN_SHARE)

    def grow_round(self) -> Trees:
        """Grow some more trees, add them to the training rows' outputs, and return them."""
        rows = self._rows
        response, curvatures = self._target.respond(rows.Y, self._outputs, rows.known)
        weights = rows.weights * curvatures
        weights /= weights.mean()
        errors = response - self._outputs
        binned = self._draw_bins()
        grow = Grower(binned, 1, self._search, self._rng, self._directions)

        grown = []
        for _ in range(_ROUND_TREES):
            mix = self._rng.normal(size=(errors.shape[1], 1))
            mix /= np.copysign(np.linalg.norm(mix), mix[0])  # so it is 1 for one output
            tree, _ = grow(np.dot(errors, mix), weights, self._search.n_splits)
            alone = _as_trees(tree, binned)
            expected = alone(self._lanes, len(errors))
            weighted = weights * expected[:, 0]
            loadings = self._rate * (weighted @ errors) / (weighted @ expected + 1e-300)
            if self._directions.any():
                loadings = np.maximum(loadings, 0)  # which would otherwise turn the tree over
            errors -= expected * loadings
            grown.append(replace(alone, loadings=loadings[None].astype(np.float32)))
        self._outputs = response - errors
        return Trees.join(grown)

    def _draw_bins(self) -> Binned:
        """Bin a random completion of the rows, with edges that are shifted at random."""
        X = self._means.astype(np.float64, order="C")
        offsets = self._rng.random(len(self._holes), np.float32) - 0.5
        X.ravel()[self._holes] += offsets * self._hole_widths
        return bin_inputs(X, self._ordered, self._n_bins, shift=self._rng.random() - 0.5)


def _fit_start(seen: _Seen, rows: Examples, target: Target, directions: Ints) -> Boost:
    """Make a boost without trees. Its slopes are a ridge fit to what the network's share leaves."""
    response, curvatures = target.respond(rows.Y, seen.outputs, rows.known)
    rest = response - _STARTING_SHARE * seen.outputs
    shares = rows.weights * curvatures / (rows.weights @ curvatures)
    means = seen.uniforms.means
    X = means - shares @ means
    gram = (X.T * shares) @ X + _LINEAR_PENALTY * np.eye(X.shape[1])
    products = (X.T * shares) @ rest
    if not directions.any():
        ranges = np.array([means.min(axis=0), means.max(axis=0)])
        return Boost(_STARTING_SHARE, ranges, np.linalg.solve(gram, products))
    # With gram = L Lᵀ, the same fit is the least squares of L⁻¹ products on Lᵀ, which takes bounds.
    root = np.linalg.cholesky(gram)
    bounds = np.where(directions > 0, 0, -np.inf), np.where(directions < 0, 0, np.inf)
    fit = scipy.optimize.lsq_linear(root.T, np.linalg.solve(root, products[:, 0]), bounds, "bvls")
    centres = (shares @ means).astype(np.float32)
    return Boost(_STARTING_SHARE, np.array([centres, centres]), fit.x.clip(*bounds)[:, None])


def _as_trees(tree: Tree, binned: Binned) -> Trees:
    """Put a tree of one target into the form that predicts, with a loading of 1."""
    branches = tree.splits[1:].reshape(-1, 2)
    order = _preorder(branches)
    return Trees(
        columns=tree.columns[None, order].astype(np.int32),
        thresholds=binned.edges[tree.columns, tree.edges][None, order].astype(np.float32),
        is_leaf=branches[None, order] < 0,
        leaves=tree.values[1:].reshape(-1, 2)[None, order].astype(np.float32),
        loadings=np.ones((1, 1), np.float32),
    )


def _preorder(branches: Ints) -> Ints:
    """Order the splits, given the next on either side or -1. Those that were not grown go last."""
    sides = branches.tolist()
    order = []
    waiting = [0]
    while waiting:
        split = waiting.pop()
        if split >= 0:
            order.append(split)
            waiting += sides[split][::-1]
    return np.array([*order, *range(len(order), len(sides))])


def with_trees(
    members: Sequence[Member],
    learning: Sequence[Network],
    rows: BoostedRows,
    *,
    target: Target,
    schedule: Schedule,
    rng: np.random.Generator,
) -> list[Member]:
    """Give the members trees, if the held-out rows gain by them.

    ``learning`` holds their networks as those read training's rows. Only the members that hold rows
    out are tried, and the others then grow as many trees as those kept.
    """
    if any((rows.holders == turn).all() for turn in rows.held):
        return list(members)  # one group has all but a few rows, of which none was gathered
    rngs = rng.spawn(len(members))

    def booster(turn: int) -> _Booster:
        member = replace(members[turn], network=learning[turn])
        allowed = rows.examples.where(rows.holders != turn).distinct()
        return _Booster(member, allowed, target, schedule.rate, rngs[turn])

    boosters = dict(zip(rows.held, ordered_map(booster, rows.held), strict=True))
    rounds, weight = _grow_while_gaining(members, boosters, rows, target, schedule.most_trees)
    starts = {turn: each.start for turn, each in boosters.items()}
    boosters.clear()  # they are as large as the rows
    weight *= schedule.most_weight
    if not weight:
        return list(members)

    def boosted(turn: int) -> Member:
        if turn in rows.held:
            start = starts[turn]
            trees = Trees.join([by_turn[turn] for by_turn in rounds])
        else:
            growing = booster(turn)
            start = growing.start
            trees = Trees.join([growing.grow_round() for _ in rounds])
        return replace(members[turn], boost=replace(start, trees=trees).weighted(weight))

    return list(ordered_map(boosted, range(len(members))))


def _grow_while_gaining(
    members: Sequence[Member],
    boosters: dict[int, _Booster],
    rows: BoostedRows,
    target: Target,
    most_trees: int,
) -> tuple[list[dict[int, Trees]], float]:
    """Return the rounds up to the last that gained on the held-out rows, and their weight.

    Each round is compared with the best so far, by the squared error of a Newton step from that.
    """
    held = Examples.concatenate(list(rows.held.values()))
    seen = {
        turn: _Seen.by(members[turn], part, cross_fit=False) for turn, part in rows.held.items()
    }
    lanes = {turn: part.uniforms.lanes() for turn, part in seen.items()}
    alone = np.vstack([part.outputs for part in seen.values()])
    starts = [boosters[turn].start(part.outputs, part.uniforms) for turn, part in seen.items()]

    def grow(turn: int) -> tuple[Trees, Floats]:
        trees = boosters[turn].grow_round()
        return trees, trees(lanes[turn], len(rows.held[turn].Y))

    def losses(outputs: Floats) -> Floats:
        return np.asarray(row_weights * ((response - outputs) ** 2).sum(axis=1))

    rounds: list[dict[int, Trees]] = []
    change = np.vstack(starts) - alone  # of the outputs, at a weight of 1
    best = alone
    best_weight = 0.0
    n_kept = 0
    while len(rounds) < min(n_kept + _PATIENCE, most_trees / _ROUND_TREES):
        trees, additions = zip(*ordered_map(grow, boosters), strict=True)
        rounds.append(dict(zip(boosters, trees, strict=True)))
        change = change + np.vstack(additions)
        response, curvatures = target.respond(held.Y, best, held.known)
        row_weights = held.weights * curvatures
        weighted = row_weights[:, None] * change
        slope = np.sum(weighted * (response - alone)) / (np.sum(weighted * change) + 1e-300)
        weight = float(np.clip(slope, 0, 1))
        if losses(alone + weight * change).sum() < (1 - _LEAST_GAIN) * losses(best).sum():
            best = alone + weight * change
            best_weight = weight
            n_kept = len(rounds)
    if members[0].network.directions is None:  # else the network alone is no fair fallback
        best_weight *= _earned_share(losses(alone) - losses(best), rows.clusters)
    return rounds[:n_kept], best_weight


def _earned_share(gains: Floats, clusters: Ints) -> float:
    """Give 1 - 1 / t², as in James and Stein's estimator, if the rows gain t standard errors.

    The standard error takes each cluster of rows for one case.
    """
    excesses = np.bincount(clusters, gains - gains.mean())
    if len(excesses) < 2 or gains.sum() <= 0:
        return 0.0
    return max(float(1 - len(excesses) * excesses.var(ddof=1) / gains.sum() ** 2), 0.0)
