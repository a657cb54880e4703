"""Fit and predict times beside the peers, on the same cores in the same run."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error as rmse

from benchmarks import kernels
from benchmarks.common import print_table
from benchmarks.elm_peers import hpelm_elm, imputer_elm, norm_seconds, numpy_elm
from benchmarks.synthetic import table
from benchmarks.timing import race, show
from uelm import IncompleteGaussianMixture, UELMRegressor, study
from uelm.targets.quantities import Quantities
from uelm.training import members

ROWS = 100_000
WIDTHS = (30, 300)
HEADER = ["Work", "Peer", "Ours", "Peer's", "Times faster", "Our RMSE", "Peer's RMSE"]
CALIBRATION = ["Preset", "Rows", "Fit with calibration over without", "Intervals over `predict`"]
RIVALS = {
    "fast": ("LightGBM", partial(LGBMRegressor, verbose=-1)),
    "balanced": ("CatBoost", partial(CatBoostRegressor, verbose=0, allow_writing_files=False)),
}
# A child reports its own peak, which ru_maxrss would inherit from this process.
FRESH_FIT = """
import re, sys, time
from pathlib import Path
from benchmarks.synthetic import table
from uelm import UELMRegressor
X, y = table(int(sys.argv[2]))
start = time.perf_counter()
UELMRegressor(sys.argv[1]).fit(X, y)
seconds = time.perf_counter() - start
status = Path("/proc/self/status").read_text()
print(seconds, re.search(r"VmHWM:\\s*(\\d+)", status)[1])
"""


def line(work: str, peer: str, ours: float, theirs: float, errors=("", "")) -> list[object]:
    return [work, peer, show(ours), show(theirs), f"{theirs / ours:.2f}", *errors]


def ours(preset: str, **arguments) -> UELMRegressor:
    return UELMRegressor(preset, random_state=0, **arguments)


def against_trees(name: str, make, rounds: int) -> Iterator[list[object]]:
    X, y = make(seed=0)
    X_test, y_test = make(seed=1)
    for preset, (peer, rival) in RIVALS.items():
        models = ours(preset), rival()
        for model in models:
            model.fit(X[:300], y[:300])
        seconds = race(*(partial(model.fit, X, y) for model in models), rounds=rounds)
        errors = [f"{rmse(y_test, model.predict(X_test)):.4f}" for model in models]
        yield line(f"`{preset}` fit{name}", peer, *seconds, errors)


def main_table(rounds: int) -> Iterator[list[object]]:
    X, y = table(ROWS)
    complete, _ = table(ROWS, missing=0)
    em = partial(IncompleteGaussianMixture(max_iter=10, tol=0, n_jobs=1).fit, X)
    paper = partial(ours("paper").fit, X, y)
    paper_complete = partial(ours("paper").fit, complete, y)
    em()
    paper()
    paper_complete()
    theirs = norm_seconds(X, rounds)
    if theirs:
        yield line("10 EM steps, one thread", "R's norm", *race(em, rounds=rounds), theirs)
    else:
        print("Rscript with the package norm was not found; its line is left out.", file=sys.stderr)
    seconds = race(paper, partial(imputer_elm, X, y), rounds=min(rounds, 3))
    yield line("`paper` fit", "IterativeImputer + NumPy ELM", *seconds)
    for peer, elm in ("hpelm", hpelm_elm), ("NumPy ELM", numpy_elm):
        seconds = race(paper_complete, partial(elm, complete, y), rounds=2 * rounds)
        yield line("`paper` fit, complete rows", peer, *seconds)
    yield from against_trees("", partial(table, ROWS), rounds)
    fast = ours("fast").fit(X, y)
    lightgbm = RIVALS["fast"][1]().fit(X, y)
    seconds = race(partial(fast.predict, X), partial(lightgbm.predict, X), rounds=rounds)
    yield line("`fast` predict", "LightGBM", *seconds)
    row = X[np.isnan(X).sum(axis=1) == 4][:1]
    trees = HistGradientBoostingRegressor().fit(X, y)
    seconds = race(
        partial(fast.predict, row), partial(trees.predict, row), rounds=rounds, calls=200
    )
    yield line("`fast` predict, one row", "HistGradientBoosting", *seconds)


def few_patterns(seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = table(ROWS, missing=0, seed=seed)
    patterns = np.random.default_rng(0).random((8, X.shape[1])) < 0.2
    return np.where(patterns[np.random.default_rng(seed).integers(8, size=ROWS)], np.nan, X), y


def other_tables(rounds: int) -> Iterator[list[object]]:
    yield from against_trees(", 1,000 rows", partial(table, 1000), rounds)
    yield from against_trees(", 10,000 rows", partial(table, 10_000), rounds)
    yield from against_trees(", 100 columns", partial(table, ROWS, 100), 1)
    yield from against_trees(", 8 patterns of holes", few_patterns, 1)
    yield from against_trees(", half the cells missing", partial(table, ROWS, missing=0.5), 1)


def widths(rounds: int) -> Iterator[list[object]]:
    """Measure how the time grows with the number of columns."""
    tables = [table(2000, n_columns) for n_columns in WIDTHS]
    models = [ours("balanced").fit(X, y) for X, y in tables]
    pairs = list(zip(models, tables, strict=True))
    with tempfile.TemporaryDirectory() as folder:

        def report(X: np.ndarray, y: np.ndarray) -> None:
            study(X, y, random_state=0).save(Path(folder) / "report.html")

        works = {
            "Fit": ([partial(model.fit, X, y) for model, (X, y) in pairs], min(rounds, 3)),
            "`explain`, one row": (
                [partial(model.explain, X[:1]) for model, (X, _) in pairs],
                rounds,
            ),
            "Report": ([partial(report, X, y) for X, y in tables], 1),
        }
        for work, (runs, turns) in works.items():
            narrow, wide = race(*runs, rounds=turns)
            yield [work, show(narrow), show(wide), f"{wide / narrow:.1f}"]


def threads(rounds: int) -> Iterator[list[object]]:
    X, y = table(ROWS)
    for preset in ("paper", "fast", "balanced"):
        fits = [partial(ours(preset, n_jobs=n).fit, X, y) for n in (2, 1)]
        fits[0]()
        yield line(
            f"`{preset}` fit, two threads", "one thread", *race(*fits, rounds=2 * rounds + 1)
        )


def calibration(rounds: int) -> Iterator[list[object]]:
    """Time a fit beside one whose calibration is replayed from a recording and costs nothing."""
    for preset, n_rows in product(("balanced", "fast", "paper"), (1100, 10_000)):
        X, y = table(n_rows)
        model = ours(preset)
        steps = (members, "_try_held_rows"), (Quantities, "calibrate")
        recordings = [cache_first(getattr(*step)) for step in steps]

        def replayed(model=model, X=X, y=y, steps=steps, recordings=recordings) -> None:
            with patch.object(*steps[0], recordings[0]), patch.object(*steps[1], recordings[1]):
                model.fit(X, y)

        replayed()
        whole, bare = race(partial(model.fit, X, y), replayed, rounds=rounds)
        answers = partial(model.predict_interval, X), partial(model.predict, X)
        interval, plain = race(*answers, rounds=rounds)
        yield [f"`{preset}`", f"{n_rows:,}", f"{whole / bare:.2f}", f"{interval / plain:.1f}"]


def cache_first(function: Callable[..., object]) -> Callable[..., object]:
    results: list[object] = []

    def replay(*arguments: object) -> object:
        if not results:
            results.append(function(*arguments))
        return results[0]

    return replay


def fresh_processes() -> Iterator[list[object]]:
    for preset in ("paper", "fast"):
        with tempfile.TemporaryDirectory() as cache:
            for kernels_are in ("compiled anew", "loaded from disk"):
                command = [sys.executable, "-c", FRESH_FIT, preset, str(ROWS)]
                output = subprocess.check_output(
                    command, env=os.environ | {"NUMBA_CACHE_DIR": cache}
                )
                seconds, kilobytes = map(float, output.split())
                yield [
                    f"`{preset}`, kernels {kernels_are}",
                    show(seconds),
                    f"{kilobytes / 1000:.0f} MB",
                ]


def main() -> None:
    parts = {
        "main": lambda rounds: print_table(HEADER, main_table(rounds)),
        "other": lambda rounds: print_table(HEADER, other_tables(rounds)),
        "threads": lambda rounds: print_table(HEADER, threads(rounds)),
        "widths": lambda rounds: print_table(
            ["Columns", *map(str, WIDTHS), "Ratio"], widths(rounds)
        ),
        "fresh": lambda _: print_table(["First fit", "Time", "Peak memory"], fresh_processes()),
        "calibration": lambda rounds: print_table(CALIBRATION, calibration(rounds)),
        "kernels": kernels.report,
    }
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--rounds", type=int, default=5, help="timings in each median")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        parts[part](options.rounds)


if __name__ == "__main__":
    main()
