"""The presets, and how an estimator's arguments amend them."""

from dataclasses import replace
from typing import Any

from uelm.training.recipe import Recipe

PRESETS = {
    "balanced": Recipe(
        n_estimators=6,
        n_components=32,
        activations=("probit",),
        expectation="exact",
        neurons=(384, 1152, 1280),
        box_share=0.6,
        pilot_neurons=192,
    ),
    "fast": Recipe(
        n_estimators=1,
        n_components=6,
        activations=("probit",),
        expectation="exact",
        neurons=(256, 448, 256),
        box_share=0.5,
        pilot_neurons=96,
        effort=24,
    ),
    "paper": Recipe(
        n_estimators=1,
        n_components=1,
        activations=("sigmoid",),
        expectation="unscented",
        neurons=(100, 100, 100),
        alpha=0.0,
        effort=1000,
        literal=True,
    ),
}


def recipe_for(arguments: dict[str, Any]) -> Recipe:
    """The preset's recipe, with every argument that is not None put in."""
    names = ("n_estimators", "n_components", "expectation", "alpha")
    changes = {name: arguments[name] for name in names if arguments[name] is not None}
    if arguments["n_neurons"] is not None:
        changes["neurons"] = (arguments["n_neurons"],) * 3
    if arguments["activation"] is not None:  # it holds for every neuron, which leaves no boxes
        changes |= {"activations": (arguments["activation"],), "box_share": 0.0}
    return replace(PRESETS[arguments["preset"]], **changes)
