"""The page of `uelm impute`: drawn values beside observed ones, and their coverage."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from uelm._typing import Floats, Mask
from uelm.columns.zones import DAY
from uelm.evaluation.draws import COVERAGE, HIDDEN_SHARE, N_DRAWS, ColumnDraws, DrawCheck
from uelm.report.page import templates
from uelm.report.plots import BLUE, GREEN, ORANGE, shortened, styled
from uelm.report.sections import embedded

_MOST_LABELS, _BINS = 8, 30
_SHOWN = 0.005, 0.995  # quantiles; values beyond count in the end bins
_LOG_SPAN = 50  # times the least value shown, from which the axis is logarithmic
_DOUBT = 3  # standard errors below the promised coverage


class Panel(NamedTuple):
    draws: ColumnDraws
    picture: str
    is_doubtful: bool


def render_draws(check: DrawCheck, source: str, seed: int) -> str:
    with styled():
        panels = [
            Panel(own, embedded(_figure(own)), _is_doubtful(own.covered)) for own in check.columns
        ]
    covered = np.concatenate([np.empty(0, bool), *(own.covered for own in check.columns)])
    facts = {"level": COVERAGE, "hidden_share": HIDDEN_SHARE, "n_draws": N_DRAWS}
    page = templates().get_template("draws.html")
    return page.render(
        source=source, seed=seed, check=check, panels=panels, covered=covered, **facts
    )


def _is_doubtful(covered: Mask) -> bool:
    expected = COVERAGE * len(covered)
    return bool(covered.sum() < expected - _DOUBT * np.sqrt(expected * (1 - COVERAGE)))


def _figure(draws: ColumnDraws) -> Figure:
    figure = Figure((3.2, 1.9))
    groups = {BLUE: draws.observed, ORANGE: draws.drawn, GREEN: draws.beyond}
    groups = {color: own[~np.isnan(own)] for color, own in groups.items() if np.isfinite(own).any()}
    labels = ("false", "true") if draws.column.kind == "boolean" else draws.column.levels
    if labels:
        _shares(figure.subplots(), groups, labels)
    elif groups:
        _histograms(
            figure.subplots(),
            groups,
            draws.column.kind,
            draws.n_censored / max(len(draws.observed), 1),
        )
    return figure


def _shares(axes: Axes, groups: dict[str, Floats], labels: tuple[str, ...]) -> None:
    n_named = len(labels) if len(labels) <= _MOST_LABELS else _MOST_LABELS - 1
    names = [shortened(own, 18) for own in labels[:n_named]]
    names += [f"{len(labels) - n_named:,} others"] * (n_named < len(labels))
    places, height = np.arange(len(names)), 0.8 / max(len(groups), 1)
    for k, (color, codes) in enumerate(groups.items()):
        counts = np.bincount(codes.astype(np.intp).clip(max=places[-1]), minlength=len(names))
        axes.barh(places - 0.4 + k * height, counts / len(codes), height, align="edge", color=color)
    axes.set_yticks(places, names, size=8)
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _histograms(axes: Axes, groups: dict[str, Floats], kind: str, beyond: float) -> None:
    """``beyond`` is the number of censored cells for each observed one."""
    unit = {"date": DAY, "time": 3600}.get(kind, 1)
    groups = {color: own / unit for color, own in groups.items()}
    ends = np.array([np.quantile(own, _SHOWN, method="nearest") for own in groups.values()])
    low, high = ends.min(), ends.max()
    is_whole = not any((own % 1).any() for own in groups.values())
    edges = np.linspace(low, high if high > low else low + max(abs(low), 1), _BINS + 1)
    if is_whole:  # or bins would hold unequal numbers of values
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(low, high + step + 1, step) - 0.5
    if kind == "number" and low > 0 and high > _LOG_SPAN * low and not is_whole:
        edges = np.geomspace(low, high, _BINS + 1)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    elif kind == "date":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=is_whole))
    for color, values in groups.items():
        shares = np.histogram(values.clip(edges[0], edges[-1]), edges)[0] / len(values)
        if color == BLUE:
            axes.stairs(shares, edges, color=color, fill=True, alpha=0.35)
        else:
            axes.stairs(shares * (beyond if color == GREEN else 1), edges, color=color, lw=1.4)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
