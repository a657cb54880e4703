"""The report: one page that needs no other file and no network."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from uelm._version import __version__
from uelm.evaluation import insight
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.scores import further_table, holes_table, overall_table, score, with_error
from uelm.messages import terminal_safe
from uelm.report import plots, sections
from uelm.report.backtest import backtest
from uelm.report.style import styled
from uelm.uncertainty.measures import NAMES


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
