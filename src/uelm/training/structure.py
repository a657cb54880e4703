"""Choose a network's structure on a sample: its encoding, its mixture and its neurons."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from uelm._typing import Floats, Ints
from uelm.censoring import is_missing
from uelm.density.belief import Inputs
from uelm.density.em import Prior, run_em, split_rows
from uelm.density.fitting import split_gaussian, standard_normal
from uelm.density.sources import SOURCES, BeliefSource, MixtureSource
from uelm.encoding.encoder import Encoder, fit_encoder, telling_pairs
from uelm.encoding.flags import HoleFlags, informative_flags
from uelm.encoding.indicators import choose_indicators
from uelm.encoding.warp import fit_warp, z_scores
from uelm.engine.threads import ordered_map, row_slices
from uelm.model.member import BlockName, Network
from uelm.network.block import Block
from uelm.network.neurons import Projections
from uelm.training.box_growth import grow_boxes
from uelm.training.examples import ExampleReader, Examples
from uelm.training.folds import encoding_folds
from uelm.training.presets import Recipe
from uelm.training.relevance import (
    Pilot,
    afforded_inputs,
    draw_projections,
    fit_pilot,
    linear_scales,
    trend_scales,
    useful_inputs,
)


class _Variation(NamedTuple):
    warp: float
    component_share: float
    is_joint: bool  # whether the mixture is fitted on the target too


class _Marked(NamedTuple):
    means: Floats  # of the inputs
    marks: Floats  # the indicators
    sources: Ints  # the column behind each of those


# Networks take these in turn, so that their errors differ.
_VARIATIONS = (
    _Variation(0.5, 1.0, True),
    _Variation(0.9, 0.35, True),
    _Variation(0.2, 0.7, False),
    _Variation(0.7, 1.0, True),
    _Variation(0.3, 0.5, True),
    _Variation(0.8, 0.7, False),
)
_ROWS_PER_COLUMN = 2.5  # that a component needs
_WIDE = 40  # columns; past this, a component needs rows as the square of them
_DENSITY_THINNING, _FEWEST_DENSITY_ROWS = 3, 3000  # a density needs fewer rows than neurons do
_GUIDES_FOR_DENSITY, _GUIDES_FOR_NEURONS = 3, 8  # target columns; each costs as an input does
_MOST_PILOT_ROWS = 25_000  # a pilot holds its whole hidden matrix
_SHARPNESS = 1.4  # a neuron's input has about this deviation, so it bends within the data
_SPARSE_SHARE = 0.3  # of the smooth neurons, which see few inputs and so hold additive effects
_PAPER_FLOOR, _PAPER_TOLERANCE, _PAPER_STEPS = 1e-6, 1e-4, 200  # all but maximum likelihood
_INDICATOR_SHARE = 0.15  # of the neurons, at most: each is a linear term in every block
_INDICATOR_SCALE = 1.0  # as a linear term, which gives it a smooth neuron's range
_LINEAR_BESIDE_BOXES = 0.3  # a box's output is smaller than a smooth neuron's


def paper_network(
    reader: ExampleReader, rows: Examples, recipe: Recipe, n_neurons: int, rng: np.random.Generator
) -> Network:
    """z-scores, EM on the inputs alone, and weights uniform on [-1, 1]."""
    folds, guide = encoding_folds(rows.originals), principal(rows.Y, _GUIDES_FOR_DENSITY)
    encoder = fit_encoder(reader.schema, rows.cells, guide, rows.weights, folds, z_scores)
    Z = encoder(rows.cells, folds)
    p, chunks = Z.shape[1], split_rows(Z, rows.weights, recipe.n_components)
    weights, biases = rng.uniform(-1, 1, (p, n_neurons)), rng.uniform(-1, 1, n_neurons)
    em = partial(run_em, chunks=chunks, prior=Prior(floor=_PAPER_FLOOR), tol=_PAPER_TOLERANCE)
    mixture = em(standard_normal(p), max_iter=_PAPER_STEPS if np.isnan(Z).any() else 1).mixture
    if recipe.n_components > 1:
        start = split_gaussian(mixture, chunks, recipe.n_components, rng)
        mixture = em(start, max_iter=_PAPER_STEPS).mixture
    block = Block(Projections(weights, biases, recipe.activation), np.empty(0))
    bare = _without_neurons(reader, encoder, MixtureSource(mixture), rows, 0)
    return replace(bare, expectation=recipe.expectation, blocks={"smooth": block})


def _without_neurons(
    reader: ExampleReader, encoder: Encoder, source: BeliefSource, rows: Examples, turn: int
) -> Network:
    return Network(
        encoder=encoder,
        hole_flags=HoleFlags.none(len(reader.schema.columns)),
        source=source,
        expectation="exact",
        blocks={},
        recall=reader.offer and reader.offer.to(encoder, rows.cells, turn),
    )


def adapted_network(
    reader: ExampleReader,
    rows: Examples,
    recipe: Recipe,
    n_rows: int,
    turn: int,
    rng: np.random.Generator,
) -> Network:
    """A mixture sized to the rows, and neurons that follow what the target needs.

    ``n_rows`` counts the whole table. The rows come shuffled, so any leading part is a fair sample.
    """
    variation = _VARIATIONS[turn % len(_VARIATIONS)]
    guide, Y = (principal(rows.Y, most) for most in (_GUIDES_FOR_DENSITY, _GUIDES_FOR_NEURONS))
    encoder, Z = _encode(reader, rows, guide, variation.warp, turn, rng)
    source = _fit_source(Z, guide, rows.weights, recipe, variation, rng)
    bare = _without_neurons(reader, encoder, source, rows, turn)
    n_neurons, n_pilot_neurons = recipe.n_neurons(n_rows), recipe.n_pilot_neurons(n_rows)
    pilot, flags, pieces = _fit_pilots(bare, Z, rows._replace(Y=Y), n_pilot_neurons, rng)
    most, n_tried = int(_INDICATOR_SHARE * n_neurons), len(pilot.errors)
    indicators = choose_indicators(
        reader.schema, encoder, rows.cells[:n_tried], Z[:n_tried], pilot.errors, most
    )
    means = np.vstack([piece.moments[0] for piece in pieces])
    marked = _Marked(means, indicators(rows.cells).T, indicators.sources)
    return replace(
        bare,
        hole_flags=flags,
        indicators=indicators,
        expectation=recipe.expectation,
        hole_shifts=reader.target.hole_shifts(pilot.slopes),
        blocks=_blocks(marked, Y, rows.weights, pilot, recipe, n_neurons, rng),
    )


def _encode(
    reader: ExampleReader,
    rows: Examples,
    guide: Floats,
    warp: float,
    turn: int,
    rng: np.random.Generator,
) -> tuple[Encoder, Floats]:
    folds, bend = encoding_folds(rows.originals), partial(fit_warp, strength=warp)
    encoder = fit_encoder(
        reader.schema, rows.cells, guide, rows.weights, folds, bend, telling_pairs
    )
    Z = encoder(rows.cells, folds)
    kept = useful_inputs(Z, guide)
    kept[kept] = afforded_inputs(Z[:, kept], guide, rng)
    if reader.offer:
        kept |= np.isin(encoder.sources, reader.offer.needed_columns(turn))
    return encoder.only(kept), Z[:, kept]


def _fit_source(
    Z: Floats,
    guide: Floats,
    weights: Floats,
    recipe: Recipe,
    variation: _Variation,
    rng: np.random.Generator,
) -> BeliefSource:
    some, p = slice(max(len(Z) // _DENSITY_THINNING, _FEWEST_DENSITY_ROWS)), Z.shape[1]
    room = len(Z[some]) / (_ROWS_PER_COLUMN * p * max(1, p / _WIDE))
    size = max(1, round(variation.component_share * min(recipe.n_components, room)))
    kind = SOURCES[recipe.source]
    return kind.fit(Z[some], guide[some], weights[some], size, variation.is_joint, rng)


def _fit_pilots(
    network: Network, Z: Floats, rows: Examples, size: int, rng: np.random.Generator
) -> tuple[Pilot, HoleFlags, list[Inputs]]:
    """The first pilot's errors show which holes tell something; the second sees those flags."""
    slices = row_slices(len(Z), network.rows_at_once)
    holes = is_missing(rows.cells[:, : len(network.hole_flags.groups)])
    encoded = network.encode(rows.cells)._replace(Z=Z)
    pieces = list(ordered_map(lambda part: network.inputs(encoded.where(part)), slices))
    few = max(_MOST_PILOT_ROWS // network.rows_at_once, 1)
    rows = rows.where(slice(few * network.rows_at_once))
    fit = partial(fit_pilot, Y=rows.Y, weights=rows.weights, size=size, rng=rng)
    first = fit(pieces[:few], relevance=np.eye(pieces[0].moments[0].shape[1]))
    flags = informative_flags(holes[: len(rows.Y)], rows.Y - first.errors, first.errors)
    pieces = [piece.beside(flags(holes[part])) for piece, part in zip(pieces, slices, strict=True)]
    typical = np.diag(first.relevance).mean() * np.eye(flags.groups.shape[1])
    return fit(pieces[:few], relevance=block_diag(first.relevance, typical)), flags, pieces


def _blocks(
    inputs: _Marked,
    Y: Floats,
    weights: Floats,
    pilot: Pilot,
    recipe: Recipe,
    n_neurons: int,
    rng: np.random.Generator,
) -> dict[BlockName, Block]:
    (X, marks, sources), n_boxes = inputs, int(n_neurons * recipe.box_share)
    scales = np.maximum(linear_scales(pilot.relevance), trend_scales(X, Y, weights))
    smooth = draw_projections(
        X,
        pilot.relevance,
        n_neurons - n_boxes,
        recipe.activation,
        rng,
        sharpness=_SHARPNESS,
        sparse_share=_SPARSE_SHARE,
    )
    scales = np.append(scales, np.full(len(sources), _INDICATOR_SCALE, np.float32))
    if not n_boxes:
        return {"smooth": Block(smooth, scales)}
    boxes = grow_boxes(np.hstack([X, marks]), Y, weights, n_boxes, rng, sources)
    return {"smooth": Block(smooth, scales), "boxes": Block(boxes, _LINEAR_BESIDE_BOXES * scales)}


def principal(Y: Floats, most: int) -> Floats:
    """The targets themselves or, where they are many, their leading principal components."""
    if Y.shape[1] <= 2:
        return Y
    return np.asarray(Y @ np.linalg.eigh(Y.T @ Y)[1][:, ::-1][:, :most])
