"""The methods that are compared: our presets, and what one would do without them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats
from uelm.encoding.schema import Column, Schema, infer_schema
from uelm.encoding.table import Table
from uelm.encoding.targets import Classes, quantities
from uelm.engine.rows import Batch, MemoryRows
from uelm.estimators.arguments import forward_splits
from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.regressor import UELMRegressor
from uelm.evaluation.study import Study
from uelm.evaluation.trees import fit_trees
from uelm.training.examples import weights_of


class Predictor(Protocol):
    def __call__(self, X: Table, /) -> Floats:
        """A column for each target, or for the probability of each of the study's classes."""


@dataclass(frozen=True)
class Method:
    name: str
    description: str
    fit: Callable[[Study, Batch], Predictor]

    @property
    def is_preset(self) -> bool:
        return self.name in _PRESETS


@dataclass(frozen=True)
class FittedPreset:
    study: Study
    estimator: UELMRegressor | UELMClassifier

    def __call__(self, X: Table) -> Floats:
        if isinstance(self.estimator, UELMRegressor):
            return self.estimator.predict(X).reshape(len(X), -1)
        return self.study.over_all_classes(self.estimator.predict_proba(X), self.estimator.classes_)


def fit_preset(preset: str, study: Study, train: Batch) -> FittedPreset:
    """The calibration holds out later rows or whole groups, as the study's own folds do."""
    kind = UELMClassifier if study.classify else UELMRegressor
    declared = sorted(study.categorical) or None
    estimator = kind(preset, categorical_features=declared, random_state=study.seed)
    splitter = None if train.times is None else lambda rows: forward_splits(rows.times)
    return FittedPreset(study, estimator._fit_rows(MemoryRows(train), splitter))


def fit_mean_filling(study: Study, train: Batch) -> Predictor:
    fill = _fit_filler(infer_schema(train.X, study.categorical), train.X)
    predict = fit_preset("fast", study, replace(train, X=fill(train.X)))
    return lambda X: predict(fill(X))


def fit_deletion(study: Study, train: Batch) -> Predictor:
    schema = infer_schema(train.X, study.categorical)
    used = [column.is_used for column in schema.columns]
    complete = np.flatnonzero(~np.isnan(schema.read(train.X))[:, used].any(axis=1))
    if len(complete) < 2:
        raise ValueError(f"{'only one' if len(complete) else 'no'} training row is complete")
    return fit_mean_filling(study, train[complete])


def fit_constant(study: Study, train: Batch) -> Predictor:
    if isinstance(study.target, Classes):
        counts = np.bincount(study.target.codes(train.y), weights_of(train), len(study.classes))
        answer = counts / counts.sum()
    else:
        answer = np.average(quantities(train.y), axis=0, weights=weights_of(train))
    return lambda X: np.tile(answer, (len(X), 1))


BASELINES = (
    Method("HistGradientBoosting", "scikit-learn's trees, which take holes as they are", fit_trees),
    Method("mean-filling", "the fast preset, with each hole filled beforehand", fit_mean_filling),
    Method("deletion", "the fast preset on complete rows; test rows are mean-filled", fit_deletion),
    Method("constant", "the target's mean or class shares, whatever the inputs", fit_constant),
)
_PRESETS = {
    "balanced": "uelm's default",
    "fast": "uelm's quick preset",
    "paper": "U-ELM as published",
}


def methods_for(presets: Sequence[str]) -> list[Method]:
    own = (Method(p, _PRESETS[p], partial(fit_preset, p)) for p in dict.fromkeys(presets))
    return [*own, *BASELINES]


def _fit_filler(schema: Schema, train: Table) -> Callable[[Table], Table]:
    fillings = list(map(_filling, schema.columns, train.columns))
    return lambda X: replace(X, columns=tuple(map(_fill, X.columns, fillings)))


def _fill(values: NDArray[Any], filling: NDArray[Any] | None) -> NDArray[Any]:
    """A label that training never saw is no hole: the commonest one would mislead in its place."""
    holes = np.equal(values, np.array(None)) if values.dtype == object else values != values
    return values if filling is None else np.where(holes, filling, values)


def _filling(column: Column, values: NDArray[Any]) -> NDArray[Any] | None:
    """A number's mean, a category's or boolean's commonest value, a date's or time's median."""
    if not column.is_used:
        return None
    cells = column.read(values)
    if column.kind == "number":
        return np.asarray(np.nanmean(cells))
    # A category's code 0 is its commonest label, and the median of two values is the commoner.
    typical = 0 if column.kind == "category" else np.nanquantile(cells, 0.5, method="lower")
    return values[np.flatnonzero(cells == typical)[:1]]
