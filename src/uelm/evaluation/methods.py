"""The methods that are compared: our presets, and what one would do without them.

A `Method` is fitted to a fold's training rows and gives a `Predictor`. The presets come first
here, then the baselines: boosted trees, mean-filling, deletion and a constant. `methods_for` lists
those that a comparison runs.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.columns.schema import Column, Schema
from uelm.columns.table import Table, are_holes, in_one_type
from uelm.encoding.encoder import CALENDAR, Feature, calendar_features
from uelm.engine.rows import Batch, MemoryRows, weights_of
from uelm.engine.threads import allowed_threads
from uelm.evaluation.study import Study, row_by_row
from uelm.fitting import fit_model
from uelm.model.model import Model
from uelm.options import Task
from uelm.targets.survival import Survival
from uelm.training.folds import split_by_time
from uelm.training.presets import PRESETS

_MOST_LEVELS = 255  # the trees' limit; the rarest labels share the last one
_SPARED = 10  # one row in this many tells the trees when to stop, and it takes this many such rows
_FEWEST_CELLS_FOR_THREADS = 500_000


class Predictor(Protocol):
    """A method that has been fitted."""

    def __call__(self, X: Table, /) -> Floats:
        """Return a column for each target, for each of the study's classes, or for each time."""


@dataclass(frozen=True)
class Method:
    """A way to predict. ``fit`` takes the study and one fold's training rows."""

    name: str
    description: str
    fit: Callable[[Study, Batch], Predictor]

    @property
    def is_preset(self) -> bool:
        return self.name in PRESETS


@dataclass(frozen=True)
class FittedPreset:
    """A preset's predictor. It keeps its model, which the report asks further questions."""

    study: Study
    model: Model
    later: Table | None = None  # a log's unlabelled rows that the model has not seen

    def read(self, X: Table, rows: Ints) -> Cells:
        """Return the model's cells for some rows of X. A log's unlabelled rows add history."""
        table = X.concatenate([X, self.later]) if self.later else X
        return self.model.read(table, rows)

    def __call__(self, X: Table) -> Floats:
        outputs = self.model.ensemble.outputs(self.read(X, np.arange(len(X))))
        answers = self.model.target.scored_answers(outputs)
        return self.study.over_all_classes(answers, self.model.target.classes)


def fit_preset(preset: str, study: Study, train: Batch) -> FittedPreset:
    """Fit a preset that takes each row by itself, without a log's history.

    Its calibration holds out later rows or whole groups, as the study's own folds do.
    """
    splitter = None if train.times is None else split_by_time
    options = replace(row_by_row(study.options), preset=preset, splitter=splitter)
    model = fit_model(MemoryRows(train), options)[0]
    if isinstance(model.target, Survival):  # all folds answer for the same times
        model = model.with_target(model.target.at(cast(Survival, study.target).times))
    return FittedPreset(study, model)


def fit_with_unlabelled(preset: str, study: Study, train: Batch) -> FittedPreset:
    """Fit a preset to a table: the training rows, and the unlabelled rows that go with them."""
    others = study.unlabelled[np.flatnonzero(study.unlabelled_with(train))]
    return fit_preset(preset, study, Batch.concatenate([train, others]) if len(others) else train)


def fit_with_history(preset: str, study: Study, train: Batch) -> FittedPreset:
    """Fit a preset to a log: the training rows, and the unlabelled rows that go with them.

    The other unlabelled rows serve as the test rows' history. The model never gets a later label.
    """
    is_earlier = study.unlabelled_with(train)
    log = Batch.concatenate([train, study.unlabelled[np.flatnonzero(is_earlier)]])
    model = fit_model(MemoryRows(log), replace(study.options, preset=preset))[0]
    return FittedPreset(study, model, later=study.unlabelled.X[np.flatnonzero(~is_earlier)])


def fit_trees(study: Study, train: Batch) -> Predictor:
    """Fit scikit-learn's boosted trees: one classifier, or one regressor for each target."""
    schema = study.schema_of(train)
    features = list(_tree_features(schema, schema.read(train.X).values))
    if not features:
        raise ValueError("no column has values to learn from")
    is_category = np.array(
        [schema.columns[feature.source].kind == "category" for feature in features]
    )

    def encode(X: Table) -> Floats:
        cells = schema.read(X).at_limits()
        matrix = np.column_stack([feature(cells[:, feature.source], 0) for feature in features])
        return np.where(is_category, np.minimum(matrix, _MOST_LEVELS - 1), matrix)

    settings = {"categorical_features": is_category, "random_state": study.options.seed}
    matrix = encode(train.X)
    classes = study.target.classes
    models = []
    with _suitable_threads(train.X):
        if len(classes):
            codes = study.target.strata(train.y)
            models.append(_fit_classifier(matrix, codes, weights_of(train), settings))
        else:
            for y in study.target.truth(train.y).T:
                regressor = HistGradientBoostingRegressor(study.target.loss, **settings)
                models.append(regressor.fit(matrix, y, train.weights))

    def predict(X: Table) -> Floats:
        with _suitable_threads(X):
            encoded = encode(X)
            if not len(classes):
                return np.column_stack([model.predict(encoded) for model in models])
            (classifier,) = models
            known = classes[classifier.classes_]
            return study.over_all_classes(classifier.predict_proba(encoded), known)

    return predict


def _tree_features(schema: Schema, cells: Floats) -> Iterator[Feature]:
    """Yield each used column itself and, for dates and times, the calendar that our presets get."""
    for j, column in enumerate(schema.columns):
        if column.is_used:
            yield Feature(j, "plain")
        if column.kind in ("date", "time"):
            kinds = calendar_features(column.kind, cells[:, j])
            yield from (Feature(j, kind) for kind in kinds if kind in CALENDAR)


def _fit_classifier(X: Floats, codes: Ints, weights: Floats, settings: dict[str, Any]) -> Any:
    """Fit trees to classes, and stop early wherever a tenth of the rows can be spared.

    By default only large tables stop early. On others the trees then grow so sure of themselves
    that their log loss flatters every other method.
    """
    counts = np.bincount(codes)
    stops_early = len(codes) >= _SPARED * max(_SPARED, len(counts))
    # Rows are spared class by class, which needs two of each; a lone row enters as two halves.
    copies = np.where(counts[codes] == 1, 2, 1)
    rows = np.repeat(np.arange(len(codes)), copies)
    trees = HistGradientBoostingClassifier(early_stopping=stops_early, **settings)
    return trees.fit(X[rows], codes[rows], (weights / copies)[rows])


def _suitable_threads(X: Table) -> AbstractContextManager[Any]:
    """Limit OpenMP's threads, which on a small table wait for each other longer than they work."""
    is_small = len(X) * len(X.columns) < _FEWEST_CELLS_FOR_THREADS
    count = 1 if is_small else allowed_threads()
    limit: AbstractContextManager[Any] = threadpool_limits(count, "openmp")
    return limit


def fit_mean_filling(study: Study, train: Batch) -> Predictor:
    """Fit the fast preset to rows whose holes hold their column's typical training value."""
    schema = study.schema_of(train)
    fillings = list(map(_typical_value, schema.columns, train.X.columns))

    def fill(X: Table) -> Table:
        return replace(X, columns=tuple(map(_fill_column, X.columns, fillings)))

    predict = fit_preset("fast", study, replace(train, X=fill(train.X)))
    return lambda X: predict(fill(X))


def _typical_value(column: Column, values: NDArray[Any]) -> NDArray[Any] | None:
    """Return the mean of numbers, the commonest label or boolean, or the median date or time.

    The value is in the form of the column's own values. An unused column has none.
    """
    if not column.is_used:
        return None
    cells = column.read(values).values
    if column.kind == "number":
        return np.asarray(np.nanmean(cells))
    # A category's code 0 is its commonest label, and the median of two values is the commoner.
    typical = 0 if column.kind == "category" else np.nanquantile(cells, 0.5, method="lower")
    return values[np.flatnonzero(cells == typical)[:1]]


def _fill_column(values: NDArray[Any], filling: NDArray[Any] | None) -> NDArray[Any]:
    """Put the filling in a column's holes, but not in its censored cells.

    A label that training never saw is no hole: the commonest one would mislead in its place.
    """
    if filling is None:
        return values
    values, filling = in_one_type([values, filling])
    return np.where(are_holes(values), filling, values)


def fit_deletion(study: Study, train: Batch) -> Predictor:
    """Fit the fast preset to the complete training rows. Test rows are mean-filled."""
    schema = study.schema_of(train)
    used = [column.is_used for column in schema.columns]
    holes = schema.read(train.X).missing[:, used]
    complete = np.flatnonzero(~holes.any(axis=1))
    if len(complete) < 2:
        raise ValueError(f"{'only one' if len(complete) else 'no'} training row is complete")
    return fit_mean_filling(study, train[complete])


def fit_constant(study: Study, train: Batch) -> Predictor:
    """Predict the training rows' mean target, class shares or survival curve, for every row."""
    answer = study.target.constant(train.y, weights_of(train))
    return lambda X: np.tile(answer, (len(X), 1))


BASELINES = (
    Method(
        "HistGradientBoosting",
        "scikit-learn's trees, which take missing values as they are",
        fit_trees,
    ),
    Method(
        "mean-filling", "the fast preset, with missing values filled beforehand", fit_mean_filling
    ),
    Method("deletion", "the fast preset on complete rows; test rows are mean-filled", fit_deletion),
    Method("constant", "the target's mean or class shares, whatever the inputs", fit_constant),
)
_KAPLAN_MEIER = Method("Kaplan-Meier", "one survival curve, whatever the inputs", fit_constant)


def methods_for(
    presets: Sequence[str], is_log: bool = False, task: Task = "regression"
) -> list[Method]:
    """List each preset once, for a log the first one again without history, then the baselines."""
    fit = fit_with_history if is_log else fit_with_unlabelled
    methods = [
        Method(preset, PRESETS[preset].description, partial(fit, preset))
        for preset in dict.fromkeys(presets)
    ]
    if is_log:
        description = f"the {presets[0]} preset without history; those below have none"
        methods.append(Method("row by row", description, partial(fit_preset, presets[0])))
    if task == "survival":  # which the trees cannot fit
        _, mean_filling, deletion, _ = BASELINES
        return [*methods, mean_filling, deletion, _KAPLAN_MEIER]
    return [*methods, *BASELINES]
