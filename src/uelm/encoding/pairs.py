"""Find the pairs of categories whose labels tell more together than apart."""

from itertools import combinations

import numpy as np

from uelm._typing import Floats, Ints
from uelm.columns.schema import Schema
from uelm.encoding.encoder import Feature, Pair, category_means, extract, pair_keys
from uelm.encoding.warp import z_scores

_MOST_COLUMNS = 10  # that are paired; the work grows as their square
_MOST_PAIRS = 12  # each costs the mixture as a column does
_MOST_GUIDES = 2  # target columns, each of which makes a pair of its own
_FEWEST_KEYS = 30  # combinations; boxes over the indicators hold fewer better
_BAR = 2.5  # standard errors, which one pair in 160 passes by chance


def telling_pairs(
    schema: Schema,
    features: list[Feature],
    cells: Floats,
    guide: Floats,
    weights: Floats,
    folds: Ints,
) -> list[Pair]:
    """Those whose cross-fitted mean target goes with what the single columns leave unexplained."""
    kinds = ("category", "boolean")
    sources = np.array([own.source for own in features])
    labelled = [j for j in np.unique(sources).tolist() if schema.columns[j].kind in kinds]
    if len(labelled) < 2:
        return []
    singles = _standardised(extract(tuple(features), cells, folds))
    gram = singles.T @ singles + np.eye(singles.shape[1])

    def unexplained(values: Floats) -> Floats:
        return np.asarray(values - singles @ np.linalg.solve(gram, singles.T @ values))

    strengths = np.bincount(sources, ((singles.T @ guide) ** 2).sum(axis=1))
    chosen = sorted(sorted(labelled, key=lambda j: -strengths[j])[:_MOST_COLUMNS])
    pairs, targets = [], []
    for a, b in combinations(chosen, 2):
        keys = pair_keys(cells[:, a], cells[:, b])
        known, codes = np.unique(keys[seen := ~np.isnan(keys)], return_inverse=True)
        slots = folds[seen] * len(known) + codes
        for t, target in enumerate(guide.T[: _MOST_GUIDES if len(known) >= _FEWEST_KEYS else 0]):
            table = category_means(slots, target[seen], weights[seen], len(known))
            pairs.append(Pair(a, "pair", table, b, known))
            targets.append(t)
    if not pairs:
        return []
    found = unexplained(_standardised(extract(tuple(pairs), cells, folds)))
    products = found * (unexplained(guide - guide.mean(axis=0)) * weights[:, None])[:, targets]
    scores = products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-12)
    return [pairs[k] for k in np.argsort(-scores, kind="stable")[:_MOST_PAIRS] if scores[k] > _BAR]


def _standardised(raw: Floats) -> Floats:
    """With zeros at the holes."""
    return np.nan_to_num(z_scores(raw)(raw))
