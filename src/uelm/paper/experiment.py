"""Run every method on every set, at every rate of incomplete rows, for some rounds.

Four methods share one network, the `Setup`, and differ only in their `Treatment` of a hole:

- deletion learns from the complete rows alone;
- CMI (conditional mean imputation) fills a hole with its mean given the row's other cells;
- U-ELM, the paper's method, averages the hidden outputs over sigma points;
- Monte Carlo averages them over random draws.

The `balanced` preset runs beside them. `run_experiment` draws each `Case`, and returns a row for
each `Run` on it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from time import perf_counter
from typing import NamedTuple, Self, TypeVar
from zlib import crc32

import numpy as np
import polars as pl

from uelm._typing import Floats
from uelm.cells import Cells
from uelm.columns.table import as_table
from uelm.density.belief import Belief, Inputs
from uelm.density.points import as_points, certain, complete_rows, conditional_mean, sigma_points
from uelm.engine.rows import Batch, MemoryRows
from uelm.engine.threads import row_slices, threads
from uelm.estimators.regressor import UELMRegressor
from uelm.evaluation.amputation import ampute
from uelm.model.member import Network
from uelm.network.block import filled
from uelm.network.readout import QRFactor
from uelm.options import Options
from uelm.paper.datasets import Dataset, draw_split
from uelm.targets import target_for
from uelm.training.examples import ExampleReader, Examples, Unlabelled, fit_reader, survey
from uelm.training.presets import recipe_for
from uelm.training.structure import paper_network

MONTE_CARLO_DRAWS = 100
RATES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)  # shares of incomplete rows
MATLAB = "MATLAB"  # names the cutoff of the main results
CUTOFFS = {"1e-15": 1e-15, MATLAB: None, "1e-9": 1e-9, "1e-6": 1e-6, "1e-3": 1e-3}  # see `solve`
TEST_ROWS = ("complete", "incomplete")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Setup:
    """What the methods share: the training rows, their scaling and Gaussian, the hidden weights."""

    reader: ExampleReader
    rows: Examples
    network: Network

    @classmethod
    def fit(cls, X: Floats, y: Floats, rng: np.random.Generator) -> Self:
        batch = Batch(as_table(X), y)
        indices = np.arange(len(y))
        options = Options(preset="paper")
        whole = survey(MemoryRows(batch), target_for(options))
        reader = fit_reader(batch, indices, whole, options)
        rows, _ = reader.read(batch, indices)
        recipe = recipe_for(options)
        network = paper_network(
            reader, rows, recipe, recipe.n_neurons(len(y)), rng, unlabelled=Unlabelled.none(rows)
        )
        return cls(reader, rows, network)


@dataclass(frozen=True)
class Treatment:
    """A way to treat holes, given as the belief that the hidden outputs are averaged over."""

    believe: Callable[[Network, Cells, np.random.Generator], Belief]  # about rows of z-scores
    deletes: bool = False  # learns from complete rows only, and so needs no EM

    def summarise(self, setup: Setup, rng: np.random.Generator) -> QRFactor:
        """Reduce the training rows to the QR factor that the pseudoinverse needs."""
        rows = setup.rows
        block = setup.network.blocks["smooth"]
        if self.deletes:
            rows = rows.where(np.flatnonzero(~np.isnan(rows.cells.values).any(axis=1)))
        factors = []
        for piece, inputs in self._inputs(setup.network, rows.cells, rng):
            design = filled(block.design(inputs, 1), rows.Y[piece], rows.weights[piece])
            factors.append(QRFactor.of(design, 1))
        first, *others = factors
        return sum(others, first)

    def predict(
        self, setup: Setup, readouts: Floats, X: Floats, rng: np.random.Generator
    ) -> Floats:
        """Return one column of predictions for each column of ``readouts``."""
        cells = setup.reader.schema.read(as_table(X))
        block = setup.network.blocks["smooth"]
        pieces = self._inputs(setup.network, cells, rng)
        outputs = np.vstack([block.predict(inputs, readouts) for _, inputs in pieces])
        return setup.reader.target.decode(outputs)

    def _inputs(
        self, network: Network, cells: Cells, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Inputs]]:
        """Yield the rows a piece at a time: each piece's place, and the belief about it."""
        for piece in row_slices(len(cells), network.rows_at_once):
            encoded = network.encode(cells[piece])
            yield piece, Inputs(self.believe(network, encoded.Z, rng))


def solve(triangle: QRFactor, cutoff: float | None = None) -> Floats:
    """Return the readout β = H⁺ y, of shape (neurons + 1, 1). Its last entry, the bias, is zero.

    ``triangle`` is R of the QR factorisation of [H, 1, y], where H holds the hidden outputs. The
    pseudoinverse drops singular values below ``cutoff`` times the largest. None is the
    estimator's cutoff, which is MATLAB's.
    """
    if cutoff is None:
        return triangle.solve(0.0, intercept=False)
    hidden = triangle.factor[:, :-2]
    targets = triangle.factor[:, -1:]
    slopes = np.linalg.lstsq(hidden, targets, rcond=cutoff)[0]
    return np.vstack([slopes, [0.0]])


def random_points(belief: Belief, rng: np.random.Generator) -> Belief:
    """Replace a belief of one Gaussian a row by equally weighted draws of each row's holes.

    They take the form of sigma points and go through the same kernel, so a draw costs what a sigma
    point costs.
    """
    holes = belief.rows.holes
    n_holes = belief.rows.n_holes
    n_rows = len(holes)
    most_holes = n_holes.max()
    shape = n_rows, MONTE_CARLO_DRAWS, most_holes
    # A row uses as many places on the last axis as it has holes.
    used = np.broadcast_to(np.arange(most_holes) < n_holes[:, None, None], shape)
    scores = np.zeros(shape)
    scores[used] = rng.standard_normal(MONTE_CARLO_DRAWS * n_holes.sum())
    completed = complete_rows(belief, np.zeros((n_rows, MONTE_CARLO_DRAWS)), scores)
    draws = np.take_along_axis(completed, holes[:, None, :most_holes], axis=2)[used]
    count = np.where(n_holes > 0, MONTE_CARLO_DRAWS, 1)
    return as_points(belief, count, np.repeat(1 / count, count), draws)


METHODS = {
    # Deletion has no answer for an incomplete test row. It gets column means: z-scores of zero.
    "deletion": Treatment(lambda network, Z, rng: certain(np.nan_to_num(Z.values)), deletes=True),
    "CMI": Treatment(lambda network, Z, rng: conditional_mean(network.source.believe(Z))),
    "U-ELM": Treatment(lambda network, Z, rng: sigma_points(network.source.believe(Z))),
    "Monte Carlo": Treatment(lambda network, Z, rng: random_points(network.source.believe(Z), rng)),
}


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
    """Return a row for each `Run` of each case. ``progress`` hears of each case as it starts."""
    records: list[dict[str, object]] = []
    for dataset, rate, turn in product(datasets, RATES, range(n_rounds)):
        progress(f"{dataset.name}, {rate:.0%} incomplete")
        case = draw_case(dataset, rate, turn, seed)
        if not records:  # the first calls load or compile the kernels, which is no part of a fit
            _run_case(case)
        keys = {"dataset": dataset.name, "rate": rate, "round": turn + 1}
        records += [keys | _score(run, case) for run in _run_case(case)]
    return pl.DataFrame(records)


def draw_case(dataset: Dataset, rate: float, turn: int, seed: int) -> Case:
    """Draw the rows and the holes of round number ``turn``, counted from 0.

    A round keeps its split, its hidden weights and its driving column at every rate.
    """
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
    """Fit and time each treatment, and predict both versions of the test rows at every cutoff."""
    setup, setup_seconds = _timed(partial(Setup.fit, case.train.X, case.train.y), case.seed)
    for name, method in METHODS.items():
        (triangle, readout), seconds = _timed(partial(_fit_readout, method, setup), case.seed)
        em_seconds = 0.0 if method.deletes else setup_seconds
        readouts = np.hstack(
            [readout if cutoff is None else solve(triangle, cutoff) for cutoff in CUTOFFS.values()]
        )
        for test_rows, X in case.tests.items():
            columns = method.predict(setup, readouts, X, np.random.default_rng(case.seed + 1)).T
            for cutoff, predictions in zip(CUTOFFS, columns, strict=True):
                yield Run(
                    method=name,
                    cutoff=cutoff,
                    test_rows=test_rows,
                    fit_seconds=em_seconds + seconds,
                    em_seconds=em_seconds,
                    predictions=predictions,
                )


def _fit_readout(
    method: Treatment, setup: Setup, rng: np.random.Generator
) -> tuple[QRFactor, Floats]:
    triangle = method.summarise(setup, rng)
    return triangle, solve(triangle)


def _timed(work: Callable[[np.random.Generator], Result], seed: int) -> tuple[Result, float]:
    """Return the work's result, and its least duration in three runs from the same seed.

    A run lasts milliseconds, so any interruption would show in a single one.
    """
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
        yield Run(
            method="balanced",
            cutoff=None,
            test_rows=test_rows,
            fit_seconds=seconds,
            em_seconds=None,
            predictions=model.predict(X),
        )


def _score(run: Run, case: Case) -> dict[str, object]:
    """Return a run's fields, with its RMSE in place of its predictions."""
    record = run._asdict()
    del record["predictions"]
    rmse = np.sqrt(np.mean((run.predictions - case.truth) ** 2))
    return record | {"rmse": rmse, "scaled_rmse": rmse / case.train.y.std()}
