"""Choose between squared error and a log link, by a small model's errors on held-out rows."""

from dataclasses import replace

import numpy as np

from uelm._typing import Floats
from uelm.engine.rows import MemoryRows
from uelm.options import Options
from uelm.targets.base import Target
from uelm.targets.log_link import POWERS, LogLink
from uelm.targets.quantities import Quantities
from uelm.training.examples import ExampleReader, Survey
from uelm.training.members import Sample, fit_members
from uelm.training.presets import Recipe, recipe_for
from uelm.uncertainty.measures import mean_of

_STAND_IN = Recipe(
    description="",
    networks=(2, 2),
    n_components=2,
    neurons=(128, 128, 128),
    box_share=0.5,
    pilot_neurons=32,
)
_FEWEST_ROWS, _MOST_ROWS = 100, 3000  # fewer cannot show a difference, and more seldom change it
_LEAST_SKEW = 1.0  # below it the two links hardly differ
_FEWEST_VALUES = 3  # two are classes
_GAMMA_GROWTH = 1.5  # a power of the mean: errors that grow faster are nearer gamma than Poisson
_LEAST_ANSWER = 0.02  # of the mean: squared error's zeros would have an endless deviance
# In standard errors, for a target of pure noise. With less, a wrong link costs the large rows more.
_GAIN, _LEAST_NOISE = 0.35, 0.09
_MOST_HARM = 0.5  # standard errors of the squared error
# Or this share of the deviance's relative fall: a few huge rows sway the squared error by chance.
_FAIR_PRICE = 0.2


def best_target(sample: Sample, whole: Survey, reader: ExampleReader, options: Options) -> Target:
    """A log link, if it lowers the deviance and hardly raises the squared error."""
    plain, rng = reader.target, np.random.default_rng(options.seed)
    is_open = options.loss == "auto" and not recipe_for(options).as_published
    if not (is_open and isinstance(plain, Quantities) and _could_multiply(plain, sample, whole)):
        return plain
    rows = np.sort(rng.permutation(np.flatnonzero(sample.examples.weights > 0))[:_MOST_ROWS])

    def tried(target: Target) -> tuple[Floats, Floats, Floats]:
        """The held-out answers, truth and weights, in the rows' own order."""
        own, anew = sample.part(rows, replace(reader, target=target))
        rng = np.random.default_rng(options.seed)
        held = fit_members(MemoryRows(own.batch), own, anew, _STAND_IN, rng).held
        order = np.argsort(held.rows)
        answers = target.tuned(held).decode(held.outputs)
        return answers[order], target.truth(held.y)[order], held.weights[order]

    answers, truth, weights = tried(plain)
    answers = np.maximum(answers, _LEAST_ANSWER * plain.means)
    growth = _error_growth(truth[:, 0], answers[:, 0])
    power = POWERS["gamma" if whole.targets.min() > 0 and growth > _GAMMA_GROWTH else "poisson"]
    rival = LogLink.beside(plain, sample.batch.y, sample.examples.weights, power)
    both = answers, tried(rival)[0]
    squares = [plain.errors(truth, own)[:, 0] ** 2 for own in both]
    deviances = [rival.deviances(own, truth) for own in both]
    noise = mean_of(squares[0], weights).value
    helps = _significance(deviances, weights) > _GAIN / max(noise, _LEAST_NOISE)
    is_harmless = -_significance(squares, weights) < _MOST_HARM
    is_cheap = -_fall(squares, weights) < _FAIR_PRICE * _fall(deviances, weights)
    return rival if helps and (is_harmless or is_cheap) else plain


def _could_multiply(target: Quantities, sample: Sample, whole: Survey) -> bool:
    weights = sample.examples.weights
    Y, weights = sample.examples.Y[weights > 0, 0], weights[weights > 0]
    if target.n_outputs > 1 or whole.targets.min() < 0 or len(Y) < _FEWEST_ROWS:
        return False
    skew = float(np.average(Y**3, weights=weights))
    return len(np.unique(Y)) >= _FEWEST_VALUES and skew > _LEAST_SKEW


def _error_growth(truth: Floats, answers: Floats) -> float:
    """As which power of the mean the errors' variance grows, from the lower half to the upper."""
    halves, squares = np.array_split(np.argsort(answers), 2), (truth - answers) ** 2 + 1e-300
    means, variances = np.log([(answers[own].mean(), squares[own].mean()) for own in halves]).T
    return float(np.diff(variances)[0] / max(np.diff(means)[0], 1e-9))


def _significance(losses: list[Floats], weights: Floats) -> float:
    """By how much the second model does better, in standard errors."""
    mean, influence = mean_of(losses[0] - losses[1], weights)
    return mean / (float(np.linalg.norm(influence)) or np.inf)


def _fall(losses: list[Floats], weights: Floats) -> float:
    """By how much the second model does better, as a share of the first one's loss."""
    first, second = (mean_of(own, weights).value for own in losses)
    return (first - second) / (first or np.inf)
