"""Check that what a model holds of a log fits together, since the filters test no bounds."""

from typing import cast

import numpy as np

from uelm._shapes import finite, require, shaped, within
from uelm.dynamics.clock import LONGEST_PAUSES
from uelm.dynamics.history import LONGEST_DELAY
from uelm.dynamics.log import Dynamics
from uelm.model.memory import Memory
from uelm.model.model import Model
from uelm.model.pages import Checkpoint, Page
from uelm.model.recall import Recall


def check_log(model: Model) -> None:
    memory, networks = model.memory, [member.network for member in model.ensemble.members]
    require(all(bool(own.recall) == bool(memory) for own in networks), "a network's history")
    if not memory:
        return
    sizes = len(model.schema.columns), model.target.n_outputs
    require((memory.n_columns, memory.n_outputs) == sizes, "the width of the memory")
    n_channels, history = check_dynamics(memory.dynamics, memory.n_columns), memory.history
    shaped(model.alarms, (n_channels,), "steps")
    finite(history, (history.channels.size,), "channels", "spans", "delays")
    within(history.channels, 0, n_channels, "a channel of the history")
    within(history.delays, 0, LONGEST_DELAY + 1, "a delay")
    require((history.spans >= 1).all(), "an average's span")
    memory.tracker.check()
    for network in networks:
        _check_recall(cast(Recall, network.recall), memory, len(network.encoder.features))
    for pages in memory.series.values():
        _check_pages(pages, memory)


def check_dynamics(dynamics: Dynamics, n_columns: int) -> int:
    """Returns the number of channels, with the neighbours'."""
    clock, neighbours, cycles = dynamics.clock, dynamics.neighbours, dynamics.cycles
    within(np.array(clock.columns), 0, n_columns, "a column of the clock")
    require(0 < clock.step < np.inf and clock.longest_pause in LONGEST_PAUSES, "the clock's step")
    require(dynamics.n_channels and clock.restart > 0, "the dynamics")
    finite(dynamics, (dynamics.n_channels,), "repeat_variances")
    shaped(neighbours, (neighbours.channels.size,), "channels")
    within(neighbours.channels, 0, dynamics.n_channels, "a neighbour's channel")
    finite(neighbours, (len(neighbours.names), neighbours.channels.size), "levels")
    n_channels = dynamics.n_channels + neighbours.channels.size
    finite(cycles, (cycles.lengths.size,), "lengths")
    require((cycles.lengths > 0).all(), "a cycle's length")
    finite(cycles, (2 * cycles.lengths.size, n_channels), "weights")
    dynamics.autoregression.check(n_channels)
    return n_channels


def _check_recall(recall: Recall, memory: Memory, n_features: int) -> None:
    layout, sizes = recall.layout, (memory.n_columns, memory.dynamics.n_channels)
    require((layout.n_columns, layout.n_channels) == sizes, "the layout of the past")
    shaped(layout, (len(memory.history),), "history_sources")
    within(layout.history_sources, 0, layout.n_columns, "a column of the history")
    shaped(recall, (n_features,), "channels")
    within(recall.channels, -1, layout.n_channels, "an input's channel")
    finite(recall, (recall.kept.size,), "kept", "anchors", "centres", "scales")
    shaped(recall, (2, recall.kept.size), "ranges")
    within(recall.kept, 0, len(memory.history), "an input of the history")
    within(recall.anchors, 0, n_features, "an input of the history")
    require((recall.scales > 0).all(), "the scale of the history")


def _check_pages(pages: tuple[Page, ...], memory: Memory) -> None:
    require(pages, "a series' memory")
    for page in pages:
        shaped(
            page, (max(page.moments.size // memory.fields.width, 1), memory.fields.width), "moments"
        )
        require(np.isfinite(page.moments[:, :2]).all(), "a remembered time")
        require(page.start.instant < page.moments[0, 0], "a remembered time")
        _check_checkpoint(page.start, memory)
    instants = np.concatenate([page.moments[:, 0] for page in pages])
    require((np.diff(instants) > 0).all(), "the order of the remembered rows")


def _check_checkpoint(start: Checkpoint, memory: Memory) -> None:
    if state := start.filtered:
        blank = memory.dynamics.autoregression.start
        finite(state, blank.lags.shape, "lags")
        finite(state, blank.slow.shape, "slow")
        shaped(state, (state.holes.size,), "holes")
        within(state.holes, 0, np.append(state.holes[1:], state.lags.size), "a remembered hole")
        finite(state, (state.holes.size,) * 2, "precision")
    if start.recalled:
        delays = memory.history.delays
        require(start.recalled.n_rows >= 0, "the age of a series")
        finite(start.recalled, delays.shape, "averages")
        finite(start.recalled, (delays.max(initial=0), int(np.count_nonzero(delays))), "trail")
    if start.tracked:
        for name, own in memory.tracker.start(memory.n_outputs)._asdict().items():
            finite(start.tracked, own.shape, name)
