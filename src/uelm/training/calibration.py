"""Turn a model's answers on unseen rows into its intervals, sets and error estimate."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints
from uelm.encoding.targets import Classes, Quantities, quantities
from uelm.training.doubts import POINTS_FOR_VARIANCE
from uelm.training.model import Calibration, Ensemble, Holdout
from uelm.uncertainty.conformal import Conformal
from uelm.uncertainty.link import fit_link
from uelm.uncertainty.spread import Doubts, Spread, fit_spread

_LEAST_LEFT = 0.6  # of one network's squared error, however much the networks differ


class Trial(NamedTuple):
    """What a model said about rows that it had not seen, beside their true targets."""

    y: NDArray[Any]
    weights: Floats
    n_holes: Ints
    outputs: Floats
    over_holes: Floats
    disagreement: Floats
    averaged_away: Floats  # the variance of these outputs that the finished ensemble will not have

    @property
    def doubts(self) -> Doubts:
        return Doubts(self.outputs, self.over_holes, self.disagreement)


def try_out(
    ensemble: Ensemble,
    cells: Floats,
    y: NDArray[Any],
    weights: Floats,
    n_points: int = POINTS_FOR_VARIANCE,
) -> Trial:
    if isinstance(ensemble.target, Classes):  # sets need the probabilities only
        outputs = ensemble.outputs(cells)
        doubts = Doubts(outputs, outputs[:, :0], outputs[:, :0])
    else:
        doubts = ensemble.doubts(cells, n_points)
    return Trial(y, weights, np.isnan(cells).sum(axis=1), *doubts, np.zeros_like(doubts.over_holes))


def join_trials(trials: Sequence[Trial]) -> Trial:
    return Trial(*map(np.concatenate, zip(*trials, strict=True)))


def with_link(ensemble: Ensemble, trial: Trial, class_weights: Floats | None) -> Ensemble:
    target = ensemble.target
    if not isinstance(target, Classes):
        return ensemble
    weights = trial.weights / trial.weights.mean()
    link = fit_link(target.decode(trial.outputs), target.codes(trial.y), weights, target.shares)
    return replace(ensemble, link=link if class_weights is None else link.tilted(class_weights))


def calibrate(ensemble: Ensemble, trial: Trial, shape: Spread | None = None) -> Calibration:
    """With a ``shape``, only its scale is renewed: a few fresh rows cannot tell more."""
    answers = ensemble.decode(trial.outputs)
    if isinstance(ensemble.target, Classes):
        return _calibrate_sets(ensemble.target, answers, trial)
    return _calibrate_intervals(ensemble.target, answers, trial, shape)


def _calibrate_intervals(
    target: Quantities, predictions: Floats, trial: Trial, shape: Spread | None
) -> Calibration:
    values = quantities(trial.y)
    errors, constant = (values - predictions) / target.units, (values - target.means) / target.units
    spread = shape.rescaled(trial.doubts, errors) if shape else fit_spread(trial.doubts, errors)
    variances = spread.variance(trial.doubts)
    scores = np.abs(errors) / np.sqrt(variances)
    # A mean's squared error is its members' less their variance about it.
    left = np.maximum(1 - np.mean(trial.averaged_away / variances, axis=0), _LEAST_LEFT)
    spread = spread.times(left)
    means = np.average([errors**2, constant**2], axis=1, weights=trial.weights)
    holdout = Holdout(len(values), *(np.sqrt(means) * target.units))
    return Calibration(spread, Conformal(scores, trial.n_holes), holdout)


def _calibrate_sets(target: Classes, probabilities: Floats, trial: Trial) -> Calibration:
    codes = target.codes(trial.y)
    of_truth = probabilities[np.arange(len(codes)), codes]
    own = [-np.log(np.maximum(of_truth, 1e-300)), probabilities.argmax(axis=1) != codes]
    constant = [-np.log(target.shares[codes]), target.shares.argmax() != codes]
    holdout = Holdout(len(codes), *np.average([own, constant], axis=2, weights=trial.weights))
    return Calibration(None, Conformal(-of_truth[:, None], trial.n_holes), holdout)
