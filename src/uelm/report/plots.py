"""The report's plots. Tables and bars are left to the page, where long names can wrap.

The look of every plot. Figures are made without pyplot, so they leave no state behind.
"""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from uelm._typing import Floats, Ints, Mask
from uelm.engine.threads import row_slices
from uelm.messages import terminal_safe
from uelm.uncertainty.measures import Ranking

INK, MUTED, FAINT = "#1d2733", "#66717f", "#e6eaef"
BLUE, ORANGE, GREEN, PURPLE, GREY = "#1f66b3", "#dd6b1d", "#1c9470", "#8e5bb5", "#98a2af"

_SETTINGS = {
    "text.parse_math": False,  # a column may be called $x$
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "svg.fonttype": "none",  # the browser has fonts for every script; matplotlib has not
    "svg.hashsalt": "uelm",  # the same data gives the same file
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and render within this block; it sets the user's own matplotlib settings aside."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does")
        yield


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()


def as_svg(figure: Figure) -> bytes:
    buffer, unstamped = io.BytesIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", dpi=160, metadata=unstamped)
    return buffer.getvalue()


WIDTH = 9.6
_MOST_STRIPES, _MOST_NAMES = 600, 80
_MOST_POINTS, _MOST_INTERVALS = 2000, 70
_CLASS_COLORS = (BLUE, ORANGE, GREEN, PURPLE, GREY)


def hole_map(holes: Mask, names: Sequence[str]) -> Figure:
    """A line for each column. Where rows outnumber the stripes, a stripe shows their share."""
    n_rows, n_columns = holes.shape
    stripes = row_slices(n_rows, (n_rows - 1) // _MOST_STRIPES + 1)
    shares = np.column_stack([holes[stripe].mean(axis=0) for stripe in stripes])
    figure = Figure((WIDTH, np.interp(n_columns, [1, 15, _MOST_NAMES], [0.8, 3.6, 11.5])))
    axes = figure.subplots()
    colors = LinearSegmentedColormap.from_list("holes", [FAINT, ORANGE])
    extent = (0, n_rows, n_columns - 0.5, -0.5)
    axes.imshow(
        shares, colors, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest"
    )
    named = range(0, n_columns, (n_columns - 1) // _MOST_NAMES + 1)
    axes.set_yticks(named, [shortened(names[j]) for j in named], color=INK, size=8.5)
    if n_columns <= _MOST_NAMES:
        axes.hlines(np.arange(n_columns - 1) + 0.5, 0, n_rows, color="white", lw=1.5)
    axes.set_xlabel("Rows, in the table's order")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(False)
    return figure


def predictions(actual: Floats, predicted: Floats, bounds: Floats | None, holed: Mask) -> Figure:
    """Predicted against actual and, beside it, the intervals of some rows."""
    figure = Figure((WIDTH, 3.7))
    panels = figure.subplots(1, 1 if bounds is None else 2, squeeze=False)[0]
    shown = spread_out(np.arange(len(actual)), _MOST_POINTS)
    for label, color, rows in ("rows with holes", ORANGE, holed), ("complete rows", BLUE, ~holed):
        if len(own := shown[rows[shown]]):
            style = {"color": color, "alpha": 0.45, "lw": 0, "rasterized": True}
            panels[0].scatter(actual[own], predicted[own], 11, label=label, **style)
    middle = float(np.median(actual))
    panels[0].axline((middle, middle), slope=1, color=INK, lw=0.8)
    panels[0].set(xlabel="Actual", ylabel="Predicted")
    panels[0].legend(loc="upper left", markerscale=1.8, handletextpad=0)
    if bounds is not None:
        some = spread_out(np.argsort(predicted), _MOST_INTERVALS)
        _intervals(panels[1], actual[some], predicted[some], bounds[some])
    return figure


def _intervals(axes: Axes, actual: Floats, predicted: Floats, bounds: Floats) -> None:
    places, (lower, upper) = np.arange(len(actual)), bounds.T
    inside = (lower <= actual) & (actual <= upper)
    axes.vlines(places, lower, upper, color=BLUE, alpha=0.25, lw=3, label="interval")
    axes.plot(places, predicted, color=BLUE, lw=1, label="predicted")
    axes.plot(places[inside], actual[inside], ".", color=INK, ms=4, label="actual, inside")
    axes.plot(places[~inside], actual[~inside], "x", color=INK, ms=5, label="actual, outside")
    axes.set(xticks=[], xlabel=f"{len(actual)} rows, by rising prediction")
    axes.legend(loc="upper left", ncols=2, columnspacing=1, handlelength=1.2)
    axes.margins(x=0.02, y=0.14)


def calibration(
    probabilities: Floats, codes: Ints, weights: Floats, names: Sequence[str], positive: int | None
) -> Figure:
    """How often a class came true, against the probability that it was given."""
    figure = Figure((4.6, 3.9))
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color=INK, lw=0.8)
    commonest = np.argsort(-np.bincount(codes), kind="stable")[: len(_CLASS_COLORS)]
    classes = commonest.tolist() if positive is None else [positive]  # the other mirrors it
    lines = []
    for code, color in zip(classes, _CLASS_COLORS, strict=False):
        given, true, errors = reliability(probabilities[:, code], codes == code, weights)
        axes.vlines(given, true - errors, true + errors, color=color, lw=0.8)
        lines += axes.plot(given, true, "o-", color=color, ms=4, lw=1.1)
    # Given like this, a label that starts with an underscore is not taken for a hidden one.
    shown = [shortened(names[code], 24) for code in classes]
    figure.legend(lines, shown, loc="outside upper center", ncols=2)
    axes.set(xlabel="Probability given", ylabel="Share that came true")
    _as_shares(axes)
    return figure


def curves(rankings: Mapping[str, Ranking]) -> Figure:
    """ROC, and precision against recall, of the first few classes against the rest."""
    figure, lines, names = Figure((WIDTH, 3.9)), [], []
    roc, precise = figure.subplots(1, 2)
    roc.axline((0, 0), slope=1, color=GREY, lw=0.8, ls=":")
    for (name, own), color in zip(rankings.items(), _CLASS_COLORS, strict=False):
        shown = spread_out(np.arange(len(own.recall)), _MOST_POINTS)
        recall, precision = np.r_[0, own.recall[shown]], own.precision[np.r_[0, shown]]
        lines += roc.plot(np.r_[0, own.false_positive_rate[shown]], recall, color=color, lw=1.3)
        precise.step(recall, precision, color=color, lw=1.3)
        precise.axhline(precision[-1], color=color, lw=0.8, ls=":")
        figures = f"AUC {own.auc.value:.3f}, average precision {own.average_precision.value:.3f}"
        names.append(f"{shortened(name, 24)}: {figures}")
    figure.legend(lines, names, loc="outside upper center", ncols=2)
    roc.set(xlabel="Other rows flagged (false positive rate)", ylabel="Rows found (recall)")
    precise.set(xlabel="Rows found (recall)", ylabel="Flags that are right (precision)")
    _as_shares(roc)
    _as_shares(precise)
    return figure


def _as_shares(axes: Axes) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))


def reliability(given: Floats, came_true: Mask, weights: Floats) -> Floats:
    """In bins of probability: the mean one given, the share that came true, its standard error."""
    n_bins = int(np.clip(np.sqrt(len(given)) / 4, 3, 10))
    bins = np.unique(np.minimum(given * n_bins // 1, n_bins - 1), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    means, shares = (np.bincount(bins, weights * values) / totals for values in (given, came_true))
    sizes = totals**2 / np.bincount(bins, weights**2)
    return np.array([means, shares, np.sqrt(means * (1 - means) / sizes)])


def spread_out(rows: Ints, most: int) -> Ints:
    return rows.take(np.linspace(0, len(rows) - 1, min(len(rows), most), dtype=np.intp))


def shortened(name: str, most: int = 32) -> str:
    """Long names often differ only at their end, so the middle goes."""
    name = terminal_safe(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
