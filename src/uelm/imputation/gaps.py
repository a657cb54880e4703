"""Fill a log's gaps with a blend of guesses, and draw whole paths through them.

A draw takes a random path from the forward smoother, so that neighbouring cells move together.
Each cell keeps its quantile along that path, in the distribution of errors that training found.
Last, fills and draws are made to keep the log's patterns.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import ndtri

from uelm._shapes import Finite, Indices, Sizes, require
from uelm._typing import Floats, Ints
from uelm.engine.threads import ordered_map, row_slices
from uelm.imputation.chain import inside
from uelm.imputation.domains import Domain
from uelm.imputation.gap_errors import DISTANCES, Fills, GapErrors, nearness
from uelm.imputation.guesses import GUESSES, Guesser, Guesses
from uelm.imputation.mixtures import Domains, ImputationModel
from uelm.logs.clock import Stamps
from uelm.logs.dynamics import Dynamics, Log
from uelm.logs.lines import distances_to_readings, nearest_labels
from uelm.logs.patterns import Patterns

_FEWEST_ROWS = 512  # in a window
_MOST_ROWS = 16_384
_MOST_SLOPES = 2**24  # that a window's smoother keeps
_MARGIN = 8  # a window also sees this share of its length to each side


class Window(NamedTuple):
    """Rows that are smoothed together, so that memory does not grow with the log."""

    rows: Ints
    core: slice  # of those rows: the ones that it answers for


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
    means = (nearness(distances) @ weights * guesses.candidates[:, holes, k].T).sum(axis=1)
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

        return self._by_windows(cells, stamps, fill_window)

    def draw(
        self, cells: Floats, filled: Floats, stamps: Stamps, seed: Sequence[int], domains: Domains
    ) -> Floats:
        """The cells, with a random path around what `fill` gave."""
        guesser = self.guesser
        clock = guesser.forward.clock
        timeline, _, paces = clock.times(cells, stamps)
        places = clock.steps(timeline.pauses, paces)[0].cumsum(dtype=float)[timeline.of_row]

        def draw_window(rows: Ints) -> Floats:
            result = cells[rows]
            scaled, scaling, times = guesser.scaled(result, stamps.where(rows))
            timeline = times.timeline
            log = guesser.forward.log(scaled, stamps.where(rows), times)
            paths = _paths(guesser.forward, log, timeline.merged(places[rows]), seed)
            paths, variances = paths[:, timeline.of_row]
            deviations = guesser.deviations(variances)
            # Rows that share a timestamp with a reading differ from it independently.
            scores = np.random.default_rng([*seed, int(places[rows[0]])]).normal(size=paths.shape)
            np.divide(paths, deviations, out=scores, where=variances > 0)
            readings = timeline.merged(result[:, guesser.columns])
            distances = distances_to_readings(readings, timeline, times.paces)[timeline.of_row]
            for k, j in enumerate(guesser.columns.tolist()):
                holes = np.flatnonzero(np.isnan(result[:, j]))
                means = filled[rows[holes], j]
                spreads = guesser.spreads(k, means, deviations[holes, k], scaling.at(holes, k))
                fills = Fills(means, spreads, distances[holes, k])
                result[holes, j] = self.errors[k].draw(fills, domains[j].ends, scores[holes, k])
            return result

        return self._by_windows(cells, stamps, draw_window, np.random.default_rng(seed))

    def _by_windows(
        self,
        cells: Floats,
        stamps: Stamps,
        work: Callable[[Ints], Floats],
        rng: np.random.Generator | None = None,
    ) -> Floats:
        """Fill the channels by ``work(a window's rows)``, keep the patterns, and carry labels."""
        dynamics = self.guesser.forward
        parts = windows(dynamics, cells, stamps)
        answers = ordered_map(work, (window.rows for window in parts))
        result = np.empty(cells.shape)
        for window, answer in zip(parts, answers, strict=True):
            result[window.rows[window.core]] = answer[window.core]
        times = dynamics.clock.times(cells, stamps)
        for k, j in enumerate(self.guesser.columns):
            result[:, j] = self.patterns.keep(k, cells[:, j], result[:, j], times)
        for j in self.lasting:
            result[:, j] = nearest_labels(cells[:, j], stamps, rng)
        return result

    def dimensions(self) -> Sizes:
        return {"channels": self.guesser.forward.n_channels}

    def validate(self, sizes: Sizes) -> None:
        require(len(self.errors) == sizes["channels"], "the errors of the gaps")


def _paths(dynamics: Dynamics, log: Log, places: Floats, seed: Sequence[int]) -> Floats:
    """A random path less the mean one, and its variances: (2, timestamps, channels).

    ``places`` counts each timestamp's step in the whole log. A step gets the same random numbers in
    whichever window it lies, so that paths join at the borders.
    """
    width = log.Z.shape[1]
    generator = np.random.PCG64(seed)
    start = generator.state
    result = np.empty((2, *log.Z.shape))
    for run, _, smoothed, rows in dynamics.smoothed(log):
        n_steps = len(smoothed.means)
        generator.state = start
        generator.advance(int(places[run.stop - 1] - n_steps) * width)
        scores = ndtri(np.random.Generator(generator).uniform(1e-12, 1, (n_steps, width)))
        result[0, run] = smoothed.deviations(scores)[rows]
        result[1, run] = smoothed.variances[rows]
    return result[..., : dynamics.n_channels]
