"""Inputs that say whether a cell holds one label, or one number that recurs exactly.

`choose_indicators` picks the values during training. `Indicators` computes the inputs, and at a
hole gives the chance that the cell holds the value.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri

from uelm._shapes import Finite, Indices, Shape, Sizes, require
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
    """One indicator for each entry of ``sources``: whether that column's cell holds the value.

    At a hole, an indicator is the chance that its column's standardised input falls in its band.
    The bands cut a standard normal into the values' shares, in the order of that input.
    """

    # The columns of cells, rising.
    sources: Annotated[Ints, Indices("indicators", into="columns")] = field(
        default_factory=lambda: np.empty(0, np.int64)
    )
    values: Annotated[Floats, Finite("indicators")] = field(default_factory=lambda: np.empty(0))
    # Those columns' inputs.
    features: Annotated[Ints, Indices("indicators", into="features")] = field(
        default_factory=lambda: np.empty(0, np.int64)
    )
    # The lower ends, and the upper ends.
    bands: Annotated[Floats, Shape(2, "indicators")] = field(
        default_factory=lambda: np.empty((2, 0))
    )

    def __call__(self, cells: Floats) -> Floats:
        """The indicators as booleans, of shape (indicators, rows). They are false at holes."""
        return np.asarray(_rounded(cells.T[self.sources]) == self._values[:, None])

    def expected(self, cells: Floats, means: Floats, variances: Floats) -> Floats:
        """The indicators, with chances at the holes, of shape (indicators, padded rows).

        ``means`` and ``variances`` are those of the inputs. They come in lanes: as (inputs, padded
        rows), with the rows padded to whole vectors.
        """
        distinct_sources, places = self._distinct_sources
        columns = np.ascontiguousarray(_rounded(cells.T[distinct_sources]))
        chances = np.empty((len(places), means.shape[1]), np.float32)
        _band_chances(self.features, self.bands, means, variances, chances)
        _mark_observed(columns, places, self._values, chances)
        return chances

    @cached_property
    def _values(self) -> Floats:
        return _rounded(self.values)

    @cached_property
    def _distinct_sources(self) -> tuple[Ints, Ints]:
        return np.unique(self.sources, return_inverse=True)

    def validate(self, sizes: Sizes) -> None:
        require((self.bands[0] <= self.bands[1]).all(), "an indicator's band")


def _rounded(cells: Floats) -> Floats:
    """Round fractions to single precision, so that 0.1 is one value in floats of either width."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(cells == np.floor(cells), cells, cells.astype(np.float32))


@kernel
def _band_chances(
    features: Ints, bands: Floats, means: Floats, variances: Floats, out: Floats
) -> None:
    """Write Φ((upper - mean) / sd) - Φ((lower - mean) / sd) for each indicator and row."""
    for k, j in enumerate(features):
        for start in range(0, out.shape[1], _WIDTH):
            mean = load(means, (j, start))
            inverse_sd = inverse_sqrt(load(variances, (j, start)) + 1e-12)
            below = normal_cdf((bands[0, k] - mean) * inverse_sd)
            store(out, (k, start), normal_cdf((bands[1, k] - mean) * inverse_sd) - below)


@kernel
def _mark_observed(columns: Floats, places: Ints, values: Floats, chances: Floats) -> None:
    """Replace the chances by 0 or 1 wherever the cell is not NaN."""
    for k, j in enumerate(places):
        for i in range(columns.shape[1]):
            cell = columns[j, i]
            chances[k, i] = np.float32(cell == values[k]) if cell == cell else chances[k, i]


class _Candidates(NamedTuple):
    """Values that could get an indicator. Each array has one entry for each."""

    sources: Ints
    values: Floats
    features: Ints
    bands: Floats  # (candidates, 2)
    evidence: Floats  # a chi-squared, that the rows with this value err to one side
    shares: Floats  # of the rows, that hold the value


def choose_indicators(
    schema: Schema, encoder: Encoder, cells: Floats, Z: Floats, *, errors: Floats, most: int
) -> Indicators:
    """Choose at most ``most`` indicators, from the errors of a model that has none.

    ``Z`` holds the encoded cells. Values are ranked by how far their rows err to one side, and by
    how common they are. A column of numbers takes part only if its values together pass a
    chi-squared test.
    """
    errors = errors / (errors.std(axis=0) + 1e-12)
    sources, first_features = np.unique(encoder.sources, return_index=True)
    by_column = [
        _candidates(int(j), cells[:, j], int(feature), Z[:, feature], errors)
        for j, feature in zip(sources, first_features, strict=True)
        if encoder.features[feature].kind in ("plain", "category")
    ]
    if not by_column:
        return Indicators()
    found = _Candidates(*map(np.concatenate, zip(*by_column, strict=True)))

    column_evidence = np.bincount(found.sources, found.evidence)
    degrees_of_freedom = np.maximum(np.bincount(found.sources), 1) * errors.shape[1]
    acts_as_labels = column_evidence > chdtri(degrees_of_freedom, _COLUMN_ALARMS)
    is_number = schema.numbers[found.sources]
    allowed = np.flatnonzero(~is_number | acts_as_labels[found.sources])
    worths = (found.evidence + _WORTH_OF_SHARE * found.shares)[allowed]
    kept = np.sort(allowed[np.argsort(-worths, kind="stable")[:most]])
    return Indicators(
        found.sources[kept], found.values[kept], found.features[kept], found.bands[kept].T.copy()
    )


def _candidates(source: int, cells: Floats, feature: int, z: Floats, errors: Floats) -> _Candidates:
    """The values that recur in one column, whose standardised input is ``z``.

    A column of only two values has none, since its input tells them apart already.
    """
    seen = ~np.isnan(cells)
    n_seen = seen.sum()
    values, codes, counts = np.unique(
        _rounded(cells[seen]), return_inverse=True, return_counts=True
    )
    recurs = np.minimum(counts, n_seen - counts) >= _FEWEST_ROWS
    chosen = np.flatnonzero(recurs & (len(values) > 2))

    order = np.argsort(np.bincount(codes, z[seen]) / counts)  # by each value's mean input
    n_below = np.empty(len(values))
    n_below[order] = counts[order].cumsum() - counts[order]
    band_ends = np.column_stack([n_below[chosen], n_below[chosen] + counts[chosen]])

    evidence = np.zeros(len(chosen))
    for output_errors in errors[seen].T:
        sums = np.bincount(codes, output_errors)[chosen]
        squares = np.bincount(codes, output_errors * output_errors)[chosen]
        evidence += sums**2 / np.maximum(counts[chosen], squares / 2)
    return _Candidates(
        sources=np.full(len(chosen), source),
        values=values[chosen],
        features=np.full(len(chosen), feature),
        bands=ndtri(band_ends / n_seen),
        evidence=evidence,
        shares=counts[chosen] / len(cells),
    )
