"""From a matrix of cells to the standardised inputs that the mixture and the network see.

Find the pairs of categories whose labels tell more together than apart.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, compress
from typing import Self

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import at_limits
from uelm.columns.schema import Column, Schema
from uelm.columns.zones import DAY, YEAR
from uelm.encoding.warp import Warp, z_scores

_MONDAY = 4 * DAY  # 1970 began on a Thursday
# The span of training dates from which each feature is more than a memory of single rows.
_SPAN_FOR_WEEKDAY, _SPAN_FOR_SEASON, _SPAN_FOR_ERA = 13 * DAY, 0.9 * YEAR, 1.5 * YEAR
N_FOLDS = 5  # for cross-fitting a category's mean target; the table after these saw every row
_SMOOTHING = 5.0  # rows of the overall mean that each category is given
_MOST_LEVELS = 2**26  # so that two codes fit one float
_COMMON = 30  # a category with this many rows leaks too little to need cross-fitting


def _wave(function: np.ufunc, period: float) -> Callable[[Floats], Floats]:
    return lambda seconds: function(2 * np.pi * (seconds % period) / period)


WAVES = {"sine": np.sin, "cosine": np.cos}  # of a column that wraps round
CALENDAR: dict[str, Callable[[Floats], Floats]] = {
    "day sine": _wave(np.sin, DAY),
    "day cosine": _wave(np.cos, DAY),
    "weekday": lambda seconds: np.floor((seconds - _MONDAY) / DAY) % 7,
    "year sine": _wave(np.sin, YEAR),
    "year cosine": _wave(np.cos, YEAR),
}


def calendar_features(kind: str, seconds: Floats) -> list[str]:
    """The features that the training dates support.

    Within less than a year, the season and the date itself would only memorise a drift that later
    rows do not follow. ``"era"`` is the date itself, held within the training range.
    """
    features = ["day sine", "day cosine"]
    seen = seconds[~np.isnan(seconds)]
    if kind == "date" and len(seen):
        span = np.ptp(seen)
        features += ["weekday"] * int(span >= _SPAN_FOR_WEEKDAY)
        features += ["year sine", "year cosine"] * int(span >= _SPAN_FOR_SEASON)
        features += ["era"] * int(span >= _SPAN_FOR_ERA)
    return features


@dataclass(frozen=True)
class Feature:
    source: int  # the column of cells
    kind: str  # "plain", "category", "pair", "era", or a name in CALENDAR or WAVES
    # A category's means, of shape (folds + 1, levels); an era's ends; a wave's period.
    table: Floats = field(default_factory=lambda: np.empty(0))

    def __call__(self, cells: Floats, folds: Ints | int) -> Floats:
        if self.kind == "category":
            codes = np.nan_to_num(cells).astype(np.intp)
            return np.where(np.isnan(cells), np.nan, self.table[folds, codes])
        if self.kind == "era":
            return np.clip(cells, *self.table)
        if self.kind in WAVES:
            return _wave(WAVES[self.kind], self.table[0])(cells)
        return cells if self.kind == "plain" else CALENDAR[self.kind](cells)

    def read(self, cells: Floats, folds: Ints | int) -> Floats:
        """From the whole matrix."""
        return self(cells[:, self.source], folds)


@dataclass(frozen=True)
class Pair(Feature):
    """The mean target of each combination of two columns' labels, and 0 for a new one."""

    partner: int = 0  # the other column
    keys: Floats = field(default_factory=lambda: np.empty(0))  # of the combinations, rising

    def read(self, cells: Floats, folds: Ints | int) -> Floats:
        keys = pair_keys(cells[:, self.source], cells[:, self.partner])
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        means = self.table[folds if len(self.table) > 1 else 0, places]
        return np.where(self.keys[places] == keys, means, 0 * keys)


def pair_keys(first: Floats, second: Floats) -> Floats:
    return first * _MOST_LEVELS + second


@dataclass(frozen=True)
class Encoder:
    features: tuple[Feature, ...]
    warp: Warp

    @cached_property
    def sources(self) -> Ints:
        return np.array([feature.source for feature in self.features])

    @cached_property
    def partners(self) -> Ints:
        """Each feature's second column or, where it has one only, that one."""
        return np.array(
            [own.partner if isinstance(own, Pair) else own.source for own in self.features]
        )

    def __call__(self, cells: Floats, folds: Ints | int = N_FOLDS) -> Floats:
        """Training rows pass their ``folds``, so that no row's own target encodes its category."""
        return self.warp(extract(self.features, cells, folds))

    def only(self, kept: Mask) -> Self:
        return type(self)(tuple(compress(self.features, kept)), self.warp.only(kept))

    def trained(self) -> "Encoder":
        """Without the pairs' tables for training rows, which would be most of a model file."""
        features = (
            replace(own, table=own.table[-1:].astype(np.float32)) if isinstance(own, Pair) else own
            for own in self.features
        )
        return Encoder(tuple(features), self.warp)


def fit_encoder(
    schema: Schema,
    cells: Floats,
    guide: Floats,
    weights: Floats,
    folds: Ints,
    fit_warp: Callable[[Floats], Warp],
    find_pairs: Callable[..., Sequence[Pair]] = lambda *_: (),
) -> Encoder:
    """``guide`` holds a few centred target columns; a category becomes its mean of each."""
    features = [
        feature
        for j, column in enumerate(schema.columns)
        if column.is_used
        for feature in _features(j, column, cells[:, j], guide, weights, folds)
    ]
    features += find_pairs(schema, features, cells, guide, weights, folds)
    raw = extract(tuple(features), cells, folds)
    varies = np.fmax.reduce(shown := at_limits(raw)) > np.fmin.reduce(shown)
    if not varies.any():  # the network still needs one input; this one is always zero
        return Encoder((Feature(0, "plain"),), fit_warp(np.zeros((1, 1))))
    kept = tuple(features[j] for j in np.flatnonzero(varies))
    return Encoder(kept, fit_warp(raw[:, varies]))


def extract(features: tuple[Feature, ...], cells: Floats, folds: Ints | int = N_FOLDS) -> Floats:
    raw = cells.take([feature.source for feature in features], axis=1)
    for j, feature in enumerate(features):
        if feature.kind != "plain":
            raw[:, j] = feature.read(cells, folds)
    return raw


def _features(
    source: int, column: Column, cells: Floats, guide: Floats, weights: Floats, folds: Ints
) -> Iterator[Feature]:
    if column.kind in ("date", "time"):
        ends = np.array([np.fmin.reduce(cells), np.fmax.reduce(cells)])
        yield from (Feature(source, kind, ends) for kind in calendar_features(column.kind, cells))
    elif len(column.levels) > 2:
        seen = ~np.isnan(cells)
        slots = folds[seen] * len(column.levels) + cells[seen].astype(np.intp)
        for target in guide.T[: len(column.levels) - 1]:
            table = category_means(slots, target[seen], weights[seen], len(column.levels))
            yield Feature(source, "category", table)
    else:
        yield from measured_features(source, column)


def measured_features(source: int, column: Column) -> list[Feature]:
    if column.period:
        return [Feature(source, kind, np.array([column.period], float)) for kind in WAVES]
    return [Feature(source, "plain")]


def category_means(slots: Ints, target: Floats, weights: Floats, n_levels: int) -> Floats:
    def outside_each_fold(values: Floats) -> Floats:
        inside = np.bincount(slots, values, (N_FOLDS + 1) * n_levels).reshape(-1, n_levels)
        return np.asarray(inside.sum(axis=0) - inside)

    counts = outside_each_fold(weights)
    means = outside_each_fold(weights * target) / (counts + _SMOOTHING)
    return np.where(counts[-1] >= _COMMON, means[-1], means)


_MOST_COLUMNS = 10  # that are paired; the work grows as their square
_MOST_PAIRS = 12  # each costs the mixture as a column does
_MOST_GUIDES = 2  # target columns, each of which makes a pair of its own
_FEWEST_KEYS = 30  # combinations; boxes over the indicators hold fewer better
_BAR = 2.5  # standard errors, which one pair in 160 passes by chance


def telling_pairs(
    schema: Schema,
    features: list[Feature],
    cells: Floats,
    guide: Floats,
    weights: Floats,
    folds: Ints,
) -> list[Pair]:
    """Those whose cross-fitted mean target goes with what the single columns leave unexplained."""
    kinds = ("category", "boolean")
    sources = np.array([own.source for own in features])
    labelled = [j for j in np.unique(sources).tolist() if schema.columns[j].kind in kinds]
    if len(labelled) < 2:
        return []
    singles = _standardised(extract(tuple(features), cells, folds))
    gram = singles.T @ singles + np.eye(singles.shape[1])

    def unexplained(values: Floats) -> Floats:
        return np.asarray(values - singles @ np.linalg.solve(gram, singles.T @ values))

    strengths = np.bincount(sources, ((singles.T @ guide) ** 2).sum(axis=1))
    chosen = sorted(sorted(labelled, key=lambda j: -strengths[j])[:_MOST_COLUMNS])
    pairs, targets = [], []
    for a, b in combinations(chosen, 2):
        keys = pair_keys(cells[:, a], cells[:, b])
        known, codes = np.unique(keys[seen := ~np.isnan(keys)], return_inverse=True)
        slots = folds[seen] * len(known) + codes
        for t, target in enumerate(guide.T[: _MOST_GUIDES if len(known) >= _FEWEST_KEYS else 0]):
            table = category_means(slots, target[seen], weights[seen], len(known))
            pairs.append(Pair(a, "pair", table, b, known))
            targets.append(t)
    if not pairs:
        return []
    found = unexplained(_standardised(extract(tuple(pairs), cells, folds)))
    products = found * (unexplained(guide - guide.mean(axis=0)) * weights[:, None])[:, targets]
    scores = products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-12)
    return [pairs[k] for k in np.argsort(-scores, kind="stable")[:_MOST_PAIRS] if scores[k] > _BAR]


def _standardised(raw: Floats) -> Floats:
    """With zeros at the holes."""
    return np.nan_to_num(z_scores(raw)(raw))
