"""The report's picture of a survival model: its curves by risk group, and its calibration."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from uelm._typing import Floats, Ints
from uelm.report.plots import BLUE, GREEN, INK, ORANGE, PURPLE, WIDTH, shortened
from uelm.targets.lifetimes import Lifetimes, kaplan_meier
from uelm.uncertainty.measures import as_counts

_COLORS = (GREEN, BLUE, PURPLE, ORANGE)  # of the groups, by rising risk


def survival_figure(
    rows: Lifetimes,
    weights: Floats,
    *,
    times: Floats,
    curves: Floats,
    horizon: float,
    risks: Floats,
    name: str,
) -> Figure:
    """Plot unseen rows' predicted ``curves``, as (rows, times), and ``risks`` by the horizon.

    ``name`` is that of the column of times.
    """
    figure = Figure((WIDTH, 3.9))
    by_group, calibration = figure.subplots(1, 2, width_ratios=[4, 3])
    groups = _groups(risks, weights, len(_COLORS))
    for k, (members, color) in enumerate(zip(groups, _COLORS, strict=False)):
        observed, _ = kaplan_meier(rows.where(members), weights[members])
        followed = times[times <= rows.times[members].max()]
        label = {0: "lowest risk", len(groups) - 1: "highest risk"}.get(k, f"group {k + 1}")
        label = label if len(groups) > 1 else "all rows"
        by_group.step(
            followed, observed.at(followed), where="post", color=color, lw=1.4, label=label
        )
        predicted = np.average(curves[members], axis=0, weights=weights[members])
        by_group.plot(times, predicted, "--", color=color, lw=1)
    by_group.axvline(horizon, color=INK, lw=0.8, ls=":")
    by_group.set(xlabel=shortened(name), ylabel="Without the event", xlim=(0, None))
    by_group.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper left", ncols=len(groups))
    _calibration(calibration, rows, weights, risks, horizon)
    return figure


def _calibration(
    axes: Axes, rows: Lifetimes, weights: Floats, risks: Floats, horizon: float
) -> None:
    """Plot each bin's Kaplan-Meier risk by the horizon against its mean predicted one.

    A bar is the standard error if the prediction p is right, √(p (1 - p) / n). The n counts the
    rows whose outcome by the horizon is known.
    """
    points = []
    for members in _groups(risks, weights, int(np.clip(np.sqrt(len(risks)) / 4, 3, 10))):
        part = rows.where(members)
        observed, _ = kaplan_meier(part, weights[members])
        given = np.average(risks[members], weights=weights[members])
        n_known = max(
            float(as_counts(weights[members]) @ (part.events | (part.times > horizon))), 1
        )
        error = np.sqrt(given * (1 - given) / n_known)
        points.append((given, 1 - observed.at(np.array(horizon)), error))
    given, shares, errors = np.array(points).T
    axes.axline((0, 0), slope=1, color=INK, lw=0.8)
    axes.vlines(given, shares - errors, shares + errors, color=BLUE, lw=0.8)
    axes.plot(given, shares, "o-", color=BLUE, ms=4, lw=1.1)
    top = min(1.1 * max(given.max(), (shares + errors).max()), 1.02)
    axes.set(xlim=(0, top), ylim=(0, top))
    axes.set(xlabel=f"Risk given, by {horizon:g}", ylabel="Share that had the event")
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _groups(risks: Floats, weights: Floats, most: int) -> list[Ints]:
    """Part the rows into groups of like weight, by rising risk. Equal risks stay together."""
    cuts = np.quantile(risks, np.arange(1, most) / most, weights=weights, method="inverted_cdf")
    codes = np.searchsorted(cuts, risks)
    return [np.flatnonzero(codes == code) for code in np.unique(codes)]
