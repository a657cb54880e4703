"""From the experiment's single runs to its folder of results.

``runs`` is always the frame that `run_experiment` returns, or some of its rows. The first functions
here average it, and work out the figures that bear on the paper's claims. `summary` lays those out
as Markdown, `surface` and `comparison` redraw the paper's figures, and `write_results` saves it
all. The ARMSE is the paper's measure: the RMSE, averaged over the rounds.
"""

import platform
from collections.abc import Iterable, Sequence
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
from uelm.paper.datasets import PARITY, REAL_SIZES, SINC, SyntheticSet
from uelm.paper.experiment import MATLAB, MONTE_CARLO_DRAWS, TEST_ROWS
from uelm.report.plots import BLUE, GREEN, GREY, ORANGE, PURPLE, as_png, styled

PAPER_METHODS = ("deletion", "CMI", "U-ELM")
_SHOWN_RATE = 0.5  # the one rate that the summary's tables show
_IS_REAL = pl.col("dataset").is_in(list(REAL_SIZES))
# Each method's colour, and its marker and line in matplotlib's notation.
_LINES = {
    "deletion": (GREY, "s-"),
    "CMI": (ORANGE, "^-"),
    "U-ELM": (BLUE, "o-"),
    "Monte Carlo": (PURPLE, "x:"),
    "balanced": (GREEN, "D-"),
}
_WIDEST_LINEAR_RANGE = 8  # beyond this ratio of errors, a linear axis flattens the better lines


def main_runs(runs: pl.DataFrame) -> pl.DataFrame:
    """Leave out the runs that only try another cutoff."""
    return runs.filter(pl.col("cutoff").fill_null(MATLAB) == MATLAB).drop("cutoff")


def armse(runs: pl.DataFrame) -> pl.DataFrame:
    """Average the RMSE over the rounds, in the target's units and in its standard deviations."""
    return _average(main_runs(runs), "dataset", "rate", "test_rows", "method")


def cutoff_sensitivity(runs: pl.DataFrame) -> pl.DataFrame:
    """Average the RMSE over the rounds, at each cutoff of the pseudoinverse."""
    return _average(runs.drop_nulls("cutoff"), "dataset", "rate", "test_rows", "method", "cutoff")


def fit_times(runs: pl.DataFrame) -> pl.DataFrame:
    """Take the fit times' medians over the rounds, which a briefly busy machine does not move."""
    cases = main_runs(runs).group_by("dataset", "rate", "method", maintain_order=True)
    return cases.agg(pl.col("fit_seconds", "em_seconds").median())


def errors_of(runs: pl.DataFrame, method: str) -> Floats:
    """Return a method's RMSE in the shape (cases, rounds). All methods order the cases alike."""
    ordered = main_runs(runs).filter(method=method).sort("dataset", "rate", "test_rows", "round")
    return ordered["rmse"].to_numpy().reshape(-1, runs["round"].n_unique())


def error_ratio(runs: pl.DataFrame, method: str, reference: str) -> float:
    """Return the geometric mean, over the cases, of one method's ARMSE divided by another's."""
    ratios = errors_of(runs, method).mean(axis=1) / errors_of(runs, reference).mean(axis=1)
    return _geometric_mean(ratios)


def places(runs: pl.DataFrame, method: str) -> Ints:
    """Return a method's place among the paper's three in each case: 1 for the lowest ARMSE."""
    errors = errors_of(runs, method).mean(axis=1)
    is_beaten = [errors_of(runs, other).mean(axis=1) < errors for other in PAPER_METHODS]
    return np.asarray(1 + np.sum(is_beaten, axis=0))


def clear_wins(runs: pl.DataFrame, method: str, other: str) -> int | None:
    """Count the cases where the method leads the other, by a paired t-test at the 5% level.

    The test is two-sided, over the rounds. With a single round there is none, and no count.
    """
    leads = errors_of(runs, other) - errors_of(runs, method)
    n_rounds = leads.shape[1]
    if n_rounds < 2:
        return None
    margins = stdtrit(n_rounds - 1, 0.975) * leads.std(axis=1, ddof=1) / np.sqrt(n_rounds)
    return int((leads.mean(axis=1) > margins).sum())


def time_ratio(runs: pl.DataFrame, method: str, reference: str) -> float:
    """Return the geometric mean, over the cases, of one method's fit time divided by another's."""
    times = fit_times(runs)
    seconds = times.filter(method=method)["fit_seconds"].to_numpy()
    reference_seconds = times.filter(method=reference)["fit_seconds"].to_numpy()
    return _geometric_mean(seconds / reference_seconds)


def _geometric_mean(ratios: Floats) -> float:
    return float(np.exp(np.log(ratios).mean()))


def _average(runs: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Take the mean RMSE, plain and scaled, with its standard error, for each set of keys."""
    rmse = pl.col("rmse")
    scaled = pl.col("scaled_rmse")
    return runs.group_by(keys, maintain_order=True).agg(
        armse=rmse.mean(),
        armse_se=rmse.std() / pl.len().sqrt(),
        scaled_armse=scaled.mean(),
        scaled_armse_se=scaled.std() / pl.len().sqrt(),
    )


def summary(runs: pl.DataFrame, seed: int) -> str:
    """Return the text of summary.md: the claims, the errors, the fit times and the cutoffs."""
    sections = [
        "## Results",
        f"Rounds: {runs['round'].n_unique()}. Seed: {seed}. Machine: {platform.system()} on "
        f"{platform.machine()}, {thread_count(-1)} cores, Python {platform.python_version()}.",
        "### Claims",
        "A case is one set at one rate. Ratios are geometric means over the cases. A lead is clear "
        "if a paired t-test over the rounds finds it at the 5% level.",
        _claims_table(runs),
        *_error_tables(runs),
        "### Fit time",
        f"Median milliseconds with {_SHOWN_RATE:.0%} of the rows incomplete. CMI, U-ELM and Monte "
        f"Carlo ({MONTE_CARLO_DRAWS} draws) include the first line, and run on one thread. "
        "They and deletion count the best of three runs. "
        "`balanced` uses every core, and includes its calibration.",
        _time_table(runs),
        f"Over all cases, U-ELM takes {time_ratio(runs, 'U-ELM', 'CMI'):.2f} times as long "
        f"as CMI, and Monte Carlo {time_ratio(runs, 'Monte Carlo', 'U-ELM'):.2f} times as "
        "long as U-ELM.",
        "### The pseudoinverse's cutoff",
        f"ARMSE with {_SHOWN_RATE:.0%} of the training rows incomplete, and complete test rows. "
        "Singular values below the cutoff times the largest one are dropped.",
        _cutoff_table(runs),
    ]
    return "\n\n".join(sections) + "\n"


def headline(runs: pl.DataFrame) -> str:
    """Say in a sentence how `balanced` compares with U-ELM, on the real sets if they were run."""
    real = runs.filter(_IS_REAL)
    where = "four real" if real.height else "two synthetic"
    shown = real if real.height else runs
    phrases = []
    for rows in TEST_ROWS:
        change = error_ratio(shown.filter(test_rows=rows), "balanced", "U-ELM") - 1
        side = "above" if change > 0 else "below"
        phrases.append(f"{abs(change):.1%} {side} U-ELM's with {rows} test rows")
    return f"On the {where} sets together, the ARMSE of balanced is {', and '.join(phrases)}."


def _claims_table(runs: pl.DataFrame) -> str:
    """Lay out a line for each claim, and a column for each kind of set and of test rows."""
    kind = pl.when(_IS_REAL).then(pl.lit("Real")).otherwise(pl.lit("Synthetic"))
    parts = runs.with_columns(kind=kind).partition_by("kind", "test_rows", as_dict=True)
    header = ["", *(f"{sets} sets, {rows} test rows" for sets, rows in parts)]
    columns = [_claims(part) for part in parts.values()]
    lines = [[claim, *(column[claim] for column in columns)] for claim in columns[0]]
    return _table(header, lines)


def _claims(runs: pl.DataFrame) -> dict[str, str]:
    """Return each figure that bears on a claim of the paper, as text, under its caption."""
    return {
        "Cases": str(len(errors_of(runs, "U-ELM"))),
        "U-ELM is best of the paper's three": str((places(runs, "U-ELM") == 1).sum()),
        "Deletion is worst of the three": str((places(runs, "deletion") == 3).sum()),
        "U-ELM clearly leads CMI": _number(clear_wins(runs, "U-ELM", "CMI"), "d"),
        "CMI clearly leads U-ELM": _number(clear_wins(runs, "CMI", "U-ELM"), "d"),
        "ARMSE, U-ELM / deletion": _number(error_ratio(runs, "U-ELM", "deletion")),
        "ARMSE, U-ELM / CMI": _number(error_ratio(runs, "U-ELM", "CMI")),
        "ARMSE, U-ELM / Monte Carlo": _number(error_ratio(runs, "U-ELM", "Monte Carlo")),
        "ARMSE, `balanced` / U-ELM": _number(error_ratio(runs, "balanced", "U-ELM")),
    }


def _error_tables(runs: pl.DataFrame) -> Iterable[str]:
    """Yield the section on errors: its heading, its caption, and a table for each kind of test."""
    shown = armse(runs).filter(rate=_SHOWN_RATE)
    pairs = shown.select("scaled_armse", "scaled_armse_se").iter_rows()
    texts = [
        _number(mean) if se is None else f"{_number(mean)} ± {_number(se)}" for mean, se in pairs
    ]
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
    """Lay out the fit times in milliseconds, below a line for the part that the methods share."""
    times = fit_times(runs).filter(rate=_SHOWN_RATE)
    shared = times.filter(method="U-ELM").with_columns(
        method=pl.lit("scaling and EM"), fit_seconds="em_seconds"
    )
    wide = pl.concat([shared, times]).pivot("dataset", index="method", values="fit_seconds")
    lines = []
    for method, *durations in wide.iter_rows():
        lines.append([method, *(f"{1000 * seconds:,.1f}" for seconds in durations)])
    return _table(["", *wide.columns[1:]], lines)


def _cutoff_table(runs: pl.DataFrame) -> str:
    shown = cutoff_sensitivity(runs).filter(
        pl.col("method").is_in(PAPER_METHODS), rate=_SHOWN_RATE, test_rows="complete"
    )
    wide = shown.pivot("dataset", index=["method", "cutoff"], values="scaled_armse")
    lines = [
        [method, cutoff, *map(_number, errors)] for method, cutoff, *errors in wide.iter_rows()
    ]
    return _table(["", "Cutoff", *wide.columns[2:]], lines)


def _number(value: float | None, form: str = ".3f") -> str:
    """Write a figure for a table. None stands for a test that one round cannot give."""
    if value is None:
        return "needs two rounds"
    return f"{value:,.0f}" if value >= 100 else format(value, form)


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Write a Markdown table whose columns after the first are aligned to the right."""
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *lines])


def surface(dataset: SyntheticSet) -> Figure:
    """Plot a synthetic set's function, as in the paper's figures 1 and 2."""
    figure = Figure((5.5, 4.5))
    grid = np.linspace(*dataset.domain, 101)
    x, y = np.meshgrid(grid, grid)
    axes = figure.add_subplot(projection="3d", title=dataset.name, xlabel="x", ylabel="y")
    axes.plot_surface(x, y, dataset.function(x, y), cmap="viridis", rcount=101, ccount=101)
    axes.set(xticks=grid[::25], yticks=grid[::25])
    return figure


def comparison(averages: pl.DataFrame, test_rows: str) -> Figure:
    """Plot the result of `armse` against the rate, as in the paper's figure 3.

    Each set has a panel, and the bars are one standard error.
    """
    sets = averages.filter(test_rows=test_rows).partition_by("dataset")
    n_columns = min(len(sets), 3)
    figure = Figure((max(3.3 * n_columns, 7), 2.7 * len(sets) / n_columns + 0.9))
    panels = figure.subplots(len(sets) // n_columns, n_columns, squeeze=False)
    for axes, one_set in zip(panels.flat, sets, strict=True):
        _panel(axes, one_set)
    figure.supxlabel(f"Share of incomplete training rows; {test_rows} test rows", size=10)
    figure.supylabel("ARMSE, in standard deviations of the target", size=10)
    entries = panels[0, 0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside upper center", ncols=len(_LINES))
    return figure


def _panel(axes: Axes, averages: pl.DataFrame) -> None:
    """Draw each method's errors on one set."""
    for method, (color, line) in _LINES.items():
        curve = averages.filter(method=method).select("rate", "scaled_armse", "scaled_armse_se")
        rates, errors, bars = curve.fill_null(0).to_numpy().T
        axes.errorbar(rates, errors, bars, fmt=line, color=color, label=method, ms=4, lw=1.2)
    errors = averages["scaled_armse"].to_numpy()
    if errors.max() > _WIDEST_LINEAR_RANGE * errors.min():
        axes.set(yscale="log", ylim=(errors.min() / 2, errors.max() * 2))
        wide = errors.max() > 1000 * errors.min()
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 3)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title=averages["dataset"][0], xticks=averages["rate"].unique().sort())
    axes.grid(axis="y")


def write_results(runs: pl.DataFrame, seed: int, folder: Path) -> None:
    """Write the tables, the figures and the summary into a folder.

    Everything is made before anything is written, so that a failure leaves older files whole.
    """
    tables = {
        "armse.csv": armse(runs),
        "fit_times.csv": fit_times(runs),
        "cutoffs.csv": cutoff_sensitivity(runs),
        "rounds.csv": main_runs(runs),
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
