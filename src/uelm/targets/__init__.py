"""One class for each kind of target. A new kind is a subclass of `Target`, listed here."""

from uelm.options import Options
from uelm.targets.base import Target
from uelm.targets.classes import Classes
from uelm.targets.log_link import LogLink
from uelm.targets.quantities import Quantities
from uelm.targets.survival import Survival

TARGETS: dict[str, type[Target]] = {
    "quantities": Quantities,
    "log_link": LogLink,
    "classes": Classes,
    "survival": Survival,
}


def target_for(options: Options) -> type[Target]:
    """The last kind listed that serves these options."""
    kinds = [kind for kind in TARGETS.values() if kind.task == options.task]
    return [kind for kind in kinds if kind.suits(options)][-1]
