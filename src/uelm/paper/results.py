"""From single runs to averages, and to the figures that bear on the paper's claims."""

import numpy as np
import polars as pl
from scipy.special import stdtrit

from uelm._typing import Floats, Ints
from uelm.paper.experiment import MATLAB

PAPER_METHODS = ("deletion", "CMI", "U-ELM")


def main_runs(runs: pl.DataFrame) -> pl.DataFrame:
    """Leave out the runs that only try another cutoff."""
    return runs.filter(pl.col("cutoff").fill_null(MATLAB) == MATLAB).drop("cutoff")


def armse(runs: pl.DataFrame) -> pl.DataFrame:
    """The mean RMSE over the rounds, in the target's units and in its standard deviations."""
    return _average(main_runs(runs), "dataset", "rate", "test_rows", "method")


def cutoff_sensitivity(runs: pl.DataFrame) -> pl.DataFrame:
    return _average(runs.drop_nulls("cutoff"), "dataset", "rate", "test_rows", "method", "cutoff")


def fit_times(runs: pl.DataFrame) -> pl.DataFrame:
    """Medians over the rounds, which a busy moment of the machine does not move."""
    cases = main_runs(runs).group_by("dataset", "rate", "method", maintain_order=True)
    return cases.agg(pl.col("fit_seconds", "em_seconds").median())


def errors_of(runs: pl.DataFrame, method: str) -> Floats:
    """A method's RMSE in the shape (cases, rounds), the cases in the same order for any method."""
    own = main_runs(runs).filter(method=method).sort("dataset", "rate", "test_rows", "round")
    return own["rmse"].to_numpy().reshape(-1, runs["round"].n_unique())


def error_ratio(runs: pl.DataFrame, method: str, reference: str) -> float:
    """The geometric mean, over sets and rates, of one method's ARMSE divided by another's."""
    ratios = errors_of(runs, method).mean(axis=1) / errors_of(runs, reference).mean(axis=1)
    return float(np.exp(np.log(ratios).mean()))


def places(runs: pl.DataFrame, method: str) -> Ints:
    """In each case, the method's place among the paper's three: 1 for the lowest ARMSE."""
    own = errors_of(runs, method).mean(axis=1)
    beaten = [errors_of(runs, other).mean(axis=1) < own for other in PAPER_METHODS]
    return np.asarray(1 + np.sum(beaten, axis=0))


def clear_wins(runs: pl.DataFrame, method: str, other: str) -> int | None:
    """The cases where the method leads, by a paired t-test at the 5% level."""
    leads = errors_of(runs, other) - errors_of(runs, method)
    if (n_rounds := leads.shape[1]) < 2:
        return None
    margins = stdtrit(n_rounds - 1, 0.975) * leads.std(axis=1, ddof=1) / np.sqrt(n_rounds)
    return int((leads.mean(axis=1) > margins).sum())


def time_ratio(runs: pl.DataFrame, method: str, reference: str) -> float:
    """The geometric mean, over sets and rates, of one method's fit time divided by another's."""
    times = fit_times(runs)
    own, other = (times.filter(method=m)["fit_seconds"].to_numpy() for m in (method, reference))
    return float(np.exp(np.log(own / other).mean()))


def _average(runs: pl.DataFrame, *keys: str) -> pl.DataFrame:
    rmse, scaled = pl.col("rmse"), pl.col("scaled_rmse")
    return runs.group_by(keys, maintain_order=True).agg(
        armse=rmse.mean(),
        armse_se=rmse.std() / pl.len().sqrt(),
        scaled_armse=scaled.mean(),
        scaled_armse_se=scaled.std() / pl.len().sqrt(),
    )
