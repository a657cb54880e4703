"""The presets, and how an estimator's arguments amend them."""

from dataclasses import replace
from typing import Any

from uelm.training.recipe import Recipe

PRESETS = {
    "balanced": Recipe(
        networks=(6, 4),
        n_components=32,
        activation="probit",
        expectation="exact",
        neurons=(384, 1152, 1280),
        box_share=0.6,
        pilot_neurons=192,
    ),
    "fast": Recipe(
        networks=(2, 2),
        n_components=6,
        activation="probit",
        expectation="exact",
        neurons=(192, 256, 272),
        box_share=0.5,
        pilot_neurons=96,
        effort=24,
    ),
    "paper": Recipe(
        networks=(1, 1),
        n_components=1,
        activation="sigmoid",
        expectation="unscented",
        neurons=(100, 100, 100),
        alpha=0.0,
        effort=1000,
        literal=True,
    ),
}


def recipe_for(arguments: dict[str, Any]) -> Recipe:
    """The preset's recipe, with every argument that is not None put in."""
    names = ("n_components", "activation", "expectation", "alpha")
    changes = {name: arguments[name] for name in names if arguments[name] is not None}
    if arguments["n_estimators"] is not None:
        changes["networks"] = (arguments["n_estimators"],) * 2
    if arguments["n_neurons"] is not None:
        changes["neurons"] = (arguments["n_neurons"],) * 3
    if arguments["activation"] is not None:  # it holds for every neuron, which leaves no boxes
        changes["box_share"] = 0.0
    return replace(PRESETS[arguments["preset"]], **changes)
