"""The contents of the report's sections, ready for the template."""

from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from matplotlib.figure import Figure

from uelm._typing import Floats, Ints
from uelm.columns.table import labels
from uelm.engine.rows import weights_of
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.insight import ColumnScores
from uelm.evaluation.scores import ALL_ROWS, Score, hole_bands
from uelm.evaluation.study import Study
from uelm.report import plots
from uelm.report.plots import as_svg
from uelm.targets.classes import Classes

_MOST_CLASSES = 12
_LEAST_TELL = 0.02  # of the strongest effect; less is a flag that one network kept by chance


class Bar(NamedTuple):
    name: str
    length: float  # from 0 to 1
    value: float
    missing: float  # the column's share of holes


class Tell(NamedTuple):
    """A `Bar` for a column's being missing, with the mean target on either side."""

    name: str
    length: float
    value: float
    missing: float
    label: str  # the class whose share is shown
    if_missing: float
    if_present: float


class Coverage(NamedTuple):
    holes: str
    share: float
    width: float


class Fit(NamedTuple):
    """Predictions of a quantity against the truth."""

    picture: str
    coverages: list[Coverage]


class Confusion(NamedTuple):
    """Predicted classes against the true ones."""

    names: list[str]
    counts: Ints  # (actual, predicted)
    calibration: str


def embedded(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + b64encode(as_svg(figure)).decode()


def column_names(study: Study) -> list[str]:
    return [study.schema.columns[j].name for j in study.used_columns]


def main_scores(scores: Sequence[Score], target: str) -> list[Score]:
    """Each method's main metric over all rows."""
    wanted = target, scores[0].metric, ALL_ROWS
    return [s for s in scores if (s.target, s.metric, s.holes) == wanted]


def fit(comparison: Comparison, bounds: Floats | None, target: int) -> Fit:
    study, tested = comparison.study, comparison.tested
    actual = study.target.truth(study.rows.y[tested])[:, target]
    n_holes = study.holes[tested].sum(axis=1)
    own = None if bounds is None else bounds[:, :, target]
    picture = embedded(plots.predictions(actual, comparison.answers[:, target], own, n_holes > 0))
    if own is None:
        return Fit(picture, [])
    measures = np.array([(own[:, 0] <= actual) & (actual <= own[:, 1]), own[:, 1] - own[:, 0]])
    weights = weights_of(study.rows)[tested]
    coverages = [
        Coverage(band, *np.average(measures[:, rows], axis=1, weights=weights[rows]))
        for band, rows in hole_bands(n_holes).items()
    ]
    return Fit(picture, coverages)


def confusion(comparison: Comparison) -> Confusion:
    """Beyond a number of classes that a page can show, the rarest are pooled."""
    rows, target = comparison.study.rows[comparison.tested], cast(Classes, comparison.study.target)
    actual, names = target.strata(rows.y), [str(label) for label in labels(target.classes)]
    picture = embedded(
        plots.calibration(comparison.answers, actual, weights_of(rows), names, target.positive)
    )
    places = np.arange(len(names))
    if len(names) > _MOST_CLASSES:
        commonest = np.argsort(-np.bincount(actual, minlength=len(names)), kind="stable")
        places = np.minimum(np.argsort(commonest), _MOST_CLASSES - 1)
        kept = [names[code] for code in commonest[: _MOST_CLASSES - 1]]
        names = [*kept, f"{len(names) - len(kept)} others"]
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (places[actual], places[comparison.answers.argmax(axis=1)]), 1)
    return Confusion(names, counts, picture)


def curves(comparison: Comparison) -> str | None:
    rows, target = comparison.study.rows[comparison.tested], cast(Classes, comparison.study.target)
    rankings = target.rankings(comparison.answers, rows.y, weights_of(rows))
    commonest = sorted(rankings, key=lambda code: -target.shares[code])
    named = {str(labels(target.classes)[code]): rankings[code] for code in commonest}
    return embedded(plots.curves(named)) if named else None


def importance_bars(study: Study, importance: ColumnScores, target: int) -> list[Bar]:
    return _bars(study, importance.values[:, target])


def cost_bars(comparison: Comparison, costs: ColumnScores, target: int) -> list[Bar]:
    """For each column with holes, their cost as a share of the squared error on unseen rows."""
    study, rows = comparison.study, comparison.study.rows[comparison.tested]
    errors = comparison.answers - study.target.truth(rows.y)
    squares = study.target.per_target(errors**2)[:, target]
    shares = costs.values[:, target] / (np.average(squares, weights=weights_of(rows)) or 1.0)
    return [bar for bar in _bars(study, np.minimum(shares, 1)) if bar.missing]


def tell_bars(
    study: Study, effects: ColumnScores, importance: ColumnScores, target: int
) -> list[Tell]:
    """The columns whose being missing moves the answer. The bars' scale is that of the columns."""
    values = effects.values[:, target]
    truth, weights = study.target.truth(study.rows.y), weights_of(study.rows)
    longest, names = max(values.max(), importance.values[:, target].max()), column_names(study)
    classes, tells = labels(study.target.classes), []
    for j in np.flatnonzero((values > _LEAST_TELL * longest) & ~study.holes.all(axis=0)):
        holes = study.holes[:, j]
        means = np.array([np.average(truth[own], 0, weights[own]) for own in (holes, ~holes)])
        shown = target
        if isinstance(study.target, Classes):
            positive = study.target.positive
            shown = int((means[0] - means[1]).argmax()) if positive is None else positive
        bar = Bar(names[j], values[j] / longest, values[j], holes.mean())
        tells.append(Tell(*bar, str(classes[shown]) if classes else "", *means[:, shown]))
    return sorted(tells, key=lambda tell: -tell.value)


def _bars(study: Study, values: Floats) -> list[Bar]:
    lengths = values / (values.max(initial=0) or 1.0)
    bars = map(Bar, column_names(study), lengths, values, study.holes.mean(axis=0))
    return sorted(bars, key=lambda bar: -bar.value)
