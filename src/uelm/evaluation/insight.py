"""What the first method of a comparison says about unseen rows, beyond its predictions.

These are the report's intervals, its scores for the columns, and their effects. The first method
must be a preset. Each fold's model is asked only about its own test rows, and about a sample of
them where the question is costly.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.engine.rows import weights_of
from uelm.evaluation.comparison import Comparison, Outcome
from uelm.evaluation.methods import FittedPreset, Predictor
from uelm.model.effects import Effect, default_grid, row_curves, summarised
from uelm.model.explaining import explain, told_by_holes
from uelm.model.model import Model
from uelm.targets.survival import Survival

COVERAGE = 0.9
# A row costs about 24 predictions a column to explain, and 16 a hole to value.
_CELLS_EXPLAINED = 1500
_HOLES_VALUED = 20_000
# The fewest rows whose mean can rank the columns.
_FEWEST_EXPLAINED = 20
_FEWEST_VALUED = 100
_ROWS_FOR_HOLES = 3000  # each costs a prediction for each of its holes that can tell something
_ROWS_FOR_EFFECTS = 500  # each costs a prediction for each point of each column's grid
_MOST_EFFECTS = 6
_MOST_LABELS = 12  # of one column, whose effects a small plot can show

# Takes a model and some rows of cells, and gives an array with one entry for each row.
_Question = Callable[[Model, Cells], Floats]


class ColumnScores(NamedTuple):
    """A score for each column and target, as a weighted mean over unseen rows."""

    values: Floats  # (used columns, targets); classes count as one target
    n_rows: int  # that they were averaged over


def intervals(comparison: Comparison) -> Floats | None:
    """Return bounds of shape (tested rows, 2, targets), or None if too few rows calibrate them."""
    try:
        bounds, _ = _ask(comparison, lambda model, cells: model.region(cells, COVERAGE))
    except ValueError:
        return None
    return bounds


def at_horizon(comparison: Comparison) -> Comparison:
    """Narrow a comparison of survival to its first method, and to the middle one of its times."""
    study = comparison.study
    times = cast(Survival, study.target).times
    middle = [len(times) // 2]
    method = comparison.methods[0]
    predictors: list[Predictor] = []
    for predictor in comparison.outcomes[method.name].predictors:
        model = cast(FittedPreset, predictor).model
        target = cast(Survival, model.target).at(times[middle])
        predictors.append(FittedPreset(study, model.with_target(target)))
    outcomes = {method.name: Outcome(predictors, comparison.answers[:, middle])}
    study = study.scored_at(times[middle].tolist())
    return replace(comparison, study=study, methods=[method], outcomes=outcomes)


def survival_curves(comparison: Comparison, times: Floats) -> Floats:
    """Return each tested row's chance of having had no event by each time."""

    def question(model: Model, cells: Cells) -> Floats:
        return 1 - cast(Survival, model.target).risks(model.ensemble.outputs(cells), times)

    return _ask(comparison, question)[0]


def importance(comparison: Comparison) -> ColumnScores:
    """Score each column by its mean absolute Shapley value.

    For classes, that is the probability that its cell moves from some classes to others.
    """
    n_columns = comparison.study.holes.shape[1]
    n_rows = max(_CELLS_EXPLAINED // n_columns, _FEWEST_EXPLAINED)

    def question(model: Model, cells: Cells) -> Floats:
        return _magnitudes(model, explain(model, cells).values)

    return _column_means(comparison, question, n_rows)


def effect_of_holes(comparison: Comparison) -> ColumnScores:
    """Score each column by how far its being missing moves the answer, on `importance`'s scale."""

    def question(model: Model, cells: Cells) -> Floats:
        return _magnitudes(model, told_by_holes(model.ensemble, cells))

    return _column_means(comparison, question, _ROWS_FOR_HOLES)


def cost_of_holes(comparison: Comparison) -> ColumnScores:
    """Score each column by the mean squared error that the model expects its holes to add."""
    holes_in_a_row = max(comparison.study.holes.sum(axis=1).mean(), 1)
    n_rows = max(int(_HOLES_VALUED / holes_in_a_row / np.sqrt(holes_in_a_row)), _FEWEST_VALUED)

    def question(model: Model, cells: Cells) -> Floats:
        return model.ensemble.value_of_measuring(cells)

    return _column_means(comparison, question, n_rows)


def effects(comparison: Comparison, importance: ColumnScores, target: int) -> dict[int, Effect]:
    """Map the positions of the columns that matter most to a target, in order, to their effects.

    A log's time and series have none. Of many labels, the commonest are tried.
    """
    study = comparison.study
    first_fold = comparison.outcomes[comparison.methods[0].name].predictors[0]
    clock_columns = cast(FittedPreset, first_fold).model.clock_columns
    scores = importance.values[:, target]
    matters = (scores > 0) & ~np.isin(study.used_columns, clock_columns) & ~study.holes.all(axis=0)
    ranked = study.used_columns[matters][np.argsort(-scores[matters], kind="stable")]
    return {j: _effect(comparison, j) for j in ranked[:_MOST_EFFECTS].tolist()}


def _effect(comparison: Comparison, j: int) -> Effect:
    """Find one column's effect on some tested rows, over a grid that all folds share."""
    study = comparison.study
    column = study.schema.columns[j]
    table = study.rows.X
    grid = default_grid(column, column.read(table.columns[j], table.zone(j)))
    if column.levels:
        grid = grid[np.isin(grid, column.levels[:_MOST_LABELS])]

    def question(model: Model, cells: Cells) -> Floats:
        curves = row_curves(model, cells, j, model.schema.columns[j].read(grid).values)
        answers = study.over_all_classes(np.concatenate(curves), model.target.classes)
        return answers.reshape(len(cells), len(grid), -1)

    curves, rows = _ask(comparison, question, _ROWS_FOR_EFFECTS)
    return summarised(grid, curves, weights_of(study.rows)[rows])


def _magnitudes(model: Model, changes: Floats) -> Floats:
    """Turn changes of shape (rows, columns, answers) into sizes (rows, columns, targets)."""
    values = model.target.per_target(np.abs(changes))
    # What one class gains the others lose, so the sum counts it twice.
    return values / 2 if len(model.target.classes) else values


def _column_means(comparison: Comparison, question: _Question, n_rows: int) -> ColumnScores:
    """Average a question's answers, of shape (rows, columns, targets), over some tested rows."""
    values, rows = _ask(comparison, question, n_rows)
    means = np.average(values, axis=0, weights=weights_of(comparison.study.rows)[rows])
    return ColumnScores(means[comparison.study.used_columns], len(rows))


def _ask(
    comparison: Comparison, question: _Question, n_rows: int | None = None
) -> tuple[Floats, Ints]:
    """Ask each fold's model about its own test rows, or about those in a sample of ``n_rows``.

    Returns the answers, fold after fold, and the study's rows that they are for.
    """
    study = comparison.study
    rng = np.random.default_rng(study.options.seed)
    chosen = rng.permutation(comparison.tested)[:n_rows]
    predictors = comparison.outcomes[comparison.methods[0].name].predictors
    answers = []
    asked = []
    for split, predictor in zip(comparison.splits, predictors, strict=True):
        rows = np.flatnonzero(np.isin(split.test, chosen))
        if len(rows):
            preset = cast(FittedPreset, predictor)
            cells = preset.read(study.rows.X[split.test], rows)
            answers.append(question(preset.model, cells))
            asked.append(split.test[rows])
    return np.concatenate(answers), np.concatenate(asked)
