"""Fill a log's gaps with a blend of guesses, and draw whole paths through them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from uelm._shapes import Finite, Indices, Sizes, require
from uelm._typing import Floats, Ints
from uelm.cells import Cells
from uelm.engine.threads import ordered_map, row_slices
from uelm.imputation.chain import inside, quantiles_within
from uelm.imputation.guesses import N_GUESSES, guess, interpolate
from uelm.imputation.mixtures import Domains, ImputationModel
from uelm.logs.clock import Stamps, Timeline, nearest_seen
from uelm.logs.dynamics import Dynamics

DISTANCES = np.array(
    [0.5, 1, 3, 24]
)  # steps, at which weights are set; a half is the same timestamp
_MOST_ROWS, _FEWEST_ROWS = 16_384, 512  # in a window
_MOST_SLOPES = 2**24  # that a window's smoother keeps
_MARGIN = 16  # a window also sees this share of its length to each side


class Window(NamedTuple):
    """Rows that are smoothed together, so that memory does not grow with the log."""

    rows: Ints
    core: slice  # of those rows: the ones that it answers for


def windows(dynamics: Dynamics, cells: Floats, stamps: Stamps) -> list[Window]:
    """Stretches of one series after another or, where series inform each other, of all of them."""
    timeline, together = Timeline.of(stamps), dynamics.side_by_side
    order = np.argsort(stamps.instants if together else timeline.of_row, kind="stable")
    steps, model = dynamics.clock.steps(timeline.pauses)[0].mean(), dynamics.autoregression
    seen = np.mean([~np.isnan(cells[:, j]) for j in dynamics.channels.sources[:_FEWEST_ROWS]])
    slopes = steps * (len(model.noise) * (1 - seen / steps) + 1) ** 2 * (model.order + 1)
    size = int(np.clip(_MOST_SLOPES / slopes, _FEWEST_ROWS, _MOST_ROWS))
    size *= len(stamps.names) if together else 1
    found = []
    for core in row_slices(len(order), size):
        first = max(core.start - size // _MARGIN, 0)
        rows = order[first : core.stop + size // _MARGIN]
        found.append(Window(rows, slice(core.start - first, core.stop - first)))
    return found


def nearness(distances: Floats) -> Floats:
    """How much each of `DISTANCES` counts for these, along a last axis."""
    given = np.log(np.maximum(distances, DISTANCES[0]))
    return np.stack(
        [np.interp(given, np.log(DISTANCES), hat) for hat in np.eye(len(DISTANCES))], -1
    )


@dataclass(frozen=True)
class GapFiller:
    forward: Dynamics
    backward: Dynamics
    weights: Annotated[Floats, Finite("channels", len(DISTANCES), N_GUESSES)]  # adding up to one
    # Of the draws, over the smoother's own.
    widths: Annotated[Floats, Finite("channels", len(DISTANCES))]
    # The category columns whose label the neighbouring rows tell best.
    lasting: Annotated[Ints, Indices("lasting", into="columns")]

    def fill(
        self, mixtures: Sequence[ImputationModel], cells: Floats, stamps: Stamps, domains: Domains
    ) -> Floats:
        """The cells, with their channels and their lasting labels filled."""
        return self._by_windows(
            cells,
            stamps,
            lambda rows: self._fill(mixtures, cells[rows], stamps.where(rows), domains),
        )

    def draw(
        self, cells: Floats, filled: Floats, stamps: Stamps, seed: Sequence[int], domains: Domains
    ) -> Floats:
        """The same holes, with a random path around what `fill` gave."""
        timeline, key = (
            Timeline.of(stamps),
            np.random.default_rng(seed).integers(2**63, dtype=np.uint64),
        )
        places = self.forward.clock.steps(timeline.pauses)[0].cumsum()[timeline.of_row]

        def draw(rows: Ints) -> Floats:
            return self._draw(
                cells[rows],
                filled[rows],
                stamps.where(rows),
                places=places[rows],
                key=key,
                domains=domains,
            )

        return self._by_windows(cells, stamps, draw)

    def _by_windows(self, cells: Floats, stamps: Stamps, work: Callable[[Ints], Floats]) -> Floats:
        result, parts = np.empty(cells.shape), windows(self.forward, cells, stamps)
        for window, answer in zip(
            parts, ordered_map(work, (part.rows for part in parts)), strict=True
        ):
            result[window.rows[window.core]] = answer[window.core]
        return result

    def _fill(
        self, mixtures: Sequence[ImputationModel], cells: Floats, stamps: Stamps, domains: Domains
    ) -> Floats:
        guesses = guess(self.forward, self.backward, mixtures, cells, stamps)
        for k, j in enumerate(self.forward.channels.sources):
            holes = np.isnan(cells[:, j])
            weights = nearness(guesses.distances[holes, k]) @ self.weights[k]
            means = (weights * guesses.candidates[:, holes, k].T).sum(axis=1)
            if domains[j].is_cut:
                warp, ranges = self.forward.channels.warp, domains[j].ranges(Cells(cells[holes, j]))
                z = warp.of_column(k, means)
                moved = inside(z, guesses.spreads[holes, k], warp.of_column(k, ranges))
                means = np.where(moved == z, means, warp.undo(k, moved))
            cells[holes, j] = means
        for j in self.lasting:
            cells[:, j] = nearest_labels(cells[:, j], stamps)
        return cells

    def _draw(
        self,
        cells: Floats,
        filled: Floats,
        stamps: Stamps,
        *,
        places: Ints,
        key: np.uint64,
        domains: Domains,
    ) -> Floats:
        dynamics, timeline = self.forward, Timeline.of(stamps)
        log, warp = dynamics.log(cells, stamps, timeline), dynamics.channels.warp
        places = timeline.merged(places.astype(float)).astype(np.int64)
        paths, variances = np.empty((2, *log.Z.shape))
        for run, _, smoothed, rows in dynamics.smoothed(log):
            steps = places[run.stop - 1] - np.arange(len(smoothed.means))[::-1]
            scores = ndtri(
                _uniform(key, steps[:, None] * log.Z.shape[1] + np.arange(log.Z.shape[1]))
            )
            paths[run], variances[run] = smoothed.deviations(scores)[rows], smoothed.variances[rows]
        columns, rng = dynamics.channels.sources, np.random.default_rng([int(key), int(places[0])])
        distances, centres = (
            interpolate(cells[:, columns], timeline, log.starts, dynamics.clock.step)[1],
            dynamics.channels.read(Cells(filled)),
        )
        for k, j in enumerate(columns):
            holes = np.isnan(cells[:, j])
            timestamps = timeline.of_row[holes]
            is_open = variances[timestamps, k] > 0
            spreads = (
                np.sqrt(np.where(is_open, variances[timestamps, k], dynamics.repeat_variances[k]))
                + 1e-12
            )
            scores = np.where(
                is_open, paths[timestamps, k] / spreads, rng.normal(size=len(timestamps))
            )
            spreads *= nearness(distances[holes, k]) @ self.widths[k]
            z = centres[holes, k] + spreads * scores
            if domains[j].is_cut:  # each cell keeps its quantile, so that the path stays one
                z = quantiles_within(
                    np.ones((len(z), 1)),
                    centres[holes, k, None],
                    spreads[:, None] + 1e-12,
                    ranges=warp.of_column(k, domains[j].ranges(Cells(cells[holes, j]))),
                    has_limit=np.zeros(len(z), bool),
                    levels=np.array([0 * z, ndtr(scores)]),
                )
            cells[holes, j] = warp.undo(k, z)
        for j in self.lasting:
            cells[:, j] = nearest_labels(cells[:, j], stamps, rng)
        return cells

    def dimensions(self) -> Sizes:
        return {"channels": self.forward.n_channels}

    def validate(self, sizes: Sizes) -> None:
        sources = self.forward.channels.sources
        require(np.array_equal(sources, self.backward.channels.sources), "the channels")


def _uniform(key: np.uint64, counters: Ints) -> Floats:
    """SplitMix64. A cell gets one number in whichever window, so paths join at the borders."""
    mixed = counters.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(((mixed >> np.uint64(12)) + 0.5) / 2**52)


def nearest_labels(codes: Floats, stamps: Stamps, rng: np.random.Generator | None = None) -> Floats:
    """A gap takes the label before it, and then the one after. They meet halfway, or anywhere."""
    order = np.lexsort((codes, stamps.instants, stamps.series))
    known, now = codes[order], stamps.instants[order]
    before, after = nearest_seen(~np.isnan(known), np.diff(stamps.series[order], prepend=-1) != 0)
    shares = rng.random(len(codes))[before] if rng else 0.5
    is_early = (after < 0) | (
        (before >= 0) & (now - now[before] <= shares * (now[after] - now[before]))
    )
    result = np.empty(len(codes))
    result[order] = np.append(known, np.nan)[np.where(is_early, before, after)]
    return np.where(np.isnan(codes), result, codes)
