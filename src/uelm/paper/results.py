"""From single runs to averages, and to the figures that bear on the paper's claims.

The experiment's tables, as Markdown.

The folder of results: its figures, its tables and its summary.
"""

import platform
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter
from scipy.special import stdtrit

from uelm._output import atomic_path
from uelm._typing import Floats, Ints
from uelm.engine.threads import thread_count
from uelm.files.writing import write_table
from uelm.paper import results
from uelm.paper.datasets import PARITY, REAL_SIZES, SINC, SyntheticSet
from uelm.paper.experiment import MATLAB, MONTE_CARLO_DRAWS, TEST_ROWS
from uelm.report.plots import BLUE, GREEN, GREY, ORANGE, PURPLE, as_png, styled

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


_SHOWN_RATE = 0.5


def summary(runs: pl.DataFrame, seed: int) -> str:
    sections = [
        "## Results",
        f"Rounds: {runs['round'].n_unique()}. Seed: {seed}. Machine: {platform.system()} on "
        f"{platform.machine()}, {thread_count(-1)} cores, Python {platform.python_version()}.",
        "### Claims",
        "A case is one set at one rate. Ratios are geometric means over the cases. A lead is clear "
        "if a paired t-test over the rounds finds it at the 5% level.",
        _claims(runs),
        *_error_tables(runs),
        "### Fit time",
        f"Median milliseconds with {_SHOWN_RATE:.0%} of the rows incomplete. CMI, U-ELM and Monte "
        f"Carlo ({MONTE_CARLO_DRAWS} draws) include the first line, and run on one thread. "
        "They and deletion count the best of three runs. "
        "`balanced` uses every core, and includes its calibration.",
        _time_table(runs),
        f"Over all cases, U-ELM takes {results.time_ratio(runs, 'U-ELM', 'CMI'):.2f} times as long "
        f"as CMI, and Monte Carlo {results.time_ratio(runs, 'Monte Carlo', 'U-ELM'):.2f} times as "
        "long as U-ELM.",
        "### The pseudoinverse's cutoff",
        f"ARMSE with {_SHOWN_RATE:.0%} of the training rows incomplete, and complete test rows. "
        "Singular values below the cutoff times the largest one are dropped.",
        _cutoff_table(runs),
    ]
    return "\n\n".join(sections) + "\n"


def headline(runs: pl.DataFrame) -> str:
    """How `balanced` compares with U-ELM, on the real sets if they were run."""
    real = runs.filter(pl.col("dataset").is_in(list(REAL_SIZES)))
    where, shown = ("four real", real) if real.height else ("two synthetic", runs)
    changes = (
        (results.error_ratio(shown.filter(test_rows=rows), "balanced", "U-ELM") - 1, rows)
        for rows in TEST_ROWS
    )
    phrases = (
        f"{abs(change):.1%} {'above' if change > 0 else 'below'} U-ELM's with {rows} test rows"
        for change, rows in changes
    )
    return f"On the {where} sets together, the ARMSE of balanced is {', and '.join(phrases)}."


def _claims(runs: pl.DataFrame) -> str:
    def placed(method: str, place: int) -> Callable[[pl.DataFrame], str]:
        return lambda part: f"{(results.places(part, method) == place).sum()}"

    def wins(method: str, other: str) -> Callable[[pl.DataFrame], str]:
        return lambda part: _number(results.clear_wins(part, method, other), "d")

    def ratio(method: str, other: str) -> Callable[[pl.DataFrame], str]:
        return lambda part: _number(results.error_ratio(part, method, other))

    lines = {
        "Cases": lambda part: str(len(results.errors_of(part, "U-ELM"))),
        "U-ELM is best of the paper's three": placed("U-ELM", 1),
        "Deletion is worst of the three": placed("deletion", 3),
        "U-ELM clearly leads CMI": wins("U-ELM", "CMI"),
        "CMI clearly leads U-ELM": wins("CMI", "U-ELM"),
        "ARMSE, U-ELM / deletion": ratio("U-ELM", "deletion"),
        "ARMSE, U-ELM / CMI": ratio("U-ELM", "CMI"),
        "ARMSE, U-ELM / Monte Carlo": ratio("U-ELM", "Monte Carlo"),
        "ARMSE, `balanced` / U-ELM": ratio("balanced", "U-ELM"),
    }
    is_real = pl.col("dataset").is_in(list(REAL_SIZES))
    kind = pl.when(is_real).then(pl.lit("Real")).otherwise(pl.lit("Synthetic"))
    parts = runs.with_columns(kind=kind).partition_by("kind", "test_rows", as_dict=True)
    header = ["", *(f"{sets} sets, {rows} test rows" for sets, rows in parts)]
    return _table(header, ([name, *map(cell, parts.values())] for name, cell in lines.items()))


def _error_tables(runs: pl.DataFrame) -> Iterable[str]:
    shown = results.armse(runs).filter(rate=_SHOWN_RATE)
    pairs = shown.select("scaled_armse", "scaled_armse_se").iter_rows()
    texts = [_number(mean) + ("" if se is None else f" ± {_number(se)}") for mean, se in pairs]
    shown = shown.with_columns(text=pl.Series(texts))
    yield "### Error"
    yield (
        f"ARMSE ± its standard error, in standard deviations of the target, with {_SHOWN_RATE:.0%} "
        "of the training rows incomplete."
    )
    for rows in TEST_ROWS:
        wide = shown.filter(test_rows=rows).pivot("dataset", index="method", values="text")
        yield _table([f"{rows.capitalize()} test rows", *wide.columns[1:]], wide.iter_rows())


def _time_table(runs: pl.DataFrame) -> str:
    times = results.fit_times(runs).filter(rate=_SHOWN_RATE)
    shared = times.filter(method="U-ELM").with_columns(
        method=pl.lit("scaling and EM"), fit_seconds="em_seconds"
    )
    wide = pl.concat([shared, times]).pivot("dataset", index="method", values="fit_seconds")
    lines = ([name, *(f"{1000 * s:,.1f}" for s in seconds)] for name, *seconds in wide.iter_rows())
    return _table(["", *wide.columns[1:]], lines)


def _cutoff_table(runs: pl.DataFrame) -> str:
    shown = results.cutoff_sensitivity(runs).filter(
        pl.col("method").is_in(results.PAPER_METHODS), rate=_SHOWN_RATE, test_rows="complete"
    )
    wide = shown.pivot("dataset", index=["method", "cutoff"], values="scaled_armse")
    lines = ([*line[:2], *map(_number, line[2:])] for line in wide.iter_rows())
    return _table(["", "Cutoff", *wide.columns[2:]], lines)


def _number(value: float | None, form: str = ".3f") -> str:
    if value is None:
        return "needs two rounds"
    return f"{value:,.0f}" if value >= 100 else format(value, form)


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines])


_LINES = {
    "deletion": (GREY, "s-"),
    "CMI": (ORANGE, "^-"),
    "U-ELM": (BLUE, "o-"),
    "Monte Carlo": (PURPLE, "x:"),
    "balanced": (GREEN, "D-"),
}
_WIDEST_LINEAR_RANGE = 8  # beyond this ratio of errors, a linear axis flattens the better lines


def surface(dataset: SyntheticSet) -> Figure:
    """Figures 1 and 2."""
    figure, line = Figure((5.5, 4.5)), np.linspace(*dataset.domain, 101)
    x, y = np.meshgrid(line, line)
    axes = figure.add_subplot(projection="3d", title=dataset.name, xlabel="x", ylabel="y")
    axes.plot_surface(x, y, dataset.function(x, y), cmap="viridis", rcount=101, ccount=101)
    axes.set(xticks=line[::25], yticks=line[::25])
    return figure


def comparison(armse: pl.DataFrame, test_rows: str) -> Figure:
    """Figure 3: a panel for each set, with bars of one standard error."""
    sets = armse.filter(test_rows=test_rows).partition_by("dataset")
    n_columns = min(len(sets), 3)
    figure = Figure((max(3.3 * n_columns, 7), 2.7 * len(sets) / n_columns + 0.9))
    panels = figure.subplots(len(sets) // n_columns, n_columns, squeeze=False)
    for axes, own in zip(panels.flat, sets, strict=True):
        _panel(axes, own)
    figure.supxlabel(f"Share of incomplete training rows; {test_rows} test rows", size=10)
    figure.supylabel("ARMSE, in standard deviations of the target", size=10)
    entries = panels[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=len(_LINES))
    return figure


def _panel(axes: Axes, armse: pl.DataFrame) -> None:
    for method, (color, line) in _LINES.items():
        own = armse.filter(method=method).select("rate", "scaled_armse", "scaled_armse_se")
        rates, errors, bars = own.fill_null(0).to_numpy().T
        axes.errorbar(rates, errors, bars, fmt=line, color=color, label=method, ms=4, lw=1.2)
    errors = armse["scaled_armse"].to_numpy()
    if errors.max() > _WIDEST_LINEAR_RANGE * errors.min():
        axes.set(yscale="log", ylim=(errors.min() / 2, errors.max() * 2))
        wide = errors.max() > 1000 * errors.min()
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 3)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title=armse["dataset"][0], xticks=armse["rate"].unique().sort())
    axes.grid(axis="y")


def write_results(runs: pl.DataFrame, seed: int, folder: Path) -> None:
    """Everything is made before anything is written, so that a failure leaves older files whole."""
    tables = {
        "armse.csv": results.armse(runs),
        "fit_times.csv": results.fit_times(runs),
        "cutoffs.csv": results.cutoff_sensitivity(runs),
        "rounds.csv": results.main_runs(runs),
    }
    with styled():
        files = {
            "summary.md": summary(runs, seed).encode(),
            "figure1.png": as_png(surface(SINC)),
            "figure2.png": as_png(surface(PARITY)),
            "figure3.png": as_png(comparison(tables["armse.csv"], "complete")),
            "figure3_incomplete.png": as_png(comparison(tables["armse.csv"], "incomplete")),
        }
    for name, table in tables.items():
        write_table(table, folder / name)
    for name, content in files.items():
        with atomic_path(folder / name) as path:
            path.write_bytes(content)
