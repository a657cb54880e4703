"""Coverage and width of the intervals, and the worth of the suggested measurements."""

import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from mapie.regression import SplitConformalRegressor
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import train_test_split

from benchmarks.common import BLUE, GREY, ORANGE, geometric_mean, parser, print_table
from benchmarks.peers import catboost
from benchmarks.scoring import CACHE
from benchmarks.suites import HOLE_RATE, Case, air_quality, by_table
from uelm import UELMClassifier, UELMRegressor, ampute

COVERAGE = 0.9
EXTREME_SHARE = 0.15
GROUPS = ["all rows", "fewest holes", "most holes"]
SHIFTS = ["twice the holes", "no holes in training"]
REVEALS = ["suggested", "most important", "random"]


def covered(bounds: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def interval_score(bounds: np.ndarray, y: np.ndarray) -> float:
    """Return Winkler's score: the width, plus 2 / (1 - coverage) times any miss."""
    misses = np.maximum(bounds[:, 0] - y, 0) + np.maximum(y - bounds[:, 1], 0)
    return float(np.mean(bounds[:, 1] - bounds[:, 0] + 2 / (1 - COVERAGE) * misses))


def by_holes(hits: np.ndarray, X: pd.DataFrame) -> list[float]:
    """Return the coverage of all rows, of those with the fewest holes, and of those with most."""
    order = np.argsort(X.isna().sum(axis=1).to_numpy(), kind="stable")
    n = round(EXTREME_SHARE * len(X))
    return [hits.mean(), hits[order[:n]].mean(), hits[order[-n:]].mean()]


@joblib.Memory(CACHE, verbose=0).cache
def mapie_bounds(X: pd.DataFrame, y: np.ndarray, X_test: pd.DataFrame) -> np.ndarray:
    X_fit, X_held, y_fit, y_held = train_test_split(X, y, test_size=0.2, random_state=0)
    trees = catboost(X, False).fit(X_fit, y_fit)
    # MAPIE probes its model with a float array, which CatBoost refuses where there are categories.
    # So it gets CatBoost's predictions, behind a model that passes them on.
    held, test = (trees.predict(rows)[:, None] for rows in (X_held, X_test))
    model = SplitConformalRegressor(LinearRegression().fit(held, held[:, 0]), COVERAGE, prefit=True)
    return model.conformalize(held, y_held).predict_interval(test)[1][:, :, 0]


def reveal_gains(model: UELMRegressor, case: Case, complete: pd.DataFrame) -> list[float]:
    """Return the error after one hole of each row is revealed, over the error before."""
    X = case.X_test
    rng = np.random.default_rng(0)
    holes = X.isna().to_numpy()
    importance = np.abs(model.explain(case.X_train[:40]).values)
    seen = case.X_train[:40].notna().to_numpy()
    overall = importance.sum(axis=0, where=seen) / np.maximum(seen.sum(axis=0), 1)
    errors = []
    for worth in model.value_of_measuring(X), overall, rng.random(holes.shape):
        chosen = np.where(holes, worth, -1).argmax(axis=1)
        revealed = X.mask(holes & (chosen[:, None] == np.arange(X.shape[1])), complete)
        errors.append(rmse(case.y_test, model.predict(revealed)))
    return list(np.array(errors) / rmse(case.y_test, model.predict(X)))


def try_case(case: Case, complete: Case, preset: str) -> dict[str, float]:
    model = UELMRegressor(preset, random_state=0).fit(case.X_train, case.y_train)
    unprepared = UELMRegressor(preset, random_state=0).fit(complete.X_train, case.y_train)
    X = case.X_test
    y = case.y_test
    bounds = model.predict_interval(X)
    peer = mapie_bounds(case.X_train, case.y_train, X)
    emptier = ampute(complete.X_test, 2 * HOLE_RATE, random_state=0)
    shifted = model.predict_interval(emptier), unprepared.predict_interval(X)
    return {
        **dict(zip(GROUPS, by_holes(covered(bounds, y), X), strict=True)),
        **{f"peer, {g}": c for g, c in zip(GROUPS, by_holes(covered(peer, y), X), strict=True)},
        **{name: covered(b, y).mean() for name, b in zip(SHIFTS, shifted, strict=True)},
        **dict(zip(REVEALS, reveal_gains(model, case, complete.X_test), strict=True)),
        "score": interval_score(bounds, y) / interval_score(peer, y),
    }


def random_holes(data: Path, quick: bool, preset: str) -> pd.DataFrame:
    rows = {}
    for cases, wholes in zip(
        by_table(data, "mcar", quick), by_table(data, "complete", quick), strict=True
    ):
        print(cases[0].table, file=sys.stderr)
        tried = [try_case(*pair, preset) for pair in zip(cases, wholes, strict=True)]
        rows[cases[0].table] = pd.DataFrame(tried).mean()
    return pd.DataFrame(rows).T


def native_coverage(data: Path, quick: bool, preset: str, suite: str) -> list[float]:
    """Return the coverage of each of `GROUPS` on a suite's tables, with the holes they have."""

    def hits(case: Case) -> np.ndarray:
        kind = UELMClassifier if case.is_classification else UELMRegressor
        model = kind(preset, random_state=0).fit(case.X_train, case.y_train)
        if not case.is_classification:
            return covered(model.predict_interval(case.X_test), case.y_test)
        return model.predict_set(case.X_test)[case.y_test[:, None] == model.classes_]

    table_means = [
        np.mean([by_holes(hits(case), case.X_test) for case in cases], axis=0)
        for cases in by_table(data, suite, quick)
    ]
    return list(np.mean(table_means, axis=0))


def drift(data: Path, preset: str) -> pd.DataFrame:
    """Return each later week's coverage, as fitted and after recalibrating on the week before."""
    rows = []
    for target in ("CO(GT)", "NO2(GT)"):
        X, y, dates = air_quality(data, target)
        weeks = ((dates - pd.Timestamp("2004-07-01")).dt.days // 7).to_numpy()
        model = UELMRegressor(preset, random_state=0).fit(X[weeks < 0], y[weeks < 0])
        as_fitted = covered(model.predict_interval(X), y)
        for week in np.unique(weeks[weeks > 0]):
            now = weeks == week
            before = weeks == week - 1
            if min(now.sum(), before.sum()) >= 48:
                bounds = model.recalibrate(X[before], y[before]).predict_interval(X[now])
                rows.append([target, week, as_fitted[now].mean(), covered(bounds, y[now]).mean()])
    return pd.DataFrame(rows, columns=["target", "week", "as fitted", "recalibrated weekly"])


def plot(tables: pd.DataFrame, weeks: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    order = [GROUPS[1], GROUPS[0], GROUPS[2]]
    for prefix, colour, name in ("", BLUE, "uelm"), ("peer, ", ORANGE, "MAPIE + CatBoost"):
        values = tables[[prefix + group for group in order]].to_numpy()
        left.plot(order, values.T, color=colour, alpha=0.15, linewidth=1)
        left.plot(order, values.mean(axis=0), color=colour, linewidth=2.5, marker="o", label=name)
    for name, colour in ("recalibrated weekly", BLUE), ("as fitted", ORANGE):
        middle.plot(weeks.groupby("week")[name].mean(), color=colour, label=name)
    for axes in left, middle:
        axes.axhline(COVERAGE, color=GREY, linestyle=":")
        axes.legend(frameon=False, loc="lower left")
    left.set(title="Coverage of 90% intervals")
    middle.set(
        title="Coverage under drift (air quality)", xlabel="Weeks after training", ylim=(0, 1.02)
    )
    right.plot(REVEALS, tables[REVEALS].to_numpy().T, color=BLUE, alpha=0.15, linewidth=1)
    right.plot(
        REVEALS, tables[REVEALS].apply(geometric_mean), color=BLUE, linewidth=2.5, marker="o"
    )
    right.set(title="Error left after revealing one hole a row")
    figure.savefig(path, dpi=100)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--preset", default="balanced")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    settings = options.data, options.quick, options.preset
    tables = random_holes(*settings)
    weeks = drift(options.data, options.preset)
    means = tables.mean()
    coverages = [
        ["Random holes", *means[GROUPS]],
        ["Random holes, MAPIE around CatBoost", *means[[f"peer, {group}" for group in GROUPS]]],
        ["Native holes", *native_coverage(*settings, "native")],
        ["Label sets", *native_coverage(*settings, "classes")],
    ]
    print_table(["Coverage", *GROUPS], coverages)
    later = weeks.drop(columns="week").groupby("target").mean().stack()
    shifts = [
        *means[SHIFTS].items(),
        *((f"air quality, {target}, {way}", share) for (target, way), share in later.items()),
    ]
    print_table(["Test rows unlike training", "Coverage"], shifts)
    names = {"score": "Interval score over MAPIE's"}
    names |= {name: f"Error left after revealing the {name} hole" for name in REVEALS}
    ratios = ([text, geometric_mean(tables[key]), tables[key].max()] for key, text in names.items())
    print_table(["Ratio", "Geometric mean", "Worst table"], ratios)
    options.output.mkdir(parents=True, exist_ok=True)
    tables.to_csv(options.output / "uncertainty.csv")
    plot(tables, weeks, options.output / "uncertainty.png")


if __name__ == "__main__":
    main()
