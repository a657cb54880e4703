"""The look of every plot. Figures are made without pyplot, so they leave no state behind."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.figure import Figure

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
