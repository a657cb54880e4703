"""Small made-up problems that between them run every kernel, with every type that it takes."""

import warnings
from collections.abc import Callable

import numpy as np
import polars as pl

from uelm._typing import Floats
from uelm.density.em import ONE_GAUSSIAN_STEP_ROWS
from uelm.estimators.imputer import MixtureImputer
from uelm.estimators.mixture import IncompleteGaussianMixture
from uelm.estimators.regressor import UELMRegressor

_ROWS = 600
_ROWS_FOR_TREES = 1500
_COLUMNS = 32  # enough for `explain` to take the road of wide rows


def warm_up(progress: Callable[[str], None] = lambda step: None) -> None:
    """Compile every kernel, or load it from the cache. ``progress`` hears of each step."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, run in _PROBLEMS.items():
            progress(f"Compiling for {name}")
            run()


def _sensors(n_rows: int, n_columns: int = 3) -> tuple[Floats, Floats]:
    """Columns that drift, with holes, and a target."""
    rng = np.random.default_rng(0)
    X = np.sin(np.arange(n_rows)[:, None] / rng.uniform(7, 17, n_columns))
    X += rng.normal(0, 0.1, X.shape)
    return np.where(rng.random(X.shape) < 0.2, np.nan, X), X.sum(axis=1)


def _tables() -> None:
    X, y = _sensors(_ROWS)
    sites = np.resize(list("abc"), _ROWS)
    limited = ["<-0.5" if value < -0.5 else str(value) for value in X[:, 0]]
    table = pl.DataFrame(X[:, 1:], orient="row").with_columns(site=sites, lab=pl.Series(limited))
    for preset in "fast", "paper":
        UELMRegressor(preset, random_state=0).fit(table, y + (sites == "a"))


def _trees() -> None:
    X, y = _sensors(_ROWS_FOR_TREES)
    UELMRegressor("fast", random_state=0).fit(X, y)


def _wide_tables() -> None:
    X, y = _sensors(_ROWS, _COLUMNS)
    for preset in "fast", "paper":
        UELMRegressor(preset, expectation="exact", random_state=0).fit(X, y).explain(X[:1])


def _logs() -> None:
    X, y = _sensors(_ROWS)
    log = pl.DataFrame(X, orient="row").with_columns(step=np.arange(_ROWS))
    model = UELMRegressor("fast", time="step", random_state=0).fit(log[:-9], y[:-9])
    model.update(log[-9:-3], y[-9:-3]).predict_interval(log[-3:])
    MixtureImputer(time="step", random_state=0).fit(log).sample(log, 2)


def _mixtures() -> None:
    X, _ = _sensors(ONE_GAUSSIAN_STEP_ROWS)
    IncompleteGaussianMixture(max_iter=1).fit(X).predict(X[:3])


_PROBLEMS = {
    "tables": _tables,
    "trees": _trees,
    "wide tables": _wide_tables,
    "logs": _logs,
    "mixtures": _mixtures,
}
