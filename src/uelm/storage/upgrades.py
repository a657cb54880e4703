"""From each format's plain records to those of the next. Nothing here may follow the live code."""

from functools import reduce
from typing import Any

import numpy as np

from uelm.storage.records import Plain, transform

_FORMAT_1_BLOCKS = ("smooth", "boxes", "linear")  # which it told apart by their position


def _from_format_1(record: Plain) -> Plain:
    """It names the blocks, and writes down the numbers that were constants of the code."""
    tag, own = record
    if tag == "network":
        own["source"] = Plain("mixture_source", {"mixture": own.pop("mixture"), "cutoff": 0.02})
        own["blocks"] = _by_block(own["blocks"])
        del own["harm"]  # which only weighted training rows
    elif tag == "member":
        own["readouts"] = _by_block(own["readouts"])
    elif tag == "column":
        own["zone"] = None
    elif tag == "link":
        own["softness"] = 0.06
    elif tag == "ensemble" and (link := own.pop("link")):
        own["target"].fields["link"] = link
    elif tag == "model" and own["ensemble"].fields["target"].tag == "classes":
        holdout = own["calibration"].fields["holdout"].fields
        for name in "errors", "baselines":  # it had no Brier score, AUC or average precision
            holdout[name] = np.append(holdout[name], [np.nan] * 3)
    return record


def _by_block(items: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(_FORMAT_1_BLOCKS[: len(items)], items, strict=True))


def _from_format_2(record: Plain) -> Plain:
    """It damped every equation of an imputer."""
    if record.tag == "equation":
        record.fields["is_damped"] = True
    return record


_UPGRADES = [_from_format_1, _from_format_2]
FORMAT_VERSION = len(_UPGRADES) + 1


def upgrade(model: Any, version: int) -> Any:
    return reduce(transform, _UPGRADES[version - 1 :], model)
