"""Fit one model on the benchmark's cases, and keep the peers' results between runs."""

import json
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.peers import PEERS
from benchmarks.suites import Case

CACHE = Path(__file__).parent / ".cache"
Factory = Callable[[pd.DataFrame, bool], Any]


def error(model: Any, case: Case) -> float:
    if case.is_classification:
        return log_loss(case.y_test, model.predict_proba(case.X_test), labels=model.classes_)
    return root_mean_squared_error(case.y_test, model.predict(case.X_test))


def score(name: str, factory: Factory, cases: Iterable[Case]) -> Iterator[dict[str, Any]]:
    """Yield each case's error and fit time. Successive cases with the same X_train share a fit."""
    fitted_on = None
    for case in cases:
        with warnings.catch_warnings(action="ignore"):
            if fitted_on is None or not case.X_train.equals(fitted_on):
                model = factory(case.X_train, case.is_classification)
                fitted_on = case.X_train
                start = time.perf_counter()
                model.fit(case.X_train, case.y_train)
                seconds = time.perf_counter() - start
            result = {"error": error(model, case), "seconds": seconds}
        yield {
            "suite": case.suite,
            "table": case.table,
            "split": case.split,
            "model": name,
        } | result


def peer_scores(name: str, cases: list[Case], *, refit: bool = False) -> list[dict[str, Any]]:
    """Return a peer's results on one table, cached by the cells and the libraries' versions."""
    cells = [
        pd.util.hash_pandas_object(X.copy().assign(target=y)).to_numpy()
        for case in cases
        for X, y in ((case.X_train, case.y_train), (case.X_test, case.y_test))
    ]
    versions = [version(library) for library in ("catboost", "lightgbm", "scikit-learn")]
    path = CACHE / f"{joblib.hash((name, cases[0].suite, versions, np.concatenate(cells)))}.json"
    if refit or not path.exists():
        CACHE.mkdir(exist_ok=True)
        path.write_text(json.dumps(list(score(name, PEERS[name], cases))))
    return json.loads(path.read_text())
