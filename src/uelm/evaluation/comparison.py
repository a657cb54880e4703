"""Cross-validation: every method on the same folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints
from uelm.evaluation.methods import Method, Predictor, methods_for
from uelm.evaluation.study import Split, Study, make_splits
from uelm.files.options import ReadOptions
from uelm.messages import InputError, Note, first_line, naming
from uelm.workflow.fit import Kept, load_rows, open_problem
from uelm.workflow.requests import Folding, Listener, Roles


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
                fault = error if isinstance(error, InputError) else InputError(str(error))
                problem = f"On the training rows of one fold: {fault.problem}"
                raise replace(fault, problem=problem) from error
            failures[method.name] = first_line(error)
    return Comparison(study, splits, methods, outcomes, failures)


def _try_method(
    study: Study, splits: Sequence[Split], method: Method, progress: Callable[[str], None]
) -> Outcome:
    predictors, answers = [], []
    for fold, (train, test) in enumerate(splits, 1):
        progress(f"{method.name}, fold {fold} of {len(splits)}")
        predictors.append(method.fit(study, study.rows[train]))
        answers.append(predictors[-1](study.rows.X[test]))
    return Outcome(predictors, np.vstack(answers))


def compare(study: Study, folding: Folding, listener: Listener) -> Comparison:
    if len(study.rows) > folding.max_rows:
        which = "the last" if study.options.is_log else "a random"
        sampled = f"using {which} {folding.max_rows:,} of {len(study.rows):,} rows"
        listener.note(Note(sampled, "see {max_rows}"))
        study = study.at_most(folding.max_rows)
    splits = make_splits(study, folding.folds)
    methods = methods_for(folding.presets, study.options.is_log)
    return cross_validate(study, splits, methods, listener.counting(len(splits) * len(methods)))


def compare_file(
    data: str, roles: Roles, reading: ReadOptions, folding: Folding, listener: Listener
) -> tuple[Comparison, Kept]:
    table, problem = open_problem(data, roles, reading, listener)
    rows, kept = load_rows(table, problem, listener)
    with kept.naming():
        study = Study.of(rows, problem.targets, replace(problem.options, seed=folding.seed))
    kept.warn(study.warnings)
    with naming(table.name):
        return compare(study, folding, listener), kept
