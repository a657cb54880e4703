"""HistGradientBoosting as a baseline, with its own handling of holes and categories."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from uelm._typing import Floats, Ints
from uelm.encoding.calendar import CALENDAR, calendar_features
from uelm.encoding.encoder import Feature
from uelm.encoding.schema import Schema, infer_schema
from uelm.encoding.table import Table
from uelm.encoding.targets import Classes, quantities
from uelm.engine.rows import Batch
from uelm.evaluation.study import Study

_MOST_LEVELS = 255  # the trees' limit; the rarest labels share the last one
_FEWEST_CELLS_FOR_THREADS = 500_000


def fit_trees(study: Study, train: Batch) -> Callable[[Table], Floats]:
    schema = infer_schema(train.X, study.categorical)
    features = list(_features(schema, schema.read(train.X)))
    if not features:
        raise ValueError("no column has values to learn from")
    categories = np.array([schema.columns[f.source].kind == "category" for f in features])

    def encode(X: Table) -> Floats:
        cells = schema.read(X)
        matrix = np.column_stack([feature(cells[:, feature.source], 0) for feature in features])
        return np.where(categories, np.minimum(matrix, _MOST_LEVELS - 1), matrix)

    def fit(kind: Any, y: Any, **settings: Any) -> Any:
        trees = kind(categorical_features=categories, random_state=study.seed, **settings)
        with _suitable_threads(train.X):
            return trees.fit(encode(train.X), y, train.weights)

    if isinstance(study.target, Classes):
        # By default the trees never stop early on a small table, and grow so sure of themselves
        # that their log loss would flatter every other method.
        codes = study.target.codes(train.y)
        models = [fit(HistGradientBoostingClassifier, codes, early_stopping=_can_validate(codes))]
    else:
        models = [fit(HistGradientBoostingRegressor, y) for y in quantities(train.y).T]

    def predict(X: Table) -> Floats:
        with _suitable_threads(X):
            if not study.classify:
                return np.column_stack([model.predict(encode(X)) for model in models])
            known = study.classes[models[0].classes_]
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


def _can_validate(codes: Ints) -> bool:
    """Early stopping holds out a tenth of the rows, class by class."""
    counts = np.unique(codes, return_counts=True)[1]
    return bool(counts.min() >= 2 and len(codes) >= max(100, 10 * len(counts)))


def _suitable_threads(X: Table) -> AbstractContextManager[Any]:
    """On a small table, OpenMP's threads spend longer waiting for each other than working."""
    is_small = len(X) * len(X.columns) < _FEWEST_CELLS_FOR_THREADS
    limit: AbstractContextManager[Any] = threadpool_limits(1 if is_small else None, "openmp")
    return limit
