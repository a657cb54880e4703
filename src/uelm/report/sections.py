"""The contents of the report's sections, ready for the template.

Each function turns a comparison, or what `insight` found in it, into the records that one section
of ``report.html`` shows. They describe the first method. An integer ``target`` is a target's
position, and a picture is a data URL.
"""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from matplotlib.figure import Figure

from uelm._typing import Floats, Ints
from uelm.columns.table import labels
from uelm.engine.rows import weights_of
from uelm.evaluation.comparison import Comparison
from uelm.evaluation.insight import ColumnScores, survival_curves
from uelm.evaluation.scores import ALL_ROWS, Score, hole_bands
from uelm.evaluation.study import Study
from uelm.model.effects import Effect
from uelm.report import plots
from uelm.report.survival import survival_figure
from uelm.targets.classes import Classes
from uelm.targets.lifetimes import Lifetimes
from uelm.targets.survival import Survival

_CURVE_POINTS = 200
_MOST_CLASSES = 12  # in the confusion matrix
_LEAST_HOLE_EFFECT = 0.02  # of the strongest effect; less is a flag that one network kept by chance


class Bar(NamedTuple):
    """One column's line in a bar chart."""

    name: str
    length: float  # from 0 to 1
    value: float
    missing: float  # the column's share of holes


class HoleEffect(NamedTuple):
    """A `Bar` for the effect of a column's being missing, with the mean target on either side."""

    name: str
    length: float
    value: float
    missing: float
    label: str  # the class whose share is shown, or empty for a quantity
    if_missing: float
    if_present: float


class Coverage(NamedTuple):
    """How the intervals did on one band of rows."""

    holes: str  # the band's name
    share: float  # of the rows whose interval held the truth
    width: float  # the intervals' mean


class Predictions(NamedTuple):
    """Predictions of a quantity against the truth."""

    picture: str
    coverages: list[Coverage]  # of all rows and then of each band; empty without intervals
    n_limits: int  # among the actual values


class Confusion(NamedTuple):
    """Predicted classes against the true ones."""

    names: list[str]
    counts: Ints  # (actual, predicted)
    calibration: str  # the picture of the reliability diagram


class EffectPanel(NamedTuple):
    """The picture of one column's effect."""

    name: str
    picture: str
    n_left_out: int  # of the column's labels, which are too rare to be shown


def embedded(figure: Figure) -> str:
    """Render a figure as a data URL, so that the page needs no other file."""
    return "data:image/svg+xml;base64," + b64encode(plots.as_svg(figure)).decode()


def column_names(study: Study) -> list[str]:
    """Return the names of the columns that serve as inputs."""
    return [study.schema.columns[j].name for j in study.used_columns]


def main_scores(scores: Sequence[Score], target: str) -> list[Score]:
    """Return each method's score by the main metric, over all rows."""
    wanted = target, scores[0].metric, ALL_ROWS
    return [s for s in scores if (s.target, s.metric, s.holes) == wanted]


def predictions(comparison: Comparison, bounds: Floats | None, target: int) -> Predictions:
    """Plot a quantity's predictions, and measure its intervals by the number of holes in a row.

    ``bounds`` are the intervals, of shape (tested rows, 2, targets).
    """
    study = comparison.study
    tested = comparison.tested
    y = study.rows.y[tested]
    actual = study.target.nearest_truth(comparison.answers, y)[:, target]
    known = study.target.known(y)[:, target]
    predicted = comparison.answers[:, target]
    n_holes = study.holes[tested].sum(axis=1)
    intervals = None if bounds is None else bounds[:, :, target]
    picture = embedded(plots.predictions(known.at_limits(), predicted, intervals, n_holes > 0))
    n_limits = int(known.censored.sum())
    if intervals is None:
        return Predictions(picture, [], n_limits)

    lower, upper = intervals.T
    is_inside = (lower <= actual) & (actual <= upper)
    measures = np.array([is_inside, upper - lower])
    weights = weights_of(study.rows)[tested]
    coverages = []
    for band, rows in hole_bands(n_holes).items():
        share, width = np.average(measures[:, rows], axis=1, weights=weights[rows])
        coverages.append(Coverage(band, share, width))
    return Predictions(picture, coverages, n_limits)


def survival(comparison: Comparison) -> str:
    """Plot the curves by risk group, and the calibration at the comparison's one time."""
    study = comparison.study
    rows = study.rows[comparison.tested]
    target = cast(Survival, study.target)
    times = np.linspace(0, target.last_follow_up, _CURVE_POINTS)
    figure = survival_figure(
        Lifetimes.read(rows.y),
        weights_of(rows),
        times=times,
        curves=survival_curves(comparison, times),
        horizon=target.times[0],
        risks=comparison.answers[:, 0],
        name=study.target_names[0],
    )
    return embedded(figure)


def risk_name(study: Study) -> str:
    """Name the answer of a study of survival at one time. Any other study has no such name."""
    return f"risk by {study.target.times[0]:g}" if isinstance(study.target, Survival) else ""


def confusion(comparison: Comparison) -> Confusion:
    """Count the confusion matrix, and plot the calibration of the probabilities.

    Beyond the number of classes that a page can show, the rarest are pooled.
    """
    rows = comparison.study.rows[comparison.tested]
    target = cast(Classes, comparison.study.target)
    actual = target.strata(rows.y)
    predicted = comparison.answers.argmax(axis=1)
    names = [str(label) for label in labels(target.classes)]
    picture = embedded(
        plots.calibration(comparison.answers, actual, weights_of(rows), names, target.positive)
    )
    places = np.arange(len(names))  # of each class in the matrix
    if len(names) > _MOST_CLASSES:
        commonest = np.argsort(-np.bincount(actual, minlength=len(names)), kind="stable")
        places = np.minimum(np.argsort(commonest), _MOST_CLASSES - 1)
        kept = [names[code] for code in commonest[: _MOST_CLASSES - 1]]
        names = [*kept, f"{len(names) - len(kept)} others"]
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (places[actual], places[predicted]), 1)
    return Confusion(names, counts, picture)


def curves(comparison: Comparison) -> str | None:
    """Plot the ROC and precision-recall curves, or return None if one class alone was tested."""
    rows = comparison.study.rows[comparison.tested]
    target = cast(Classes, comparison.study.target)
    rankings = target.rankings(comparison.answers, rows.y, weights_of(rows))
    commonest = sorted(rankings, key=lambda code: -target.shares[code])
    named = {str(labels(target.classes)[code]): rankings[code] for code in commonest}
    return embedded(plots.curves(named)) if named else None


def importance_bars(study: Study, importance: ColumnScores, target: int) -> list[Bar]:
    return _bars(study, importance.values[:, target])


def effect_panels(study: Study, effects: Mapping[int, Effect], target: int) -> list[EffectPanel]:
    """Plot the effects of the columns at these positions, on one scale.

    Of two classes the positive one is shown, and of more the one that each column moves most.
    """
    classes = labels(study.target.classes)
    shown = {}
    for j, effect in effects.items():
        answer = target
        if isinstance(study.target, Classes):
            positive = study.target.positive
            answer = int(np.ptp(effect.mean, axis=0).argmax()) if positive is None else positive
        name = f"probability of {classes[answer]}" if classes else study.target_names[target]
        shown[j] = (
            risk_name(study) or name,
            Effect(effect.grid, *(curve[:, answer] for curve in effect[1:])),
        )

    heights = [height for _, effect in shown.values() for curve in effect[1:] for height in curve]
    panels = []
    for j, (name, effect) in shown.items():
        column = study.schema.columns[j]
        figure = plots.effect(
            effect,
            column.kind,
            name,
            (min(heights), max(heights)),
            study.target.task != "regression",
        )
        n_left_out = max(len(column.levels) - len(effect.grid), 0)
        panels.append(EffectPanel(column.name, embedded(figure), n_left_out))
    return panels


def cost_bars(comparison: Comparison, costs: ColumnScores, target: int) -> list[Bar]:
    """Give each column with holes their cost, as a share of the squared error on unseen rows."""
    study = comparison.study
    rows = study.rows[comparison.tested]
    squares = study.target.squared_errors(comparison.answers, rows.y, weights_of(rows))
    squares = study.target.per_target(squares)[:, target]
    mean_square = np.average(squares, weights=weights_of(rows))
    shares = costs.values[:, target] / (mean_square or 1.0)
    return [bar for bar in _bars(study, np.minimum(shares, 1)) if bar.missing]


def hole_effect_bars(
    study: Study, effects: ColumnScores, importance: ColumnScores, target: int
) -> list[HoleEffect]:
    """List the columns whose being missing moves the answer, the strongest first.

    The bars share their scale with those of the columns' importance. For classes, the share shown
    is that of the positive class, or else of the class that a hole raises most.
    """
    values = effects.values[:, target]
    longest = max(values.max(), importance.values[:, target].max())
    y = study.rows.y
    weights = weights_of(study.rows)
    names = column_names(study)
    classes = labels(study.target.classes)
    is_shown = (values > _LEAST_HOLE_EFFECT * longest) & ~study.holes.all(axis=0)
    bars = []
    for j in np.flatnonzero(is_shown):
        holes = study.holes[:, j]
        if_missing = study.target.constant(y[holes], weights[holes])
        if_present = study.target.constant(y[~holes], weights[~holes])
        answer = target
        if isinstance(study.target, Classes):
            positive = study.target.positive
            answer = int((if_missing - if_present).argmax()) if positive is None else positive
        bars.append(
            HoleEffect(
                name=names[j],
                length=values[j] / longest,
                value=values[j],
                missing=holes.mean(),
                label=str(classes[answer]) if classes else "",
                if_missing=if_missing[answer],
                if_present=if_present[answer],
            )
        )
    return sorted(bars, key=lambda bar: -bar.value)


def _bars(study: Study, values: Floats) -> list[Bar]:
    """Make a bar of each used column's value, the longest first."""
    lengths = values / (values.max(initial=0) or 1.0)
    bars = map(Bar, column_names(study), lengths, values, study.holes.mean(axis=0))
    return sorted(bars, key=lambda bar: -bar.value)
