"""Run every method on every set, at every rate, for some rounds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from time import perf_counter
from typing import NamedTuple, TypeVar
from zlib import crc32

import numpy as np
import polars as pl

from uelm._typing import Floats
from uelm.engine.rows import Batch
from uelm.engine.threads import threads
from uelm.estimators.regressor import UELMRegressor
from uelm.evaluation.amputation import ampute
from uelm.network.readout import QRFactor
from uelm.paper.datasets import Dataset, draw_split
from uelm.paper.methods import METHODS, Setup, Treatment, solve

RATES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)  # shares of incomplete rows
MATLAB = "MATLAB"
CUTOFFS = {"1e-15": 1e-15, MATLAB: None, "1e-9": 1e-9, "1e-6": 1e-6, "1e-3": 1e-3}
TEST_ROWS = ("complete", "incomplete")
Result = TypeVar("Result")


class Case(NamedTuple):
    """One round of one set at one rate."""

    train: Batch
    tests: dict[str, Floats]  # the same test rows, without holes and with them
    truth: Floats
    seed: int  # of the networks


class Run(NamedTuple):
    """One fitted readout, and its predictions for one version of the test rows."""

    method: str
    cutoff: str | None  # None for a method without a pseudoinverse
    test_rows: str
    fit_seconds: float
    em_seconds: float | None  # the part of the fit that scales the columns and runs EM
    predictions: Floats


def run_experiment(
    datasets: Sequence[Dataset],
    n_rounds: int,
    seed: int,
    progress: Callable[[str], None] = lambda step: None,
) -> pl.DataFrame:
    """One row for each `Run` of each case. ``progress`` hears of each case as it starts."""
    records: list[dict[str, object]] = []
    for dataset, rate, turn in product(datasets, RATES, range(n_rounds)):
        progress(f"{dataset.name}, {rate:.0%} incomplete")
        case = draw_case(dataset, rate, turn, seed)
        if not records:  # the first calls load or compile the kernels, which is no part of a fit
            _run_case(case)
        place = {"dataset": dataset.name, "rate": rate, "round": turn + 1}
        records += [place | _score(run, case) for run in _run_case(case)]
    return pl.DataFrame(records)


def draw_case(dataset: Dataset, rate: float, turn: int, seed: int) -> Case:
    """A round keeps its split, its hidden weights and its driving column at every rate."""
    rng = np.random.default_rng([seed, crc32(dataset.name.encode()), turn])
    train, test = draw_split(dataset, rng)
    hole_seed, network_seed = rng.integers(2**31, size=2).tolist()
    # One seed picks one column to stay observed, so both sides lose cells by the same mechanism.
    holed_train, holed_test = (
        ampute(side.X, rate, mechanism="mar", per="row", random_state=hole_seed)
        for side in (train, test)
    )
    tests = dict(zip(TEST_ROWS, (test.X, holed_test), strict=True))
    return Case(replace(train, X=holed_train), tests, test.y, network_seed)


def _run_case(case: Case) -> list[Run]:
    with threads(1):
        runs = list(_run_paper_methods(case))
    return runs + list(_run_balanced(case))


def _run_paper_methods(case: Case) -> Iterator[Run]:
    setup, setup_seconds = _timed(partial(Setup.fit, case.train.X, case.train.y), case.seed)
    for name, method in METHODS.items():
        (triangle, readout), seconds = _timed(partial(_fit_readout, method, setup), case.seed)
        em_seconds = 0.0 if method.deletes else setup_seconds
        readouts = np.hstack([solve(triangle, c) if c else readout for c in CUTOFFS.values()])
        for test_rows, X in case.tests.items():
            columns = method.predict(setup, readouts, X, np.random.default_rng(case.seed + 1)).T
            for cutoff, predictions in zip(CUTOFFS, columns, strict=True):
                yield Run(name, cutoff, test_rows, em_seconds + seconds, em_seconds, predictions)


def _fit_readout(
    method: Treatment, setup: Setup, rng: np.random.Generator
) -> tuple[QRFactor, Floats]:
    triangle = method.summarise(setup, rng)
    return triangle, solve(triangle)


def _timed(work: Callable[[np.random.Generator], Result], seed: int) -> tuple[Result, float]:
    """The best of three like runs: these last milliseconds, so any interruption would show."""
    durations = []
    for _ in range(3):
        start = perf_counter()
        result = work(np.random.default_rng(seed))
        durations.append(perf_counter() - start)
    return result, min(durations)


def _run_balanced(case: Case) -> Iterator[Run]:
    start = perf_counter()
    model = UELMRegressor(random_state=case.seed).fit(case.train.X, case.train.y)
    seconds = perf_counter() - start
    for test_rows, X in case.tests.items():
        yield Run("balanced", None, test_rows, seconds, None, model.predict(X))


def _score(run: Run, case: Case) -> dict[str, object]:
    record = run._asdict()
    rmse = np.sqrt(np.mean((record.pop("predictions") - case.truth) ** 2))
    return record | {"rmse": rmse, "scaled_rmse": rmse / case.train.y.std()}
