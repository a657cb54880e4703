"""The columns that `predict` adds to a table.

`check_questions` refuses, before any row is read, what a saved model cannot answer. Then, for each
part of the table, `answer_columns` gives the predictions with whatever else was asked,
`explanation_columns` says why, and `health_columns` names the cells that seem faulty.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.names import LabelCodes
from uelm.columns.table import label
from uelm.messages import InputError, Note, listed, quoted
from uelm.model.explaining import explain
from uelm.model.health import Health
from uelm.model.model import Model
from uelm.targets.classes import Classes
from uelm.targets.survival import Survival
from uelm.uncertainty.calibration import central_coverage
from uelm.workflow.matching import Names
from uelm.workflow.problem import read_costs
from uelm.workflow.reasons import Phrases, reason_columns
from uelm.workflow.requests import Listener, Questions
from uelm.workflow.saved import SavedModel


class Threshold(NamedTuple):
    """A rule that predicts one class from a probability on, and below it the likeliest other."""

    code: int  # the class's position among the model's classes
    probability: float

    def __call__(self, probabilities: Floats) -> Ints:
        """Return each row's predicted code, from probabilities of shape (rows, classes)."""
        scores = probabilities.copy()
        is_reached = scores[:, self.code] >= self.probability
        scores[:, self.code] = np.where(is_reached, 2, -1)  # above or below every probability
        return np.asarray(scores.argmax(axis=1))


def check_questions(saved: SavedModel, asked: Questions, listener: Listener) -> None:
    """Refuse what the model cannot answer, and note how some questions will be taken."""
    if isinstance(saved.model.target, Survival):
        _check_survival_questions(saved.model.target, asked, listener)
        return
    if asked.at:
        raise InputError("is for a survival model", "fit one with {event}", option="at")
    if saved.classes and asked.quantiles:
        raise InputError(
            "is for a numeric target, and this model predicts classes", option="quantile"
        )
    if not saved.classes and (asked.per_class is not None or asked.threshold):
        option = {True: "per_class", False: "no_per_class", None: "threshold"}[asked.per_class]
        raise InputError("is for classes, and this model predicts a number", option=option)
    conformal = saved.model.calibration.conformal
    # Asking for a threshold raises if too few rows calibrated the model to promise this coverage.
    for coverage in [asked.coverage, *map(central_coverage, asked.quantiles)]:
        if coverage:
            conformal.thresholds(np.zeros(1, np.intp), coverage)
    if asked.coverage and saved.classes and asked.per_class is not False:
        is_rare = conformal.rare_classes(len(saved.classes), asked.coverage)
        rare = list(compress(saved.classes, is_rare))
        if rare:
            listener.note(
                Note(f"sets often include {listed(rare)}, whose rows are too few to calibrate on")
            )
    threshold = _read_threshold(saved, asked)
    if threshold:
        name = quoted(saved.classes[threshold.code])
        listener.note(
            Note(f"predicting {name} at a probability of {threshold.probability:g} or more")
        )
    sought = _sought_class(saved, asked) if asked.explain else None
    if sought is not None:
        listener.note(Note(f"explaining the probability of {quoted(saved.classes[sought])}"))


def _check_survival_questions(target: Survival, asked: Questions, listener: Listener) -> None:
    others = {"interval": asked.coverage, "quantile": asked.quantiles, "threshold": asked.threshold}
    for option, value in others.items():
        if value:
            raise InputError(
                "is not for survival", "ask for the chance of survival with {at}", option=option
            )
    if asked.at:
        target.checked_times(asked.at, "at")
    if asked.explain:
        subject = f"risk of the event by {asked.at[0]:g}" if asked.at else "risk score"
        listener.note(Note(f"explaining the {subject}"))


def _questioned(saved: SavedModel, asked: Questions) -> Model:
    """Return the model to give reasons and suggestions: for survival, at the first time asked."""
    model = saved.model
    if not asked.at:
        return model
    return model.with_target(cast(Survival, model.target).at(np.array(asked.at[:1], float)))


def _sought_class(saved: SavedModel, asked: Questions) -> int | None:
    """Of two classes, return the code of the one that is looked for. A threshold may name it."""
    if len(saved.classes) != 2:
        return None
    threshold = _read_threshold(saved, asked)
    return threshold.code if threshold else cast(Classes, saved.model.target).positive


def _predicted_codes(saved: SavedModel, asked: Questions, probabilities: Floats) -> Ints:
    threshold = _read_threshold(saved, asked)
    return threshold(probabilities) if threshold else probabilities.argmax(axis=1)


def _read_threshold(saved: SavedModel, asked: Questions) -> Threshold | None:
    """Parse a threshold of the form CLASS=P, or P alone for the model's positive class."""
    if asked.threshold is None:
        return None
    name, _, number = asked.threshold.rpartition("=")
    try:
        probability = float(number)
    except ValueError:
        probability = np.nan
    if not 0 <= probability <= 1:
        problem = f"takes a probability, such as 0.2, not {quoted(number)}"
        raise InputError(problem, option="threshold")
    code = LabelCodes(saved.classes)[name] if name else cast(Classes, saved.model.target).positive
    if code is None or code < 0:
        problem = f"needs one of the classes {listed(saved.classes)}, as in CLASS={probability:g}"
        raise InputError(problem, option="threshold")
    return Threshold(code, probability)


def answer_columns(
    saved: SavedModel, cells: Cells, names: Names, asked: Questions
) -> Iterator[pl.Series]:
    """Yield the predictions for some rows, and then the other columns that were asked for.

    ``cells`` are those that the model's questions take, and ``names`` has the file's name for
    each of the model's columns.
    """
    model = saved.model
    outputs = model.ensemble.outputs(cells)
    answers = model.target.decode(outputs)
    per_class = asked.per_class is not False
    region = model.region(cells, asked.coverage, per_class) if asked.coverage else None
    if saved.classes:
        yield from _class_columns(saved, _predicted_codes(saved, asked, answers), answers, region)
    else:
        yield from _quantity_columns(saved, ["prediction"], answers[:, None])
        if region is not None:
            yield from _quantity_columns(saved, ["lower", "upper"], region)
        if asked.quantiles:
            headers = [f"quantile_{level}" for level in asked.quantiles]
            yield from _quantity_columns(saved, headers, model.quantiles(cells, asked.quantiles))
    if asked.at:
        risks = cast(Survival, model.target).risks(outputs, np.array(asked.at, float))
        headers = [f"survival_{label(float(time))}" for time in asked.at]
        yield from _quantity_columns(saved, headers, 1 - risks[..., None])
    if asked.suggest:
        yield from _suggestion_columns(saved, cells, names, asked)


def explanation_columns(
    saved: SavedModel, cells: Cells, names: Names, asked: Questions, phrases: Phrases
) -> Iterator[pl.Series]:
    """Yield the base value, each used column's Shapley value, and the strongest of those in words.

    Of two classes, they are for the probability of the one that is looked for. Of more, they are
    for that of each row's predicted class.
    """
    values, base_values = explain(_questioned(saved, asked), cells)
    terms = np.concatenate([base_values[:, None], values], axis=1)  # (rows, 1 + columns, answers)
    sought = _sought_class(saved, asked)
    if sought is not None:
        terms = terms[:, :, [sought]]
    elif saved.classes:
        codes = _predicted_codes(saved, asked, saved.model.ensemble.predict(cells))
        terms = np.take_along_axis(terms, codes[:, None, None], axis=2)
    headers = ["base_value", *(f"contribution_{name}" if name else None for name in names)]
    yield from _quantity_columns(saved, headers, terms)
    for t, target in enumerate(saved.targets):
        for reasons in reason_columns(phrases, terms[:, 1:, t]):
            yield reasons.alias(_header(saved, reasons.name, target))


def health_columns(names: Names, health: Health) -> list[pl.Series]:
    """List each row's suspect columns, the worst first, and the values that were expected there."""
    rows, columns = np.nonzero(health.suspect)
    suspects_by_row: dict[int, list[int]] = {}
    for cell in np.argsort(-health.surprise[rows, columns], kind="stable"):
        suspects_by_row.setdefault(int(rows[cell]), []).append(int(columns[cell]))

    n_rows = len(health.suspect)
    suspect: list[str | None] = [None] * n_rows
    expected: list[str | None] = [None] * n_rows
    for row, positions in suspects_by_row.items():
        suspect[row] = "|".join(str(names[j]) for j in positions)
        expected[row] = "|".join(f"{health.expected[row, j]:.6g}" for j in positions)
    return [pl.Series("suspect", suspect, pl.String), pl.Series("expected", expected, pl.String)]


def _header(saved: SavedModel, header: str, target: str) -> str:
    """Append a target's name to a column's header, if the model has several targets."""
    return f"{header}_{target}" if len(saved.targets) > 1 else header


def _quantity_columns(
    saved: SavedModel, headers: Sequence[str | None], values: Floats
) -> Iterator[pl.Series]:
    """Turn an array of shape (rows, headers, targets) into columns, one target after another.

    A header that is `None` gives no column.
    """
    for target, target_values in zip(saved.targets, values.T, strict=True):
        for header, column in zip(headers, target_values, strict=True):
            if header:
                yield pl.Series(_header(saved, header, target), column)


def _class_columns(
    saved: SavedModel, codes: Ints, probabilities: Floats, in_set: Mask | None
) -> Iterator[pl.Series]:
    """Yield the predicted label, each class's probability and, if given, the prediction set.

    ``probabilities`` and ``in_set`` have the shape (rows, classes).
    """
    labels = saved.classes
    yield pl.Series("prediction", saved.model.target.classes.tolist()).gather(codes)
    for name, column in zip(labels, probabilities.T, strict=True):
        yield pl.Series(f"probability_{name}", column)
    if in_set is not None:
        distinct_sets, set_of_row = np.unique(in_set, axis=0, return_inverse=True)
        texts = ["|".join(compress(labels, members)) for members in distinct_sets]
        yield pl.Series("prediction_set", texts).gather(set_of_row.ravel())


def _suggestion_columns(
    saved: SavedModel, cells: Cells, names: Names, asked: Questions
) -> Iterator[pl.Series]:
    """Name each row's hole that is worth most for its cost, or none if no measurement helps."""
    given_costs = read_costs(asked.costs, [name for name in names if name])
    costs = np.array([given_costs.get(name or "", 1.0) for name in names])
    values = _questioned(saved, asked).ensemble.value_of_measuring(cells)  # (n, columns, targets)
    for target, target_values in zip(saved.targets, values.T, strict=True):
        value_per_cost = target_values.T / costs
        # The position -1 is that of the None after the names.
        best = np.where(value_per_cost.max(axis=1) > 0, value_per_cost.argmax(axis=1), -1)
        yield pl.Series(_header(saved, "measure_next", target), [*names, None]).gather(best)
