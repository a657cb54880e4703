"""Choose between squared error and a log link, by a small model's errors on held-out rows.

For ``loss="auto"``, a skewed target that is never negative is fitted both ways. The link is taken
if it clearly lowers the deviance, and the squared error pays little for that. A limit such as
``>260`` hides the large errors that those measures go by, so there the likelihood decides.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.engine.rows import MemoryRows
from uelm.options import Options
from uelm.targets.base import Target
from uelm.targets.log_link import POWERS, LogLink
from uelm.targets.quantities import Quantities
from uelm.training.examples import ExampleReader, Survey
from uelm.training.members import Sample, fit_members
from uelm.training.presets import Recipe, recipe_for
from uelm.uncertainty.measures import mean_of

_TRIAL_RECIPE = Recipe(
    description="",
    networks=(2, 2),
    n_components=2,
    neurons=(128, 128, 128),
    box_share=0.5,
    pilot_neurons=32,
)
_FEWEST_ROWS = 100  # fewer cannot show a difference
_MOST_ROWS = 3000  # more seldom change it
_LEAST_SKEW = 1.0  # below it the two links hardly differ
_FEWEST_VALUES = 3  # two are classes
_GAMMA_GROWTH = 1.5  # a power of the mean: errors that grow faster are nearer gamma than Poisson
_LEAST_ANSWER = 0.02  # of the mean: squared error's zeros would have an endless deviance

# The deviance must fall by this many standard errors, for a target of pure noise. With less noise
# it must fall by more, since a wrong link then costs the large rows more.
_LEAST_GAIN = 0.35
_LEAST_NOISE = 0.09
# The squared error may rise by this many standard errors, or else by this share of the deviance's
# relative fall: a few huge rows sway the squared error by chance.
_MOST_HARM = 0.5
_FAIR_PRICE = 0.2


class _Trial(NamedTuple):
    """The held-out rows of a small fit, in the sample's order."""

    answers: Floats  # (n, 1)
    y: NDArray[Any]
    weights: Floats
    log_likelihood: float  # under normal errors, if some targets are limits


class _Improvement(NamedTuple):
    """How far a mean loss falls from one model to another. A rise is negative."""

    standard_errors: float
    share: float  # of the first model's loss


def best_target(sample: Sample, whole: Survey, reader: ExampleReader, options: Options) -> Target:
    """Return a target with a log link if held-out rows favour that, and else the reader's."""
    plain = reader.target
    if options.loss != "auto" or recipe_for(options).as_published:
        return plain
    if not isinstance(plain, Quantities) or not _could_be_multiplicative(plain, sample, whole):
        return plain
    rng = np.random.default_rng(options.seed)
    rows = np.sort(rng.permutation(np.flatnonzero(sample.examples.weights > 0))[:_MOST_ROWS])

    plain_answers, y, weights, plain_likelihood = _try_target(
        plain, sample, rows, reader, options.seed
    )
    plain_answers = np.maximum(plain_answers, _LEAST_ANSWER * plain.means)
    growth = _error_growth(plain.truth(y)[:, 0], plain_answers[:, 0])
    grows_fast = growth > _GAMMA_GROWTH or _is_cut_off(sample)
    loss = "gamma" if whole.targets.min() > 0 and grows_fast else "poisson"
    linked = LogLink.beside(plain, sample.batch.y, sample.examples.weights, POWERS[loss])
    linked_answers, *_, linked_likelihood = _try_target(linked, sample, rows, reader, options.seed)
    if _is_cut_off(sample):
        return linked if linked_likelihood > plain_likelihood else plain

    plain_squares = plain.errors(plain.nearest_truth(plain_answers, y), plain_answers)[:, 0] ** 2
    linked_squares = plain.errors(plain.nearest_truth(linked_answers, y), linked_answers)[:, 0] ** 2
    squared_error = _improvement(plain_squares, linked_squares, weights)
    deviance = _improvement(
        linked.deviances(plain_answers, y), linked.deviances(linked_answers, y), weights
    )
    noise = mean_of(plain_squares, weights).value
    helps = deviance.standard_errors > _LEAST_GAIN / max(noise, _LEAST_NOISE)
    is_harmless = -squared_error.standard_errors < _MOST_HARM
    is_cheap = -squared_error.share < _FAIR_PRICE * deviance.share
    return linked if helps and (is_harmless or is_cheap) else plain


def _is_cut_off(sample: Sample) -> bool:
    """Whether some targets are only known to lie above a limit."""
    return bool((sample.examples.known.signs > 0).any())


def _could_be_multiplicative(target: Quantities, sample: Sample, whole: Survey) -> bool:
    """Whether there is one target, never negative and skewed, with enough rows for a trial.

    Limits such as ``>260`` may hide the skew.
    """
    has_weight = sample.examples.weights > 0
    standardised = sample.examples.Y[has_weight, 0]
    if target.n_outputs > 1 or whole.targets.min() < 0 or len(standardised) < _FEWEST_ROWS:
        return False
    skew = float(np.average(standardised**3, weights=sample.examples.weights[has_weight]))
    return len(np.unique(standardised)) >= _FEWEST_VALUES and (
        skew > _LEAST_SKEW or _is_cut_off(sample)
    )


def _try_target(
    target: Quantities, sample: Sample, rows: Ints, reader: ExampleReader, seed: int
) -> _Trial:
    """Fit a small ensemble for this target to some rows of the sample."""
    part, reader = sample.part(rows, replace(reader, target=target, directions=None))
    rng = np.random.default_rng(seed)
    # Unlabelled rows would cost more than the rest of the trial, and help both losses alike.
    part = part._replace(unlabelled=None)
    fitted = fit_members(MemoryRows(part.batch), part, reader, _TRIAL_RECIPE, rng)
    held = fitted.held
    order = np.argsort(held.rows)
    answers = fitted.target.tuned(held).decode(held.outputs)
    known = target.known(held.y)
    log_likelihood = np.nan
    if known.limits:
        noisy = target.with_noise(known, held.outputs, held.weights)
        log_likelihood = float(held.weights @ noisy.log_likelihoods(known, held.outputs)[:, 0])
    return _Trial(answers[order], held.y[order], held.weights[order], log_likelihood)


def _error_growth(truth: Floats, answers: Floats) -> float:
    """Estimate k in variance ∝ meanᵏ, from the lower half of the answers to the upper."""
    halves = np.array_split(np.argsort(answers), 2)
    squares = (truth - answers) ** 2 + 1e-300
    moments = [(answers[half].mean(), squares[half].mean()) for half in halves]
    log_means, log_variances = np.log(moments).T
    return float(np.diff(log_variances)[0] / max(np.diff(log_means)[0], 1e-9))


def _improvement(before: Floats, after: Floats, weights: Floats) -> _Improvement:
    """Compare two models' losses on the same rows."""
    mean_fall, influence = mean_of(before - after, weights)
    standard_error = float(np.linalg.norm(influence))
    mean_before = mean_of(before, weights).value
    mean_after = mean_of(after, weights).value
    return _Improvement(
        standard_errors=mean_fall / (standard_error or np.inf),
        share=(mean_before - mean_after) / (mean_before or np.inf),
    )
