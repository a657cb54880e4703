"""The tables, the holes and the analyses on which multiple imputation is judged."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import zscore

import uelm
from benchmarks.mice_peers import impute

N_ROWS = 1000
HOLE_RATE = 0.3
RARE = 0.04  # a label with a smaller share joins the other rare ones
HOLES = ("outcomes", "category")


@dataclass(frozen=True)
class Study:
    """A study regresses two outcomes, a number and an event, on all its other columns."""

    path: str
    number: str  # an expression for the linear model's outcome
    event: str  # an expression for the logistic model's outcome
    category: str  # the column that gets the holes
    others: tuple[str, ...]  # the first is a number


STUDIES = {
    "adult": Study(
        "categories/adult.csv",
        "hours",
        "target == 'high'",
        "occupation",
        ("age", "education_num", "sex", "marital"),
    ),
    "melbourne": Study(
        "native/melbourne.csv",
        "log(target)",
        "Car > 1",
        "Regionname",
        ("Distance", "Rooms", "Type", "Method"),
    ),
    "bike_sharing": Study(
        "categories/bike_sharing.csv",
        "target",
        "weathersit != 'w1'",
        "season",
        ("temp", "hum", "windspeed", "yr", "workingday"),
    ),
}


@cache
def population(data: Path, name: str) -> pd.DataFrame:
    study = STUDIES[name]
    whole = pd.read_csv(data / study.path)
    used = [column for column in whole if column in study.number + study.event]
    whole = whole.dropna(subset=[*used, study.category, *study.others])
    event = np.where(whole.eval(study.event), "yes", "no")
    outcomes = pd.DataFrame({"number": whole.eval(study.number).astype(float), "event": event})
    table = outcomes.join(whole[[study.category, *study.others]])
    for column in table.select_dtypes(exclude="number"):
        shares = table[column].map(table[column].value_counts(normalize=True))
        labels = table[column].where(shares >= RARE, "rare")
        commonest = ["no", "yes"] if column == "event" else labels.value_counts().index
        table[column] = pd.Categorical(labels, commonest)
    return table.astype(dict.fromkeys(table.select_dtypes("number"), float))


def regressions(table: pd.DataFrame, types: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return both models' coefficients, with sandwich variances as neither is exactly right."""
    table = table.astype(types)
    design = pd.get_dummies(table.iloc[:, 2:], drop_first=True, dtype=float).assign(intercept=1.0)
    X = design.to_numpy()
    found = {}
    for model, y in (
        ("linear", table["number"].to_numpy()),
        ("logistic", table["event"].cat.codes.to_numpy()),
    ):
        beta = np.zeros(X.shape[1])
        for _ in range(2 if model == "linear" else 10):
            means = X @ beta if model == "linear" else expit(X @ beta)
            slopes = np.ones(len(X)) if model == "linear" else means * (1 - means)
            bread = np.linalg.pinv((X.T * slopes) @ X, hermitian=True)
            beta += bread @ X.T @ (y - means)
        variances = (
            ((X @ bread * (y - means)[:, None]) ** 2).sum(axis=0) * len(X) / (len(X) - len(beta))
        )
        found[model] = pd.DataFrame({"beta": beta, "variance": variances}, design.columns)
    both = pd.concat(found).drop("intercept", level=1)
    return both["beta"], both["variance"]


def subsample(data: Path, name: str, holes: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw a subsample, and return it both whole and with holes.

    Holes in the outcomes depend on two inputs, and holes in the category depend on the outcomes.
    """
    study = STUDIES[name]
    rng = np.random.default_rng(seed)
    whole = population(data, name).sample(N_ROWS, random_state=rng).reset_index(drop=True)
    if holes == "outcomes":
        lost = ["number", "event"]
        number = study.others[0]
        label = study.category
    else:
        lost = [study.category]
        number = "number"
        label = "event"
    scores = zscore(zscore(whole[number]) + zscore(whole[label].cat.codes == 0) * -0.5)
    shift = brentq(lambda shift: expit(scores + shift).mean() - HOLE_RATE, -9, 9)
    chances = expit(scores + shift)
    masked = {column: whole[column].mask(rng.random(N_ROWS) < chances) for column in lost}
    return whole, whole.assign(**masked)


def one_round(data: Path, name: str, holes: str, method: str, seed: int) -> pd.DataFrame:
    whole, holed = subsample(data, name, holes, seed)
    complete = regressions(whole, whole.dtypes)
    if method in ("no holes", "deletion"):
        fits = [complete if method == "no holes" else regressions(holed.dropna(), whole.dtypes)] * 2
    else:
        fits = [regressions(draw, whole.dtypes) for draw in impute(method, holed, seed)[0]]
    pooled = uelm.pool(*zip(*fits, strict=True), df=N_ROWS - len(complete[0]) / 2 - 1)
    return pd.DataFrame(
        {"miss": pooled.estimate - complete[0], "lower": pooled.lower, "upper": pooled.upper}
    )
