"""Counts, costs and a log-normal target, beside boosted trees with the matching objectives."""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from benchmarks.common import geometric_mean, parser, print_table
from benchmarks.peers import catboost, lightgbm
from benchmarks.scoring import CACHE
from benchmarks.suites import HOLE_RATE, MOST_CATEGORY_ROWS, Case, splits
from uelm import UELMRegressor, ampute

LEVELS = (0.05, 0.5, 0.95)
POWERS = {"poisson": 1, "gamma": 2}
# CatBoost has no gamma objective, but takes a Tweedie power just below it.
CATBOOST_OBJECTIVES = {"poisson": "Poisson", "gamma": "Tweedie:variance_power=1.99"}
TABLES = {
    "categories/bemtpl_frequency": "poisson",
    "categories/bike_sharing": "poisson",
    "categories/bemtpl_severity": "gamma",
    "categories/employee_salaries": "gamma",
    "native/melbourne": "gamma",
}


class Skewed(NamedTuple):
    case: Case
    loss: str
    train_weights: np.ndarray | None = None
    test_weights: np.ndarray | None = None


def log_normal(n_rows: int = 9000) -> Case:
    rng = np.random.default_rng(0)
    X = 0.6 * rng.normal(size=(n_rows, 1)) + 0.8 * rng.normal(size=(n_rows, 8))
    logs = 0.8 * X[:, 0] + 0.5 * np.sin(2 * X[:, 1]) + 0.3 * X[:, 2] * X[:, 3].clip(-1, 1)
    y = 100 * rng.lognormal(logs, 0.7)
    cut = 2 * n_rows // 3
    holed = ampute(pd.DataFrame(X).add_prefix("x"), HOLE_RATE, random_state=rng)
    return Case("skewed", "log-normal", 0, holed[:cut], y[:cut], holed[cut:], y[cut:])


def as_rate(case: Case) -> Skewed:
    """Turn counts of claims into claims a year, weighted by the first column, the years insured."""
    train_years = case.X_train["x0"].to_numpy()
    test_years = case.X_test["x0"].to_numpy()
    train = case.X_train.drop(columns="x0"), case.y_train / train_years
    test = case.X_test.drop(columns="x0"), case.y_test / test_years
    rates = Case("skewed", "bemtpl_frequency as a rate", 0, *train, *test)
    return Skewed(rates, "poisson", train_years, test_years)


def tables(data: Path) -> Iterator[Skewed]:
    for name, loss in TABLES.items():
        path = data / f"{name}.csv"
        [case] = splits("skewed", path, None, capped=False, most_rows=MOST_CATEGORY_ROWS)
        yield Skewed(case, loss)
        if case.table == "bemtpl_frequency":
            yield as_rate(case)
    yield Skewed(log_normal(), "gamma")


@joblib.Memory(CACHE, verbose=0).cache
def peer_answers(table: Skewed) -> dict[Any, np.ndarray]:
    """CatBoost starts from a mean of one, so its target is divided by its mean."""
    case, loss, weights, _ = table
    X, y, mean = case.X_train, case.y_train, np.average(case.y_train, weights=weights)

    def by_lightgbm(**options: Any) -> np.ndarray:
        return lightgbm(X, False).set_params(**options).fit(X, y, weights).predict(case.X_test)

    trees = catboost(X, False).set_params(
        catboostregressor__loss_function=CATBOOST_OBJECTIVES[loss]
    )
    trees.fit(X, y / mean, catboostregressor__sample_weight=weights)
    return {
        "CatBoost": mean * trees.predict(case.X_test, prediction_type="Exponent"),
        "LightGBM": by_lightgbm(objective=loss),
    } | {level: by_lightgbm(objective="quantile", alpha=level) for level in LEVELS}


def measure(table: Skewed, loss: str) -> dict[str, Any]:
    case, matching, train_weights, weights = table
    X = case.X_test
    y = case.y_test
    peers = peer_answers(table)
    model = UELMRegressor(loss=loss, random_state=0).fit(case.X_train, case.y_train, train_weights)
    means = model.predict(X)
    lower, upper = model.predict_interval(X).T

    def deviance(answers: np.ndarray) -> float:
        answers = np.maximum(answers, 1e-9)
        return mean_tweedie_deviance(y, answers, sample_weight=weights, power=POWERS[matching])

    def pinball(answers: np.ndarray, level: float) -> float:
        return mean_pinball_loss(y, answers, sample_weight=weights, alpha=level)

    quantiles = zip(LEVELS, model.predict_quantiles(X, LEVELS).T, strict=True)
    largest = means >= np.quantile(means, 0.9)
    return {
        "Loss": model.loss_,
        **{
            f"Over {peer}": deviance(means) / deviance(peers[peer])
            for peer in ("CatBoost", "LightGBM")
        },
        **{f"Pinball {q}": pinball(answers, q) / pinball(peers[q], q) for q, answers in quantiles},
        "Below": np.average(y < lower, weights=weights),
        "Above": np.average(y > upper, weights=weights),
        "Largest tenth covered": np.mean(((lower <= y) & (y <= upper))[largest]),
        "Mean over the true one": np.average(means, weights=weights)
        / np.average(y, weights=weights),
    }


def main() -> None:
    every = list(tables(parser(__doc__).parse_args().data))
    warnings.simplefilter("ignore", UserWarning)
    for title, loss in ("The matching loss", None), ("By default", "auto"):
        print(title, file=sys.stderr)
        table = pd.DataFrame(
            [measure(skewed, loss or skewed.loss) for skewed in every],
            [skewed.case.table for skewed in every],
        )
        means = table.filter(regex="^Over|Pinball").apply(geometric_mean)
        table.loc["Geometric mean"] = means.reindex(table.columns, fill_value=np.nan)
        print_table([title, *table.columns], table.astype(object).fillna("").itertuples())


if __name__ == "__main__":
    main()
