"""The presets, each a `Recipe` for a fit. Every list of them is made from `PRESETS`.

The command's help reads this module, so it imports nothing slow.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from uelm.options import Options

_LARGE_TABLE = 4000  # rows, which leave less variance for an ensemble to remove
_TUNED_ROWS = (100, 3000, 100_000)  # the tables' sizes at which the numbers of neurons were chosen
_FEWEST_STRUCTURE_ROWS = 4000  # a smaller table is quick enough to be taken whole
# Each of these changes happens gradually, between two numbers of rows.
_ROWS_FOR_TREES = (1000, 4000)  # a smaller table gains too little by them to pay for the trial
_ROWS_FOR_MORE_TREES = (15_000, 250_000)
_ROWS_FOR_SAVINGS = (4000, 15_000)


class Schedule(NamedTuple):
    """How far the boosted trees may go."""

    most_trees: int  # for each network
    rate: float  # the share of a tree's fit that is taken
    most_weight: float  # of the boosted outputs, beside the network's own


@dataclass(frozen=True)
class Savings:
    """The work that boosted trees make idle on a large table."""

    networks: float = 0.0  # as a share of them
    boxes: float = 0.0  # as a share of them
    pruning: float = 0.0  # the share by which dropping smooth neurons may raise the squared error


_MONOTONE = Schedule(most_trees=300, rate=0.2, most_weight=1.0)
_LEAST_OF_RATE = 0.25  # that a small table keeps


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides how a model is fitted, and how its sizes follow the table's."""

    description: str
    networks: tuple[int, int]  # on ordinary tables, and on large ones
    n_components: int  # of a mixture, at most
    neurons: tuple[int, int, int]  # of a network, at each size in `_TUNED_ROWS`
    source: str = "mixture_source"  # of the belief about the holes, by its name in `SOURCES`
    activation: str = "probit"  # of the smooth neurons
    expectation: str = "exact"
    box_share: float = 0.0  # of the neurons
    pilot_neurons: int = 0
    # Each of these two is given at the sizes in `_ROWS_FOR_MORE_TREES`.
    most_trees: tuple[int, int] = (0, 0)  # for each network
    tree_rates: tuple[float, float] = (0.25, 0.25)
    savings: Savings = Savings()
    alpha: float | None = None  # the ridge penalty; None chooses it on held-out rows
    effort: float = 70.0  # structure is chosen on effort · sqrt(rows) rows
    held_rows: int = 4000  # that are enough to calibrate
    most_structure_rows: int = 100_000  # which one process holds in memory
    informative_holes: bool = True
    as_published: bool = False  # the paper's method, with none of the additions

    def n_networks(self, n_rows: int) -> int:
        ordinary, large = self.networks
        idle = self.savings.networks * _log_position(n_rows, *_ROWS_FOR_SAVINGS)
        return math.ceil(large * (1 - idle)) if n_rows > _LARGE_TABLE else ordinary

    def n_neurons(self, n_rows: int) -> int:
        """Interpolate between the tuned sizes, linearly in the logarithm of the rows."""
        pieces = zip(pairwise(self.neurons), pairwise(_TUNED_ROWS), strict=True)
        growth = sum((end - start) * _log_position(n_rows, *rows) for (start, end), rows in pieces)
        return round(self.neurons[0] + growth)

    def n_boxes(self, n_rows: int) -> int:
        """Count the box neurons that are grown, which leaves out those that would be idle."""
        idle = self.savings.boxes * _log_position(n_rows, *_ROWS_FOR_SAVINGS)
        return int(self.n_neurons(n_rows) * self.box_share * (1 - idle))

    def pruning_tolerance(self, n_rows: int) -> float:
        return self.savings.pruning * _log_position(n_rows, *_ROWS_FOR_SAVINGS)

    def n_pilot_neurons(self, n_rows: int) -> int:
        """Let the pilot double between the largest tuned size and ten times that.

        Once the network stops growing, better directions are what more rows can still buy.
        """
        largest = _TUNED_ROWS[-1]
        return round(self.pilot_neurons * (1 + _log_position(n_rows, largest, 10 * largest)))

    def boosting(self, n_rows: int, *, is_monotone: bool) -> Schedule:
        """Let the boosted trees come in as the rows grow.

        Only they can hold a monotone effect. So it has them on any table and under any preset, and
        on few rows they take smaller steps instead.
        """
        growth = _log_position(n_rows, *_ROWS_FOR_TREES)
        if is_monotone:
            rate = _MONOTONE.rate * max(growth, _LEAST_OF_RATE)
            return _MONOTONE._replace(rate=rate)
        position = _log_position(n_rows, *_ROWS_FOR_MORE_TREES)
        most_trees = round(_between(*self.most_trees, position))
        rate = _between(*self.tree_rates, position)
        return Schedule(most_trees, rate, growth if most_trees else 0.0)

    def without_trees(self) -> "Recipe":
        return replace(self, most_trees=(0, 0), savings=Savings())

    def n_structure_rows(self, n_rows: int) -> int:
        """Count the rows on which a network's encoding, mixture and neurons are chosen."""
        wanted = max(self.effort * math.sqrt(n_rows), _FEWEST_STRUCTURE_ROWS)
        return int(min(n_rows, wanted, self.most_structure_rows))


def _log_position(n_rows: int, low: int, high: int) -> float:
    """Place ``n_rows`` from 0 at ``low`` to 1 at ``high``, on a clipped logarithmic scale."""
    return min(max(math.log(n_rows / low) / math.log(high / low), 0), 1)


def _between(start: float, end: float, position: float) -> float:
    return start + (end - start) * position


PRESETS = {
    "balanced": Recipe(
        description="uelm's default",
        networks=(6, 4),
        n_components=32,
        neurons=(384, 1072, 1120),
        box_share=0.6,
        pilot_neurons=192,
        most_trees=(120, 750),
        tree_rates=(0.25, 0.15),
        savings=Savings(networks=0.5, boxes=0.6, pruning=0.01),
    ),
    "fast": Recipe(
        description="uelm's quick preset",
        networks=(2, 2),
        n_components=6,
        neurons=(192, 256, 512),
        box_share=0.5,
        pilot_neurons=96,
        most_trees=(30, 60),
        savings=Savings(networks=0.5),
        effort=24,
        held_rows=2000,
    ),
    "paper": Recipe(
        description="U-ELM as published",
        networks=(1, 1),
        n_components=1,
        activation="sigmoid",
        expectation="unscented",
        neurons=(100, 100, 100),
        alpha=0.0,
        effort=1000,
        most_structure_rows=200_000,
        as_published=True,
    ),
}


def recipe_for(options: Options) -> Recipe:
    """Return the preset's recipe, amended by every option that the user has set."""
    recipe = replace(PRESETS[options.preset], informative_holes=options.informative_holes)
    if options.n_estimators is not None:
        savings = replace(recipe.savings, networks=0.0)
        recipe = replace(recipe, networks=(options.n_estimators,) * 2, savings=savings)
    if options.n_neurons is not None:
        savings = replace(recipe.savings, boxes=0.0, pruning=0.0)
        recipe = replace(recipe, neurons=(options.n_neurons,) * 3, savings=savings)
    if options.is_log:  # whose trees seldom earn much weight
        recipe = replace(recipe, savings=Savings())
    if not options.boosts:
        recipe = recipe.without_trees()
    if options.n_components is not None:
        recipe = replace(recipe, n_components=options.n_components)
    if options.activation is not None:  # it holds for every neuron, which leaves no boxes or trees
        recipe = replace(recipe.without_trees(), activation=options.activation, box_share=0.0)
    if options.expectation is not None:
        recipe = replace(recipe, expectation=options.expectation)
    if options.alpha is not None:  # its readouts have no Gram matrix to prune by
        recipe = replace(recipe, alpha=options.alpha, savings=replace(recipe.savings, pruning=0.0))
    return recipe
