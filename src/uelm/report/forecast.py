"""The plot of a forecast: the end of each series with its gaps, then the forecast and its band."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import NDArray

from uelm._output import atomic_path
from uelm._typing import Floats
from uelm.forecasting.log import LogReader, Rows
from uelm.forecasting.model import Forecast
from uelm.report.plots import BLUE, FAINT, INK, WIDTH, shortened, styled

_MOST_SERIES = 6
_HORIZONS_SHOWN = 8  # of history


def write_plot(reader: LogReader, forecast: Forecast, coverage: float, path: str) -> None:
    """Draw the first few series, in the format that the file's name ends in."""
    rows = forecast.history
    values = forecast.values.T.reshape(len(rows.names), reader.horizon, 3)
    names = rows.names[:_MOST_SERIES]
    with styled():
        figure = Figure((WIDTH, 1.4 + 1.8 * len(names)))
        panels = figure.subplots(len(names), squeeze=False)[:, 0]
        for series, (axes, name) in enumerate(zip(panels, names, strict=True)):
            _draw_series(axes, reader, rows, series, values[series])
            axes.set_title(shortened(name), loc="left")
            axes.set_ylabel(shortened(reader.schema.columns[reader.target].name))
        handles, _ = panels[0].get_legend_handles_labels()
        labels = ["no reading", "readings", f"{coverage * 100:g}% interval", "forecast"]
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))
        if len(names) < len(rows.names):
            figure.suptitle(f"The first {len(names)} of {len(rows.names):,} series")
        with atomic_path(path) as temporary:
            figure.savefig(temporary, format=Path(path).suffix[1:].lower(), dpi=110)


def _draw_series(axes: Axes, reader: LogReader, rows: Rows, series: int, values: Floats) -> None:
    """Draw one series. ``values`` has the prediction and its bounds, for each step ahead."""
    last = rows.lasts[series]
    n_shown = min(max(_HORIZONS_SHOWN * reader.horizon, 50), rows.steps[last] + 1)
    places = rows.steps - rows.steps[last] + n_shown - 1
    shown = (rows.series == series) & (places >= 0)
    history = np.full(n_shown, np.nan)
    history[places[shown]] = rows.cells[shown, reader.target]

    steps = np.arange(1 - n_shown, reader.horizon + 1)
    times: NDArray[np.generic] = reader.step.local(reader.step.after(rows.instants[[last]], steps))
    if reader.schema.columns[reader.clock.time].kind != "number":
        times = (times.astype(float) * 1e6).astype("M8[us]")
    past = times[:n_shown]
    ahead = times[n_shown:]
    # A gap is shaded from the reading before it to the one after.
    in_gap = np.convolve(np.isnan(history), np.ones(3))[1:-1] > 0
    whole_height = axes.get_xaxis_transform()
    axes.fill_between(
        past, 0, 1, where=in_gap, transform=whole_height, color=FAINT, lw=0, label=" "
    )
    axes.plot(past, history, ".-", color=INK, lw=1, ms=2.5, label=" ")
    prediction, lower, upper = values.T
    width = 6 if reader.horizon == 1 else 0  # or a band of one step could not be seen
    axes.fill_between(ahead, lower, upper, color=BLUE, alpha=0.2, lw=width, label=" ")
    axes.plot(ahead, prediction, ".-", color=BLUE, lw=1.5, ms=3, label=" ")
    if times.dtype.kind == "M":
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
