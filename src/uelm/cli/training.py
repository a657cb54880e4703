"""Fitting an estimator on a table that stays in its file."""

from functools import partial
from typing import Any

from uelm._typing import Ints
from uelm.cli import console
from uelm.cli.dataset import count_kept, take_census
from uelm.cli.problem import Problem
from uelm.cli.workers import Workers
from uelm.engine.rows import Batch
from uelm.estimators.arguments import forward_splits, make_batch
from uelm.estimators.base import UELM
from uelm.estimators.classifier import UELMClassifier
from uelm.estimators.regressor import UELMRegressor
from uelm.files import Part, Scan


def train(table: Scan, problem: Problem, pool: Workers, **arguments: Any) -> UELM:
    """`arguments` are the estimator's."""
    with console.progress("Checking every row", len(table.parts)) as bar:
        censuses = list(bar.track(pool.map(partial(take_census, problem), table.parts)))
    kept = count_kept(table.name, censuses)
    rows = pool.rows([partial(_load_batch, problem, part) for part in table.parts])
    kind = UELMClassifier if problem.classify else UELMRegressor
    estimator = kind(categorical_features=list(problem.categorical) or None, **arguments)
    with kept.messages(), console.progress("Fitting") as bar:
        return estimator._fit_rows(rows, _split_by_time if problem.time else None, bar.describe)


def _load_batch(problem: Problem, part: Part) -> Batch:
    return make_batch(*problem.split(part.load()), classify=problem.classify)


def _split_by_time(batch: Batch) -> list[tuple[Ints, Ints]]:
    return forward_splits(batch.times)
