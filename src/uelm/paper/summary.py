"""The experiment's tables, as Markdown."""

import platform
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from uelm.engine.threads import thread_count
from uelm.paper import results
from uelm.paper.datasets import REAL_SIZES
from uelm.paper.experiment import TEST_ROWS
from uelm.paper.methods import MONTE_CARLO_DRAWS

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
