"""The report: one page that needs no other file and no network.

`render_report` gathers each target's contents from `sections` and fills ``report.html``. For a log
they include the `backtest`, a picture of one series in time with its holes, predictions and
intervals. `templates` sets up Jinja, for the page of the imputer's draws too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from uelm._typing import Floats, Ints
from uelm._version import __version__
from uelm.columns.table import labels
from uelm.evaluation import insight
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.methods import FittedPreset
from uelm.evaluation.scores import (
    further_table,
    holes_table,
    how_to_read,
    overall_table,
    score,
    with_error,
)
from uelm.logs.model import as_log_model
from uelm.messages import terminal_safe
from uelm.report import plots, sections
from uelm.report.plots import BLUE, INK, ORANGE, WIDTH, shortened, spread_out, styled
from uelm.report.sections import embedded
from uelm.uncertainty.measures import NAMES

_MOST_ROWS = 1500  # in the backtest's panel of the whole series
_CLOSE_UP = 150  # the last rows, which a long series shows again in a second panel
_PAUSE = 10  # times the usual step between labels, past which the lines break


class Backtest(NamedTuple):
    """The picture of one series of a log, and that series' name."""

    picture: str
    series: str  # empty if the log has only one


class _Series(NamedTuple):
    """What the backtest plots. Each field has an entry for each row, in order of time."""

    seconds: Floats
    actual: Floats
    predicted: Floats
    lower: Floats  # NaN where there are no intervals
    upper: Floats
    hole_shares: Floats

    def take(self, rows: Ints) -> "_Series":
        return _Series(*(values[rows] for values in self))

    def broken_at_pauses(self) -> "_Series":
        """Insert a row of NaN at each long pause, so that no line is drawn across it."""
        seconds, *curves = self
        steps = np.diff(seconds)
        usual_step = np.median(steps if len(steps) else 0)
        breaks = np.flatnonzero(steps > _PAUSE * usual_step) + 1
        return _Series(
            np.insert(seconds, breaks, seconds[breaks]),
            *(np.insert(values, breaks, np.nan) for values in curves),
        )


def render_report(
    comparison: Comparison,
    source: str,
    n_rows: int,
    progress: Callable[[str], None] = lambda step: None,
) -> str:
    """Return the report as HTML.

    ``source`` names the table, and ``n_rows`` counts its rows before any were left out.
    """
    study = comparison.study
    with styled():
        targets = _target_contents(comparison, progress)
        hole_map = None
        if study.holes.any():
            hole_map = embedded(plots.hole_map(study.holes, sections.column_names(study)))
    template = templates().get_template("report.html")
    return template.render(
        source=source,
        n_rows=n_rows,
        study=study,
        comparison=comparison,
        unused=[column.name for column in study.schema.columns if not column.is_used],
        hole_map=hole_map,
        how_to_read=how_to_read(comparison),
        targets=targets,
    )


def _target_contents(
    comparison: Comparison, progress: Callable[[str], None]
) -> list[dict[str, Any]]:
    """Return what the template shows for each target. A section that does not apply is None."""
    task = comparison.study.target.task
    classifies = task == "classification"
    scores = score(comparison)
    if task == "survival":
        comparison = insight.at_horizon(comparison)
    study = comparison.study
    progress("Explaining predictions")
    importance = insight.importance(comparison)
    progress("Valuing the missing cells")
    costs = insight.cost_of_holes(comparison)
    hole_effects = insight.effect_of_holes(comparison)
    progress("Moving the columns")
    effects = [insight.effects(comparison, importance, t) for t in range(len(study.target_names))]
    progress("Drawing")
    bounds = insight.intervals(comparison) if task == "regression" else None
    return [
        {
            "name": name,
            "scores": sections.main_scores(scores, name),
            "overall": overall_table(scores, name),
            "further": further_table(scores, name),
            "by_holes": holes_table(scores, name),
            "confusion": sections.confusion(comparison) if classifies else None,
            "predictions": sections.predictions(comparison, bounds, t)
            if task == "regression"
            else None,
            "survival": sections.survival(comparison) if task == "survival" else None,
            "risk": sections.risk_name(study),
            "curves": sections.curves(comparison) if classifies else None,
            "backtest": backtest(comparison, bounds, t) if study.options.is_log else None,
            "importance": sections.importance_bars(study, importance, t),
            "n_explained": importance.n_rows,
            "effects": sections.effect_panels(study, effects[t], t),
            "hole_effects": sections.hole_effect_bars(study, hole_effects, importance, t),
            "costs": sections.cost_bars(comparison, costs, t),
            "n_valued": costs.n_rows,
        }
        for t, name in enumerate(study.target_names)
    ]


def backtest(comparison: Comparison, bounds: Floats | None, target: int) -> Backtest:
    """Plot the series with the most tested rows. Of classes, the last one's probability is shown.

    ``bounds`` are the intervals, of shape (tested rows, 2, targets).
    """
    study = comparison.study
    tested = study.rows[comparison.tested]
    first_fold = comparison.outcomes[comparison.methods[0].name].predictors[0]
    model = as_log_model(cast(FittedPreset, first_fold).model)
    clock = model.memory.dynamics.clock
    stamps = model.stamps(tested.X)
    longest = np.bincount(stamps.series).argmax()
    rows = np.flatnonzero(stamps.series == longest)
    rows = rows[np.argsort(stamps.instants[rows], kind="stable")]

    classes = labels(study.target.classes)
    shown = -1 if classes else target
    lower, upper = np.full((2, len(rows)), np.nan) if bounds is None else bounds[rows, :, target].T
    series = _Series(
        seconds=clock.seconds(model.schema.read(tested.X[rows]).values),
        actual=study.target.truth(tested.y)[rows, shown],
        predicted=comparison.answers[rows, shown],
        lower=lower,
        upper=upper,
        hole_shares=study.holes[comparison.tested[rows]].mean(axis=1),
    )
    name = f"probability of {classes[-1]}" if classes else study.target_names[target]
    time = model.schema.columns[clock.time]
    figure = _backtest_figure(series, shortened(name), shortened(time.name), time.kind == "date")
    return Backtest(embedded(figure), stamps.names[longest])


def _backtest_figure(series: _Series, name: str, time_name: str, is_dated: bool) -> Figure:
    """Plot the whole series and, if it is long, its last rows close up."""
    all_rows = np.arange(len(series.seconds))
    views = [spread_out(all_rows, _MOST_ROWS)]
    x_label = time_name
    if len(all_rows) > 2 * _CLOSE_UP:
        views.append(all_rows[-_CLOSE_UP:])
        x_label = f"{time_name}: the last {_CLOSE_UP} rows, close up"
    figure = Figure((WIDTH, 2.9 * len(views)))
    stack = figure.subplots(2 * len(views), height_ratios=[6, 1] * len(views))
    for rows, (axes, strip) in zip(views, stack.reshape(-1, 2), strict=True):
        strip.sharex(axes)
        _backtest_panel(axes, strip, series.take(rows).broken_at_pauses(), is_dated)
        axes.set_ylabel(name)
    stack[-1].set_xlabel(x_label)
    figure.legend(*stack[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _backtest_panel(axes: Axes, strip: Axes, series: _Series, is_dated: bool) -> None:
    """Draw the predictions on ``axes``, and each row's share of holes on the ``strip`` below."""
    times = (1e6 * series.seconds).astype("datetime64[us]") if is_dated else series.seconds
    if not np.isnan(series.lower).all():
        axes.fill_between(
            times, series.lower, series.upper, color=BLUE, alpha=0.2, lw=0, label="interval"
        )
    axes.plot(times, series.predicted, color=BLUE, lw=0.9, label="predicted")
    axes.plot(times, series.actual, ".", color=INK, ms=2.5, label="actual", rasterized=True)
    axes.tick_params(axis="x", bottom=False, labelbottom=False)
    axes.margins(x=0.005)
    strip.fill_between(times, series.hole_shares, color=ORANGE, lw=0, step="mid")
    strip.set(yticks=[], ylim=(0, None), ylabel="missing")
    if is_dated:
        strip.xaxis.set_major_formatter(ConciseDateFormatter(strip.xaxis.get_major_locator()))


def templates() -> Environment:
    """Return the pages' Jinja environment, which escapes HTML and control characters in text."""
    environment = Environment(
        loader=PackageLoader("uelm.report"),
        autoescape=True,
        finalize=lambda value: terminal_safe(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "whole": "{:,}".format,
        "percent": _percent,
        "number": _number,
        "shortened": shortened,
    }
    environment.globals |= {
        "version": __version__,
        "metrics": NAMES,
        "coverage": insight.COVERAGE,
        "with_error": with_error,
    }
    return environment


def _percent(share: float) -> str:
    """Write a share in percent, with a decimal where it is near none or all.

    >>> [_percent(share) for share in (0, 0.0002, 0.034, 0.9, 0.998, 1)]
    ['0%', '<0.1%', '3.4%', '90%', '99.8%', '100%']
    """
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _number(value: float) -> str:
    """Write a number to three significant digits, or whole from a hundred to a billion."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"
