"""The columns that `predict` adds to a table.

Hold what `predict` is asked against what a saved model can answer.
"""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from uelm._typing import Floats, Ints, Mask
from uelm.columns.names import LabelCodes
from uelm.messages import InputError, Note, listed, quoted
from uelm.model.health import Health
from uelm.targets.classes import Classes
from uelm.uncertainty.calibration import central_coverage
from uelm.workflow.matching import Names
from uelm.workflow.problem import read_costs
from uelm.workflow.requests import Listener, Questions
from uelm.workflow.saved import SavedModel


class Threshold(NamedTuple):
    """One class is predicted from a probability on, and below it the likeliest of the others."""

    code: int
    probability: float

    def __call__(self, probabilities: Floats) -> Ints:
        scores = probabilities.copy()
        scores[:, self.code] = np.where(scores[:, self.code] >= self.probability, 2, -1)
        return np.asarray(scores.argmax(axis=1))


def check_questions(saved: SavedModel, asked: Questions, listener: Listener) -> None:
    """Refuse what the model cannot answer, before any row is read."""
    if saved.classes and asked.quantiles:
        raise InputError("is for a quantity, and this model predicts classes", option="quantile")
    if not saved.classes and (asked.per_class or asked.threshold):
        option = "per_class" if asked.per_class else "threshold"
        raise InputError("is for classes, and this model predicts a quantity", option=option)
    conformal = saved.model.calibration.conformal
    # Too few rows may have calibrated it to promise this much.
    for coverage in filter(None, [asked.coverage, *map(central_coverage, asked.quantiles)]):
        conformal.thresholds(np.zeros(1, np.intp), coverage)
    if asked.per_class and asked.coverage:
        limits = conformal.class_thresholds(len(saved.classes), asked.coverage)
        if rare := list(compress(saved.classes, np.isinf(limits))):
            listener.note(Note(f"every set holds {listed(rare)}, whose rows are too few to judge"))
    if threshold := threshold_of(saved, asked):
        label = quoted(saved.classes[threshold.code])
        listener.note(
            Note(f"predicting {label} from a probability of {threshold.probability:g} on")
        )


def threshold_of(saved: SavedModel, asked: Questions) -> Threshold | None:
    if asked.threshold is None:
        return None
    label, _, number = asked.threshold.rpartition("=")
    try:
        probability = float(number)
    except ValueError:
        probability = np.nan
    if not 0 <= probability <= 1:
        problem = f"takes a probability, such as 0.2, not {quoted(number)}"
        raise InputError(problem, option="threshold")
    code = LabelCodes(saved.classes)[label] if label else cast(Classes, saved.model.target).positive
    if code is None or code < 0:
        problem = f"needs one of the classes {listed(saved.classes)}, as in CLASS={probability:g}"
        raise InputError(problem, option="threshold")
    return Threshold(code, probability)


def answer_columns(
    saved: SavedModel, cells: Floats, names: Names, asked: Questions
) -> Iterator[pl.Series]:
    model, answers = saved.model, saved.model.ensemble.predict(cells)
    region = model.region(cells, asked.coverage, asked.per_class) if asked.coverage else None
    if saved.classes:
        threshold = threshold_of(saved, asked)
        codes = threshold(answers) if threshold else answers.argmax(axis=1)
        yield from _about_classes(saved, codes, answers, region)
        shown = codes[:, None]  # the probability that is explained
    else:
        yield from _by_target(saved, ([pl.Series("prediction", own)] for own in answers.T))
        if region is not None:
            bounds = (map(pl.Series, ("lower", "upper"), own) for own in region.T)
            yield from _by_target(saved, bounds)
        if asked.quantiles:
            headers = [f"quantile_{level}" for level in asked.quantiles]
            quantiles = model.quantiles(cells, asked.quantiles)
            yield from _by_target(saved, (map(pl.Series, headers, own) for own in quantiles.T))
        shown = np.arange(model.n_targets)[None]
    if asked.suggest:
        given = read_costs(asked.costs, list(filter(None, names)))
        costs = np.array([given.get(name or "", 1.0) for name in names])
        worths = model.ensemble.value_of_measuring(cells)
        yield from _by_target(saved, ([_suggestion(names, own.T / costs)] for own in worths.T))
    if asked.explain:
        values, bases = model.ensemble.explain(cells)
        every = np.concatenate([bases[:, None], values], axis=1)
        terms = np.take_along_axis(every, shown[:, None], axis=2)
        yield from _by_target(saved, (_contributions(names, own) for own in terms.T))


def health_columns(names: Names, health: Health) -> list[pl.Series]:
    """Each row's suspect columns, the worst first, and the values that were expected there."""
    rows, places = np.nonzero(health.suspect)
    found: dict[int, list[int]] = {}
    for k in np.argsort(-health.surprise[rows, places], kind="stable"):
        found.setdefault(int(rows[k]), []).append(int(places[k]))
    texts = np.full((2, len(health.suspect)), None)
    for row, own in found.items():
        texts[0, row] = "|".join(str(names[j]) for j in own)
        texts[1, row] = "|".join(f"{health.expected[row, j]:.6g}" for j in own)
    return [
        pl.Series("suspect", texts[0].tolist(), pl.String),
        pl.Series("expected", texts[1].tolist(), pl.String),
    ]


def _by_target(saved: SavedModel, each: Iterable[Iterable[pl.Series]]) -> Iterator[pl.Series]:
    for target, columns in zip(saved.targets, each, strict=True):
        yield from (c.alias(f"{c.name}_{target}") if len(saved.targets) > 1 else c for c in columns)


def _about_classes(
    saved: SavedModel, codes: Ints, probabilities: Floats, held: Mask | None
) -> Iterator[pl.Series]:
    yield pl.Series("prediction", saved.model.target.classes.tolist()).gather(codes)
    for label, column in zip(saved.classes, probabilities.T, strict=True):
        yield pl.Series(f"probability_{label}", column)
    if held is not None:
        sets, which = np.unique(held, axis=0, return_inverse=True)
        spelt = ["|".join(compress(saved.classes, members)) for members in sets]
        yield pl.Series("prediction_set", spelt).gather(which.ravel())


def _suggestion(names: Names, values: Floats) -> pl.Series:
    """Each row's most valuable hole, or nothing where no measurement would help."""
    best = np.where(values.max(axis=1) > 0, values.argmax(axis=1), -1)
    return pl.Series("measure_next", [*names, None]).gather(best)


def _contributions(names: Names, terms: Floats) -> list[pl.Series]:
    """``terms`` has a row for the base value, and one for each column."""
    headers = ["base_value", *(name and f"contribution_{name}" for name in names)]
    return [pl.Series(name, own) for name, own in zip(headers, terms, strict=True) if name]
