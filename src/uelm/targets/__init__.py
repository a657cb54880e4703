"""One class for each kind of target. A new kind is a subclass of `Target`, listed here."""

from collections.abc import Mapping
from typing import Any

from uelm.targets.base import Target
from uelm.targets.classes import Classes
from uelm.targets.log_link import LogLink
from uelm.targets.quantities import Quantities

TARGETS: dict[str, type[Target]] = {
    "quantities": Quantities,
    "log_link": LogLink,
    "classes": Classes,
}


def target_for(task: str, arguments: Mapping[str, Any]) -> type[Target]:
    """The last kind listed that serves this task, given the estimator's arguments."""
    return [kind for kind in TARGETS.values() if kind.task == task and kind.suits(arguments)][-1]
