"""Fit time, prediction time and error on whole tables of 5,000 rows or more, beside the trees."""

import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.accuracy import ours
from benchmarks.common import BLUE, GREY, ORANGE, geometric_mean, parser, print_table
from benchmarks.peers import PEERS
from benchmarks.scoring import error
from benchmarks.suites import LARGE, Case, by_table
from benchmarks.timing import race, show

RIVALS = {"balanced": "CatBoost", "fast": "LightGBM"}
MEASURES = ["fit", "predict", "error"]
SLOW_FIT = 2.0  # seconds; CatBoost's fits are so long that one of them is steady enough


def duel(preset: str, case: Case, rounds: int) -> Iterator[dict[str, Any]]:
    """Yield the median fit and prediction times, and the test error, of a preset and its rival."""
    factories = partial(ours, preset), PEERS[RIVALS[preset]]
    models = [make(case.X_train, case.is_classification) for make in factories]
    fits = [partial(model.fit, case.X_train, case.y_train) for model in models]
    fits[0]()  # which loads or compiles the kernels that this table needs
    fit_seconds = race(*fits, rounds=rounds, enough=SLOW_FIT)
    errors = [error(model, case) for model in models]
    method = "predict_proba" if case.is_classification else "predict"
    answers = (partial(getattr(model, method), case.X_test) for model in models)
    rows = zip(fit_seconds, race(*answers, rounds=rounds), errors, strict=True)
    for side, row in zip(("ours", "peer"), rows, strict=True):
        names = {"preset": preset, "table": case.table, "rows": len(case.X_train), "side": side}
        yield names | dict(zip(MEASURES, row, strict=True))


def print_ratios(ratios: pd.DataFrame) -> None:
    header = [f"`{preset}` over {RIVALS[preset]}: {measure}" for preset, measure in ratios]
    rows = [[table, f"{n_rows:,}", *cells] for (table, n_rows), cells in ratios.iterrows()]
    rows.append(["**Geometric mean**", "", *ratios.apply(geometric_mean)])
    print_table(["Table", "Training rows", *header], rows)


def plot(ratios: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, (preset, peer) in zip(
        figure.subplots(1, 2, sharey=True), RIVALS.items(), strict=True
    ):
        ratio = ratios[preset]
        wins = (ratio["fit"] < 1) & (ratio["error"] < 1)
        axes.scatter(ratio["fit"], ratio["error"], c=[BLUE if won else ORANGE for won in wins])
        axes.axvline(1, color=GREY, linewidth=1)
        axes.axhline(1, color=GREY, linewidth=1)
        axes.set(xscale="log", title=f"{preset} over {peer}, one dot a table", xlabel="Fit time")
        ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10]
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Test error")
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rounds", type=int, default=5, help="timings in each median")
    options = arguments.parse_args()
    results = []
    warnings.simplefilter("ignore")
    for [case] in by_table(options.data, LARGE, options.quick):
        print(case.table, file=sys.stderr)
        results += [row for preset in RIVALS for row in duel(preset, case, options.rounds)]
    options.output.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(results).to_csv(options.output / "large.csv", index=False)
    both = pd.DataFrame(results).set_index(["side", "preset", "table", "rows"]).sort_index()
    ratios = both.loc["ours"] / both.loc["peer"]
    ratios = pd.concat({preset: ratios.loc[preset] for preset in RIVALS}, axis=1)
    print_ratios(ratios)
    seconds = both.groupby(["preset", "side"])[MEASURES[:2]].agg(geometric_mean)
    rows = (
        [f"`{preset}`" if side == "ours" else RIVALS[preset], *map(show, times)]
        for (preset, side), times in seconds.iterrows()
    )
    print_table(["Geometric mean", *MEASURES[:2]], rows)
    plot(ratios, options.output / "large.png")


if __name__ == "__main__":
    main()
