"""Choose a network's structure on a sample: its encoding, its mixture and its neurons."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from uelm._tune import TUNE
from uelm._typing import Floats
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.growth import fit_shrunk_mixture, pairwise_start, split_gaussian, standard_normal
from uelm.density.mixture import Mixture
from uelm.encoding.encoder import fit_encoder
from uelm.encoding.flags import HoleFlags, informative_flags
from uelm.encoding.schema import Schema
from uelm.encoding.screening import useful_inputs
from uelm.encoding.warp import fit_warp, z_scores
from uelm.engine.threads import ordered_map, row_slices
from uelm.network.adaptation import Pilot, draw_projections, fly_pilot, linear_scales, trend_scales
from uelm.network.block import Block
from uelm.network.box_growth import grow_boxes
from uelm.network.inputs import Inputs
from uelm.network.projections import Projections
from uelm.training.examples import Examples
from uelm.training.folds import encoding_folds
from uelm.training.network import Network
from uelm.training.recipe import Recipe

# Networks take these in turn, so that their errors differ: (warp, share of the components).
_VARIATIONS = ((0.5, 1.0), (0.9, 0.35), (0.2, 0.7), (0.7, 1.0), (0.3, 0.5), (0.8, 0.7))
_ROWS_PER_COLUMN = 2.5  # that a component needs
_GUIDES_FOR_DENSITY, _GUIDES_FOR_NEURONS = 3, 8


def paper_network(
    schema: Schema,
    rows: Examples,
    recipe: Recipe,
    n_neurons: int,
    turn: int,
    rng: np.random.Generator,
) -> Network:
    """z-scores, EM on the inputs alone, and weights uniform on [-1, 1]."""
    folds, guide = encoding_folds(rows.indices), _principal(rows.Y, _GUIDES_FOR_DENSITY)
    encoder = fit_encoder(schema, rows.cells, guide, rows.weights, folds, z_scores)
    Z = encoder(rows.cells, folds)
    p, chunks = Z.shape[1], split_rows(Z, rows.weights, recipe.n_components)
    weights, biases = rng.uniform(-1, 1, (p, n_neurons)), rng.uniform(-1, 1, n_neurons)
    em = partial(run_em, chunks=chunks, prior=Prior(floor=1e-6), tol=1e-4)
    mixture = em(standard_normal(p), max_iter=200 if np.isnan(Z).any() else 1).mixture
    if recipe.n_components > 1:
        start = split_gaussian(mixture, chunks, recipe.n_components, rng)
        mixture = em(start, max_iter=200).mixture
    block = Block(Projections(weights, biases, recipe.activation), np.empty(0))
    flags = HoleFlags.none(len(schema.columns))
    return Network(encoder, flags, mixture, recipe.expectation, (block,), np.zeros(p))


def adapted_network(
    schema: Schema,
    rows: Examples,
    recipe: Recipe,
    n_neurons: int,
    turn: int,
    rng: np.random.Generator,
) -> Network:
    """A mixture of the inputs and the target, and neurons that follow what the target needs.

    The rows come shuffled, so any leading part of them is a fair sample.
    """
    warp, share = _VARIATIONS[turn % len(_VARIATIONS)]
    folds, guide = encoding_folds(rows.indices), _principal(rows.Y, _GUIDES_FOR_DENSITY)
    encoder = fit_encoder(
        schema, rows.cells, guide, rows.weights, folds, partial(fit_warp, strength=warp)
    )
    Z = encoder(rows.cells, folds)
    kept = useful_inputs(Z, guide)
    if not kept.all() and TUNE.get("scr", 1):
        encoder, Z = encoder.only(kept), Z[:, kept]
    ny = TUNE.get("ny", (3,3,0))
    mixture = _joint_mixture(Z, guide, ny[turn % len(ny)], rows.weights, recipe.n_components, share, rng)
    network = Network(
        encoder, HoleFlags.none(len(schema.columns)), mixture, "exact", (), np.empty(0)
    )
    slices, holes = row_slices(len(Z), network.rows_at_once), np.isnan(rows.cells)
    pieces = list(ordered_map(lambda part: network.average_over(Z[part]), slices))

    Y = _principal(rows.Y, _GUIDES_FOR_NEURONS)
    fly = partial(fly_pilot, Y=Y, weights=rows.weights, size=recipe.pilot_neurons, rng=rng)
    pilot = fly(pieces, relevance=np.eye(Z.shape[1]))
    flags = informative_flags(holes, Y - pilot.errors, pilot.errors)
    pieces = [piece.beside(flags(holes[part])) for piece, part in zip(pieces, slices, strict=True)]
    typical = np.diag(pilot.relevance).mean() * np.eye(flags.groups.shape[1])
    pilot = fly(pieces, relevance=block_diag(pilot.relevance, typical))
    for _ in range(TUNE.get("more", 0)):
        pilot = fly(pieces, relevance=pilot.relevance)

    network = replace(
        network,
        hole_flags=flags,
        expectation=recipe.expectation,
        harm=pilot.harm * TUNE.get("roww", 1),
    )
    weights = rows.weights * np.concatenate([network.reliability(piece) for piece in pieces])
    blocks = _blocks(pieces, Y, weights / weights.mean(), pilot, recipe, n_neurons, turn, rng)
    return replace(network, blocks=blocks)


def _joint_mixture(
    Z: Floats, guide: Floats, ny, weights: Floats, most: int, share: float, rng: np.random.Generator
) -> Mixture:
    """With the target among its columns, the mixture spends its components where they matter."""
    n, p = Z.shape
    n_components = max(1, round(share * min(most, n / (TUNE.get("Kn", _ROWS_PER_COLUMN) * p))))
    some = slice(max(n // 3, TUNE.get("mr", 3000)))
    both = np.hstack([Z[some], guide[some]])
    start = pairwise_start(both).leading(p + ny)
    return fit_shrunk_mixture(both[:, : p + ny], weights[some], start, n_components, p, rng)


def _blocks(
    pieces: list[Inputs],
    Y: Floats,
    weights: Floats,
    pilot: Pilot,
    recipe: Recipe,
    n_neurons: int,
    turn: int,
    rng: np.random.Generator,
) -> tuple[Block, ...]:
    means, scales = (
        np.vstack([piece.moments[0] for piece in pieces]),
        linear_scales(pilot.relevance),
    )
    n_boxes, activation = (
        int(n_neurons * recipe.box_share),
        recipe.activation,
    )
    smooth = draw_projections(
        means,
        pilot.relevance,
        n_neurons - n_boxes,
        activation,
        rng,
        sharpness=TUNE.get("gam", 1.4),
        sparse_share=TUNE.get("sp", 0.3),
    )
    trends = trend_scales(means, Y, weights)
    if not n_boxes:
        return (Block(smooth, np.maximum(scales, trends)),)
    boxes = grow_boxes(means, Y, weights, n_boxes, rng)
    return Block(smooth, np.maximum(scales, trends)), Block(boxes, TUNE.get("bl", 0.3) * np.maximum(scales, trends))


def _principal(Y: Floats, most: int) -> Floats:
    """The targets themselves or, where they are many, their leading principal components."""
    if Y.shape[1] <= min(most, 2):
        return Y
    return np.asarray(Y @ np.linalg.eigh(Y.T @ Y)[1][:, ::-1][:, : min(most, Y.shape[1])])
