"""Multiple imputation by us and by the peers. Each takes a frame, and gives completed ones."""

import shutil
import subprocess
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

import numpy as np
import pandas as pd

from uelm import MixtureImputer

N_DRAWS = 10
# These count cycles, and are as statsmodels' MICE.fit has them.
BURN_IN = 10
SPACING = 4
FOREST_ITERATIONS = 2  # as in miceforest's own example; it has no default

R_SCRIPT = """
suppressMessages(library(mice))
given <- commandArgs(TRUE)
table <- read.csv(given[1], stringsAsFactors = TRUE, na.strings = "")
time <- system.time(found <- mice(table, m = as.integer(given[2]), seed = as.integer(given[3]),
                                  printFlag = FALSE))
write.csv(complete(found, "long"), given[1], row.names = FALSE)
cat(time[["elapsed"]])
"""


def ours(table: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    return MixtureImputer(random_state=seed).fit(table).sample(table, N_DRAWS)


def statsmodels_mice(table: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    """Draw completed tables by statsmodels' MICE, which imputes only numbers, by matching.

    So a category is read as indicators, and imputed as codes in the order of the first column's
    means.
    """
    from statsmodels.imputation.mice import MICEData

    labels = {
        name: table.groupby(name, observed=True)[table.columns[0]]
        .mean()
        .sort_values()
        .index.astype(str)
        for name in table.select_dtypes("category")
    }
    codes = {
        name: table[name].cat.set_categories(order).cat.codes for name, order in labels.items()
    }
    coded = table.assign(**{name: code.where(code >= 0) for name, code in codes.items()})
    data = MICEData(coded.astype(float), rng=np.random.default_rng(seed))
    for name in table:
        terms = (f"C({other})" if other in labels else other for other in table if other != name)
        data.set_imputer(name, " + ".join(terms))
    data.update_all(BURN_IN)
    draws = []
    for _ in range(N_DRAWS):
        data.update_all(SPACING)
        named = {name: order[data.data[name].astype(int)] for name, order in labels.items()}
        draws.append(data.data.assign(**named))
    return draws


def miceforest(table: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    from lightgbm import Booster
    from miceforest import ImputationKernel

    kernel = ImputationKernel(table, num_datasets=N_DRAWS, random_state=seed)
    # It calls a private method of LightGBM's by position, which now takes only a keyword.
    inner = Booster._Booster__inner_predict
    with patch.object(
        Booster,
        "_Booster__inner_predict",
        lambda booster, data_idx: inner(booster, data_idx=data_idx),
    ):
        kernel.mice(FOREST_ITERATIONS)
    return [kernel.complete_data(draw) for draw in range(N_DRAWS)]


def r_mice(table: pd.DataFrame, seed: int) -> tuple[list[pd.DataFrame], float]:
    """Return the draws of R's mice, and the seconds that R counts, which leave out its start."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        table.to_csv(path, index=False)
        command = ["Rscript", "-e", R_SCRIPT, path, str(N_DRAWS), str(seed)]
        seconds = float(subprocess.check_output(command))
        return [draw[table.columns] for _, draw in pd.read_csv(path).groupby(".imp")], seconds


IN_PYTHON = {"uelm": ours, "statsmodels MICE": statsmodels_mice, "miceforest": miceforest}


def available() -> list[str]:
    ask = ["Rscript", "-e", "library(mice)"]
    has_r = shutil.which("Rscript") and not subprocess.run(ask, capture_output=True).returncode
    return [*IN_PYTHON, "R mice"] if has_r else list(IN_PYTHON)


def impute(method: str, table: pd.DataFrame, seed: int) -> tuple[list[pd.DataFrame], float]:
    """Return a method's draws, and the seconds that they took."""
    if method not in IN_PYTHON:
        return r_mice(table, seed)
    with warnings.catch_warnings(action="ignore"):
        start = perf_counter()
        return IN_PYTHON[method](table, seed), perf_counter() - start
