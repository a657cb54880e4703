"""Turn a model into JSON beside a list of arrays, and back.

A *record* is a dataclass or a named tuple that the tables below list, and a file can hold no other
class. Whatever JSON cannot hold becomes an object with a single key, its *tag*::

    {"blend": {"share": 0.5, "reach": {"array": 7}}}

`encode` writes that form. Reading takes three steps: `decode` gives plain data,
`uelm.storage.upgrades` brings that to the current format, and `build` makes the objects and tests
each field against its annotation. So the classes are bound to no format but the current one.
"""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import is_dataclass
from decimal import Decimal
from functools import cache
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from uelm._shapes import field_names
from uelm._typing import Floats, Ints, Mask
from uelm.cells import Limits
from uelm.columns.schema import Column, Schema, Spelling
from uelm.density.belief import Mixture
from uelm.density.categories import MixedMixture
from uelm.density.sources import SOURCES
from uelm.encoding.encoder import Encoder, Feature, Pair
from uelm.encoding.flags import HoleFlags, HolePatterns, Trust
from uelm.encoding.indicators import Indicators
from uelm.encoding.warp import Warp
from uelm.forecasting.log import LogReader
from uelm.forecasting.model import Backtest, ErrorSizes, Forecaster, InputScales
from uelm.forecasting.weights import DistanceWeights
from uelm.imputation.analysis import Analysis
from uelm.imputation.chain import Chain
from uelm.imputation.compatible import CompatibleChain, Outcome
from uelm.imputation.domains import Angles, Domain
from uelm.imputation.ensemble import ImputationEnsemble
from uelm.imputation.equations import Equation, Step
from uelm.imputation.formula import Factor, Term
from uelm.imputation.gap_errors import GapErrors
from uelm.imputation.gaps import GapFiller
from uelm.imputation.guesses import Guesser
from uelm.imputation.identities import Identities
from uelm.imputation.imputer import Imputer
from uelm.imputation.mixtures import ImputationModel, MixedEncoder
from uelm.imputation.outcomes import OutcomeModel
from uelm.imputation.schedule import Schedule
from uelm.imputation.subjects import Traits
from uelm.imputation.tilts import Tilt
from uelm.imputation.variables import Variable
from uelm.imputation.visits import Visits, WideImputer
from uelm.logs.autoregression import Autoregression
from uelm.logs.clock import Clock
from uelm.logs.cycles import Cycles
from uelm.logs.departures import Departures
from uelm.logs.dynamics import Channels, Dynamics
from uelm.logs.history import History, Recalled
from uelm.logs.kalman import State
from uelm.logs.memory import Memory
from uelm.logs.model import LogModel
from uelm.logs.neighbours import Neighbours
from uelm.logs.patterns import FixedPhases, Patterns
from uelm.logs.replay import Checkpoint, Page
from uelm.logs.scales import Scales
from uelm.logs.seasons import Period, Season
from uelm.logs.steps import Step as TimeStep
from uelm.logs.tracking import Rates, Tracked, Tracker
from uelm.logs.watch import Repeats, Watch
from uelm.model.drift import Profile
from uelm.model.ensemble import Ensemble
from uelm.model.health import Alarms
from uelm.model.member import Member, Network
from uelm.model.model import Model
from uelm.model.recall import Recall
from uelm.network.block import Blend, Block
from uelm.network.neurons import Boxes, Projections
from uelm.network.trees import Boost, Trees
from uelm.targets import TARGETS
from uelm.targets.classes import Link
from uelm.targets.risk_link import RiskLink
from uelm.uncertainty.calibration import Calibration, Conformal, Holdout
from uelm.uncertainty.inputs import Curve, Trend
from uelm.uncertainty.spread import Skew, Spread

# The classes by their tags, which are part of the format. First, those that only logs need.
LOG_RECORDS: dict[str, type] = {
    "autoregression": Autoregression,
    "channels": Channels,
    "checkpoint": Checkpoint,
    "clock": Clock,
    "cycles": Cycles,
    "dynamics": Dynamics,
    "filter_state": State,
    "history": History,
    "limits": Limits,
    "log_model": LogModel,
    "memory": Memory,
    "neighbours": Neighbours,
    "page": Page,
    "rates": Rates,
    "recall": Recall,
    "recalled": Recalled,
    "repeats": Repeats,
    "tracked": Tracked,
    "tracker": Tracker,
    "watch": Watch,
}
IMPUTER_RECORDS: dict[str, type] = {
    "analysis": Analysis,
    "analysis_factor": Factor,
    "analysis_term": Term,
    "compatible_chain": CompatibleChain,
    "outcome_model": OutcomeModel,
    "angles": Angles,
    "chain": Chain,
    "chain_step": Step,
    "domain": Domain,
    "equation": Equation,
    "departures": Departures,
    "fixed_phases": FixedPhases,
    "gap_errors": GapErrors,
    "gap_filler": GapFiller,
    "guesser": Guesser,
    "patterns": Patterns,
    "period": Period,
    "scales": Scales,
    "season": Season,
    "identities": Identities,
    "imputation_ensemble": ImputationEnsemble,
    "imputation_model": ImputationModel,
    "imputer": Imputer,
    "mixed_encoder": MixedEncoder,
    "mixed_mixture": MixedMixture,
    "traits": Traits,
    "variable": Variable,
    "schedule": Schedule,
    "outcome": Outcome,
    "tilt": Tilt,
    "visits": Visits,
    "wide_imputer": WideImputer,
}
FORECASTER_RECORDS: dict[str, type] = {
    "backtest": Backtest,
    "distance_weights": DistanceWeights,
    "error_sizes": ErrorSizes,
    "forecaster": Forecaster,
    "input_scales": InputScales,
    "log_reader": LogReader,
    "time_step": TimeStep,
}
RECORDS: dict[str, type] = {
    "alarms": Alarms,
    "blend": Blend,
    "block": Block,
    "boost": Boost,
    "boxes": Boxes,
    "calibration": Calibration,
    "column": Column,
    "conformal": Conformal,
    "curve": Curve,
    "encoder": Encoder,
    "ensemble": Ensemble,
    "feature": Feature,
    "holdout": Holdout,
    "hole_flags": HoleFlags,
    "hole_patterns": HolePatterns,
    "indicators": Indicators,
    "link": Link,
    "member": Member,
    "mixture": Mixture,
    "model": Model,
    "network": Network,
    "pair": Pair,
    "profile": Profile,
    "projections": Projections,
    "risk_link": RiskLink,
    "schema": Schema,
    "skew": Skew,
    "spelling": Spelling,
    "spread": Spread,
    "trees": Trees,
    "trend": Trend,
    "trust": Trust,
    "warp": Warp,
}


class _Scalar(NamedTuple):
    """A type that JSON lacks, and the functions that turn it into text or a number and back."""

    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_SCALARS = {
    "float": _Scalar(float, repr, float),  # infinities and NaN
    "bytes": _Scalar(bytes, bytes.hex, bytes.fromhex),
    "decimal": _Scalar(Decimal, str, Decimal),
    "datetime": _Scalar(dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": _Scalar(dt.date, dt.date.isoformat, dt.date.fromisoformat),  # after its subclass
    "time": _Scalar(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": _Scalar(
        dt.timedelta, lambda span: span // span.resolution, lambda n: n * dt.timedelta.resolution
    ),
}
# What is stored as a list, and how it is made from that list.
_CONTAINERS: dict[str, Callable[[list[Any]], Any]] = {
    "objects": lambda items: np.fromiter(items, object),
    "pairs": dict,
    "tuple": tuple,
}
# The dtypes that each annotation of an array allows; None allows any.
_DTYPES: dict[object, tuple[type, ...] | None] = {
    Floats: (np.float32, np.float64),
    Ints: (np.int32, np.int64),
    Mask: (np.bool_,),
    NDArray[Any]: None,
}
# The types that each annotation of a number allows.
_NUMBERS: dict[object, tuple[type, ...]] = {
    int: (int, np.integer),
    float: (int, float, np.floating),
    bool: (bool, np.bool_),
}


class Plain(NamedTuple):
    """A record of any format, before it is built."""

    tag: str
    fields: dict[str, Any]


def record_classes() -> dict[str, type]:
    """Return every class that a file may hold, by its tag."""
    return {**RECORDS, **LOG_RECORDS, **IMPUTER_RECORDS, **FORECASTER_RECORDS, **TARGETS, **SOURCES}


def _tag(record: Any) -> str:
    return next(tag for tag, kind in record_classes().items() if kind is type(record))


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Turn a value into JSON. Its arrays are appended to ``arrays``, and named by position."""
    names = field_names(value)
    if names or is_dataclass(value):
        tag = _tag(_checked(value))
        return {tag: {name: encode(getattr(value, name), arrays) for name in names}}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return {"objects": encode(list(value), arrays)}
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"pairs": encode([list(pair) for pair in value.items()], arrays)}
    return _encode_scalar(value)


def _encode_scalar(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    for tag, scalar in _SCALARS.items():
        if isinstance(value, scalar.kind):
            return {tag: scalar.write(value)}
    raise TypeError(
        f"A model file cannot hold {value!r}, a {type(value).__name__}. "
        "Use strings, numbers or dates as class labels."
    )


def decode(stored: Any, arrays: list[NDArray[Any]]) -> Any:
    """Turn what `encode` wrote into plain data, with a `Plain` for each record."""
    if isinstance(stored, list):
        return [decode(item, arrays) for item in stored]
    if not isinstance(stored, dict):
        return stored
    [(tag, content)] = stored.items()
    if isinstance(content, dict):
        return Plain(tag, {name: decode(item, arrays) for name, item in content.items()})
    if tag in _SCALARS:
        return _SCALARS[tag].read(content)
    if tag == "array":
        return arrays[content]
    if tag == "scalar":
        return arrays[content][()]
    return _CONTAINERS[tag](decode(content, arrays))


def transform(value: Any, change: Callable[[Plain], Any]) -> Any:
    """Replace each plain record by ``change(record)``, from the innermost outwards."""
    if isinstance(value, Plain):
        return change(Plain(value.tag, transform(value.fields, change)))
    if isinstance(value, dict):
        return {key: transform(item, change) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(transform(item, change) for item in value)
    return value


def build(plain: Any) -> Any:
    """Turn plain data of the current format into objects, of no class but those in the tables."""
    classes = record_classes()
    return transform(plain, lambda record: _checked(classes[record.tag](**record.fields)))


def _checked(record: Any) -> Any:
    """Return the record if each field has its annotated type, and else raise a ValueError."""
    for name, annotation in _annotations(record.__class__).items():
        if not _conforms(getattr(record, name), annotation):
            raise ValueError(f"{type(record).__name__}.{name} has the wrong type")
    return record


@cache
def _annotations(record_class: Any) -> dict[str, Any]:
    hints = get_type_hints(record_class)
    return {name: hints[name] for name in field_names(record_class)}


def _conforms(value: Any, annotation: Any) -> bool:
    """Whether a value has the annotated type. All items of a tuple must have the first type."""
    if annotation in _DTYPES:
        allowed = _DTYPES[annotation]
        return isinstance(value, np.ndarray) and (allowed is None or value.dtype in allowed)
    origin = get_origin(annotation)
    if origin is Literal:
        return isinstance(value, str) and value in get_args(annotation)
    if origin is dict:
        key_type, item_type = get_args(annotation)
        return isinstance(value, dict) and all(
            _conforms(key, key_type) and _conforms(item, item_type) for key, item in value.items()
        )
    if origin in (UnionType, Union):
        return any(_conforms(value, option) for option in get_args(annotation))
    if origin is tuple:
        item_type = get_args(annotation)[0]
        return isinstance(value, tuple) and all(_conforms(item, item_type) for item in value)
    if isinstance(value, bool):  # which Python would also take for an int
        return annotation is bool
    if isinstance(value, int) and abs(value) >= 2**63:  # too large for NumPy and the kernels
        return False
    return isinstance(value, _NUMBERS.get(annotation, annotation))
