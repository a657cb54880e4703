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
from uelm.training.examples import weights_of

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

    settings = {"categorical_features": categories, "random_state": study.seed}
    matrix, weights = encode(train.X), weights_of(train)
    with _suitable_threads(train.X):
        if isinstance(study.target, Classes):
            models = [_fit_classifier(matrix, study.target.codes(train.y), weights, settings)]
        else:
            models = [
                HistGradientBoostingRegressor(**settings).fit(matrix, y, train.weights)
                for y in quantities(train.y).T
            ]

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


def _fit_classifier(X: Floats, codes: Ints, weights: Floats, settings: dict[str, Any]) -> Any:
    """Stop early where a tenth of the rows can be spared, which by default only large tables do.

    Otherwise the trees grow so sure of themselves that their log loss flatters every other method.
    """
    counts = np.bincount(codes)
    stops = len(codes) >= 10 * max(10, len(counts))
    # Rows are spared class by class, which needs two of each; a lone row enters as two halves.
    copies = np.where(counts[codes] == 1, 2, 1)
    rows = np.repeat(np.arange(len(codes)), copies)
    trees = HistGradientBoostingClassifier(early_stopping=stops, **settings)
    return trees.fit(X[rows], codes[rows], (weights / copies)[rows])


def _suitable_threads(X: Table) -> AbstractContextManager[Any]:
    """On a small table, OpenMP's threads spend longer waiting for each other than working."""
    is_small = len(X) * len(X.columns) < _FEWEST_CELLS_FOR_THREADS
    limit: AbstractContextManager[Any] = threadpool_limits(1 if is_small else None, "openmp")
    return limit
