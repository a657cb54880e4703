"""The report's plots, and the look that every plot of the package shares.

Each plot takes plain arrays and returns a figure, to be drawn and rendered within `styled`. Figures
are made without pyplot, so they leave no state behind. Tables and bars are left to the page, where
long names can wrap.
"""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.columns.kinds import Kind
from uelm.columns.table import times
from uelm.engine.threads import row_slices
from uelm.messages import terminal_safe
from uelm.model.effects import Effect
from uelm.uncertainty.measures import Ranking

INK = "#1d2733"
MUTED = "#66717f"
FAINT = "#e6eaef"
BLUE = "#1f66b3"
ORANGE = "#dd6b1d"
GREEN = "#1c9470"
PURPLE = "#8e5bb5"
GREY = "#98a2af"
_CLASS_COLORS = (BLUE, ORANGE, GREEN, PURPLE, GREY)

WIDTH = 9.6  # inches, of a figure that spans the page
_MOST_STRIPES = 600  # along the rows, in the map of holes
_MOST_NAMES = 80  # of columns, in the map of holes
_MOST_POINTS = 2000  # in a scatter plot or on a curve
_MOST_INTERVALS = 70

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
    """Set the package's look, and the user's own matplotlib settings aside, for a block."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does")
        yield


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()


def as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(buffer, format="svg", dpi=160, metadata=no_metadata)
    return buffer.getvalue()


def hole_map(holes: Mask, names: Sequence[str]) -> Figure:
    """Plot the holes, of shape (rows, columns), with a line for each column.

    Where rows outnumber the stripes, a stripe shows the share of holes among its rows.
    """
    n_rows, n_columns = holes.shape
    stripes = row_slices(n_rows, (n_rows - 1) // _MOST_STRIPES + 1)
    shares = np.column_stack([holes[stripe].mean(axis=0) for stripe in stripes])
    height = np.interp(n_columns, [1, 15, _MOST_NAMES], [0.8, 3.6, 11.5])
    figure = Figure((WIDTH, height))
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


def predictions(
    actual: Floats, predicted: Floats, bounds: Floats | None, has_holes: Mask
) -> Figure:
    """Plot predicted against actual values and, given bounds of shape (rows, 2), some intervals."""
    figure = Figure((WIDTH, 3.7))
    panels = figure.subplots(1, 1 if bounds is None else 2, squeeze=False)[0]
    _scatter(panels[0], actual, predicted, has_holes)
    if bounds is not None:
        some = spread_out(np.argsort(predicted), _MOST_INTERVALS)
        _intervals(panels[1], actual[some], predicted[some], bounds[some])
    return figure


def _scatter(axes: Axes, actual: Floats, predicted: Floats, has_holes: Mask) -> None:
    shown = spread_out(np.arange(len(actual)), _MOST_POINTS)
    groups = ("incomplete rows", ORANGE, has_holes), ("complete rows", BLUE, ~has_holes)
    for label, color, is_member in groups:
        rows = shown[is_member[shown]]
        if len(rows):
            style: dict[str, Any] = {"color": color, "alpha": 0.45, "lw": 0, "rasterized": True}
            axes.scatter(actual[rows], predicted[rows], 11, label=label, **style)
    middle = float(np.median(actual))
    axes.axline((middle, middle), slope=1, color=INK, lw=0.8)
    axes.set(xlabel="Actual", ylabel="Predicted")
    axes.legend(loc="upper left", markerscale=1.8, handletextpad=0)


def _intervals(axes: Axes, actual: Floats, predicted: Floats, bounds: Floats) -> None:
    places = np.arange(len(actual))
    lower, upper = bounds.T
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
    """Plot a reliability diagram: how often a class came true, against its given probability.

    ``probabilities`` has the shape (rows, classes), and ``codes`` are the true classes. Of two
    classes the ``positive`` one is shown, and of more the commonest few.
    """
    figure = Figure((4.6, 3.9))
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color=INK, lw=0.8)
    commonest = np.argsort(-np.bincount(codes), kind="stable")[: len(_CLASS_COLORS)]
    classes = commonest.tolist() if positive is None else [positive]  # the other mirrors it
    lines = []
    for code, color in zip(classes, _CLASS_COLORS, strict=False):
        given, shares, errors = reliability(probabilities[:, code], codes == code, weights)
        axes.vlines(given, shares - errors, shares + errors, color=color, lw=0.8)
        lines += axes.plot(given, shares, "o-", color=color, ms=4, lw=1.1)
    # Given like this, a label that starts with an underscore is not taken for a hidden one.
    shown = [shortened(names[code], 24) for code in classes]
    figure.legend(lines, shown, loc="outside upper center", ncols=2)
    axes.set(xlabel="Probability given", ylabel="Share that came true")
    _as_shares(axes)
    return figure


def curves(rankings: Mapping[str, Ranking]) -> Figure:
    """Plot the ROC and precision-recall curves of the first few classes, each against the rest."""
    figure = Figure((WIDTH, 3.9))
    roc_axes, precision_axes = figure.subplots(1, 2)
    roc_axes.axline((0, 0), slope=1, color=GREY, lw=0.8, ls=":")
    lines = []
    captions = []
    for (name, ranking), color in zip(rankings.items(), _CLASS_COLORS, strict=False):
        shown = spread_out(np.arange(len(ranking.recall)), _MOST_POINTS)
        # Each curve starts where no row is flagged, and takes its first precision there.
        recall = np.r_[0, ranking.recall[shown]]
        false_positive_rate = np.r_[0, ranking.false_positive_rate[shown]]
        precision = ranking.precision[np.r_[0, shown]]
        lines += roc_axes.plot(false_positive_rate, recall, color=color, lw=1.3)
        precision_axes.step(recall, precision, color=color, lw=1.3)
        precision_axes.axhline(precision[-1], color=color, lw=0.8, ls=":")
        captions.append(
            f"{shortened(name, 24)}: AUC {ranking.auc.value:.3f}, "
            f"average precision {ranking.average_precision.value:.3f}"
        )
    figure.legend(lines, captions, loc="outside upper center", ncols=2)
    roc_axes.set(xlabel="Other rows flagged (false positive rate)", ylabel="Rows found (recall)")
    precision_axes.set(xlabel="Rows found (recall)", ylabel="Flags that are right (precision)")
    _as_shares(roc_axes)
    _as_shares(precision_axes)
    return figure


def effect(
    curves: Effect, kind: Kind, answer: str, span: tuple[float, float], is_share: bool
) -> Figure:
    """Plot one answer's mean and spread over the grid of a column of this kind.

    The answer's axis covers the ``span``, so that several plots can be compared.
    """
    figure = Figure((3.2, 2.5))
    axes = figure.subplots()
    grid, mean, lower, upper = curves
    if kind in ("category", "boolean"):
        places: NDArray[Any] = np.arange(len(grid))
        names = [shortened(str(value), 14) for value in grid]
        axes.vlines(places, lower, upper, color=BLUE, alpha=0.2, lw=9)
        axes.plot(places, mean, "o", color=BLUE, ms=4.5)
        is_crowded = len(names) * max(map(len, names)) > 30  # characters that fit side by side
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(places, names, **(slant if is_crowded else {}))
        axes.set_xlim(-0.6, len(grid) - 0.4)
    else:
        places = times(grid) / 3600 if kind == "time" else grid
        axes.fill_between(places, lower, upper, color=BLUE, alpha=0.2, lw=0)
        axes.plot(places, mean, ".-", color=BLUE, lw=1.3, ms=4)
        if kind == "date":
            locator = AutoDateLocator(minticks=2, maxticks=5)
            axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        else:
            is_whole = bool((places % 1 == 0).all())
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=is_whole, steps=[1, 2, 5, 10]))
            axes.set_xlabel("hour of the day" if kind == "time" else "")
    axes.update_datalim([(0, height) for height in span], updatex=False)
    axes.autoscale_view(scalex=False)
    axes.set_ylabel(shortened(answer, 28))
    axes.grid(axis="y")
    if is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _as_shares(axes: Axes) -> None:
    """Let both axes run from 0% to 100%."""
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))


def reliability(given: Floats, came_true: Mask, weights: Floats) -> Floats:
    """Bin the rows by the probability that an event was given, and see how often it came true.

    Returns the shape (3, bins with rows): the mean probability p, the share that came true, and
    that share's standard error if p is right, √(p (1 - p) / n). The n is Kish's effective sample
    size, (Σ w)² / Σ w².
    """
    n_bins = int(np.clip(np.sqrt(len(given)) / 4, 3, 10))
    bins = np.minimum(given * n_bins // 1, n_bins - 1)
    codes = np.unique(bins, return_inverse=True)[1]  # numbers only the bins that have rows
    totals = np.bincount(codes, weights)
    means = np.bincount(codes, weights * given) / totals
    shares = np.bincount(codes, weights * came_true) / totals
    effective_sizes = totals**2 / np.bincount(codes, weights**2)
    return np.array([means, shares, np.sqrt(means * (1 - means) / effective_sizes)])


def spread_out(rows: Ints, most: int) -> Ints:
    """Take up to ``most`` of the rows, evenly spaced from the first to the last."""
    return rows.take(np.linspace(0, len(rows) - 1, min(len(rows), most), dtype=np.intp))


def shortened(name: str, most: int = 32) -> str:
    """Cut the middle out of a long name, since such names often differ only at their end."""
    name = terminal_safe(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"
