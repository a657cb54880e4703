"""Error, fit time and prediction time on whole tables of 10,000 rows or more, beside the trees.

Every model has one thread, and a time is the process's CPU time. The parts are the real `tables`,
the `growth` of accuracy with the rows of a rough function, and `monotone` constraints on hmeq.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.accuracy import ours
from benchmarks.common import BLUE, GREY, ORANGE, geometric_mean, parser, print_table
from benchmarks.scoring import error
from benchmarks.suites import LARGE, LARGE_TRAIN_SHARE, Case, by_table, splits
from benchmarks.synthetic import rough_table
from benchmarks.timing import show
from uelm.estimators.warm_up import warm_up

PREDICTED_ROWS = 20_000
GROWTH_ROWS = (20_000, 200_000)
TUNED = "LightGBM, tuned"
DUELS = [("balanced", TUNED), ("balanced", "CatBoost"), ("fast", "LightGBM")]
MEASURES = ["error", "fit", "predict"]
DIRECTIONS = {"DEBTINC": 1, "DELINQ": 1, "DEROG": 1, "NINQ": 1, "CLAGE": -1, "YOJ": -1}


def preset(name: str, case: Case, **arguments: Any) -> Any:
    model = ours(name, case.X_train, case.is_classification).set_params(n_jobs=1, **arguments)
    return model.fit(case.X_train, case.y_train)


def plain_lightgbm(case: Case, **arguments: Any) -> Any:
    model = peers.lightgbm(case.X_train, case.is_classification).set_params(n_jobs=1, **arguments)
    return model.fit(case.X_train, case.y_train)


def tuned_lightgbm(case: Case) -> Any:
    """Fit 95 leaves at a rate of 0.07, until the last tenth of the rows stops gaining."""
    model = peers.lightgbm(case.X_train, case.is_classification)
    model.set_params(n_jobs=1, num_leaves=95, learning_rate=0.07, n_estimators=5000)
    cut = len(case.y_train) * 9 // 10
    return model.fit(
        case.X_train[:cut],
        case.y_train[:cut],
        eval_set=[(case.X_train[cut:], case.y_train[cut:])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )


def catboost(case: Case, **arguments: Any) -> Any:
    model = peers.catboost(case.X_train, case.is_classification)
    model[-1].set_params(thread_count=1, **arguments)
    return model.fit(case.X_train, case.y_train)


Fit = Callable[[Case], Any]
EVERYWHERE: dict[str, Fit] = {
    "balanced": partial(preset, "balanced"),
    "fast": partial(preset, "fast"),
    "LightGBM": plain_lightgbm,
    TUNED: tuned_lightgbm,
}
# CatBoost takes several times as long on categories, which would flatter our times.
ON_NUMBERS: dict[str, Fit] = {
    "LightGBM, 30 trees": partial(plain_lightgbm, n_estimators=30),
    "LightGBM, 400 trees": partial(plain_lightgbm, n_estimators=400),
    "CatBoost, 100 trees": partial(catboost, iterations=100),
    "CatBoost, 300 trees": partial(catboost, iterations=300),
    "CatBoost": catboost,
}


def measure(fit: Fit, case: Case) -> dict[str, float]:
    rows = case.X_test.sample(PREDICTED_ROWS, replace=True, random_state=0)
    start = time.process_time()
    model = fit(case)
    fitted = time.process_time()
    # CatBoost, the only pipeline, would predict on every core.
    one_thread = {"thread_count": 1} if isinstance(model, Pipeline) else {}
    (model.predict_proba if case.is_classification else model.predict)(rows, **one_thread)
    predicted = time.process_time()
    return {"error": error(model, case), "fit": fitted - start, "predict": predicted - fitted}


def measure_tables(data: Path, quick: bool) -> Iterator[dict[str, Any]]:
    for suite, mechanism in LARGE.items():
        for [case] in by_table(data, suite, quick):
            print(f"{suite}: {case.table}", file=sys.stderr)
            is_numeric = not peers.CATEGORIES(case.X_train)
            kind = "Numbers" if is_numeric else "Categories"
            group = f"{kind}, {'a fifth missing' if mechanism else 'as they are'}"
            for name, fit in (EVERYWHERE | ON_NUMBERS if is_numeric else EVERYWHERE).items():
                yield {"group": group, "table": case.table, "model": name} | measure(fit, case)


def print_tables(results: pd.DataFrame) -> None:
    by_model = results.set_index(["model", "group", "table"]).sort_index()
    rows = []
    errors = {}
    for name, peer in DUELS:
        ratios = (by_model.loc[name] / by_model.loc[peer]).dropna()
        errors[f"`{name}` over {peer}"] = ratios["error"]
        for group, part in ratios.groupby("group"):
            means = part.apply(geometric_mean)
            spread = means["error"], part["error"].median(), part["error"].max()
            times = f"{means['fit']:.2f}", f"{means['predict']:.2f}"
            rows.append([f"`{name}` over {peer}", group, *spread, *times])
    print_table(["", "Tables", "Error", "Median", "Worst", "Fit", "Predict"], rows)

    # The groups are sorted, so each table's ratio with holes comes before the one without.
    pairs = pd.DataFrame(errors).map("{:.2f}".format).groupby("table").agg("; ".join)
    rows = [[table, *cells] for table, cells in pairs.replace("nan; nan", "").iterrows()]
    print_table(["Error with a fifth missing; as it is", *errors], rows)

    seconds = results.groupby(["group", "model"])[MEASURES[1:]].agg(geometric_mean)
    rows = [[*names, *map(show, times)] for names, times in seconds.iterrows()]
    print_table(["Tables", "Model", "Fit", "Predict"], rows)


def plot(results: pd.DataFrame, path: Path) -> None:
    numeric = results[results["group"].str.startswith("Numbers")]
    means = numeric.groupby(["group", "model"], sort=False)[MEASURES].agg(geometric_mean)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, group in zip(figure.subplots(1, 2), means.index.unique("group"), strict=True):
        points = means.loc[group].sort_values("fit")
        points["error"] /= points.loc[TUNED, "error"]
        families = [
            name.partition(",")[0] if name[0].isupper() else "uelm" for name in points.index
        ]
        for family, color in {"uelm": BLUE, "LightGBM": ORANGE, "CatBoost": GREY}.items():
            line = points[np.array(families) == family]
            axes.plot(line["fit"], line["error"], "o-", color=color, label=family)
            for name, point in line.iterrows():
                budget = "default" if name == family else name.rpartition(", ")[2]
                place = point["fit"], point["error"]
                axes.annotate(budget, place, (4, 4), textcoords="offset points", fontsize=7)
        axes.set(xscale="log", title=group, xlabel="Seconds to fit, on one thread")
        ticks = [0.1, 0.2, 0.5, 1, 2, 5]
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Test error over the tuned LightGBM's")
    figure.axes[1].legend(frameon=False)
    figure.savefig(path, dpi=110)


def rough_case(n_rows: int) -> Case:
    X, y = rough_table(n_rows, seed=0)
    X_test, y_test = rough_table(PREDICTED_ROWS, seed=1, noise=0)
    return Case("rough", "rough", 0, pd.DataFrame(X), y, pd.DataFrame(X_test), y_test)


def print_growth() -> None:
    rows = []
    for name, fit in EVERYWHERE.items():
        fewer, more = (measure(fit, rough_case(n_rows)) for n_rows in GROWTH_ROWS)
        errors = fewer["error"], more["error"]
        rows.append([name, *errors, errors[1] / errors[0], show(more["fit"])])
    print_table(["", *(f"{n_rows:,} rows" for n_rows in GROWTH_ROWS), "Ratio", "Larger fit"], rows)


def print_monotone(data: Path) -> None:
    path = data / "native_clf" / "hmeq.csv"
    [case] = splits("monotone", path, None, capped=False, train_share=LARGE_TRAIN_SHARE)
    directions = [DIRECTIONS.get(name, 0) for name in pd.read_csv(path, nrows=0).columns[:-1]]
    models = {
        "balanced": (preset("balanced", case), preset("balanced", case, monotonic_cst=directions)),
        "LightGBM": (plain_lightgbm(case), plain_lightgbm(case, monotone_constraints=directions)),
    }
    rows = (
        [
            name,
            *(roc_auc_score(case.y_test, each.predict_proba(case.X_test)[:, 1]) for each in pair),
        ]
        for name, pair in models.items()
    )
    print_table(["AUC", "Free", "Monotone"], rows)


def main() -> None:
    arguments = parser(__doc__)
    parts = "tables", "growth", "monotone"
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    warm_up()
    if "tables" in options.parts:
        results = pd.DataFrame(measure_tables(options.data, options.quick))
        options.output.mkdir(parents=True, exist_ok=True)
        results.to_csv(options.output / "large.csv", index=False)
        print_tables(results)
        plot(results, options.output / "large.png")
    if "growth" in options.parts:
        print_growth()
    if "monotone" in options.parts:
        print_monotone(options.data)


if __name__ == "__main__":
    main()
