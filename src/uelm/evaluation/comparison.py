"""Cross-validation: every method on the same folds."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.evaluation.methods import Method, Predictor
from uelm.evaluation.splits import Split
from uelm.evaluation.study import Study


class Outcome(NamedTuple):
    predictors: list[Predictor]  # one for each fold
    answers: Floats  # for the tested rows, fold after fold


@dataclass(frozen=True)
class Comparison:
    study: Study
    splits: Sequence[Split]
    methods: Sequence[Method]  # the first is the one that the others are measured against
    outcomes: dict[str, Outcome]
    failures: dict[str, str]  # why a method could not run

    @cached_property
    def tested(self) -> Ints:
        return np.concatenate([split.test for split in self.splits])

    @property
    def answers(self) -> Floats:
        """Those of the first method."""
        return self.outcomes[self.methods[0].name].answers

    @property
    def design(self) -> str:
        """How the rows were held out, in words."""
        rows, count = self.study.rows, len(self.splits)
        if rows.times is not None:
            return f"{count} period{'s' * (count > 1)}, each predicted from the rows before it"
        return f"{count} random folds" if rows.groups is None else f"{count} folds of whole groups"


def cross_validate(
    study: Study,
    splits: Sequence[Split],
    methods: Sequence[Method],
    progress: Callable[[str], None] = lambda step: None,
) -> Comparison:
    """A method that fails on any fold is left out with its reason, unless it is the first."""
    outcomes, failures = {}, {}
    for method in methods:
        try:
            outcomes[method.name] = _try_method(study, splits, method, progress)
        except ValueError as error:
            if method is methods[0]:
                raise ValueError(f"On the training rows of one fold: {error}") from error
            failures[method.name] = str(error).strip().partition("\n")[0]
    return Comparison(study, splits, methods, outcomes, failures)


@contextmanager
def without_input_warnings() -> Iterator[None]:
    """`Study.of` has warned about the table. A fold would again, and count its own rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def _try_method(
    study: Study, splits: Sequence[Split], method: Method, progress: Callable[[str], None]
) -> Outcome:
    predictors, answers = [], []
    for fold, (train, test) in enumerate(splits, 1):
        progress(f"{method.name}, fold {fold} of {len(splits)}")
        with without_input_warnings():
            predictors.append(method.fit(study, study.rows[train]))
            answers.append(predictors[-1](study.rows.X[test]))
    return Outcome(predictors, np.vstack(answers))
