"""The columns that `predict` adds to a table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uelm.cli.inputs import Inputs
from uelm.encoding.table import Table
from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.regressor import UELMRegressor
from uelm.files.names import quoted


@dataclass(frozen=True)
class Questions:
    coverage: float | None = None
    suggest: bool = False
    explain: bool = False
    prefix: str = ""


def with_answers(frame: pl.DataFrame, X: Table, inputs: Inputs, asked: Questions) -> pl.DataFrame:
    """`frame` with the model's answers about `X`, which holds the same rows."""
    answer = _about_classes if inputs.saved.classes else _about_quantities
    added = [column.alias(asked.prefix + column.name) for column in answer(X, inputs, asked)]
    for name, count in Counter([*frame.columns, *(column.name for column in added)]).items():
        if count > 1:
            raise ValueError(
                f"the output would have two columns named {quoted(name)}; "
                f"set the added ones apart with --prefix {asked.prefix}new_"
            )
    return frame.hstack(added)


def _about_quantities(X: Table, inputs: Inputs, asked: Questions) -> Iterator[pl.Series]:
    regressor, targets = cast(UELMRegressor, inputs.saved.estimator), inputs.saved.targets

    def by_target(result: NDArray[Any]) -> NDArray[Any]:
        return np.moveaxis(result.reshape(len(X), -1, len(targets)), -1, 0)

    def named(per_target: Iterator[list[pl.Series]]) -> Iterator[pl.Series]:
        for target, columns in zip(targets, per_target, strict=True):
            yield from (c.alias(f"{c.name}_{target}") if len(targets) > 1 else c for c in columns)

    yield from named([pl.Series("prediction", p[:, 0])] for p in by_target(regressor.predict(X)))
    if asked.coverage is not None:
        bounds = by_target(regressor.predict_interval(X, asked.coverage))
        yield from named([pl.Series("lower", b[:, 0]), pl.Series("upper", b[:, 1])] for b in bounds)
    if asked.suggest:
        worths = by_target(regressor.value_of_measuring(X))
        yield from named([_suggestion(inputs, worth)] for worth in worths)
    if asked.explain:
        explanation = regressor.explain(X)
        pairs = zip(by_target(explanation.values), by_target(explanation.base_values), strict=True)
        yield from named(_contributions(inputs, values, base[:, 0]) for values, base in pairs)


def _about_classes(X: Table, inputs: Inputs, asked: Questions) -> Iterator[pl.Series]:
    classifier, classes = cast(UELMClassifier, inputs.saved.estimator), inputs.saved.classes
    probabilities = classifier.predict_proba(X)
    likeliest = probabilities.argmax(axis=1)
    yield pl.Series("prediction", classifier.classes_.tolist()).gather(likeliest)
    for label, column in zip(classes, probabilities.T, strict=True):
        yield pl.Series(f"probability_{label}", column)
    if asked.coverage is not None:
        held = classifier.predict_set(X, asked.coverage)
        sets, which = np.unique(held, axis=0, return_inverse=True)
        spelt = ["|".join(np.array(classes)[members]) for members in sets]
        yield pl.Series("prediction_set", spelt).gather(which.ravel())
    if asked.suggest:
        yield _suggestion(inputs, classifier.value_of_measuring(X))
    if asked.explain:
        explanation, rows = classifier.explain(X), np.arange(len(X))
        base = explanation.base_values[rows, likeliest]
        yield from _contributions(inputs, explanation.values[rows, :, likeliest], base)


def _suggestion(inputs: Inputs, values: NDArray[Any]) -> pl.Series:
    """Each row's most valuable hole, or nothing where no measurement would help."""
    names = pl.Series("measure_next", [*inputs.sources, None])
    return names.gather(np.where(values.max(axis=1) > 0, values.argmax(axis=1), -1))


def _contributions(inputs: Inputs, values: NDArray[Any], base: NDArray[Any]) -> list[pl.Series]:
    pairs = zip(inputs.sources, values.T, strict=True)
    own = [pl.Series(f"contribution_{name}", column) for name, column in pairs if name]
    return [pl.Series("base_value", base), *own]
