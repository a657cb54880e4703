"""Bring the plain records of an older model file to the current format, one format at a time.

Each step changes one record in place, and is applied to the innermost records first. A step
describes two formats that are fixed for good, so it uses no class or constant of the live code.
"""

from typing import Any

import numpy as np

from uelm.storage.records import Plain, transform

_FORMAT_1_BLOCKS = ("smooth", "boxes", "linear")  # which it told apart by their position


def _from_format_1(record: Plain) -> Plain:
    """Name the blocks, and write down the numbers that were constants of the code in format 1."""
    tag, fields = record
    if tag == "network":
        mixture = fields.pop("mixture")
        fields["source"] = Plain("mixture_source", {"mixture": mixture, "cutoff": 0.02})
        fields["blocks"] = _by_block(fields["blocks"])
        del fields["harm"]  # which only weighted training rows
    elif tag == "member":
        fields["readouts"] = _by_block(fields["readouts"])
    elif tag == "column":
        fields["zone"] = None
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


def _by_block(items: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(_FORMAT_1_BLOCKS[: len(items)], items, strict=True))


def _from_format_2(record: Plain) -> Plain:
    """Mark every equation of an imputer as damped, which all were in format 2."""
    if record.tag == "equation":
        record.fields["is_damped"] = True
    return record


_UPGRADES = [_from_format_1, _from_format_2]
FORMAT_VERSION = len(_UPGRADES) + 1


def upgrade(model: Any, version: int) -> Any:
    """Bring a decoded model from the format ``version`` to the current one."""
    for step in _UPGRADES[version - 1 :]:
        model = transform(model, step)
    return model
