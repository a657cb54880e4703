"""Bring the plain records of an older model file to the current format, one format at a time.

Each step changes one record in place, and is applied to the innermost records first. A step
describes two formats that are fixed for good, so it uses no class or constant of the live code,
and leaves no field to a default there.
"""

from typing import Any

import numpy as np

from uelm._typing import Floats
from uelm.storage.records import Plain, transform

_FORMAT_1_BLOCKS = ("smooth", "boxes", "linear")  # which it told apart by their position


def _from_format_1(record: Plain) -> Plain:
    """Name the blocks, and write down the numbers that were constants of the code in format 1."""
    tag, fields = record
    for name, value in _absent_from_format_1(tag).items():
        fields.setdefault(name, value)
    if tag == "network":
        mixture = fields.pop("mixture")
        fields["source"] = Plain("mixture_source", {"mixture": mixture, "cutoff": 0.02})
        fields["blocks"] = _by_block(fields["blocks"])
        del fields["harm"]  # which only weighted training rows
    elif tag == "member":
        fields["readouts"] = _by_block(fields["readouts"])
    elif tag == "link":
        fields["softness"] = 0.06
    elif tag == "ensemble":
        link = fields.pop("link")
        if link:
            fields["target"].fields["link"] = link
    elif tag == "model" and fields["ensemble"].fields["target"].tag == "classes":
        holdout = fields["calibration"].fields["holdout"].fields
        for name in "errors", "baselines":  # it had no Brier score, AUC or average precision
            holdout[name] = np.append(holdout[name], [np.nan] * 3)
    return record


def _absent_from_format_1(tag: str) -> dict[str, Any]:
    """The fields that format 2 added to a record, with the values under which they do nothing."""
    no_indicators = {
        "sources": np.empty(0, np.int64),
        "values": np.empty(0),
        "features": np.empty(0, np.int64),
        "bands": np.empty((2, 0)),
    }
    unmeasured_alarms = {"surprise": 8.0, "steps": np.empty(0)}
    added: dict[str, dict[str, Any]] = {
        "calibration": {"skews": ()},
        "classes": {"class_weights": None},
        "column": {"spelling": None, "zone": None, "period": None, "ranks": ()},
        "conformal": {"n_arrived": 0, "strata": None},
        "holdout": {"n_left_out": 0},
        "hole_flags": {"trust": None},
        "model": {
            "alarms": Plain("alarms", unmeasured_alarms),
            "memory": None,
            "importances": None,
        },
        "network": {
            "indicators": Plain("indicators", no_indicators),
            "hole_shifts": None,
            "recall": None,
        },
        "quantities": {"counts": ()},
    }
    return added.get(tag, {})


def _by_block(items: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(_FORMAT_1_BLOCKS[: len(items)], items, strict=True))


def _from_format_2(record: Plain) -> Plain:
    """Give each record the fields of format 3, with the values under which it answers as before.

    In format 2 all equations were damped, and a model that came from format 1 had no skews. Any
    model had room for a memory, whose pages kept their limits inside NaNs.
    """
    tag, fields = record
    if tag == "equation":
        fields["is_damped"] = True
    elif tag == "chain_step":
        fields["tilt"] = None
    elif tag == "imputation_ensemble":
        fields["compatible"] = ()
    elif tag == "imputer":
        fields["visits"] = None
    elif tag == "column":
        fields.update(digits=0, whole_seconds=True, in_index=False)
    elif tag == "clock":
        fields["counts_days"] = False
    elif tag == "calibration" and fields["spread"] and not fields["skews"]:
        n_targets = len(fields["spread"].fields["knots"])
        fields["skews"] = tuple(_symmetric_skew() for _ in range(n_targets))
    elif tag == "gap_filler":
        return _gap_filler_with_a_floor(fields)
    elif tag in ("quantities", "log_link"):  # it did not say which bounds the user had given
        fields["given_bounds"] = np.full(fields["bounds"].shape, np.nan)
        fields["noise"] = None
    elif tag == "conformal":
        fields["steering"] = _steering(fields["scores"], fields.pop("n_arrived"))
        fields |= dict.fromkeys(("weights", "shares", "class_steering"))
    elif tag == "spread":
        fields |= {"curves": (), "trend": None}
    elif tag == "tracked":
        fields["covariances"] = fields.pop("doubts")
        fields |= dict.fromkeys(("jumps", "odd_counts", "odd_means"), 0 * fields["sizes"])
    elif tag == "tracker":
        names = "weight_variance", "forgetting", "size_rate"
        fields["rates"] = Plain("rates", dict(zip(names, fields.pop("habits"), strict=True)))
        fields |= {"odd_limit": 10.0, "newcomer_size": 1.0}
    elif tag == "network":
        fields["directions"] = None
    elif tag == "member":
        fields["boost"] = None
    elif tag == "recall":
        del fields["layout"]
    elif tag == "page":
        fields["moments"], fields["limits"] = _limits_out_of_nans(fields["moments"])
    elif tag == "model":
        _give_shares(fields["calibration"].fields["conformal"], fields["ensemble"].fields["target"])
        step_limits = fields["alarms"].fields.pop("steps")
        if fields["memory"] is not None:
            return _log_model(fields | {"step_limits": step_limits})
        del fields["memory"]
    return record


def _give_shares(conformal: Plain, target: Plain) -> None:
    """Tell a classifier's thresholds the classes' shares, as its class weights may lower them."""
    if target.tag == "classes":
        weights = target.fields["class_weights"]
        tilts = 1 if weights is None else weights / weights.max()
        conformal.fields["shares"] = np.maximum(target.fields["shares"] * tilts, 1e-300)


def _log_model(fields: dict[str, Any]) -> Plain:
    """Set a log's model apart. It has watched no sensor, and does not know their longest runs."""
    memory = fields["memory"].fields
    memory["watches"] = {}
    if fields["ensemble"].fields["target"].tag == "classes":
        memory["tracker"].fields["odd_limit"] = np.inf
    unknown = np.full(len(memory["dynamics"].fields["repeat_variances"]), np.inf)
    repeats = Plain("repeats", dict.fromkeys(("limits", "rests", "rest_limits"), unknown))
    return Plain("log_model", fields | {"repeats": repeats})


def _steering(scores: Floats, n_arrived: int) -> Floats | None:
    """The logarithms of the factors by which a log's latest labels raised format 2's thresholds."""
    if not n_arrived:
        return None
    coverages = np.array([0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99])
    ranks = np.ceil((len(scores) + 1) * coverages - 1e-9).astype(int).clip(max=len(scores))
    thresholds = np.sort(scores, axis=0)[ranks - 1]
    raised = thresholds
    for count in (12, 25, 50, 100, 200):
        if count <= n_arrived:
            least = coverages - np.sqrt(coverages * (1 - coverages) / count)
            raised = np.maximum(raised, np.quantile(scores[-count:], least, axis=0))
    # The thresholds of classes are negative, and rise by shrinking.
    sizes, raised_sizes = np.maximum(np.abs([thresholds, raised]), 1e-12)
    return np.asarray(np.abs(np.log(raised_sizes / sizes)))


def _gap_filler_with_a_floor(old: dict[str, Any]) -> Plain:
    """Give a gap filler the plain guess, with no weight, and one scale for all of its series.

    It knows no season and no pattern, and its errors are normal.
    """
    n_channels = len(old["weights"])
    zeros = np.zeros(n_channels)
    scales = {
        "knees": zeros + np.inf,
        "centres": zeros,
        "centre_variances": zeros,
        "log_variances": zeros,
        "log_variance_variances": zeros,
        "reach": np.inf,
    }
    departures = {"seasons": (), "slopes": np.zeros((n_channels, 2 + n_channels))}
    guesser = {
        "scales": Plain("scales", scales),
        "departures": Plain("departures", departures),
        "forward": old["forward"],
        "backward": old["backward"],
    }
    normal = {
        "levels": np.zeros(1),
        "shapes": np.linspace(-3, 3, 25)[None],
        "end_chances": np.zeros((2, 9)),
    }
    fields = {
        "guesser": Plain("guesser", guesser),
        "weights": np.pad(old["weights"], ((0, 0), (0, 0), (1, 0))),
        "errors": tuple(Plain("gap_errors", normal | {"widths": each}) for each in old["widths"]),
        "patterns": Plain("patterns", {"directions": zeros, "holds": zeros, "fixed_phases": ()}),
        "lasting": old["lasting"],
    }
    return Plain("gap_filler", fields)


def _limits_out_of_nans(cells: Floats) -> tuple[Floats, Plain | None]:
    """Split format 2's cells into values and limits.

    From the top, a censored cell had the 16 bits 0x7FFA, 2 bits that chose among the signs <, <=,
    > and >=, and the first 46 bits of its limit.
    """
    bits = cells.astype(np.float64).view(np.int64)
    censored = bits >> 48 == 0x7FFA
    if not censored.any():
        return cells, None
    signs = np.array([-2, -1, 2, 1], np.int8)[(bits >> 46) & 3]
    limits = np.where(censored, (bits << 18).view(np.float64), np.nan)
    record = Plain("limits", {"values": limits, "signs": signs * censored})
    return np.where(censored, np.nan, cells), record


def _symmetric_skew() -> Plain:
    """A skew under which an error is its own score, and no target lies on a bound.

    The map has one piece, which starts at zero with a slope of one, so it rounds nothing.
    """
    fields = {
        "knots": np.zeros(1),
        "errors": np.array([[0.0, 1.0]]),
        "pile_knots": np.zeros(1),
        "piles": np.zeros((2, 1)),
        "std_ratio": 1.0,
        "scores": np.array([0.0, 1.0]),
    }
    return Plain("skew", fields)


_UPGRADES = [_from_format_1, _from_format_2]
FORMAT_VERSION = len(_UPGRADES) + 1


def upgrade(model: Any, version: int) -> Any:
    """Bring a decoded model from the format ``version`` to the current one."""
    for step in _UPGRADES[version - 1 :]:
        model = transform(model, step)
    return model
