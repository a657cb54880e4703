"""Drop the smooth neurons that a readout hardly needs, so that predictions come sooner.

Neurons are drawn at random, and on a large table a few of them often fit nearly as well as all.
They are ranked by forward selection (orthogonal least squares; Chen, Cowan and Grant, 1991) on the
ridge regression's normal equations, so no row is read again. The held-out rows have no part in the
ranking.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from uelm._typing import Floats, Ints
from uelm.engine.threads import ordered_map
from uelm.model.member import BlockName, Network
from uelm.network.neurons import Projections
from uelm.training.readouts import Sums, best_penalty


def pruned(
    networks: Sequence[Network], sums: Sequence[dict[BlockName, Sums]], tolerance: float
) -> tuple[list[Network], list[dict[BlockName, Sums]]]:
    """Keep enough smooth neurons that the squared error rises by at most the share ``tolerance``.

    Returns the smaller networks, and the Gram matrices of their terms.
    """
    penalty, _ = best_penalty([by_block["smooth"] for by_block in sums])

    def prune(turn: int) -> tuple[Network, dict[BlockName, Sums]]:
        network = networks[turn]
        block = network.blocks["smooth"]
        neurons = cast(Projections, block.neurons)
        kept, held = sums[turn]["smooth"]
        alpha = penalty * kept.scale
        n_neurons = neurons.size
        gram, cross = kept.normal_equations(alpha)
        order, gains = _forward_selection(gram, cross, n_neurons)
        allowed = tolerance * kept.squared_errors(kept.solve(alpha)).sum()
        gains_left = np.cumsum(gains[::-1])[::-1]
        needed = np.sort(order[(gains_left > allowed) & (order < n_neurons)])

        columns = np.r_[needed, n_neurons : len(kept.products)]
        smaller = replace(block, neurons=neurons.only(needed))
        records = Sums(kept.only(columns), held and held.only(columns))
        return (
            replace(network, blocks=network.blocks | {"smooth": smaller}),
            sums[turn] | {"smooth": records},
        )

    smaller_networks, smaller_sums = zip(*ordered_map(prune, range(len(networks))), strict=True)
    return list(smaller_networks), list(smaller_sums)


def _forward_selection(gram: Floats, cross: Floats, n_neurons: int) -> tuple[Ints, Floats]:
    """Order the terms, and give each one's fall in the penalised squared error.

    ``gram`` is HᵀH + alpha·I, of shape (m, m), and ``cross`` is HᵀY. The linear terms, which follow
    the neurons in H, come first. Each next term is the one that explains most of what is left.

    This is a Cholesky factorisation with pivoting: ``variances`` and ``cross`` belong to the parts
    of the terms that are orthogonal to those already taken.
    """
    n_terms = len(gram)
    factor = np.zeros((n_terms, n_terms))
    variances = np.diag(gram).copy()
    cross = cross.copy()
    is_free = np.ones(n_terms, bool)
    order = np.empty(n_terms, np.intp)
    gains = np.empty(n_terms)
    for step in range(n_terms):
        worths = np.divide((cross**2).sum(axis=1), variances, np.full(n_terms, -1.0), where=is_free)
        term = n_neurons + step if n_neurons + step < n_terms else worths.argmax()
        order[step] = term
        gains[step] = worths[term]
        is_free[term] = False

        deviation = np.sqrt(variances[term])
        factor[step] = (gram[term] - factor[:step, term] @ factor[:step]) / deviation
        cross -= np.outer(factor[step], cross[term] / deviation)
        variances -= factor[step] ** 2
    return order, gains
