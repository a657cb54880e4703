"""Choose a network's structure on a sample: its encoding, its mixture and its neurons."""

from dataclasses import replace
from functools import partial

import numpy as np

from uelm._tune import TUNE
from uelm._typing import Floats
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.growth import fit_shrunk_mixture, simplest, split_gaussian, standard_normal
from uelm.encoding.encoder import fit_encoder
from uelm.encoding.flags import fit_hole_flags, fit_level_flags
from uelm.encoding.schema import Schema
from uelm.encoding.warp import fit_warp, z_scores
from uelm.network.adaptation import adapt, draw_projections
from uelm.network.block import Block
from uelm.network.box_growth import grow_boxes
from uelm.network.projections import Projections
from uelm.training.examples import Examples
from uelm.training.folds import encoding_folds
from uelm.training.network import Network
from uelm.training.recipe import Recipe

# Networks take these in turn, so that their errors differ: (warp, share of the components).
_VARIATIONS = ((0.5, 1.0), (0.9, 0.5), (0.2, 0.75), (0.7, 1.0))
_ROWS_PER_COLUMN = 4  # that a component needs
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
        mixture = em(
            split_gaussian(mixture, chunks, recipe.n_components, rng), max_iter=200
        ).mixture
    block = Block(Projections(weights, biases, recipe.activations[0]), np.empty(0))
    no_rows = rows.cells[:0]
    flags = fit_hole_flags(np.isnan(no_rows)), fit_level_flags(schema, no_rows)
    return Network(encoder, *flags, mixture, recipe.expectation, (block,), np.zeros(p))


def adapted_network(
    schema: Schema,
    rows: Examples,
    recipe: Recipe,
    n_neurons: int,
    turn: int,
    rng: np.random.Generator,
) -> Network:
    """A mixture of the inputs and the target, and neurons that follow what the target needs."""
    warp, share = _VARIATIONS[turn % len(_VARIATIONS)]
    folds, guide = encoding_folds(rows.indices), _principal(rows.Y, _GUIDES_FOR_DENSITY)
    encoder = fit_encoder(
        schema, rows.cells, guide, rows.weights, folds, partial(fit_warp, strength=warp)
    )
    Z = encoder(rows.cells, folds)
    n, p = Z.shape
    n_components = max(
        1, round(share * min(recipe.n_components, n / (TUNE.get("Kn", _ROWS_PER_COLUMN) * p)))
    )
    few = slice(max(n // 2, 3000))
    joint = fit_shrunk_mixture(np.hstack([Z, guide])[few], rows.weights[few], n_components, rng)
    flags = (
        fit_hole_flags(np.isnan(rows.cells[: None if TUNE.get("flags", 1) else 0])),
        fit_level_flags(schema, rows.cells[: None if TUNE.get("oh", 1) else 0]),
    )
    network = Network(encoder, *flags, simplest(joint.leading(p), Z[few]), "exact", (), np.zeros(0))
    size = network.rows_at_once
    pieces = [
        network.inputs(
            network.encode(rows.cells[start : start + size], folds=folds[start : start + size])
        )
        for start in range(0, n, size)
    ]
    Y = _principal(rows.Y, _GUIDES_FOR_NEURONS)
    pilot = adapt(pieces[: few.stop // size + 1], Y, rows.weights, p, recipe.redraws, rng)
    network = replace(
        network, expectation=recipe.expectation, harm=pilot.harm * TUNE.get("roww", 1)
    )
    means = np.vstack([piece.moments[0] for piece in pieces])
    n_boxes = round(n_neurons * recipe.box_share)
    activation = recipe.activations[turn % len(recipe.activations)]
    smooth = draw_projections(
        means,
        pilot.root,
        n_neurons - n_boxes,
        activation,
        rng,
        TUNE.get("gam", 1.0),
        TUNE.get("sp", 0.3),
    )
    scales = np.r_[
        np.ones(p),
        np.full(means.shape[1] - p, TUNE.get("fl", 1.0)),
        np.full(len(flags[1].sources), TUNE.get("ohs", 1.0)),
    ].astype(np.float32)
    blocks = [Block(smooth, TUNE.get("sl", 0.5) * scales)]
    if n_boxes:
        weights = rows.weights * np.concatenate([network.reliability(piece) for piece in pieces])
        if TUNE.get("lin"):
            A = np.c_[means, np.ones(n)]
            Y = Y - TUNE["lin"] * A @ np.linalg.solve(A.T @ A + 10 * np.eye(A.shape[1]), A.T @ Y)
        boxes = grow_boxes(means, Y, weights / weights.mean(), n_boxes, rng)
        blocks.append(Block(boxes, TUNE.get("bl", 0.1) * scales))
    return replace(network, blocks=tuple(blocks))


def _principal(Y: Floats, most: int) -> Floats:
    """The targets themselves or, where they are many, their leading principal components."""
    if Y.shape[1] <= min(most, 2):
        return Y
    return np.asarray(Y @ np.linalg.eigh(Y.T @ Y)[1][:, ::-1][:, : min(most, Y.shape[1])])
