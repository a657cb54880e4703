"""Check that the parts of a model fit each other, since the kernels test no bounds."""

import numpy as np

from uelm._typing import Floats, Ints
from uelm.density.mixture import Mixture
from uelm.density.points import RULES
from uelm.encoding.calendar import CALENDAR
from uelm.encoding.cells import READERS
from uelm.encoding.encoder import N_FOLDS, Encoder
from uelm.encoding.schema import Schema
from uelm.encoding.targets import Classes, Quantities
from uelm.network.activations import ACTIVATIONS
from uelm.network.boxes import Boxes
from uelm.network.projections import Projections
from uelm.training.model import Calibration, Ensemble, Model
from uelm.training.network import Member, Network

_COLUMN_KINDS = {*READERS, "category", "text", "empty"}
_KNOTS = 32  # the warp's kernel searches exactly this many
_MOST_INPUTS = 2**16 - 1  # the position of a hole has 16 bits


def check_model(model: Model) -> None:
    """Raise a ValueError that names the first part out of line."""
    columns, target = model.schema.columns, model.ensemble.target
    _require(all(column.kind in _COLUMN_KINDS for column in columns), "a column's kind")
    _shaped(model.profile, (len(columns),), "lows", "highs", "hole_shares", "mode_shares")
    if isinstance(target, Classes):
        n_outputs = _check_classes(target, model.ensemble, model.calibration)
    else:
        n_outputs = _check_quantities(target, model.ensemble, model.calibration)
    _require(len(model.ensemble.members) > 0, "the number of networks")
    for member in model.ensemble.members:
        _check_member(member, model.schema, n_outputs)


def _require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"{part} does not fit the rest of the model")


def _shaped(record: object, shape: tuple[int, ...], *names: str) -> None:
    for name in names:
        _require(getattr(record, name).shape == shape, f"{type(record).__name__}.{name}")


def _finite(record: object, shape: tuple[int, ...], *names: str) -> None:
    _shaped(record, shape, *names)
    for name in names:
        _require(np.isfinite(getattr(record, name)).all(), f"{type(record).__name__}.{name}")


def _below(indices: Ints, limits: Ints | int, part: str) -> None:
    _require(((indices >= 0) & (indices < limits)).all(), part)


def _check_classes(target: Classes, ensemble: Ensemble, calibration: Calibration) -> int:
    n_classes = target.labels.size
    _shaped(target, (n_classes,), "labels", "shares")
    _require(n_classes > 1 and ensemble.link, "the link to probabilities")
    _finite(ensemble.link, (n_classes,), "biases", "shares")
    _require(ensemble.link and ensemble.link.shares.min() > 0, "a class's share")
    for member in ensemble.members:
        _finite(ensemble.link, (max(len(member.readouts), 2),), "slopes")
    _check_calibration(calibration, n_scores=1, n_errors=2)
    return 1 if n_classes == 2 else n_classes


def _check_quantities(target: Quantities, ensemble: Ensemble, calibration: Calibration) -> int:
    n_targets, spread = target.means.size, calibration.spread
    _finite(target, (n_targets,), "means", "scales")
    _shaped(target, (2, n_targets), "fences", "bounds")
    _require(n_targets == 1 or (n_targets and not target.is_vector), "the number of targets")
    _require(spread and not ensemble.link, "the spread of the errors")
    _require(all(len(member.readouts) <= 2 for member in ensemble.members), "the number of blocks")
    n_knots = spread.knots.shape[-1] if spread else 0
    _shaped(spread, (n_targets, n_knots), "knots")
    _shaped(spread, (n_targets, n_knots + 2), "weights")
    _check_calibration(calibration, n_targets, n_targets)
    return n_targets


def _check_calibration(calibration: Calibration, n_scores: int, n_errors: int) -> None:
    n_rows = calibration.conformal.n_holes.size
    _shaped(calibration.conformal, (n_rows,), "n_holes")
    _shaped(calibration.conformal, (n_rows, n_scores), "scores")
    _shaped(calibration.holdout, (n_errors,), "errors", "baselines")


def _check_member(member: Member, schema: Schema, n_outputs: int) -> None:
    blocks = member.network.blocks
    _check_network(member.network, schema)
    _require(len(blocks) == len(member.readouts) > 0, "the number of blocks")
    _finite(member.blend, (n_outputs,), "reach")
    _require(0 <= member.blend.share <= 1 and member.blend.reach.min() > 0, "the blend")
    for block, readout in zip(blocks, member.readouts, strict=True):
        shape = (block.neurons.size + len(block.linear_scales) + 1, n_outputs)
        _require(readout.shape == shape and np.isfinite(readout).all(), "a readout")


def _check_network(network: Network, schema: Schema) -> None:
    n_columns, n_features = len(schema.columns), len(network.encoder.features)
    n_flags = network.hole_flags.groups.shape[-1]
    n_inputs = n_features + n_flags
    _require(n_features and n_inputs <= _MOST_INPUTS, "the number of inputs")
    _require(network.expectation in RULES, "the expectation rule")
    _check_encoder(network.encoder, schema)
    _check_mixture(network.mixture, n_features)
    _finite(network.hole_flags, (n_columns, n_flags), "groups")
    for block in network.blocks:
        _finite(block, (block.linear_scales.size and n_inputs,), "linear_scales")
        _check_neurons(block.neurons, n_inputs)


def _check_encoder(encoder: Encoder, schema: Schema) -> None:
    for feature in encoder.features:
        _require(0 <= feature.source < len(schema.columns), "an input's column")
        _require(feature.kind in {"plain", "category", "era", *CALENDAR}, "an input's kind")
        column = schema.columns[feature.source]
        if feature.kind == "category":
            _require(column.kind == "category" and column.levels, "an input's column")
            _finite(feature, (N_FOLDS + 1, len(column.levels)), "table")
        elif feature.kind == "era":
            _finite(feature, (2,), "table")
    _shaped(encoder.warp, (len(encoder.features), _KNOTS), "knots", "images")
    _shaped(encoder.warp, (len(encoder.features), _KNOTS + 1), "slopes")


def _check_mixture(mixture: Mixture, n_features: int) -> None:
    n_components = mixture.weights.size
    _finite(mixture, (n_components,), "weights")
    _finite(mixture, (n_components, n_features), "means")
    _finite(mixture, (n_components, n_features, n_features), "covariances")
    _require(n_components and (mixture.weights > 0).all(), "a component's weight")
    _require(_is_positive_definite(mixture.covariances), "a covariance matrix")


def _is_positive_definite(matrices: Floats) -> bool:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def _check_neurons(neurons: Projections | Boxes, n_inputs: int) -> None:
    size = neurons.size
    if isinstance(neurons, Projections):
        _finite(neurons, (n_inputs, size), "weights")
        _finite(neurons, (size,), "biases")
        _require(neurons.activation in ACTIVATIONS, "the activation")
    else:
        _finite(neurons, (size,), "parents", "columns", "thresholds", "shares")
        _require(neurons.softness > 0, "the boxes' softness")
        _below(neurons.columns, n_inputs, "a box's input")
        _below(neurons.parents, 2 * np.arange(size) + 1, "a box's parent")
