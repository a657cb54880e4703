"""Check that the parts of a model fit each other, since the kernels test no bounds."""

from zoneinfo import ZoneInfo

import numpy as np

from uelm._shapes import finite, require, shaped, within
from uelm.columns.schema import Schema
from uelm.density.points import RULES
from uelm.encoding.encoder import CALENDAR, N_FOLDS, WAVES, Encoder, Pair
from uelm.model.member import Member, Network
from uelm.model.model import Model
from uelm.network.neurons import ACTIVATIONS, Boxes, Projections
from uelm.storage.log_consistency import check_log

_MOST_INPUTS = 2**16 - 1  # the position of a hole has 16 bits


def check_model(model: Model) -> None:
    """Raise a ValueError that names the first part out of line."""
    columns, members, calibration = model.schema.columns, model.ensemble.members, model.calibration
    shaped(model.profile, (len(columns),), "lows", "highs", "hole_shares", "mode_shares")
    check_schema(model.schema)
    require(members, "the number of networks")
    if model.memory:
        check_encoder(model.memory.dynamics.channels, model.schema)
    check_log(model)
    for member in members:
        model.target.check(calibration, "linear" in member.readouts)
        _check_member(member, model.schema, model.target.n_outputs)
    n_rows = calibration.conformal.n_holes.size
    n_targets = model.target.per_target(np.zeros(model.target.n_outputs)).size
    shaped(calibration.conformal, (n_rows,), "n_holes")
    shaped(calibration.conformal, (n_rows, n_targets), "scores")
    if (strata := calibration.conformal.strata) is not None:
        shaped(calibration.conformal, (n_rows,), "strata")
        within(strata, 0, len(model.target.classes), "a calibration row's class")
    if model.importances is not None:
        finite(model, (len(columns),), "importances")
    shaped(calibration.holdout, (len(model.target.measures) * n_targets,), "errors", "baselines")


def check_schema(schema: Schema) -> None:
    for column in schema.columns:
        require(_is_zone(column.zone), "a column's time zone")
        require(column.period is None or 0 < column.period < np.inf, "a period")


def _is_zone(name: str | None) -> bool:
    try:
        return not name or bool(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        return False


def _check_member(member: Member, schema: Schema, n_outputs: int) -> None:
    blocks = member.network.blocks
    _check_network(member.network, schema)
    require("smooth" in blocks and blocks.keys() == member.readouts.keys(), "the set of blocks")
    finite(member.blend, (n_outputs,), "reach")
    require(0 <= member.blend.share <= 1 and member.blend.reach.min() > 0, "the blend")
    for name, readout in member.readouts.items():
        block = blocks[name]
        shape = (block.neurons.size + len(block.linear_scales) + 1, n_outputs)
        require(readout.shape == shape and np.isfinite(readout).all(), "a readout")


def _check_network(network: Network, schema: Schema) -> None:
    n_columns, n_features = len(schema.columns), len(network.encoder.features)
    n_flags = network.hole_flags.groups.shape[-1]
    n_inputs = n_features + n_flags + (network.recall.kept.size if network.recall else 0)
    require(n_features and n_inputs <= _MOST_INPUTS, "the number of inputs")
    require(network.expectation in RULES, "the expectation rule")
    check_encoder(network.encoder, schema)
    network.source.check(n_features)
    network.hole_flags.check(n_columns)
    network.indicators.check(n_columns, n_features)
    if network.hole_shifts is not None:
        finite(network, (n_inputs,), "hole_shifts")
    n_all = n_inputs + network.indicators.sources.size
    for block in network.blocks.values():
        finite(block, (block.linear_scales.size and n_all,), "linear_scales")
        _check_neurons(block.neurons, n_all if isinstance(block.neurons, Boxes) else n_inputs)


def check_encoder(encoder: Encoder, schema: Schema) -> None:
    for feature in encoder.features:
        require(0 <= feature.source < len(schema.columns), "an input's column")
        kinds = (
            {"pair"}
            if isinstance(feature, Pair)
            else {"plain", "category", "era", *CALENDAR, *WAVES}
        )
        require(feature.kind in kinds, "an input's kind")
        column = schema.columns[feature.source]
        if feature.kind == "category":
            require(column.kind == "category" and column.levels, "an input's column")
            finite(feature, (N_FOLDS + 1, len(column.levels)), "table")
        elif isinstance(feature, Pair):
            require(0 <= feature.partner < len(schema.columns), "an input's column")
            finite(feature, (max(feature.keys.size, 1),), "keys")
            finite(feature, (1, feature.keys.size), "table")
        elif feature.kind == "era":
            finite(feature, (2,), "table")
        elif feature.kind in WAVES:
            require(feature.table.tolist() == [column.period], "an input's period")
    encoder.warp.check(len(encoder.features))


def _check_neurons(neurons: Projections | Boxes, n_inputs: int) -> None:
    size = neurons.size
    if isinstance(neurons, Projections):
        finite(neurons, (n_inputs, size), "weights")
        finite(neurons, (size,), "biases")
        require(neurons.activation in ACTIVATIONS, "the activation")
    else:
        finite(neurons, (size,), "parents", "columns", "thresholds", "shares")
        require(neurons.softness > 0, "the boxes' softness")
        within(neurons.columns, 0, n_inputs, "a box's input")
        within(neurons.parents, 0, 2 * np.arange(size) + 1, "a box's parent")
