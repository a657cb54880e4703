"""Choose a network's structure on a sample: its encoding, its mixture and its neurons.

`paper_network` follows the paper. `adapted_network` serves the other presets, in these steps:

1. Encode the cells, and drop the inputs that screening finds idle.
2. Fit the mixture that gives the belief about the holes.
3. Fit two pilots, which find the directions that matter, the hole flags and the indicators.
4. Draw the smooth neurons along those directions, and grow the boxes.

Neither fits a readout. Where a step is steered by the target, it takes a *guide*: the working
response, or a few of its principal components. Unlabelled rows join the others for the encoder's
warp and for the mixture, to which their guide is a hole.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.density.belief import Inputs
from uelm.density.evidence import settled
from uelm.density.fitting import MixtureSettings, Stage, fit_mixture, standard_normal
from uelm.density.sources import SOURCES, BeliefSource, MixtureSource
from uelm.encoding.encoder import Encoder, fit_encoder, informative_pairs
from uelm.encoding.flags import HoleFlags, informative_flags
from uelm.encoding.indicators import choose_indicators
from uelm.encoding.warp import fit_warp, z_scores
from uelm.engine.threads import ordered_map, row_slices
from uelm.model.member import BlockName, Network
from uelm.network.block import Block
from uelm.network.neurons import Projections
from uelm.training.box_growth import grow_boxes
from uelm.training.examples import ExampleReader, Examples, Unlabelled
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

_ROWS_PER_COLUMN = 2.5  # that a component needs
_WIDE = 40  # columns; past this, a component needs rows as the square of them
_DENSITY_THINNING = 3  # a density needs fewer rows than neurons do, and takes one in so many
_FEWEST_DENSITY_ROWS = 3000
_MOST_PILOT_ROWS = 25_000  # a pilot holds its whole hidden matrix
_SHARPNESS = 1.4  # a neuron's input has about this deviation, so it bends within the data
_SPARSE_SHARE = 0.3  # of the smooth neurons, which see few inputs and so hold additive effects
_INDICATOR_SHARE = 0.15  # of the neurons, at most: each is a linear term in every block
_INDICATOR_SCALE = 1.0  # as a linear term, which gives it a smooth neuron's range
_LINEAR_BESIDE_BOXES = 0.3  # a box's output is smaller than a smooth neuron's
_PAPER_EM = Stage(max_steps=200, tolerance=1e-4, floor=1e-6)  # all but maximum likelihood


class _Variation(NamedTuple):
    """The settings in which an ensemble's networks differ, besides their folds and draws."""

    warp: float  # how strongly skewed columns are bent toward normal scores
    component_share: float  # of the components that the rows could afford
    is_joint: bool  # whether the mixture is fitted on the target too


# Networks take these in turn, so that their errors differ.
_VARIATIONS = (
    _Variation(warp=0.5, component_share=1.0, is_joint=True),
    _Variation(warp=0.9, component_share=0.35, is_joint=True),
    _Variation(warp=0.2, component_share=0.7, is_joint=False),
    _Variation(warp=0.7, component_share=1.0, is_joint=True),
    _Variation(warp=0.3, component_share=0.5, is_joint=True),
    _Variation(warp=0.8, component_share=0.7, is_joint=False),
)


class _DensityRows(NamedTuple):
    """The rows that a mixture is fitted to."""

    Z: Cells  # (n, inputs): standardised
    Y: Floats  # the guide, which is NaN in an unlabelled row
    weights: Floats


class _FilledRows(NamedTuple):
    """Rows without holes, on which neurons are placed."""

    X: Floats  # (n, inputs), with each hole at its conditional mean
    indicators: Floats  # (n, indicators)
    sources: Ints  # the column behind each indicator
    Y: Floats  # the guide
    weights: Floats


def paper_network(
    reader: ExampleReader,
    rows: Examples,
    recipe: Recipe,
    n_neurons: int,
    rng: np.random.Generator,
    *,
    unlabelled: Unlabelled,
) -> Network:
    """Build the paper's network: z-scores, EM on the inputs alone, weights uniform on [-1, 1]."""
    folds = encoding_folds(rows.originals)
    guide = principal(rows.Y, reader.target.most_guides.density)
    encoder = fit_encoder(
        reader.schema,
        rows.cells,
        guide,
        weights=rows.weights,
        folds=folds,
        fit_warp=z_scores,
        unlabelled=unlabelled.cells,
    )
    Z, _, row_weights = _with_unlabelled(encoder(rows.cells, folds), rows, encoder, unlabelled)
    n_inputs = Z.shape[1]
    weights = rng.uniform(-1, 1, (n_inputs, n_neurons))
    biases = rng.uniform(-1, 1, n_neurons)
    block = Block(Projections(weights, biases, recipe.activation), np.empty(0))

    # One Gaussian of complete rows has a closed form, which is EM's first step.
    first_stage = _PAPER_EM if np.isnan(Z.values).any() else _PAPER_EM._replace(max_steps=1)
    settings = MixtureSettings(recipe.n_components, gaussian=first_stage, components=_PAPER_EM)
    mixture = fit_mixture(Z, row_weights, standard_normal(n_inputs), settings, rng)
    bare = _without_neurons(reader, encoder, MixtureSource(mixture), rows, turn=0)
    return replace(bare, expectation=recipe.expectation, blocks={"smooth": block})


def adapted_network(
    reader: ExampleReader,
    rows: Examples,
    recipe: Recipe,
    *,
    n_rows: int,
    turn: int,
    rng: np.random.Generator,
    unlabelled: Unlabelled,
) -> Network:
    """Build a network with a mixture sized to the rows, and neurons that follow the target.

    ``n_rows`` counts the whole table, and ``turn`` is the network's number in its ensemble. The
    rows come shuffled, so any leading part is a fair sample.
    """
    variation = _VARIATIONS[turn % len(_VARIATIONS)]
    density_rows = rows._replace(Y=principal(rows.Y, reader.target.most_guides.density))
    neuron_rows = rows._replace(Y=principal(rows.Y, reader.target.most_guides.neurons))
    encoder, Z = _encode(
        reader, density_rows, variation.warp, turn, rng, unlabelled=unlabelled.cells
    )
    all_rows = _with_unlabelled(Z, density_rows, encoder, unlabelled)
    source = _fit_source(all_rows, recipe, variation, rng)
    bare = _without_neurons(reader, encoder, source, rows, turn)

    pilot, flags, pieces = _fit_pilots(bare, Z, neuron_rows, recipe.n_pilot_neurons(n_rows), rng)
    most_indicators = int(_INDICATOR_SHARE * recipe.n_neurons(n_rows))
    piloted = slice(len(pilot.errors))
    indicators = choose_indicators(
        reader.schema,
        encoder,
        np.where(_is_monotone(reader), np.nan, rows.cells.values[piloted]),
        Z.values[piloted],
        errors=pilot.errors,
        most=most_indicators,
    )
    filled_rows = _FilledRows(
        X=np.vstack([piece.moments[0] for piece in pieces]),
        indicators=indicators(rows.cells.values).T,
        sources=indicators.sources,
        Y=neuron_rows.Y,
        weights=rows.weights,
    )
    return replace(
        bare,
        hole_flags=flags,
        indicators=indicators,
        expectation=recipe.expectation,
        hole_shifts=reader.target.hole_shifts(pilot.slopes),
        blocks=_blocks(filled_rows, pilot, recipe, n_rows, rng),
    )


def principal(Y: Floats, most: int) -> Floats:
    """Return one or two centred targets as they are, and of more their leading components."""
    if Y.shape[1] <= 2:
        return Y
    _, axes = np.linalg.eigh(Y.T @ Y)
    return np.asarray(Y @ axes[:, ::-1][:, :most])


def _without_neurons(
    reader: ExampleReader, encoder: Encoder, source: BeliefSource, rows: Examples, turn: int
) -> Network:
    """Make a network that can turn cells into beliefs, but has no flags and no blocks yet."""
    past = rows.cells.past
    return Network(
        encoder=encoder,
        hole_flags=HoleFlags.none(len(reader.schema.columns)),
        source=source,
        expectation="exact",
        blocks={},
        recall=reader.offer.to(encoder, past, turn) if reader.offer and past else None,
        directions=None if reader.directions is None else reader.directions[encoder.sources],
    )


def _is_monotone(reader: ExampleReader) -> Mask:
    """Mark the columns that have a monotone effect."""
    if reader.directions is None:
        return np.zeros(len(reader.schema.columns), bool)
    return np.asarray(reader.directions != 0)


def _encode(
    reader: ExampleReader,
    rows: Examples,
    warp: float,
    turn: int,
    rng: np.random.Generator,
    *,
    unlabelled: Cells,
) -> tuple[Encoder, Cells]:
    """Fit an encoder and screen its inputs. Return it with the rows' cross-fitted inputs."""
    folds = encoding_folds(rows.originals)
    warp_fitter = partial(fit_warp, strength=warp)
    encoder = fit_encoder(
        reader.schema,
        rows.cells,
        rows.Y,
        weights=rows.weights,
        folds=folds,
        fit_warp=warp_fitter,
        find_pairs=informative_pairs,
        unlabelled=unlabelled,
    )
    Z = encoder(rows.cells, folds)
    screened = settled(Z)
    kept = useful_inputs(screened, rows.Y)
    kept[kept] = afforded_inputs(screened[:, kept], rows.Y, rng)
    kept |= _is_monotone(reader)[encoder.sources]  # the user knows that it matters
    if reader.offer:  # a column whose history is an input must stay
        kept |= np.isin(encoder.sources, reader.offer.needed_columns(turn))
    return encoder.only(kept), Z[:, kept]


def _with_unlabelled(
    Z: Cells, rows: Examples, encoder: Encoder, unlabelled: Unlabelled
) -> _DensityRows:
    """Put the unlabelled rows after the labelled ones, whose inputs are Z."""
    if not len(unlabelled.cells):
        return _DensityRows(Z, rows.Y, rows.weights)
    no_guide = np.full((len(unlabelled.cells), rows.Y.shape[1]), np.nan)
    return _DensityRows(
        Z=Cells.concatenate([Z, encoder(unlabelled.cells)]),
        Y=np.vstack([rows.Y, no_guide]),
        weights=np.r_[rows.weights, unlabelled.weights],
    )


def _fit_source(
    rows: _DensityRows, recipe: Recipe, variation: _Variation, rng: np.random.Generator
) -> BeliefSource:
    """Fit the density of the inputs on the leading rows, with the components that they afford."""
    Z = rows.Z
    used = slice(max(len(Z) // _DENSITY_THINNING, _FEWEST_DENSITY_ROWS))
    n_rows, n_inputs = Z[used].shape
    affordable = n_rows / (_ROWS_PER_COLUMN * n_inputs * max(1, n_inputs / _WIDE))
    n_components = max(1, round(variation.component_share * min(recipe.n_components, affordable)))
    kind = SOURCES[recipe.source]
    return kind.fit(
        Z[used],
        rows.Y[used],
        rows.weights[used],
        size=n_components,
        joint=variation.is_joint,
        rng=rng,
    )


def _fit_pilots(
    network: Network, Z: Cells, rows: Examples, size: int, rng: np.random.Generator
) -> tuple[Pilot, HoleFlags, list[Inputs]]:
    """Fit two pilots in turn. The first one's errors choose the hole flags, which the second sees.

    Returns the second pilot, the flags, and in pieces the inputs of all the rows with those flags.
    """
    slices = row_slices(len(Z), network.rows_at_once)
    holes = rows.cells.missing
    encoded = network.encode(rows.cells)._replace(Z=Z)
    pieces = list(ordered_map(lambda part: network.inputs(encoded.where(part)), slices))
    n_piloted = max(_MOST_PILOT_ROWS // network.rows_at_once, 1)  # of the pieces
    rows = rows.where(slice(n_piloted * network.rows_at_once))
    fit = partial(fit_pilot, Y=rows.Y, weights=rows.weights, size=size, rng=rng)

    n_inputs = pieces[0].moments[0].shape[1]
    first = fit(pieces[:n_piloted], relevance=np.eye(n_inputs))
    flags = informative_flags(holes[: len(rows.Y)], rows.Y - first.errors, first.errors)
    pieces = [piece.beside(flags(holes[part])) for piece, part in zip(pieces, slices, strict=True)]
    # A flag starts out as relevant as the average input.
    flag_relevance = np.diag(first.relevance).mean() * np.eye(flags.groups.shape[1])
    second = fit(pieces[:n_piloted], relevance=block_diag(first.relevance, flag_relevance))
    return second, flags, pieces


def _blocks(
    rows: _FilledRows, pilot: Pilot, recipe: Recipe, n_rows: int, rng: np.random.Generator
) -> dict[BlockName, Block]:
    """Draw the smooth block and grow the box block. Both take the inputs as linear terms too."""
    n_neurons = recipe.n_neurons(n_rows)
    n_boxes = recipe.n_boxes(n_rows)
    scales = np.maximum(linear_scales(pilot.relevance), trend_scales(rows.X, rows.Y, rows.weights))
    scales = np.append(scales, np.full(len(rows.sources), _INDICATOR_SCALE, np.float32))
    smooth = draw_projections(
        rows.X,
        pilot.relevance,
        n_neurons - int(n_neurons * recipe.box_share),
        recipe.activation,
        rng,
        sharpness=_SHARPNESS,
        sparse_share=_SPARSE_SHARE,
    )
    if not n_boxes:
        return {"smooth": Block(smooth, scales)}
    X = np.hstack([rows.X, rows.indicators])
    boxes = grow_boxes(X, rows.Y, rows.weights, n_boxes, rng, sources=rows.sources)
    return {"smooth": Block(smooth, scales), "boxes": Block(boxes, _LINEAR_BESIDE_BOXES * scales)}
