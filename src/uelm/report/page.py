"""The report: one page that needs no other file and no network.

A log's backtest as a picture: one series in time, with its gaps, predictions and intervals.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from uelm._typing import Floats
from uelm._version import __version__
from uelm.columns.table import labels
from uelm.evaluation import insight
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.methods import FittedPreset
from uelm.evaluation.scores import further_table, holes_table, overall_table, score, with_error
from uelm.messages import terminal_safe
from uelm.report import plots, sections
from uelm.report.plots import BLUE, INK, ORANGE, WIDTH, shortened, spread_out, styled
from uelm.report.sections import embedded
from uelm.uncertainty.measures import NAMES

_MOST_ROWS, _CLOSE_UP = 1500, 150  # in the whole series' panel, and in the last rows'
_PAUSE = 10  # times the usual step between labels, past which the lines break


class Backtest(NamedTuple):
    picture: str
    series: str  # empty if the log has only one


class _Series(NamedTuple):
    seconds: Floats
    actual: Floats
    predicted: Floats
    lower: Floats
    upper: Floats
    hole_shares: Floats


def backtest(comparison: Comparison, bounds: Floats | None, target: int) -> Backtest:
    """The series with the most tested rows. Of classes, the last one's probability is shown."""
    study, rows = comparison.study, comparison.study.rows[comparison.tested]
    model = cast(FittedPreset, comparison.outcomes[comparison.methods[0].name].predictors[0]).model
    clock, stamps = model.require_memory().dynamics.clock, model.stamps(rows.X)
    own = np.flatnonzero(stamps.series == (longest := np.bincount(stamps.series).argmax()))
    own, classes = (
        own[np.argsort(stamps.instants[own], kind="stable")],
        labels(study.target.classes),
    )
    shown = -1 if classes else target
    lower, upper = np.full((2, len(own)), np.nan) if bounds is None else bounds[own, :, target].T
    series = _Series(
        clock.seconds(model.schema.read(rows.X[own])),
        study.target.truth(rows.y)[own, shown],
        comparison.answers[own, shown],
        lower,
        upper,
        study.holes[comparison.tested[own]].mean(axis=1),
    )
    name = f"probability of {classes[-1]}" if classes else study.target_names[target]
    time = model.schema.columns[clock.time]
    figure = _plot(series, shortened(name), shortened(time.name), time.kind == "date")
    return Backtest(embedded(figure), stamps.names[longest])


def _plot(series: _Series, name: str, time: str, is_dated: bool) -> Figure:
    every = np.arange(len(series.seconds))
    views = [spread_out(every, _MOST_ROWS)] + [every[-_CLOSE_UP:]] * (len(every) > 2 * _CLOSE_UP)
    figure = Figure((WIDTH, 2.9 * len(views)))
    panels = figure.subplots(2 * len(views), height_ratios=[6, 1] * len(views)).reshape(-1, 2)
    for rows, (axes, strip) in zip(views, panels, strict=True):
        strip.sharex(axes)
        _panel(axes, strip, _Series(*(own[rows] for own in series)), is_dated)
        axes.set_ylabel(name)
    panels[-1, 1].set_xlabel(f"{time}: the last {_CLOSE_UP} rows, close up" if views[1:] else time)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _panel(axes: Axes, strip: Axes, series: _Series, is_dated: bool) -> None:
    steps = np.diff(series.seconds)
    breaks = np.flatnonzero(steps > _PAUSE * np.median(steps if len(steps) else 0)) + 1
    seconds = np.insert(series.seconds, breaks, series.seconds[breaks])
    actual, predicted, lower, upper, shares = (np.insert(own, breaks, np.nan) for own in series[1:])
    times = (1e6 * seconds).astype("datetime64[us]") if is_dated else seconds
    if not np.isnan(lower).all():
        axes.fill_between(times, lower, upper, color=BLUE, alpha=0.2, lw=0, label="interval")
    axes.plot(times, predicted, color=BLUE, lw=0.9, label="predicted")
    axes.plot(times, actual, ".", color=INK, ms=2.5, label="actual", rasterized=True)
    axes.tick_params(axis="x", bottom=False, labelbottom=False)
    axes.margins(x=0.005)
    strip.fill_between(times, shares, color=ORANGE, lw=0, step="mid")
    strip.set(yticks=[], ylim=(0, None), ylabel="holes")
    if is_dated:
        strip.xaxis.set_major_formatter(ConciseDateFormatter(strip.xaxis.get_major_locator()))


def render_report(
    comparison: Comparison,
    source: str,
    n_rows: int,
    progress: Callable[[str], None] = lambda step: None,
) -> str:
    """``source`` names the table, and ``n_rows`` counts its rows before any were left out."""
    study = comparison.study
    with styled():
        targets = _targets(comparison, progress)
        hole_map = study.holes.any() and sections.embedded(
            plots.hole_map(study.holes, sections.column_names(study))
        )
    return (
        templates()
        .get_template("report.html")
        .render(
            source=source,
            n_rows=n_rows,
            study=study,
            comparison=comparison,
            unused=[column.name for column in study.schema.columns if not column.is_used],
            hole_map=hole_map,
            targets=targets,
        )
    )


def _targets(comparison: Comparison, progress: Callable[[str], None]) -> list[dict[str, Any]]:
    study, scores = comparison.study, score(comparison)
    progress("Explaining predictions")
    importance = insight.importance(comparison)
    progress("Valuing the holes")
    costs, effects = insight.cost_of_holes(comparison), insight.effect_of_holes(comparison)
    progress("Drawing")
    bounds = None if study.target.task == "classification" else insight.intervals(comparison)
    return [
        {
            "name": name,
            "scores": sections.main_scores(scores, name),
            "overall": overall_table(scores, name),
            "further": further_table(scores, name),
            "by_holes": holes_table(scores, name),
            "predictions": sections.confusion(comparison)
            if study.target.task == "classification"
            else sections.fit(comparison, bounds, t),
            "curves": study.target.task == "classification" and sections.curves(comparison),
            "backtest": study.options.is_log and backtest(comparison, bounds, t),
            "importance": sections.importance_bars(study, importance, t),
            "n_explained": importance.n_rows,
            "tells": sections.tell_bars(study, effects, importance, t),
            "costs": sections.cost_bars(comparison, costs, t),
            "n_valued": costs.n_rows,
        }
        for t, name in enumerate(study.target_names)
    ]


def templates() -> Environment:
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
        "shortened": plots.shortened,
    }
    environment.globals |= {
        "version": __version__,
        "metrics": NAMES,
        "coverage": insight.COVERAGE,
        "with_error": with_error,
    }
    return environment


def _percent(share: float) -> str:
    """
    >>> [_percent(share) for share in (0, 0.0002, 0.034, 0.9, 0.998, 1)]
    ['0%', '<0.1%', '3.4%', '90%', '99.8%', '100%']
    """
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"
