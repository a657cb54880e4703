"""Simulated trials whose analyses have an interaction, a square or dropout."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

N_ROWS = 1000
TERMS = "lab + arm + age + lab:arm + I(lab**2)"
N_PATIENTS = 300
N_VISITS = 5


class Design(NamedTuple):
    """A way to make a table and its holes, and the analysis of it."""

    make: Callable[[np.random.Generator], tuple[pd.DataFrame, pd.DataFrame]]  # whole, and holed
    analyse: Callable[[pd.DataFrame], pd.DataFrame]  # each term's estimate and variance
    truth: dict[str, float]
    arguments: dict[str, Any]  # that tell the imputer about the design


def patients(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the covariates, and the linear predictor of every family."""
    arm = rng.integers(2, size=N_ROWS)
    age = rng.normal(size=N_ROWS)
    lab = 0.4 * age + rng.normal(scale=0.9, size=N_ROWS)
    linear = 0.3 * lab - 0.4 * arm + 0.3 * age + 0.7 * lab * arm + 0.35 * lab**2
    return pd.DataFrame({"lab": lab, "arm": arm, "age": age}), linear


def hide_lab(table: pd.DataFrame, chances: Any, rng: np.random.Generator):
    return table, table.assign(lab=table["lab"].mask(rng.random(len(table)) < chances))


def linear_trial(rng: np.random.Generator):
    """The holes follow no logistic law: they are commonest at both ends of the outcome."""
    table, linear = patients(rng)
    table["y"] = linear + rng.normal(size=N_ROWS)
    return hide_lab(table, np.where(table["y"].between(-0.7, 1.0), 0.2, 0.55), rng)


def logistic_trial(rng: np.random.Generator):
    table, linear = patients(rng)
    table["y"] = (rng.random(N_ROWS) < expit(linear - 0.5)).astype(int)
    return hide_lab(table, expit(-1 + table["y"] + 0.5 * table["age"]), rng)


def survival_trial(rng: np.random.Generator):
    table, linear = patients(rng)
    death = rng.exponential(np.exp(-linear))
    end = rng.uniform(0, 3, N_ROWS)
    table["days"] = 365 * np.minimum(death, end)
    table["died"] = (death < end).astype(int)
    return hide_lab(table, expit(-1 + 0.7 * table["died"] + 0.5 * table["age"]), rng)


def visits(rng: np.random.Generator):
    """Patients have their own slopes, and tend to leave after a high score."""
    arm = np.arange(N_PATIENTS)[:, None] % 2
    visit = np.arange(N_VISITS)
    levels, slopes = rng.normal(size=(2, N_PATIENTS, 1))
    scores = levels + (0.3 * slopes - 0.25 * arm) * visit
    scores += rng.normal(scale=0.6, size=scores.shape)
    leaves = rng.random(scores.shape) < expit(-2.3 + scores)
    has_left = leaves.cumsum(axis=1) - leaves > 0
    columns = np.broadcast_arrays(np.arange(N_PATIENTS)[:, None], visit, arm, scores)
    names = "patient", "visit", "arm", "score"
    table = pd.DataFrame(dict(zip(names, map(np.ravel, columns), strict=True)))
    return table, table.assign(score=table["score"].mask(has_left.ravel()))


def visits_by_day(rng: np.random.Generator):
    """The same trial with each visit's day: patients enrol over a year, and come early or late."""
    table, holed = visits(rng)
    days = rng.integers(365, size=N_PATIENTS)[table["patient"]] + 28 * table["visit"]
    days += rng.integers(-5, 6, size=len(table))
    return table.assign(visit=days), holed.assign(visit=days)


def terms(table: pd.DataFrame) -> pd.DataFrame:
    derived = {"interaction": table["lab"] * table["arm"], "square": table["lab"] ** 2}
    return table[["lab", "arm", "age"]].assign(**derived)


def results(fit: Any) -> pd.DataFrame:
    columns = {"estimate": np.asarray(fit.params), "variance": np.asarray(fit.bse) ** 2}
    return pd.DataFrame(columns, fit.model.exog_names)


def least_squares(table: pd.DataFrame) -> pd.DataFrame:
    return results(sm.OLS(table["y"], terms(table).assign(intercept=1)).fit())


def logistic(table: pd.DataFrame) -> pd.DataFrame:
    return results(sm.Logit(table["y"], terms(table).assign(intercept=1)).fit(disp=0))


def cox(table: pd.DataFrame) -> pd.DataFrame:
    """Cox's model for times without ties, by Newton's method. statsmodels' is far slower."""
    table = table.sort_values("days", ascending=False)
    design = terms(table)
    X = design.to_numpy(float)
    died = table["died"].to_numpy() == 1
    estimate = np.zeros(X.shape[1])
    for _ in range(100):
        risks = np.exp(X @ estimate)
        totals = risks.cumsum()
        means = ((risks[:, None] * X).cumsum(axis=0) / totals[:, None])[died]
        expected = risks * (died / totals)[::-1].cumsum()[::-1]
        information = (X.T * expected) @ X - means.T @ means
        step = np.linalg.solve(information, (died - expected) @ X)
        estimate += step / max(1, 3 * np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    variance = np.linalg.inv(information).diagonal()
    return pd.DataFrame({"estimate": estimate, "variance": variance}, design.columns)


def last_visit(table: pd.DataFrame) -> pd.DataFrame:
    """The treatment's effect on the last score, adjusted for the first."""
    first = table[::N_VISITS]
    last = table[N_VISITS - 1 :: N_VISITS]
    design = {"treatment": last["arm"].to_numpy(), "first": first["score"].to_numpy(), "one": 1}
    return results(sm.OLS(last["score"].to_numpy(), pd.DataFrame(design)).fit())


TRUTH = {"interaction": 0.7, "square": 0.35}
VISITS = {"series": "patient", "time": "visit"}
DESIGNS = {
    "linear": Design(linear_trial, least_squares, TRUTH, {"analysis": f"y ~ {TERMS}"}),
    "logistic": Design(logistic_trial, logistic, TRUTH, {"analysis": f"y ~ {TERMS}"}),
    "cox": Design(survival_trial, cox, TRUTH, {"analysis": f"Surv(days, died) ~ {TERMS}"}),
    "visits": Design(visits, last_visit, {"treatment": -1.0}, VISITS),
    "days": Design(
        visits_by_day, last_visit, {"treatment": -1.0}, VISITS | {"analysis": "score ~ arm * visit"}
    ),
}
