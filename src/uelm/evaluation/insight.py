"""What the first method of a comparison says about unseen rows, beyond its predictions."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from uelm._typing import Floats, Ints
from uelm.encoding.table import Table
from uelm.evaluation.comparison import Comparison, without_input_warnings
from uelm.evaluation.methods import FittedPreset
from uelm.training.examples import weights_of

COVERAGE = 0.9
# A row costs about 24 predictions a column to explain, and 16 a hole to value.
_CELLS_EXPLAINED, _HOLES_VALUED = 1500, 20_000


class ColumnScores(NamedTuple):
    values: Floats  # (used columns, targets); classes count as one target
    n_rows: int  # that they were averaged over


def intervals(comparison: Comparison) -> Floats | None:
    """Bounds of shape (tested rows, 2, targets), or None where too few rows calibrate them."""
    try:
        bounds, _ = _ask(comparison, lambda model, X: model.predict_interval(X, COVERAGE))
    except ValueError:
        return None
    return bounds


def importance(comparison: Comparison) -> ColumnScores:
    """The mean absolute Shapley value; for classes, the probability that a cell moves."""
    n_rows = max(_CELLS_EXPLAINED // comparison.study.holes.shape[1], 20)

    def sizes(model: Any, X: Table) -> Floats:
        values: Floats = np.abs(model.explain(X).values)
        # What one class gains the others lose, so the sum counts it twice.
        return values.sum(axis=-1) / 2 if comparison.study.classify else values

    return _column_means(comparison, *_ask(comparison, sizes, n_rows))


def cost_of_holes(comparison: Comparison) -> ColumnScores:
    """The mean squared error that the model expects to lose if a column had no holes."""
    holes_in_a_row = max(comparison.study.holes.sum(axis=1).mean(), 1)
    n_rows = max(int(_HOLES_VALUED / holes_in_a_row / np.sqrt(holes_in_a_row)), 100)
    values = _ask(comparison, lambda model, X: model.value_of_measuring(X), n_rows)
    return _column_means(comparison, *values)


def _ask(
    comparison: Comparison, question: Callable[[Any, Table], Floats], n_rows: int | None = None
) -> tuple[Floats, Ints]:
    """Ask each fold's model about its own test rows, or a sample; also returns which rows."""
    study, rng = comparison.study, np.random.default_rng(comparison.study.seed)
    chosen, answers, asked = rng.permutation(comparison.tested)[:n_rows], [], []
    fitted = comparison.outcomes[comparison.methods[0].name].predictors
    for split, preset in zip(comparison.splits, fitted, strict=True):
        if len(rows := split.test[np.isin(split.test, chosen)]):
            with without_input_warnings():
                answer = question(cast(FittedPreset, preset).estimator, study.rows.X[rows])
            answers.append(answer.reshape(*answer.shape[:2], -1))
            asked.append(rows)
    return np.concatenate(answers), np.concatenate(asked)


def _column_means(comparison: Comparison, values: Floats, rows: Ints) -> ColumnScores:
    means = np.average(values, axis=0, weights=weights_of(comparison.study.rows)[rows])
    return ColumnScores(means[comparison.study.used_columns], len(rows))
