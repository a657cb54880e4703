"""Fill a log's gaps with a blend of guesses, and draw whole paths through them.

A draw takes a random path from the forward smoother, so that neighbouring cells move together.
Each cell keeps its quantile along that path, in the distribution of errors that training found.
Last, fills and draws are made to keep the log's patterns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Annotated, NamedTuple

import numpy as np

from uelm._shapes import Finite, Indices, Sizes, require
from uelm._typing import Floats, Ints
from uelm.engine.threads import ordered_map, row_slices
from uelm.imputation.domains import Domain
from uelm.imputation.gap_errors import DISTANCES, Fills, GapErrors
from uelm.imputation.guesses import GUESSES, Guesser, Guesses
from uelm.imputation.mixtures import Domains, ImputationModel
from uelm.imputation.paths import Paths, Seed
from uelm.imputation.ranges import inside
from uelm.logs.blending import nearness
from uelm.logs.clock import Stamps, Times
from uelm.logs.dynamics import Dynamics
from uelm.logs.lines import distances_to_readings, nearest_labels
from uelm.logs.patterns import Patterns

_FEWEST_ROWS = 512  # in a window
_MOST_ROWS = 16_384
_MOST_SLOPES = 2**24  # that a window's smoother keeps
_MOST_DRAWN = 2**24  # values that are held at once, over several draws
_MARGIN = 8  # a window also sees this share of its length to each side


class Window(NamedTuple):
    """Rows that are smoothed together, so that memory does not grow with the log."""

    rows: Ints
    core: slice  # of those rows: the ones that it answers for


class _Drawn(NamedTuple):
    """Some holes of one column, with their values in each of several draws."""

    rows: Ints
    column: int
    values: Floats  # (draws, rows)


def windows(dynamics: Dynamics, cells: Floats, stamps: Stamps) -> list[Window]:
    """Stretches of one series after another or, where series inform each other, of all of them."""
    timeline, _, paces = dynamics.clock.times(cells, stamps)
    steps_per_row = dynamics.clock.steps(timeline.pauses, paces)[0].mean()
    seen_share = np.mean([np.mean(~np.isnan(cells[:, j])) for j in dynamics.channels.sources])
    holes_per_step = dynamics.n_all_channels * (1 - seen_share / steps_per_row) + 1
    slopes_per_row = steps_per_row * holes_per_step**2 * (dynamics.autoregression.order + 1)
    size = int(np.clip(_MOST_SLOPES / slopes_per_row, _FEWEST_ROWS, _MOST_ROWS))
    if dynamics.side_by_side:
        size *= len(stamps.names)
    order = np.argsort(stamps.instants if dynamics.side_by_side else timeline.of_row, kind="stable")
    found = []
    for core in row_slices(len(order), size):
        first = max(core.start - size // _MARGIN, 0)
        rows = order[first : core.stop + size // _MARGIN]
        found.append(Window(rows, slice(core.start - first, core.stop - first)))
    return found


def blend(
    guesser: Guesser, guesses: Guesses, k: int, holes: Ints, *, weights: Floats, domain: Domain
) -> Fills:
    """Blend the guesses at these holes of channel k, with ``weights`` for each distance."""
    distances = guesses.distances[holes, k]
    deviations = guesses.deviations[holes, k]
    scaling = guesses.scaling.at(holes, k)
    shares = nearness(distances, DISTANCES) @ weights
    means = (shares * guesses.candidates[:, holes, k].T).sum(axis=1)
    if domain.is_cut:
        warp = guesser.forward.channels.warp
        ranges = scaling.apply(np.outer(domain.ends, np.ones(len(holes))))
        centres = warp.of_column(k, scaling.apply(means))
        moved = inside(centres, deviations, warp.of_column(k, ranges))
        means = np.where(moved == centres, means, scaling.undo(warp.undo(k, moved)))
    means = domain.clip(means)
    return Fills(means, guesser.spreads(k, means, deviations, scaling), distances)


@dataclass(frozen=True)
class GapFiller:
    """All that fills a log's channels, and the labels that last."""

    guesser: Guesser
    weights: Annotated[Floats, Finite("channels", len(DISTANCES), len(GUESSES))]  # adding up to 1
    errors: tuple[GapErrors, ...]  # of each channel
    patterns: Patterns
    # The category columns whose label the neighbouring rows tell best.
    lasting: Annotated[Ints, Indices("lasting", into="columns")]

    def fill(
        self, mixtures: Sequence[ImputationModel], cells: Floats, stamps: Stamps, domains: Domains
    ) -> Floats:
        """The cells, with best guesses in their channels and their lasting labels."""

        def fill_window(rows: Ints) -> Floats:
            result = cells[rows]
            guesses = self.guesser.guess(mixtures, result, stamps.where(rows))
            for k, j in enumerate(self.guesser.columns.tolist()):
                holes = np.flatnonzero(np.isnan(result[:, j]))
                result[holes, j] = blend(
                    self.guesser, guesses, k, holes, weights=self.weights[k], domain=domains[j]
                ).means
            return result

        parts = windows(self.guesser.forward, cells, stamps)
        result = np.empty(cells.shape)
        answers = ordered_map(fill_window, (window.rows for window in parts))
        for window, answer in zip(parts, answers, strict=True):
            result[window.rows[window.core]] = answer[window.core]
        return self._kept(cells, result, stamps, self.guesser.forward.clock.times(cells, stamps))

    def draws(
        self, cells: Floats, filled: Floats, stamps: Stamps, seeds: Sequence[Seed], domains: Domains
    ) -> Iterator[Floats]:
        """For each seed, the cells with a random path around what `fill` gave.

        One run of the smoother serves as many seeds as memory allows.
        """
        clock = self.guesser.forward.clock
        times = clock.times(cells, stamps)
        timeline = times.timeline
        places = clock.steps(timeline.pauses, times.paces)[0].cumsum(dtype=float)[timeline.of_row]
        parts = windows(self.guesser.forward, cells, stamps)
        n_holes = np.isnan(cells[:, self.guesser.columns]).sum()

        def draw_window(some_seeds: Sequence[Seed], window: Window) -> list[_Drawn]:
            rows = window.rows
            return self._draw_window(
                cells[rows],
                filled[rows],
                stamps.where(rows),
                window,
                places=places[rows],
                seeds=some_seeds,
                domains=domains,
            )

        for batch in row_slices(len(seeds), _MOST_DRAWN // (n_holes + 1) + 1):
            by_window = list(ordered_map(partial(draw_window, seeds[batch]), parts))
            for number, seed in enumerate(seeds[batch]):
                result = cells.copy()
                for rows, j, values in chain.from_iterable(by_window):
                    result[rows, j] = values[number]
                yield self._kept(cells, result, stamps, times, np.random.default_rng(seed))

    def _draw_window(
        self,
        cells: Floats,
        filled: Floats,
        stamps: Stamps,
        window: Window,
        *,
        places: Floats,
        seeds: Sequence[Seed],
        domains: Domains,
    ) -> list[_Drawn]:
        """Draw the holes of a window's core. The arrays have all of its rows."""
        guesser = self.guesser
        scaled, scaling, times = guesser.scaled(cells, stamps)
        timeline = times.timeline
        readings = timeline.merged(cells[:, guesser.columns])
        distances = distances_to_readings(readings, timeline, times.paces)
        log = guesser.forward.log(scaled, stamps, times)
        paths = Paths(guesser.forward, log, timeline, ~np.isnan(readings), timeline.merged(places))
        deviations = guesser.deviations(paths.variances[timeline.of_row])
        is_wanted = np.zeros((len(guesser.columns), len(cells)), bool)
        is_wanted[:, window.core] = np.isnan(cells[window.core, guesser.columns]).T

        scores = np.empty((len(seeds), is_wanted.sum()))
        for number, seed in enumerate(seeds):
            scores[number] = paths.scores(seed).T[is_wanted]
        by_channel = np.split(scores, is_wanted.sum(axis=1).cumsum()[:-1], axis=1)
        drawn = []
        for k, j in enumerate(guesser.columns.tolist()):
            holes = np.flatnonzero(is_wanted[k])
            means = filled[holes, j]
            spreads = guesser.spreads(k, means, deviations[holes, k], scaling.at(holes, k))
            fills = Fills(means, spreads, distances[timeline.of_row[holes], k])
            values = self.errors[k].draw(fills, domains[j].ends, by_channel[k])
            drawn.append(_Drawn(window.rows[holes], j, values))
        return drawn

    def _kept(
        self,
        cells: Floats,
        result: Floats,
        stamps: Stamps,
        times: Times,
        rng: np.random.Generator | None = None,
    ) -> Floats:
        """Make a fill or a draw keep the log's patterns, and carry the labels that last."""
        for k, j in enumerate(self.guesser.columns):
            result[:, j] = self.patterns.keep(k, cells[:, j], result[:, j], times)
        for j in self.lasting:
            result[:, j] = nearest_labels(cells[:, j], stamps, rng)
        return result

    def dimensions(self) -> Sizes:
        return {"channels": self.guesser.forward.n_channels}

    def validate(self, sizes: Sizes) -> None:
        require(len(self.errors) == sizes["channels"], "the errors of the gaps")
