"""Predict the later rows of real logs, frozen and with labels arriving, beside CatBoost on lags."""

import time
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from sklearn.metrics import log_loss

from benchmarks.common import BLUE, ORANGE, plot_ratios
from benchmarks.log_suite import Log, chosen_logs, holed, outages, report, seeded_options
from uelm import UELMClassifier, UELMRegressor

N_ROWS = 7000
TRAINING_SHARE = 0.6
OUTAGE_SHARE = 0.15
TOLD_EVERY = 11
SHOWN_ROWS = 168
SPANS = 3, 10, 40
CLASSES = "occupancy", "physionet2012"


def with_lags(log: Log) -> pd.DataFrame:
    """Return the cells, their last values, running means, and the hour or the series' age."""
    table = log.table[log.inputs]
    last = table.groupby(log.units).ffill()
    averages = [
        last.groupby(log.units).transform(lambda cells, span=span: cells.ewm(alpha=1 / span).mean())
        for span in SPANS
    ]
    lags = pd.concat([table, last, *averages], axis=1, ignore_index=True)
    times = log.table["time"]
    if pd.api.types.is_datetime64_any_dtype(times):
        lags["hour"] = times.dt.hour + times.dt.minute / 60
    elif log.has_short_series:
        lags["age"] = times
    if "unit" in log.table and not log.has_short_series:
        lags["unit"] = pd.factorize(log.units)[0]
    return lags.rename(columns=str)


def last_label(log: Log, told: np.ndarray) -> pd.DataFrame:
    """Return the latest label told before each row of its series, and its age in rows."""
    rows = log.table.groupby(log.units).cumcount()
    known = pd.DataFrame({"label": log.table["target"], "age": rows}).astype(float)
    known = known[told & known["label"].notna()].reindex(known.index)
    known = known.groupby(log.units).ffill().groupby(log.units).shift()
    return known.assign(age=rows - known["age"])


def follow(model: Any, X: pd.DataFrame, y: pd.Series, told: np.ndarray) -> tuple[Any, Any]:
    """Predict and update along a log. The rows of one time are answered before their labels."""
    ends = np.unique(np.r_[X["time"].searchsorted(X["time"][told], "right"), len(X)])
    answers = []
    regions = []
    region = getattr(model, "predict_interval", None) or model.predict_set
    for start, stop in zip([0, *ends], ends, strict=False):
        rows = X[start:stop]
        answers.append(_answers(model, rows))
        regions.append(region(rows, 0.9))
        model.update(rows, y[start:stop].where(told[start:stop]))
    return np.concatenate(answers), np.concatenate(regions)


def _answers(model: Any, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def measure(log: Log, seed: int) -> tuple[dict[str, float], pd.DataFrame]:
    log = holed(log, log.inputs, outages(log, log.inputs, OUTAGE_SHARE, seed))
    X = log.table.drop(columns="target")
    y = log.table["target"]
    classify = log.name in CLASSES
    order = log.units if log.has_short_series else X["time"]
    train = (order < order.iloc[int(TRAINING_SHARE * len(X))]).to_numpy()
    fitted = train & y.notna()
    scored = y[~train].notna().to_numpy()
    truth = y[~train][scored].to_numpy()

    def error(answers: np.ndarray) -> float:
        guesses = np.asarray(answers, float)[scored]
        if classify:
            return float(log_loss(truth, guesses))
        return float(np.sqrt(np.mean((guesses - truth) ** 2)))

    def catboost(table: pd.DataFrame) -> np.ndarray:
        kind = CatBoostClassifier if classify else CatBoostRegressor
        trees = kind(verbose=0, random_seed=seed, allow_writing_files=False)
        return _answers(trees.fit(table[fitted], y[fitted]), table[~train])

    ours = UELMClassifier if classify else UELMRegressor
    started = time.perf_counter()
    model = ours(**log.roles, random_state=seed).fit(X[train], y[train])
    frozen = _answers(model, X[~train])
    middle = time.perf_counter()
    lags = with_lags(log)
    trees = error(catboost(lags))
    finished = time.perf_counter()
    rows = X.drop(columns="unit") if log.has_short_series else X
    is_counted = pd.api.types.is_numeric_dtype(X["time"]) and not log.has_short_series
    rows = rows.drop(columns="time") if is_counted else rows
    by_rows = ours(random_state=seed).fit(rows[fitted], y[fitted])
    result = {
        "frozen over CatBoost": error(frozen) / trees,
        "frozen over row by row": error(frozen) / error(_answers(by_rows, rows[~train])),
        "time over CatBoost": (middle - started) / (finished - middle),
    }
    if log.has_short_series:  # a new engine's or patient's label comes only at its end
        return result, pd.DataFrame()
    told = (log.table.groupby(log.units).cumcount() % TOLD_EVERY == 0).to_numpy()
    last = last_label(log, told)
    answers, regions = follow(model, X[~train], y[~train], told[~train])
    peers = [catboost(pd.concat([lags, last], axis=1))]
    if not classify:
        peers.append(last["label"].fillna(y[fitted].mean())[~train])
    low, high = regions[scored].T
    inside = np.where(truth, high, low) if classify else (low <= truth) & (truth <= high)
    result |= {"told over the better peer": error(answers) / min(map(error, peers))}
    series = X[["time"]][~train].assign(
        truth=y[~train], frozen=frozen, answer=answers, low=regions[:, 0], high=regions[:, 1]
    )
    return result | {"told covered": float(inside.mean())}, series


def plot(table: pd.DataFrame, series: pd.DataFrame) -> Figure:
    figure = Figure((10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    plot_ratios(left, table[["frozen over CatBoost", "told over the better peer"]])
    days = series[-SHOWN_ROWS:]
    right.fill_between(days["time"], days["low"], days["high"], color=BLUE, alpha=0.2, lw=0)
    right.plot(days["time"], days["answer"], color=BLUE, lw=1, label="told every eleventh label")
    right.plot(days["time"], days["frozen"], color=ORANGE, lw=1, label="frozen")
    right.plot(days["time"], days["truth"], "k.", ms=3, label="measured")
    right.set(title="Air quality: NO2 in the last week, with 90% intervals", ymargin=0.15)
    right.xaxis.set_major_formatter(ConciseDateFormatter(right.xaxis.get_major_locator()))
    right.legend(ncols=3, frameon=False, loc="upper center")
    return figure


def main() -> None:
    options = seeded_options(__doc__)
    results = {}
    series = {}
    for log in chosen_logs(options, N_ROWS):
        results[log.name], series[log.name] = measure(log, options.seed)
    table = pd.DataFrame(results).T
    report(table, table.columns, options.output / "logs.csv")
    plot(table, series["air_quality"]).savefig(options.output / "logs.png", dpi=110)


if __name__ == "__main__":
    main()
