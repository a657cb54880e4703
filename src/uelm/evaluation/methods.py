"""The methods that are compared: our presets, and what one would do without them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from uelm._typing import Floats, Ints
from uelm.censoring import at_limits, is_censored, is_missing
from uelm.columns.schema import Column, Schema
from uelm.columns.table import Table, are_holes
from uelm.encoding.encoder import CALENDAR, Feature, calendar_features
from uelm.engine.rows import Batch, MemoryRows, weights_of
from uelm.engine.threads import allowed_threads
from uelm.evaluation.study import Study, row_by_row
from uelm.model.model import Model
from uelm.training.fit import fit_model
from uelm.training.folds import split_by_time
from uelm.training.presets import PRESETS

_MOST_LEVELS = 255  # the trees' limit; the rarest labels share the last one
_SPARED = 10  # one row in this many tells the trees when to stop, and it takes this many such rows
_FEWEST_CELLS_FOR_THREADS = 500_000


def fit_trees(study: Study, train: Batch) -> Callable[[Table], Floats]:
    schema = study.schema_of(train)
    features = list(_features(schema, schema.read(train.X)))
    if not features:
        raise ValueError("no column has values to learn from")
    categories = np.array([schema.columns[f.source].kind == "category" for f in features])

    def encode(X: Table) -> Floats:
        cells = at_limits(schema.read(X))
        matrix = np.column_stack([feature(cells[:, feature.source], 0) for feature in features])
        return np.where(categories, np.minimum(matrix, _MOST_LEVELS - 1), matrix)

    settings = {"categorical_features": categories, "random_state": study.options.seed}
    matrix, weights, classes = encode(train.X), weights_of(train), study.target.classes
    with _suitable_threads(train.X):
        if len(classes):
            models = [_fit_classifier(matrix, study.target.strata(train.y), weights, settings)]
        else:
            models = [
                HistGradientBoostingRegressor(study.target.loss, **settings).fit(
                    matrix, y, train.weights
                )
                for y in study.target.truth(train.y).T
            ]

    def predict(X: Table) -> Floats:
        with _suitable_threads(X):
            if not len(classes):
                return np.column_stack([model.predict(encode(X)) for model in models])
            known = classes[models[0].classes_]
            return study.over_all_classes(models[0].predict_proba(encode(X)), known)

    return predict


def _features(schema: Schema, cells: Floats) -> Iterator[Feature]:
    """Each used column itself and, for dates and times, the calendar that our presets get."""
    for j, column in enumerate(schema.columns):
        if column.is_used:
            yield Feature(j, "plain")
        if column.kind in ("date", "time"):
            kinds = calendar_features(column.kind, cells[:, j])
            yield from (Feature(j, kind) for kind in kinds if kind in CALENDAR)


def _fit_classifier(X: Floats, codes: Ints, weights: Floats, settings: dict[str, Any]) -> Any:
    """Stop early where a tenth of the rows can be spared, which by default only large tables do.

    Otherwise the trees grow so sure of themselves that their log loss flatters every other method.
    """
    counts = np.bincount(codes)
    stops = len(codes) >= _SPARED * max(_SPARED, len(counts))
    # Rows are spared class by class, which needs two of each; a lone row enters as two halves.
    copies = np.where(counts[codes] == 1, 2, 1)
    rows = np.repeat(np.arange(len(codes)), copies)
    trees = HistGradientBoostingClassifier(early_stopping=stops, **settings)
    return trees.fit(X[rows], codes[rows], (weights / copies)[rows])


def _suitable_threads(X: Table) -> AbstractContextManager[Any]:
    """On a small table, OpenMP's threads spend longer waiting for each other than working."""
    is_small = len(X) * len(X.columns) < _FEWEST_CELLS_FOR_THREADS
    count = 1 if is_small else allowed_threads()
    limit: AbstractContextManager[Any] = threadpool_limits(count, "openmp")
    return limit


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
        return self.name in PRESETS


@dataclass(frozen=True)
class FittedPreset:
    study: Study
    model: Model
    later: Table | None = None  # a log's unlabelled rows that the model has not seen

    def read(self, X: Table, rows: Ints) -> Floats:
        return self.model.read(X.concatenate([X, self.later]) if self.later else X, rows)

    def __call__(self, X: Table) -> Floats:
        answers = self.model.ensemble.predict(self.read(X, np.arange(len(X))))
        return self.study.over_all_classes(answers, self.model.target.classes)


def fit_preset(preset: str, study: Study, train: Batch) -> FittedPreset:
    """The calibration holds out later rows or whole groups, as the study's own folds do."""
    splitter = None if train.times is None else split_by_time
    options = replace(row_by_row(study.options), preset=preset, splitter=splitter)
    return FittedPreset(study, fit_model(MemoryRows(train), options)[0])


def fit_with_history(preset: str, study: Study, train: Batch) -> FittedPreset:
    """The model is told no later label."""
    is_earlier, rest = study.precede(train), study.unlabelled
    log = Batch.concatenate([train, rest[np.flatnonzero(is_earlier)]])
    model = fit_model(MemoryRows(log), replace(study.options, preset=preset))[0]
    return FittedPreset(study, model, rest.X[np.flatnonzero(~is_earlier)])


def fit_mean_filling(study: Study, train: Batch) -> Predictor:
    fill = _fit_filler(study.schema_of(train), train.X)
    predict = fit_preset("fast", study, replace(train, X=fill(train.X)))
    return lambda X: predict(fill(X))


def fit_deletion(study: Study, train: Batch) -> Predictor:
    schema = study.schema_of(train)
    used = [column.is_used for column in schema.columns]
    complete = np.flatnonzero(~is_missing(schema.read(train.X))[:, used].any(axis=1))
    if len(complete) < 2:
        raise ValueError(f"{'only one' if len(complete) else 'no'} training row is complete")
    return fit_mean_filling(study, train[complete])


def fit_constant(study: Study, train: Batch) -> Predictor:
    answer = np.average(study.target.truth(train.y), axis=0, weights=weights_of(train))
    return lambda X: np.tile(answer, (len(X), 1))


BASELINES = (
    Method("HistGradientBoosting", "scikit-learn's trees, which take holes as they are", fit_trees),
    Method("mean-filling", "the fast preset, with each hole filled beforehand", fit_mean_filling),
    Method("deletion", "the fast preset on complete rows; test rows are mean-filled", fit_deletion),
    Method("constant", "the target's mean or class shares, whatever the inputs", fit_constant),
)


def methods_for(presets: Sequence[str], is_log: bool = False) -> list[Method]:
    fit = fit_with_history if is_log else fit_preset
    own = {p: Method(p, PRESETS[p].description, partial(fit, p)) for p in presets}.values()
    without = f"the {presets[0]} preset without history; those below have none"
    by_rows = [Method("row by row", without, partial(fit_preset, presets[0]))] * is_log
    return [*own, *by_rows, *BASELINES]


def _fit_filler(schema: Schema, train: Table) -> Callable[[Table], Table]:
    fillings = list(map(_filling, schema.columns, train.columns))
    return lambda X: replace(X, columns=tuple(map(_fill, X.columns, fillings)))


def _fill(values: NDArray[Any], filling: NDArray[Any] | None) -> NDArray[Any]:
    """A label that training never saw is no hole: the commonest one would mislead in its place."""
    return (
        values
        if filling is None
        else np.where(are_holes(values) & ~is_censored(values), filling, values)
    )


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
