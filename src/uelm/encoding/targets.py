"""Targets as centred matrices for least squares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.encoding.cells import BadCellError, numbers
from uelm.encoding.fences import fences

MOST_CLASSES = 1000


@dataclass(frozen=True)
class Quantities:
    """One or several numeric targets; every array has one entry for each."""

    means: Floats
    scales: Floats
    fences: Floats  # (2, q): a training target outside is wild
    bounds: Floats  # (2, q): no prediction lies outside
    is_vector: bool

    def encode(self, y: NDArray[Any]) -> tuple[Floats, Mask]:
        """The standardised targets, and which rows are wild."""
        values = quantities(y)
        wild = ((values < self.fences[0]) | (values > self.fences[1])).any(axis=1)
        return (np.where(wild[:, None], self.means, values) - self.means) / self.units, wild

    def decode(self, outputs: Floats) -> Floats:
        return np.clip(outputs * self.scales + self.means, *self.bounds)

    @property
    def units(self) -> Floats:
        return np.where(self.scales > 0, self.scales, 1.0)


@dataclass(frozen=True)
class Classes:
    """Class indicators. Two classes need only the second one's."""

    labels: NDArray[Any]
    shares: Floats

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.labels.tolist())}

    @property
    def _scale(self) -> float:
        return float(np.sqrt(self._columns(self.shares * (1 - self.shares)).sum())) or 1.0

    def _columns(self, array: Floats) -> Floats:
        return array[..., 1:] if len(self.labels) == 2 else array

    def codes(self, y: NDArray[Any]) -> Ints:
        try:
            return np.array([self._codes[label] for label in y.tolist()], dtype=np.intp)
        except KeyError as error:
            raise ValueError(
                f"The target holds {error.args[0]!r}, a class that training never saw; fit again."
            ) from None

    def encode(self, y: NDArray[Any]) -> tuple[Floats, Mask]:
        indicators = self.codes(y)[:, None] == np.arange(len(self.labels))
        return self._columns(indicators - self.shares) / self._scale, np.zeros(len(y), bool)

    def decode(self, outputs: Floats) -> Floats:
        """Least-squares estimates of the probabilities, which may stray outside 0 to 1.

        Several models' outputs may stand side by side; the shape is (n, models, classes).
        """
        each = outputs.reshape(len(outputs), -1, self._columns(self.shares).size)
        both = np.concatenate([-each, each], axis=-1) if len(self.labels) == 2 else each
        return np.asarray(both * self._scale + self.shares)


def quantities(y: NDArray[Any], start: int = 0) -> Floats:
    """The targets as finite floats of shape (n, q)."""
    columns = y.reshape(len(y), -1)
    try:
        values = np.column_stack([numbers(column) for column in columns.T])
    except BadCellError as error:
        raise ValueError(
            f"The target, row {start + error.row}: {error.value!r} is not a number. "
            "Correct it, or use UELMClassifier for labels."
        ) from None
    _refuse(np.asarray(~np.isfinite(values).all(axis=1)), start)
    return values


def distinct_labels(y: NDArray[Any], start: int = 0) -> NDArray[Any]:
    _refuse(np.equal(y, np.array(None)) if y.dtype == object else y != y, start)
    if y.dtype.kind == "f":
        _refuse(np.isinf(y), start)
    distinct = set(y.tolist())
    if any(isinstance(label, float) and not label.is_integer() for label in distinct):
        raise ValueError(
            "Unknown label type: continuous. Use UELMRegressor for a quantity, or pass the "
            "labels as strings."
        )
    if len(distinct) > MOST_CLASSES:
        raise ValueError(f"The target has over {MOST_CLASSES} classes. Is it an id or a quantity?")
    try:
        return np.array(sorted(distinct), dtype=y.dtype)
    except TypeError:
        raise ValueError("Unknown label type: the target mixes text and numbers.") from None


def _refuse(bad: Mask, start: int) -> None:
    if bad.any():
        raise ValueError(
            f"The target is NaN or infinity in row {start + bad.argmax()}. "
            "Leave out the rows without a target."
        )


def fit_quantities(y: NDArray[Any], weights: Floats, extremes: Floats, robust: bool) -> Quantities:
    """``extremes`` holds the least and the greatest target of the whole table."""
    values = quantities(y)
    limits = bounds = np.outer([-np.inf, np.inf], np.ones(values.shape[1]))
    if robust:
        limits = np.array([fences(column) for column in values.T]).T
        bounds = np.where([extremes[0] >= 0, extremes[1] <= 0], 0.0, bounds)
    tame = ((values >= limits[0]) & (values <= limits[1])).all(axis=1)
    values, weights = values[tame], weights[tame]
    sizes = np.maximum(np.abs(values - values[0]).max(axis=0), 1e-300)  # squares must not overflow
    unit = (values - values[0]) / sizes
    centres = np.average(unit, axis=0, weights=weights)
    scales = np.sqrt(np.average((unit - centres) ** 2, axis=0, weights=weights)) * sizes
    return Quantities(values[0] + centres * sizes, scales, limits, bounds, y.ndim == 1)


def fit_classes(y: NDArray[Any], weights: Floats, labels: NDArray[Any]) -> Classes:
    """``labels`` are those of the whole table."""
    counts = np.bincount(Classes(labels, np.empty(0)).codes(y), weights, len(labels))
    if len(labels) < 2 or (np.count_nonzero(counts) < 2 and len(y) < 1000):
        raise ValueError(
            f"The target holds only one class, {labels.tolist()[counts.argmax()]!r}; "
            "a classifier needs rows of two or more."
        )
    counts = np.maximum(counts, 0.1 * weights.mean())
    return Classes(labels, counts / counts.sum())
