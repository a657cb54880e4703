"""What the first method of a comparison says about unseen rows, beyond its predictions."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from uelm._typing import Floats, Ints
from uelm.engine.rows import weights_of
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.methods import FittedPreset
from uelm.model.model import Model

COVERAGE = 0.9
# A row costs about 24 predictions a column to explain, and 16 a hole to value.
_CELLS_EXPLAINED, _HOLES_VALUED = 1500, 20_000
_FEWEST_EXPLAINED, _FEWEST_VALUED = 20, 100  # rows, for a mean that can rank the columns
_ROWS_FOR_HOLES = 3000  # each costs a prediction for each of its holes that can tell something


class ColumnScores(NamedTuple):
    values: Floats  # (used columns, targets); classes count as one target
    n_rows: int  # that they were averaged over


def intervals(comparison: Comparison) -> Floats | None:
    """Bounds of shape (tested rows, 2, targets), or None where too few rows calibrate them."""
    try:
        bounds, _ = _ask(comparison, lambda model, cells: model.region(cells, COVERAGE))
    except ValueError:
        return None
    return bounds


def importance(comparison: Comparison) -> ColumnScores:
    """The mean absolute Shapley value; for classes, the probability that a cell moves."""
    n_rows = max(_CELLS_EXPLAINED // comparison.study.holes.shape[1], _FEWEST_EXPLAINED)

    def sizes(model: Model, cells: Floats) -> Floats:
        return _sizes(model, model.ensemble.explain(cells).values)

    return _column_means(comparison, *_ask(comparison, sizes, n_rows))


def effect_of_holes(comparison: Comparison) -> ColumnScores:
    """How far a cell's being missing moves the answer, on the scale of `importance`."""

    def sizes(model: Model, cells: Floats) -> Floats:
        return _sizes(model, model.ensemble.told_by_holes(cells))

    return _column_means(comparison, *_ask(comparison, sizes, _ROWS_FOR_HOLES))


def _sizes(model: Model, changes: Floats) -> Floats:
    values = model.target.per_target(np.abs(changes))
    # What one class gains the others lose, so the sum counts it twice.
    return values / 2 if len(model.target.classes) else values


def cost_of_holes(comparison: Comparison) -> ColumnScores:
    """The mean squared error that the model expects to lose if a column had no holes."""
    holes_in_a_row = max(comparison.study.holes.sum(axis=1).mean(), 1)
    n_rows = max(int(_HOLES_VALUED / holes_in_a_row / np.sqrt(holes_in_a_row)), _FEWEST_VALUED)
    values = _ask(comparison, lambda model, cells: model.ensemble.value_of_measuring(cells), n_rows)
    return _column_means(comparison, *values)


def _ask(
    comparison: Comparison, question: Callable[[Model, Floats], Floats], n_rows: int | None = None
) -> tuple[Floats, Ints]:
    """Ask each fold's model about its own test rows, or a sample; also returns which rows."""
    study, rng = comparison.study, np.random.default_rng(comparison.study.options.seed)
    chosen, answers, asked = rng.permutation(comparison.tested)[:n_rows], [], []
    fitted = comparison.outcomes[comparison.methods[0].name].predictors
    for split, preset in zip(comparison.splits, fitted, strict=True):
        if len(rows := np.flatnonzero(np.isin(split.test, chosen))):
            own = cast(FittedPreset, preset)
            answers.append(question(own.model, own.read(study.rows.X[split.test], rows)))
            asked.append(split.test[rows])
    return np.concatenate(answers), np.concatenate(asked)


def _column_means(comparison: Comparison, values: Floats, rows: Ints) -> ColumnScores:
    means = np.average(values, axis=0, weights=weights_of(comparison.study.rows)[rows])
    return ColumnScores(means[comparison.study.used_columns], len(rows))
