"""The imputer's error on hidden cells, and the coverage of intervals pooled by Rubin's rules."""

import json
import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from benchmarks.common import parser
from benchmarks.scoring import CACHE
from benchmarks.suites import HOLE_RATE, splits, tables
from uelm import MixtureImputer, ampute, pool

PEERS = {"IterativeImputer": lambda: IterativeImputer(random_state=0), "KNNImputer": KNNImputer}
MIXED_TABLES = ("auto_mpg", "automobile", "melbourne", "nhanes_bp")
MIXED_TABLES += ("credit_approval", "credit_data", "heart_4sites", "hmeq", "titanic")
COEFFICIENTS = pd.Series({"intercept": 1.0, "x1": 1.0, "x2": -0.5, "x3": 0.5})
N_ROWS = 500
N_DRAWS = 10
RESIDUAL_FREEDOM = N_ROWS - len(COEFFICIENTS)

Imputer = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]


def ours(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    return MixtureImputer(random_state=0).fit(train).transform(test)


def peer(name: str, train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """Impute by a peer, on standardised numbers and one-hot labels; the largest indicator wins."""
    both = pd.concat([train, test], ignore_index=True)
    means = train.mean(numeric_only=True)
    scales = scales_of(train)
    blocks = {
        column: pd.get_dummies(cells, dtype=float).mask(cells.isna(), axis=0)
        if cells.dtype == "category"
        else ((cells - means[column]) / scales[column]).to_frame()
        for column, cells in both.items()
    }
    wide = pd.concat(blocks, axis=1)
    imputer = PEERS[name]().set_params(keep_empty_features=True).fit(wide.values[: len(train)])
    filled = pd.DataFrame(imputer.transform(wide.values[len(train) :]), test.index, wide.columns)
    return pd.DataFrame(
        {
            column: filled[column][column] * scales[column] + means[column]
            if column in means
            else filled[column].idxmax(axis=1)
            for column in test
        }
    )


def scales_of(train: pd.DataFrame) -> pd.Series:
    return train.std(numeric_only=True).replace(0, 1)


def errors(impute: Imputer, train: pd.DataFrame, test: pd.DataFrame, truth: pd.DataFrame) -> dict:
    """Return the hidden numbers' RMSE in standard deviations, and the share of wrong labels."""
    with warnings.catch_warnings(action="ignore"):
        filled = impute(train, test)
    hidden = test.isna() & truth.notna()
    scales = scales_of(train)
    numbers = scales.index
    labels = truth.columns.difference(scales.index)
    misses = ((filled[numbers] - truth[numbers]) / scales).to_numpy()[hidden[numbers]]
    wrong = filled[labels].to_numpy() != truth[labels].to_numpy()
    return {
        "numbers": float(np.sqrt(np.mean(misses**2))),
        "categories": float(wrong[hidden[labels]].mean()) if len(labels) else np.nan,
    }


def peer_errors(name: str, *frames: pd.DataFrame) -> dict:
    cells = [pd.util.hash_pandas_object(frame).to_numpy() for frame in frames]
    path = CACHE / f"{joblib.hash((name, version('scikit-learn'), cells))}.json"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        path.write_text(json.dumps(errors(lambda *pair: peer(name, *pair), *frames)))
    return json.loads(path.read_text())


def hidden_cells(data: Path, quick: bool) -> Iterator[dict]:
    """Fit on the training rows and fill the test rows; a fifth of both is hidden at random."""
    mixed = [path for path in tables(data, "native", "native_clf") if path.stem in MIXED_TABLES]
    for suite, paths in ("complete", tables(data, "paper", "complete")), ("mixed", mixed):
        for path in paths[:: 3 if quick else 1]:
            holed, whole = (next(splits(suite, path, mechanism)) for mechanism in ("mcar", None))
            frames = holed.X_train, holed.X_test, whole.X_test
            case = {"suite": suite, "table": path.stem}
            yield case | {"model": "uelm"} | errors(ours, *frames)
            yield from (case | {"model": name} | peer_errors(name, *frames) for name in PEERS)


def ratios(results: pd.DataFrame, measure: str) -> pd.DataFrame:
    table = results.pivot(index=["suite", "table"], columns="model", values=measure).dropna()
    return table[list(PEERS)].rdiv(table["uelm"], axis=0)


def simulate(design: str, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate a linear regression on three correlated columns, with the design's holes."""
    X = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), N_ROWS)
    if design == "skewed and binary, MCAR":
        X[:, 1] = np.exp(X[:, 1] / 2)
        X[:, 2] = X[:, 2] > 0.5
    y = COEFFICIENTS.iloc[0] + X @ COEFFICIENTS.iloc[1:] + rng.normal(size=N_ROWS)
    table = pd.DataFrame(X, columns=COEFFICIENTS.index[1:]).assign(y=y)
    if design != "normal, MAR on the outcome":
        return ampute(table, HOLE_RATE, random_state=rng)
    is_input = table.columns != "y"
    chances = np.where(is_input, expit(stats.zscore(y) - 1)[:, None], 0.0)
    return table.mask(rng.random(table.shape) < chances)


def regress(draw: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Regress y on the other columns, and return the coefficients and their variances."""
    design = np.column_stack([np.ones(N_ROWS), draw.drop(columns="y")])
    coefficients, squares, *_ = np.linalg.lstsq(design, draw["y"])
    return coefficients, squares / RESIDUAL_FREEDOM * np.diag(np.linalg.inv(design.T @ design))


def coverage(design: str, n_rounds: int) -> pd.Series:
    covered = []
    for seed in range(n_rounds):
        table = simulate(design, np.random.default_rng(seed))
        draws = MixtureImputer(random_state=seed).fit(table).sample(table, N_DRAWS)
        pooled = pool(*zip(*map(regress, draws), strict=True), df=RESIDUAL_FREEDOM)
        covered.append(COEFFICIENTS.between(pooled.lower, pooled.upper))
    return pd.DataFrame(covered).mean()


def plot(table: pd.DataFrame, path: Path) -> None:
    table = table.sort_values(["suite", "IterativeImputer"], ascending=[True, False])
    names = [f"{name} (mixed)" if suite == "mixed" else name for suite, name in table.index]
    figure, axes = plt.subplots(figsize=(7, 7.5), layout="constrained")
    for name, marker in zip(PEERS, "oD", strict=True):
        axes.plot(table[name], names, marker, markersize=5, label=f"against {name}")
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlim=0, xlabel="MixtureImputer's RMSE over the peer's (below 1 is better)")
    axes.margins(y=0.02)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments = parser(__doc__).parse_args()
    results = pd.DataFrame(hidden_cells(arguments.data, arguments.quick))
    for measure in "numbers", "categories":
        table = ratios(results, measure)
        means = table.groupby("suite").agg(stats.gmean)
        print(f"Error on hidden {measure}, over the peer's:\n{table.round(3).to_string()}\n")
        print(f"Geometric means:\n{means.round(3).to_string()}\n", flush=True)
    arguments.output.mkdir(parents=True, exist_ok=True)
    plot(ratios(results, "numbers"), arguments.output / "imputation.png")
    n_rounds = 20 if arguments.quick else 400
    designs = "normal, MCAR", "normal, MAR on the outcome", "skewed and binary, MCAR"
    covered = pd.DataFrame({design: coverage(design, n_rounds) for design in designs}).T
    print(f"Coverage of 95% intervals in {n_rounds} rounds:\n{covered.round(3).to_string()}")


if __name__ == "__main__":
    main()
