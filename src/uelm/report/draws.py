"""The page of ``uelm impute --report``: drawn values beside observed ones, and their coverage.

`render_draws` makes a small plot for each column of a `DrawCheck`, and fills ``draws.html``.
"""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from uelm._typing import Floats, Mask
from uelm.columns.zones import DAY
from uelm.evaluation.draws import (
    ALARM_LEVEL,
    COVERAGE,
    HIDDEN_SHARE,
    N_DRAWS,
    ColumnDraws,
    DrawCheck,
)
from uelm.report.page import templates
from uelm.report.plots import BLUE, GREEN, ORANGE, shortened, styled
from uelm.report.sections import embedded

_MOST_LABELS = 8
_BINS = 30
_SHOWN_QUANTILES = 0.005, 0.995  # values beyond count in the end bins
_LOG_SPAN = 50  # times the least value shown, from which the axis is logarithmic
_SECONDS_PER_UNIT = {"date": DAY, "time": 3600}  # dates are plotted in days, and times in hours

# The colours, which match the page's key, also name the groups of values in a plot.
_OBSERVED = BLUE
_DRAWN = ORANGE
_CENSORED = GREEN


class Panel(NamedTuple):
    """One column's part of the page."""

    draws: ColumnDraws
    picture: str
    is_too_narrow: bool  # whether the draws cover clearly too few of the hidden cells


def render_draws(check: DrawCheck, source: str, seed: int) -> str:
    """Return the page as HTML. ``source`` names the table."""
    with styled():
        panels = [
            Panel(draws, embedded(_figure(draws)), _is_too_narrow(draws.covered))
            for draws in check.columns
        ]
    covered = np.concatenate([np.empty(0, bool), *(draws.covered for draws in check.columns)])
    template = templates().get_template("draws.html")
    return template.render(
        source=source,
        seed=seed,
        check=check,
        panels=panels,
        covered=covered,
        level=COVERAGE,
        hidden_share=HIDDEN_SHARE,
        n_draws=N_DRAWS,
    )


def _is_too_narrow(covered: Mask) -> bool:
    """Say whether far fewer cells are covered than a binomial count at the promised rate allows."""
    expected = COVERAGE * len(covered)
    standard_error = np.sqrt(expected * (1 - COVERAGE))
    return bool(covered.sum() < expected - ALARM_LEVEL * standard_error)


def _figure(draws: ColumnDraws) -> Figure:
    """Plot a column's observed and drawn values: bars for labels, and otherwise histograms."""
    figure = Figure((3.2, 1.9))
    all_groups = {_OBSERVED: draws.observed, _DRAWN: draws.drawn, _CENSORED: draws.beyond}
    groups = {
        color: values[~np.isnan(values)]
        for color, values in all_groups.items()
        if np.isfinite(values).any()
    }
    labels = ("false", "true") if draws.column.kind == "boolean" else draws.column.levels
    if labels:
        _label_shares(figure.subplots(), groups, labels)
    elif groups:
        censored_ratio = draws.n_censored / max(len(draws.observed), 1)
        _histograms(figure.subplots(), groups, draws.column.kind, censored_ratio)
    return figure


def _label_shares(axes: Axes, groups: dict[str, Floats], labels: tuple[str, ...]) -> None:
    """Draw each label's share of each group as a bar. Of many labels, the last are pooled."""
    n_named = len(labels) if len(labels) <= _MOST_LABELS else _MOST_LABELS - 1
    names = [shortened(label, 18) for label in labels[:n_named]]
    if n_named < len(labels):
        names.append(f"{len(labels) - n_named:,} others")
    places = np.arange(len(names))
    height = 0.8 / max(len(groups), 1)
    for k, (color, codes) in enumerate(groups.items()):
        counts = np.bincount(codes.astype(np.intp).clip(max=places[-1]), minlength=len(names))
        axes.barh(places - 0.4 + k * height, counts / len(codes), height, align="edge", color=color)
    axes.set_yticks(places, names, size=8)
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _histograms(axes: Axes, groups: dict[str, Floats], kind: str, censored_ratio: float) -> None:
    """Draw each group's histogram over the same bins, as shares of the group.

    The censored cells' is scaled by ``censored_ratio``, their number for each observed cell, so
    that it continues the observed histogram past the limit.
    """
    unit = _SECONDS_PER_UNIT.get(kind, 1)
    groups = {color: values / unit for color, values in groups.items()}
    edges = _prepare_bins(axes, list(groups.values()), kind)
    for color, values in groups.items():
        counts, _ = np.histogram(values.clip(edges[0], edges[-1]), edges)
        shares = counts / len(values)
        if color == _OBSERVED:
            axes.stairs(shares, edges, color=color, fill=True, alpha=0.35)
        else:
            scale = censored_ratio if color == _CENSORED else 1
            axes.stairs(shares * scale, edges, color=color, lw=1.4)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _prepare_bins(axes: Axes, groups: list[Floats], kind: str) -> Floats:
    """Return the edges of bins that suit all the groups, and give the x axis ticks to match."""
    ends = np.array([np.quantile(values, _SHOWN_QUANTILES, method="nearest") for values in groups])
    low = ends.min()
    high = ends.max()
    are_integers = not any((values % 1).any() for values in groups)
    if kind == "number" and low > 0 and high > _LOG_SPAN * low and not are_integers:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        return np.geomspace(low, high, _BINS + 1)

    if kind == "date":
        locator = AutoDateLocator(minticks=2, maxticks=5)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=are_integers))
    if are_integers:
        # The width is an integer too, or bins would hold unequal numbers of values.
        width = np.ceil((high - low + 1) / _BINS)
        return np.asarray(np.arange(low, high + width + 1, width) - 0.5)
    if high <= low:
        high = low + max(abs(low), 1)
    return np.asarray(np.linspace(low, high, _BINS + 1))
