"""Test error and fit time of the presets beside boosted trees and imputers, on public tables."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.common import BLUE, GREY, ORANGE, geometric_mean, parser, print_table
from benchmarks.peers import PEERS
from benchmarks.scoring import peer_scores, score
from benchmarks.suites import SUITES, by_table
from uelm import UELMClassifier, UELMRegressor

PRESETS = ("balanced", "fast")


def ours(preset: str, X: pd.DataFrame, classify: bool) -> UELMClassifier | UELMRegressor:
    return (UELMClassifier if classify else UELMRegressor)(preset, random_state=0)


def measure(data: Path, suites: list[str], quick: bool, refit: list[str]) -> pd.DataFrame:
    results = []
    for suite in suites:
        for number, cases in enumerate(by_table(data, suite, quick)):
            print(f"{suite}: {cases[0].table}", file=sys.stderr)
            for preset in PRESETS:
                if number == 0:  # compile or load the kernels off the clock
                    list(score(preset, partial(ours, preset), cases[:1]))
                results += score(preset, partial(ours, preset), cases)
            for peer in PEERS:
                results += peer_scores(peer, cases, refit=peer in refit)
    return pd.DataFrame(results)


def per_table(results: pd.DataFrame, value: str) -> pd.DataFrame:
    return results.pivot_table(value, ["suite", "table"], "model", "mean", sort=False)


def print_errors(errors: pd.DataFrame) -> None:
    errors = errors.assign(**{"best peer": errors[list(PEERS)].min(axis=1)})
    suites = errors.index.unique("suite")
    for preset in PRESETS:
        rows = (
            [peer, *(geometric_mean((errors[preset] / errors[peer])[suite]) for suite in suites)]
            for peer in [*PEERS, "best peer"]
        )
        print_table([f"`{preset}` over", *suites], rows)
    ratios = errors["balanced"] / errors["CatBoost"]
    losses = (ratios[suite][ratios[suite] > 1].sort_values(ascending=False) for suite in suites)
    rows = (
        [
            suite,
            f"{len(lost)} of {len(ratios[suite])}",
            ", ".join(f"{table} {ratio:.3f}" for table, ratio in lost.items()),
        ]
        for suite, lost in zip(suites, losses, strict=True)
    )
    print_table(["Suite", "Tables lost to CatBoost", "Ratios"], rows)


def print_times(seconds: pd.DataFrame, refit: list[str]) -> None:
    rows = ([name, geometric_mean(seconds[name])] for name in [*PRESETS, *refit])
    print_table(["Fitted in this run", "Seconds, geometric mean"], rows)


def plot(errors: pd.DataFrame, path: Path) -> None:
    ratios = errors["balanced"] / errors["CatBoost"]
    suites = errors.index.unique("suite")
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    axes = figure.subplots()
    for row, suite in enumerate(suites):
        ordered = ratios[suite].sort_values()
        heights = row + np.resize([-0.16, 0.0, 0.16], len(ordered))
        colors = np.where(ordered > 1, ORANGE, BLUE)
        axes.scatter(ordered, heights, s=22, c=colors, alpha=0.8, linewidths=0)
        axes.vlines(geometric_mean(ordered), row - 0.35, row + 0.35, color="black")
    axes.axvline(1, color=GREY, linewidth=1)
    axes.set(xscale="log", title="One dot a table; the black bar is the geometric mean")
    axes.set_xlabel("Test error of balanced over CatBoost's (lower is better)")
    ticks = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_yticks(range(len(suites)), suites)
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    arguments.add_argument(
        "--refit", nargs="+", choices=PEERS, default=[], help="peers to time now, despite the cache"
    )
    options = arguments.parse_args()
    results = measure(options.data, options.suites, options.quick, options.refit)
    options.output.mkdir(parents=True, exist_ok=True)
    results.to_csv(options.output / "accuracy.csv", index=False)
    print_errors(per_table(results, "error"))
    print_times(per_table(results, "seconds"), options.refit)
    plot(per_table(results, "error"), options.output / "accuracy.png")


if __name__ == "__main__":
    main()
