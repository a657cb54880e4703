"""Hold what `predict` is asked against what a saved model can answer."""

from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.names import LabelCodes
from uelm.messages import InputError, Note, listed, quoted
from uelm.targets.classes import Classes
from uelm.uncertainty.calibration import central_coverage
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
