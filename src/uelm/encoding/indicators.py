"""Inputs that say whether a cell holds one label, or one number that recurs exactly."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from uelm._shapes import finite, require, shaped, within
from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema
from uelm.encoding.encoder import Encoder
from uelm.kernels.compiler import kernel
from uelm.kernels.lanes import inverse_sqrt, lane_count, load, store
from uelm.kernels.special import normal_cdf

_WIDTH = lane_count(np.float32)
_FEWEST_ROWS = 5  # with a value, and without it
_COLUMN_ALARMS = 1e-3  # the chance that a plain column of numbers is taken to act as labels
_WORTH_OF_SHARE = 100.0  # a common label may matter only in interactions, which no test here sees


@dataclass(frozen=True)
class Indicators:
    """At a hole, an indicator is the chance that its column's input falls in its band.

    The bands cut a standard normal into the values' shares, in the order of that input.
    """

    sources: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # rising
    values: Floats = field(default_factory=lambda: np.empty(0))
    features: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    bands: Floats = field(default_factory=lambda: np.empty((2, 0)))

    def __call__(self, cells: Floats) -> Floats:
        """Zeros and ones, of shape (indicators, rows)."""
        return np.asarray(_rounded(cells.T[self.sources]) == self._values[:, None])

    def expected(self, cells: Floats, means: Floats, variances: Floats) -> Floats:
        """With chances at the holes. Those, the means and the variances are in lanes."""
        distinct, places = self._distinct
        chances, columns = np.empty((len(places), means.shape[1]), np.float32), cells.T[distinct]
        _chances(self.features, self.bands, means, variances, chances)
        _mark(np.ascontiguousarray(_rounded(columns)), places, self._values, chances)
        return chances

    @cached_property
    def _values(self) -> Floats:
        return _rounded(self.values)

    @cached_property
    def _distinct(self) -> tuple[Ints, Ints]:
        return np.unique(self.sources, return_inverse=True)

    def check(self, n_columns: int, n_features: int) -> None:
        finite(self, (self.sources.size,), "sources", "values", "features")
        shaped(self, (2, self.sources.size), "bands")
        within(self.sources, 0, n_columns, "an indicator's column")
        within(self.features, 0, n_features, "an indicator's input")
        require((self.bands[0] <= self.bands[1]).all(), "an indicator's band")


def _rounded(cells: Floats) -> Floats:
    """Fractions in single precision, so that 0.1 is one value in floats of either width."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(cells == np.floor(cells), cells, cells.astype(np.float32))


@kernel
def _chances(features: Ints, bands: Floats, means: Floats, variances: Floats, out: Floats) -> None:
    for k, j in enumerate(features):
        for start in range(0, out.shape[1], _WIDTH):
            mean, sharpness = (
                load(means, (j, start)),
                inverse_sqrt(load(variances, (j, start)) + 1e-12),
            )
            below = normal_cdf((bands[0, k] - mean) * sharpness)
            store(out, (k, start), normal_cdf((bands[1, k] - mean) * sharpness) - below)


@kernel
def _mark(columns: Floats, places: Ints, values: Floats, chances: Floats) -> None:
    for k, j in enumerate(places):
        for i in range(columns.shape[1]):
            cell = columns[j, i]
            chances[k, i] = np.float32(cell == values[k]) if cell == cell else chances[k, i]


class _Candidates(NamedTuple):
    sources: Ints
    values: Floats
    features: Ints
    bands: Floats  # (candidates, 2)
    evidence: Floats  # a chi-squared, that the rows with this value err to one side
    shares: Floats


def choose_indicators(
    schema: Schema, encoder: Encoder, cells: Floats, Z: Floats, errors: Floats, most: int
) -> Indicators:
    """The worthiest labels, and the numbers at which a model without indicators errs."""
    errors = errors / (errors.std(axis=0) + 1e-12)
    each = [
        _candidates(int(j), cells[:, j], int(feature), Z[:, feature], errors)
        for j, feature in zip(*np.unique(encoder.sources, return_index=True), strict=True)
        if encoder.features[feature].kind in ("plain", "category")
    ]
    if not each:
        return Indicators()
    found = _Candidates(*map(np.concatenate, zip(*each, strict=True)))
    is_number = schema.numbers[found.sources]
    counts, totals = np.bincount(found.sources), np.bincount(found.sources, found.evidence)
    acts_as_labels = totals > chdtri(np.maximum(counts, 1) * errors.shape[1], _COLUMN_ALARMS)
    allowed = np.flatnonzero(~is_number | acts_as_labels[found.sources])
    worths = (found.evidence + _WORTH_OF_SHARE * found.shares)[allowed]
    kept = np.sort(allowed[np.argsort(-worths, kind="stable")[:most]])
    return Indicators(
        found.sources[kept], found.values[kept], found.features[kept], found.bands[kept].T.copy()
    )


def _candidates(source: int, cells: Floats, feature: int, z: Floats, errors: Floats) -> _Candidates:
    seen = ~np.isnan(cells)
    values, codes, counts = np.unique(
        _rounded(cells[seen]), return_inverse=True, return_counts=True
    )
    order, below = np.argsort(np.bincount(codes, z[seen]) / counts), np.empty(len(values))
    below[order] = counts[order].cumsum() - counts[order]
    own = np.flatnonzero(
        (np.minimum(counts, seen.sum() - counts) >= _FEWEST_ROWS) & (len(values) > 2)
    )
    evidence = sum(
        np.bincount(codes, e)[own] ** 2
        / np.maximum(counts[own], np.bincount(codes, e * e)[own] / 2)
        for e in errors[seen].T
    )
    bands = ndtri(np.column_stack([below[own], below[own] + counts[own]]) / seen.sum())
    return _Candidates(
        np.full(len(own), source),
        values[own],
        np.full(len(own), feature),
        bands,
        np.asarray(evidence),
        counts[own] / len(cells),
    )
