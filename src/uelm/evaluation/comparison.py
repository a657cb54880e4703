"""Cross-validation: every method on the same folds.

`compare_file` makes a `Study` of a file. `compare` chooses a study's folds and methods, and
`cross_validate` runs them. The `Comparison` that results is what `scores` and `insight` read.
"""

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
    """One method's fitted predictors, and their answers for the rows that they never saw."""

    predictors: list[Predictor]  # one for each fold
    answers: Floats  # for the tested rows, fold after fold


@dataclass(frozen=True)
class Comparison:
    """The outcomes of several methods on the same folds of one study."""

    study: Study
    splits: Sequence[Split]
    methods: Sequence[Method]  # the first is the one that the others are measured against
    outcomes: dict[str, Outcome]  # by name, for each method that ran
    failures: dict[str, str]  # by name, why a method could not run

    @cached_property
    def tested(self) -> Ints:
        """The study's rows that were tested, fold after fold, which is the order of the answers."""
        return np.concatenate([split.test for split in self.splits])

    @property
    def answers(self) -> Floats:
        """The first method's answers for the tested rows."""
        return self.outcomes[self.methods[0].name].answers

    @property
    def design(self) -> str:
        """How the rows were held out, in words."""
        rows = self.study.rows
        count = len(self.splits)
        if rows.times is not None:
            periods = "periods" if count > 1 else "period"
            return f"{count} {periods}, each predicted from the rows before it"
        return f"{count} random folds" if rows.groups is None else f"{count} folds of whole groups"


def cross_validate(
    study: Study,
    splits: Sequence[Split],
    methods: Sequence[Method],
    progress: Callable[[str], None] = lambda step: None,
) -> Comparison:
    """Fit and test each method on every split. ``progress`` hears of each fit as it starts.

    A method that fails on any fold is left out, and its reason is kept. If the first one fails,
    there is nothing to measure the others against, and its error is raised.
    """
    outcomes = {}
    failures = {}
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
    predictors = []
    answers = []
    for fold, (train, test) in enumerate(splits, 1):
        progress(f"{method.name}, fold {fold} of {len(splits)}")
        predictor = method.fit(study, study.rows[train])
        predictors.append(predictor)
        answers.append(predictor(study.rows.X[test]))
    return Outcome(predictors, np.vstack(answers))


def compare(study: Study, folding: Folding, listener: Listener) -> Comparison:
    """Cross-validate the chosen presets and the baselines, on a sample of a large study."""
    if len(folding.at):
        study = study.scored_at(folding.at)
    if len(study.rows) > folding.max_rows:
        which = "the last" if study.options.is_log else "a random"
        sampled = f"using {which} {folding.max_rows:,} of {len(study.rows):,} rows"
        listener.note(Note(sampled, "to use more, raise {max_rows}"))
        study = study.at_most(folding.max_rows)
    splits = make_splits(study, folding.folds)
    methods = methods_for(folding.presets, study.options.is_log, study.target.task)
    return cross_validate(study, splits, methods, listener.counting(len(splits) * len(methods)))


def compare_file(
    data: str, roles: Roles, reading: ReadOptions, folding: Folding, listener: Listener
) -> tuple[Comparison, Kept]:
    """Read a file and compare the methods on it. Also return which of its rows were kept."""
    table, problem = open_problem(data, roles, reading, listener)
    rows, kept = load_rows(table, problem, listener)
    with kept.naming():
        study = Study.of(rows, problem.targets, replace(problem.options, seed=folding.seed))
    kept.warn(study.warnings)
    with naming(table.name):
        return compare(study, folding, listener), kept
