"""From a matrix of cells to the standardised inputs that the mixture and the network see.

An `Encoder` takes two steps. Its `Feature`s turn cells into numbers: a category becomes its mean
target, a date its place in the day, week and year, an angle its sine and cosine, and a `Pair` of
categories the mean target of their combination. Its `Warp` then brings those to a common scale.

Mean targets are cross-fitted: a training row reads them from the folds that it is not in. They are
means of the *guide*, a few centred columns that stand for the target. `fit_encoder` makes the
features, and `informative_pairs` finds the pairs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, compress
from typing import Annotated, Self

import numpy as np

from uelm._shapes import Finite, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.schema import Column, Schema
from uelm.columns.zones import DAY, YEAR
from uelm.encoding.warp import Warp, z_scores

_MONDAY = 4 * DAY  # 1970 began on a Thursday
# The span of training dates from which each feature is more than a memory of single rows.
_SPAN_FOR_WEEKDAY = 13 * DAY
_SPAN_FOR_SEASON = 0.9 * YEAR
_SPAN_FOR_ERA = 1.5 * YEAR

N_FOLDS = 5  # for cross-fitting mean targets; as a fold's number, it means that no row is left out
_SMOOTHING = 5.0  # rows of the overall mean that each category is given
_COMMON = 30  # a category with this many rows leaks too little to need cross-fitting

_MOST_LEVELS = 2**26  # so that two codes fit one float
_MOST_COLUMNS = 10  # that are paired; the work grows as their square
_MOST_PAIRS = 12  # each costs the mixture as a column does
_MOST_GUIDES = 2  # target columns, each of which makes a pair of its own
_FEWEST_COMBINATIONS = 30  # of a pair; boxes over the indicators hold fewer better
_LEAST_Z_SCORE = 2.5  # of a pair; one in 160 passes it by chance


def _wave(function: np.ufunc, period: float) -> Callable[[Floats], Floats]:
    """The sine or the cosine, as a function with this period."""
    return lambda values: function(2 * np.pi * (values % period) / period)


WAVES = {"sine": np.sin, "cosine": np.cos}  # of a column that wraps round
# The features of a date or a time, as functions of its seconds.
CALENDAR: dict[str, Callable[[Floats], Floats]] = {
    "day sine": _wave(np.sin, DAY),
    "day cosine": _wave(np.cos, DAY),
    "weekday": lambda seconds: np.floor((seconds - _MONDAY) / DAY) % 7,
    "year sine": _wave(np.sin, YEAR),
    "year cosine": _wave(np.cos, YEAR),
}


@dataclass(frozen=True)
class Feature:
    """One number that is computed from one column of cells. A hole stays a hole."""

    source: int  # the column of cells
    kind: str  # "plain", "category", "pair", "era", or a name in CALENDAR or WAVES
    # A category's means, of shape (folds + 1, levels); an era's ends; a wave's period.
    table: Floats = field(default_factory=lambda: np.empty(0))

    def __call__(self, cells: Floats, folds: Ints | int) -> Floats:
        """Compute the feature from the cells of its column."""
        if self.kind == "plain":
            return cells
        if self.kind == "category":
            codes = np.nan_to_num(cells).astype(np.intp)
            return np.where(np.isnan(cells), np.nan, self.table[folds, codes])
        if self.kind == "era":
            return np.clip(cells, *self.table)
        if self.kind in WAVES:
            return _wave(WAVES[self.kind], period=self.table[0])(cells)
        return CALENDAR[self.kind](cells)

    def read(self, cells: Floats, folds: Ints | int) -> Floats:
        """Compute the feature from the whole matrix of cells."""
        return self(cells[:, self.source], folds)

    def validate(self, sizes: Sizes) -> None:
        require(self.kind in ("plain", "category", "era", *CALENDAR, *WAVES), "an input's kind")
        require(self.kind != "era" or Finite(2).fits(self.table, sizes), "Feature.table")


@dataclass(frozen=True)
class Pair(Feature):
    """The mean target of each combination of two columns' labels, and 0 for a new one."""

    table: Annotated[Floats, Finite(1, "keys")] = field(default_factory=lambda: np.empty(0))
    partner: int = 0  # the other column
    # The combinations, rising.
    keys: Annotated[Floats, Finite("keys")] = field(default_factory=lambda: np.empty(0))

    def read(self, cells: Floats, folds: Ints | int) -> Floats:
        keys = _pair_keys(cells[:, self.source], cells[:, self.partner])
        codes = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        has_folds = len(self.table) > 1  # `Encoder.trained` drops them
        means = self.table[folds if has_folds else 0, codes]
        zero_or_hole = 0 * keys
        return np.where(self.keys[codes] == keys, means, zero_or_hole)

    def validate(self, sizes: Sizes) -> None:
        require(self.kind == "pair", "an input's kind")
        require(0 <= self.partner < sizes["columns"], "an input's column")
        require(sizes["keys"], "Pair.keys")


def _pair_keys(first: Floats, second: Floats) -> Floats:
    """One number for each combination of two codes, and NaN where either is a hole."""
    return first * _MOST_LEVELS + second


@dataclass(frozen=True)
class Encoder:
    """Turns cells of shape (rows, columns) into standardised inputs of shape (rows, features)."""

    features: tuple[Feature, ...]
    warp: Warp

    @cached_property
    def sources(self) -> Ints:
        """Each feature's column of cells."""
        return np.array([feature.source for feature in self.features])

    @cached_property
    def partners(self) -> Ints:
        """Each feature's second column or, where it has one only, that one."""
        columns = [
            feature.partner if isinstance(feature, Pair) else feature.source
            for feature in self.features
        ]
        return np.array(columns)

    def __call__(self, cells: Cells, folds: Ints | int = N_FOLDS) -> Cells:
        """Training rows pass their ``folds``, so that no row's own target encodes its category."""
        return extract(self.features, cells, folds).rescaled(self.warp)

    def only(self, kept: Mask) -> Self:
        """An encoder of the kept features alone."""
        return type(self)(tuple(compress(self.features, kept)), self.warp.only(kept))

    def trained(self) -> "Encoder":
        """An encoder for new rows only.

        It lacks the pairs' means for each fold, which would be most of a model file.
        """
        features = list(self.features)
        for j, feature in enumerate(self.features):
            if isinstance(feature, Pair):
                features[j] = replace(feature, table=feature.table[-1:].astype(np.float32))
        return Encoder(tuple(features), self.warp)

    def dimensions(self) -> Sizes:
        return {"features": len(self.features)}

    def validate_against(self, schema: Schema) -> None:
        """Require that each feature reads a column of this schema, and suits that column."""
        for feature in self.features:
            require(0 <= feature.source < len(schema.columns), "an input's column")
            column = schema.columns[feature.source]
            if feature.kind == "category":
                require(column.kind == "category" and column.levels, "an input's column")
                means = Finite(N_FOLDS + 1, len(column.levels))
                require(means.fits(feature.table, {}), "Feature.table")
            elif feature.kind in WAVES:
                require(feature.table.tolist() == [column.period], "an input's period")


def extract(features: tuple[Feature, ...], cells: Cells, folds: Ints | int = N_FOLDS) -> Cells:
    """Compute the features, not yet warped, in the shape (rows, features).

    Only a column that is taken as it is can have limits, and its feature keeps them.
    """
    sources = [feature.source for feature in features]
    raw = cells.values.take(sources, axis=1)
    for j, feature in enumerate(features):
        if feature.kind != "plain":
            raw[:, j] = feature.read(cells.values, folds)
    return cells[:, sources].with_values(raw) if cells.limits else Cells(raw)


def fit_encoder(
    schema: Schema,
    cells: Cells,
    guide: Floats,
    *,
    weights: Floats,
    folds: Ints,
    fit_warp: Callable[[Cells], Warp],
    find_pairs: Callable[..., Sequence[Pair]] = lambda *_, **__: (),
    unlabelled: Cells | None = None,
) -> Encoder:
    """Make the features of every used column, drop the constant ones, and fit a warp to the rest.

    ``guide`` holds a few centred target columns; a category becomes its mean of each.
    ``find_pairs`` takes the arguments of `informative_pairs`. Rows that are ``unlabelled`` teach
    only the warp.
    """
    features: list[Feature] = []
    for j, column in enumerate(schema.columns):
        if not column.is_used:
            continue
        if column.kind in ("date", "time"):
            features += _date_features(j, column.kind, cells.values[:, j])
        elif len(column.levels) > 2:
            tables = _category_tables(cells.values[:, j], len(column.levels), guide, weights, folds)
            features += [Feature(j, "category", table) for table in tables]
        else:
            features += measured_features(j, column)
    features += find_pairs(schema, features, cells, guide, weights=weights, folds=folds)

    raw = extract(tuple(features), cells, folds)
    values = raw.at_limits()
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    if unlabelled:
        raw = Cells.concatenate([raw, extract(tuple(features), unlabelled)])
    if not varies.any():  # the network still needs one input; this one is always zero
        return Encoder((Feature(0, "plain"),), fit_warp(Cells(np.zeros((1, 1)))))
    return Encoder(tuple(compress(features, varies)), fit_warp(raw[:, varies]))


def measured_features(source: int, column: Column) -> list[Feature]:
    """The column's value as it is or, if the column wraps round, its sine and cosine."""
    if column.period:
        return [Feature(source, kind, np.array([column.period], float)) for kind in WAVES]
    return [Feature(source, "plain")]


def calendar_features(kind: str, seconds: Floats) -> list[str]:
    """Name the features that the training dates support.

    Within less than a year, the season and the date itself would only memorise a drift that later
    rows do not follow. ``"era"`` is the date itself, held within the training range.
    """
    features = ["day sine", "day cosine"]
    seen = seconds[~np.isnan(seconds)]
    if kind == "date" and len(seen):
        span = np.ptp(seen)
        if span >= _SPAN_FOR_WEEKDAY:
            features += ["weekday"]
        if span >= _SPAN_FOR_SEASON:
            features += ["year sine", "year cosine"]
        if span >= _SPAN_FOR_ERA:
            features += ["era"]
    return features


def _date_features(source: int, column_kind: str, seconds: Floats) -> list[Feature]:
    ends = np.array([np.fmin.reduce(seconds), np.fmax.reduce(seconds)])
    return [Feature(source, kind, ends) for kind in calendar_features(column_kind, seconds)]


def _category_tables(
    codes: Floats, n_levels: int, guide: Floats, weights: Floats, folds: Ints
) -> list[Floats]:
    """A category's table of means for each column of the guide, but fewer than it has levels."""
    seen = ~np.isnan(codes)
    slots = folds[seen] * n_levels + codes[seen].astype(np.intp)
    return [
        _category_means(slots, target[seen], weights[seen], n_levels)
        for target in guide.T[: n_levels - 1]
    ]


def _category_means(slots: Ints, target: Floats, weights: Floats, n_levels: int) -> Floats:
    """Each level's mean of a centred target, shrunk toward zero, in the shape (folds + 1, levels).

    A row's slot is ``fold * n_levels + level``. Row k of the result leaves out fold k, and the
    last leaves out nothing. A common level has that last mean throughout.
    """

    def sum_outside_each_fold(values: Floats) -> Floats:
        inside = np.bincount(slots, values, (N_FOLDS + 1) * n_levels).reshape(-1, n_levels)
        return np.asarray(inside.sum(axis=0) - inside)

    counts = sum_outside_each_fold(weights)
    means = sum_outside_each_fold(weights * target) / (counts + _SMOOTHING)
    return np.where(counts[-1] >= _COMMON, means[-1], means)


def informative_pairs(
    schema: Schema,
    features: list[Feature],
    cells: Cells,
    guide: Floats,
    *,
    weights: Floats,
    folds: Ints,
) -> list[Pair]:
    """Find the pairs of categories whose labels tell more together than apart, the best first.

    A pair's cross-fitted mean target and the guide are both regressed on the single ``features``.
    With p the weighted products of the two residuals, the pair's z-score is Σp / √Σp².
    """
    sources = np.array([feature.source for feature in features])
    labelled = [
        j for j in np.unique(sources).tolist() if schema.columns[j].kind in ("category", "boolean")
    ]
    if len(labelled) < 2:
        return []
    singles = _standardised(extract(tuple(features), cells, folds))
    strengths = np.bincount(sources, ((singles.T @ guide) ** 2).sum(axis=1))
    strongest = sorted(labelled, key=lambda j: -strengths[j])[:_MOST_COLUMNS]
    pairs, guide_columns = _candidate_pairs(sorted(strongest), cells.values, guide, weights, folds)
    if not pairs:
        return []

    gram = singles.T @ singles + np.eye(singles.shape[1])

    def residuals(values: Floats) -> Floats:
        return np.asarray(values - singles @ np.linalg.solve(gram, singles.T @ values))

    pair_residuals = residuals(_standardised(extract(tuple(pairs), cells, folds)))
    guide_residuals = residuals(guide - guide.mean(axis=0))
    products = pair_residuals * (guide_residuals * weights[:, None])[:, guide_columns]
    scores = products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-12)
    best = np.argsort(-scores, kind="stable")[:_MOST_PAIRS]
    return [pairs[k] for k in best if scores[k] > _LEAST_Z_SCORE]


def _candidate_pairs(
    columns: list[int], cells: Floats, guide: Floats, weights: Floats, folds: Ints
) -> tuple[list[Pair], list[int]]:
    """The pairs of these columns, and for each the column of the guide whose means it holds."""
    pairs = []
    guide_columns = []
    for source, partner in combinations(columns, 2):
        row_keys = _pair_keys(cells[:, source], cells[:, partner])
        seen = ~np.isnan(row_keys)
        keys, codes = np.unique(row_keys[seen], return_inverse=True)
        if len(keys) < _FEWEST_COMBINATIONS:
            continue
        slots = folds[seen] * len(keys) + codes
        for t, target in enumerate(guide.T[:_MOST_GUIDES]):
            table = _category_means(slots, target[seen], weights[seen], len(keys))
            pairs.append(Pair(source, "pair", table, partner, keys))
            guide_columns.append(t)
    return pairs, guide_columns


def _standardised(raw: Cells) -> Floats:
    """The columns' z-scores, with zeros at the holes."""
    return np.nan_to_num(z_scores(raw)(raw.values))
