"""Signs that the rows to predict are unlike those that a model learnt from."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uelm._typing import Floats, Ints, Mask
from uelm.cli.console import percent
from uelm.files.names import counted, listed, quoted
from uelm.training.model import Model

_MARGIN = 0.5  # of the training range: a value beyond it lies far outside
_FEWEST_ROWS = 10  # below this, a share says nothing
_RARE = 0.01  # this share of the training rows had more holes than the profile's `most_holes`
_MORE_OFTEN_MISSING = 0.4
_LABELS_KEPT = 4


class Hits(NamedTuple):
    """How many rows of a part show a sign, and which does first."""

    n_rows: int
    first: int


@dataclass(frozen=True)
class Signs:
    """What one part shows. Keys are the positions of the model's columns."""

    n_rows: int
    holes: Ints  # of each column
    sparse: Hits
    outside: dict[int, Hits]
    modes: dict[int, tuple[float, int]]  # the commonest value, and its count
    new_labels: dict[int, list[str]]


def find_signs(model: Model, cells: Floats, new_labels: dict[str, list[str]]) -> Signs:
    profile, columns, holes = model.profile, model.schema.columns, np.isnan(cells)
    margin = _MARGIN * (profile.highs - profile.lows)
    outside = (cells < profile.lows - margin) | (cells > profile.highs + margin)
    numbers = [j for j, column in enumerate(columns) if column.kind == "number"]
    return Signs(
        len(cells),
        holes.sum(axis=0),
        _hits(holes.sum(axis=1) >= _far_more_holes(model)),
        {j: _hits(outside[:, j]) for j in numbers},
        {j: _mode(cells[~holes[:, j], j]) for j in numbers},
        {j: new_labels.get(column.name, [])[:_LABELS_KEPT] for j, column in enumerate(columns)},
    )


def drift_warnings(
    model: Model, parts: Sequence[Signs], names: Sequence[str | None], absent: Collection[str]
) -> Iterator[str]:
    """One line for each sign, over all parts. `names` has None for a column that is not used."""
    shown = {j: name for j, name in enumerate(names) if name and name not in absent}
    n_rows = sum(part.n_rows for part in parts)
    sparse = _total(parts, [part.sparse for part in parts])
    if sparse.n_rows > _RARE * n_rows:
        yield f"far more holes than training had in {_where(sparse)}; trust those predictions less"
    for j, name in shown.items():
        for sign in (_new_labels, _often_missing, _outside, _stuck):
            if problem := sign(model, parts, j):
                yield f"{quoted(name)} {problem}"


def _new_labels(_: Model, parts: Sequence[Signs], j: int) -> str | None:
    if not (labels := sorted({label for part in parts for label in part.new_labels[j]})):
        return None
    some = listed(labels[: _LABELS_KEPT - 1]) + ", ..." * (len(labels) >= _LABELS_KEPT)
    return f"has labels that training never saw ({some}); they count as missing"


def _often_missing(model: Model, parts: Sequence[Signs], j: int) -> str | None:
    n_rows, before = sum(part.n_rows for part in parts), model.profile.hole_shares[j]
    share = sum(part.holes[j] for part in parts) / n_rows
    is_explained = any(part.new_labels[j] for part in parts)
    if n_rows < _FEWEST_ROWS or share < before + _MORE_OFTEN_MISSING or is_explained:
        return None
    return f"has holes in {percent(share)} of the rows, against {percent(before)} in training"


def _outside(model: Model, parts: Sequence[Signs], j: int) -> str | None:
    hits = _total(parts, [part.outside.get(j, Hits(0, 0)) for part in parts])
    if not hits.n_rows:
        return None
    span = f"{model.profile.lows[j]:.6g} to {model.profile.highs[j]:.6g}"
    return f"lies far outside its training range, {span}, in {_where(hits)}; check the units"


def _stuck(model: Model, parts: Sequence[Signs], j: int) -> str | None:
    counts = Counter[float]()
    for value, count in (part.modes.get(j, (0.0, 0)) for part in parts):
        counts[value] += count
    [(value, count)] = counts.most_common(1)
    observed = sum(part.n_rows - part.holes[j] for part in parts)
    # A value that training often repeated, such as no rain, may fill a short file by chance.
    if count < max(_FEWEST_ROWS, (0.25 + 2 * model.profile.mode_shares[j]) * observed):
        return None
    return (
        f"seems stuck on {value:.6g} in {counted(count, 'row')}; "
        "if a sensor has failed, blank its readings, as holes do less harm"
    )


def _far_more_holes(model: Model) -> int:
    """The least number of holes in a row that is far more than training's rows had."""
    columns, usual = model.schema.columns, model.profile.most_holes
    margin = max(2, sum(column.is_used for column in columns) // 5)
    return max(usual + 1, min(usual + margin, len(columns)))


def _hits(rows: Mask) -> Hits:
    return Hits(int(rows.sum()), int(rows.argmax()) if len(rows) else 0)


def _mode(values: Floats) -> tuple[float, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return (float(distinct[counts.argmax()]), int(counts.max())) if len(values) else (0.0, 0)


def _total(parts: Sequence[Signs], each: Sequence[Hits]) -> Hits:
    starts = np.cumsum([0, *(part.n_rows for part in parts[:-1])])
    firsts = (start + hits.first for start, hits in zip(starts, each, strict=True) if hits.n_rows)
    return Hits(sum(hits.n_rows for hits in each), int(next(firsts, 0)))


def _where(hits: Hits) -> str:
    first = f"data row {hits.first + 1}"
    return first if hits.n_rows == 1 else f"{hits.n_rows:,} rows, from {first}"
