"""What each part of `balanced` is worth: the error without it, over the error with it."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import suites
from benchmarks.accuracy import ours
from benchmarks.common import geometric_mean, parser, print_table
from benchmarks.scoring import score
from uelm.encoding.flags import HoleFlags
from uelm.training import structure
from uelm.training.presets import PRESETS, Savings

SUITES = ("mcar", "mnar", "native", "outage", "classes", "categories")


def recipe(**changes: Any) -> Any:
    """Make a patch that changes these fields of the `balanced` recipe."""
    return patch.dict(PRESETS, balanced=replace(PRESETS["balanced"], **changes))


def variations(**changes: Any) -> Any:
    """Make a patch that gives every network of an ensemble these settings."""
    changed = [variation._replace(**changes) for variation in structure._VARIATIONS]
    return patch.object(structure, "_VARIATIONS", changed)


def blind_pilot(*arguments: Any, fit: Any = structure.fit_pilot, **options: Any) -> Any:
    """Fit a pilot, but hand on the relevance that it was given, so that no weights adapt."""
    return replace(fit(*arguments, **options), relevance=options["relevance"])


PARTS = {
    "Averaging over the holes": recipe(expectation="mean"),
    "More than one Gaussian": recipe(n_components=1),
    "The target in the mixture": variations(is_joint=False),
    "The warp": variations(warp=0.0),
    "Adapted weights": patch.object(structure, "fit_pilot", blind_pilot),
    "Box neurons": recipe(box_share=0.0),
    "Boosted trees": recipe(most_trees=(0, 0), savings=Savings()),
    "Falling back on the boxes": patch("uelm.network.block._REACH", np.inf),
    "Hole flags": patch.object(
        structure, "informative_flags", lambda holes, *_: HoleFlags.none(holes.shape[1])
    ),
    "Indicators": patch.object(structure, "_INDICATOR_SHARE", 0.0),
    "Pairs of categories": patch.object(structure, "informative_pairs", lambda *_, **__: []),
    "The choice of a log link": patch("uelm.training.losses._LEAST_SKEW", np.inf),
    "More than one network": recipe(networks=(1, 1)),
}


def errors(tables: list[list[suites.Case]], *patches: Any) -> np.ndarray:
    """Return the mean error of `balanced` on each table, under these patches."""
    with ExitStack() as stack:
        for change in patches:
            stack.enter_context(change)
        runs = (pd.DataFrame(score("", partial(ours, "balanced"), cases)) for cases in tables)
        return np.array([run["error"].mean() for run in runs])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--suites", nargs="+", choices=[*suites.SUITES, *suites.LARGE], default=SUITES
    )
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    columns = []
    for suite in options.suites:
        print(suite, file=sys.stderr)
        tables = list(suites.by_table(options.data, suite, options.quick))
        whole = errors(tables)
        ratios = (errors(tables, PARTS[part]) / whole for part in options.parts)
        columns.append(list(map(geometric_mean, ratios)))
    print_table(["Without", *options.suites], zip(options.parts, *columns, strict=True))


if __name__ == "__main__":
    main()
