"""Two or more classes, as indicators for least squares and a link to probabilities.

The networks are fitted to the classes' indicators by least squares. That gives *estimates* of the
probabilities, which may leave the range 0 to 1. A `Link`, fitted on held-out rows, turns them into
true probabilities.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, Self, cast

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from uelm._shapes import Finite, Positive, Shape, Sizes, require
from uelm._typing import Floats, Ints, Mask
from uelm.columns.names import LabelCodes
from uelm.columns.table import are_holes
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import Target, TargetSample, refuse_missing
from uelm.uncertainty.calibration import Calibration, Conformal, HeldOutAnswers, unequal_weights
from uelm.uncertainty.inputs import Layout
from uelm.uncertainty.measures import Estimate, Ranking, mean_of
from uelm.uncertainty.spread import VarianceParts

MOST_CLASSES = 1000
_UNSAMPLED_ROWS = 0.1  # given to a class that the sample missed
_SAMPLED_TABLE = 1000  # rows; a smaller sample is the whole table, and has missed nothing
_LEAST_PROBABILITY = 1e-6  # or one row of a class that training lacked would decide the log loss

_SOFTNESS = 0.06  # times the root of a class's share: about an estimate's noise near zero
_PRIOR_SLOPES = {1: (0.0, 1.0), 2: (0.0, 0.4, 0.6)}  # without and with a linear model
_LEAST_SLOPES = 0.0, 0.1, 0.0  # some logarithm always stays, so that no two rows tie
_PENALTY_ON_BIASES = 0.5  # rows' worth, which keeps a class with no held-out row finite
_FEW_ROWS = 120.0  # outside the commonest class; with this many, the penalty on the slopes doubles


@dataclass(frozen=True)
class Link:
    """A map from least-squares estimates s to probabilities: softmax(a·s + b·log s⁺ + c·d + bias).

    s⁺ is s, bent to stay positive. Its logarithm suits estimates that are probabilities already,
    and the first term those that only rank. d is a linear discriminant, which still orders the rows
    where s is zero but for noise. No slope is negative, so the order of the rows never turns.

    Estimates have the shape (n, models, classes): the network's and then, if any, a linear model's.
    """

    slopes: Annotated[Floats, Finite("2 + linear_models")]  # a, b and, with a linear model, c
    biases: Annotated[Floats, Finite("classes")]
    shares: Annotated[Floats, Positive("classes")]  # of the classes in training
    # The width of the bend in s⁺, over the root of the class's share.
    softness: Annotated[float, Positive()] = _SOFTNESS

    def __call__(self, estimates: Floats) -> Floats:
        logits = _terms(estimates, self.shares, self.softness) @ self.slopes + self.biases
        return np.asarray(softmax(logits, axis=1))

    def tilted(self, class_weights: Floats) -> "Link":
        """A link to the probabilities that a loss with these class weights would ask for."""
        return replace(self, biases=self.biases + np.log(np.maximum(class_weights, 1e-300)))


def fit_link(estimates: Floats, codes: Ints, weights: Floats, shares: Floats) -> Link:
    """Fit the link on unseen rows, whose classes are ``codes``, by penalised maximum likelihood.

    The parameters θ are the slopes and then the biases. A quadratic penalty draws them gently
    toward a prior that leaves the estimates as they are.
    """
    terms = _terms(estimates, shares, _SOFTNESS)
    n_rows, n_classes, n_slopes = terms.shape
    n_models = estimates.shape[1]
    rows = np.arange(n_rows)
    prior = np.r_[_PRIOR_SLOPES[n_models], np.zeros(n_classes)]
    n_rare = max(n_rows - np.bincount(codes).max(), 1)
    penalties = np.repeat([1 + _FEW_ROWS / n_rare, _PENALTY_ON_BIASES], [n_slopes, n_classes])

    def loss_and_gradient(theta: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(terms @ theta[:n_slopes] + theta[n_slopes:], axis=1)
        residuals = np.exp(log_p) * weights[:, None]
        residuals[rows, codes] -= weights
        gradient = np.r_[np.tensordot(residuals, terms, 2), residuals.sum(axis=0)]
        penalty_gradient = penalties * (theta - prior)
        penalty = penalty_gradient @ (theta - prior) / 2
        return penalty - weights @ log_p[rows, codes], gradient + penalty_gradient

    bounds = [(least, None) for least in _LEAST_SLOPES[:n_slopes]] + [(None, None)] * n_classes
    theta = scipy.optimize.minimize(
        loss_and_gradient, prior, jac=True, bounds=bounds, options={"ftol": 1e-12}
    ).x
    return Link(theta[:n_slopes], theta[n_slopes:], shares)


def _terms(estimates: Floats, shares: Floats, softness: float) -> Floats:
    """The link's terms s, log s⁺ and, with a linear model, d, as (n, classes, terms).

    With w the width of the bend, s⁺ = (s + √(s² + w²)) / 2. d is the linear model's estimate put
    through the tangent of the logarithm at the class's share.
    """
    network, *linear_models = estimates.swapaxes(0, 1)
    width = softness * np.sqrt(shares)
    logarithm = np.arcsinh(network / width) + np.log(width / 2)
    discriminants = [np.log(shares) + linear / shares - 1 for linear in linear_models]
    return np.stack([network, logarithm, *discriminants], axis=-1)


@dataclass(frozen=True)
class Classes(Target):
    """A target of labels, whose working response is the classes' centred indicators.

    Two classes need only the second one's indicator.
    """

    task = "classification"
    measures = ("log_loss", "error_rate", "brier", "auc", "average_precision")
    main_measure = "log_loss"
    needs_variance = False
    needs_linear_model = True

    labels: Annotated[NDArray[Any], Shape("classes")]  # sorted
    shares: Annotated[Floats, Shape("classes")]  # of the classes in training
    class_weights: Annotated[Floats | None, Shape("classes")] = None
    link: Link | None = None  # once tuned

    @staticmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Check the labels, and return the distinct ones in order."""
        refuse_missing(~np.isfinite(y) if y.dtype.kind == "f" else are_holes(y), start)
        distinct = set(y.tolist())
        if any(isinstance(label, float) and not label.is_integer() for label in distinct):
            remedy = "for a numeric target use {UELMRegressor}, or pass the labels as strings"
            raise InputError("Unknown label type: continuous", remedy)
        if len(distinct) > MOST_CLASSES:
            raise InputError(f"The target has over {MOST_CLASSES} classes; is it an id?")
        # scikit-learn's metrics take objects for strings, so numbers get a numeric type.
        are_numbers = y.dtype == object and all(isinstance(label, Real) for label in distinct)
        try:
            return np.array(sorted(distinct), dtype=None if are_numbers else y.dtype)
        except TypeError:
            raise InputError("Unknown label type: the target mixes text and numbers") from None

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        labels = sample.summary
        codes = cls(labels, shares=np.empty(0)).strata(sample.y)
        counts = np.bincount(codes, sample.weights, len(labels))
        is_whole_table = len(sample.y) < _SAMPLED_TABLE
        if len(labels) < 2 or (is_whole_table and np.count_nonzero(counts) < 2):
            problem = f"The target holds only one class, {labels.tolist()[counts.argmax()]!r}"
            raise InputError(problem, "a classifier needs rows of two or more")
        counts = np.maximum(counts, _UNSAMPLED_ROWS * sample.weights.mean())
        shares = counts / counts.sum()
        class_weights = _class_weights(options.class_weight, labels.tolist(), shares)
        return cls(labels, shares, class_weights)

    @property
    def classes(self) -> NDArray[Any]:
        return self.labels

    @property
    def n_outputs(self) -> int:
        return self._fitted_columns(self.shares).size

    @cached_property
    def _codes(self) -> LabelCodes:
        return LabelCodes(self.labels.tolist())

    @property
    def _scale(self) -> float:
        """The root of the indicators' total variance, by which they are divided."""
        variances = self._fitted_columns(self.shares * (1 - self.shares))
        return float(np.sqrt(variances.sum())) or 1.0

    def _fitted_columns(self, array: Floats) -> Floats:
        """From a last axis of classes, keep those that the working response has a column for."""
        return array[..., 1:] if len(self.labels) == 2 else array

    def strata(self, y: NDArray[Any]) -> Ints:
        """Each row's class, as its place in ``labels``."""
        given = y.tolist()
        codes = np.array([self._codes[label] for label in given], dtype=np.intp)
        if (codes < 0).any():
            problem = f"The target holds {given[codes.argmin()]!r}, a class that training never saw"
            raise InputError(problem, "fit again")
        return codes

    def truth(self, y: NDArray[Any]) -> Floats:
        return np.asarray(self.strata(y)[:, None] == np.arange(len(self.labels)), dtype=float)

    def identity(self, y: NDArray[Any]) -> Floats:
        return self.strata(y)[:, None].astype(float)

    def encode(self, y: NDArray[Any]) -> Floats:
        return self._fitted_columns(self.truth(y) - self.shares) / self._scale

    def _estimates(self, outputs: Floats) -> Floats:
        """Least-squares probabilities of shape (n, models, classes), which may leave 0 to 1."""
        by_model = outputs.reshape(len(outputs), -1, self.n_outputs)
        if len(self.labels) == 2:
            by_model = np.concatenate([-by_model, by_model], axis=-1)
        return np.asarray(by_model * self._scale + self.shares)

    def decode(self, outputs: Floats) -> Floats:
        return cast(Link, self.link)(self._estimates(outputs))

    def tuned(self, held: HeldOutAnswers) -> Self:
        weights = held.weights / held.weights.mean()
        link = fit_link(self._estimates(held.outputs), self.strata(held.y), weights, self.shares)
        if self.class_weights is not None:
            link = link.tilted(self.class_weights)
        return replace(self, link=link)

    @property
    def positive(self) -> int | None:
        """The code of the class that is looked for, if there are two: 1 or true, or the rarer."""
        if len(self.labels) > 2:
            return None
        return 1 if self.labels.tolist() == [0, 1] else 1 - int(self.shares.argmax())

    def rankings(self, answers: Floats, y: NDArray[Any], weights: Floats) -> dict[int, Ranking]:
        """Rank the rows for the positive class or, among more than two, for each against the rest.

        The keys are the classes' codes. A class has no ranking unless rows lie on both sides.
        """
        codes = self.strata(y)
        present = np.unique(codes[weights > 0]).tolist()
        if len(present) < 2:
            return {}
        ranked = [k for k in present if self.positive is None or k == self.positive]
        return {k: Ranking(answers[:, k], codes == k, weights) for k in ranked}

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        truth = self.truth(y)
        losses = {
            "log_loss": -np.log(np.maximum(answers[truth > 0], _LEAST_PROBABILITY)),
            "error_rate": (answers.argmax(axis=1) != truth.argmax(axis=1)).astype(float),
            "brier": (self._fitted_columns(answers - truth) ** 2).sum(axis=1),
        }
        measured = {name: [mean_of(row_losses, weights)] for name, row_losses in losses.items()}
        rankings = self.rankings(answers, y, weights).values()
        aucs = [ranking.auc for ranking in rankings]
        precisions = [ranking.average_precision for ranking in rankings]
        measured["auc"] = [_mean_over_classes(aucs, weights)]
        measured["average_precision"] = [_mean_over_classes(precisions, weights)]
        return measured

    def per_target(self, values: Floats) -> Floats:
        return np.asarray(values.sum(axis=-1, keepdims=True))

    def calibrate(self, held: HeldOutAnswers, start: Layout | Calibration) -> Calibration:
        tilts = np.ones(1) if self.class_weights is None else self.class_weights
        conformal = Conformal(
            scores=self._scores(held.outputs, held.y),
            n_holes=held.n_holes,
            strata=self.strata(held.y),
            weights=unequal_weights(held.weights),
            shares=np.maximum(self.shares * tilts / tilts.max(), 1e-300),
        )
        holdout = self.holdout(held, self.shares)
        return Calibration(spread=None, conformal=conformal, holdout=holdout, skews=())

    def scores(
        self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration, keys: Ints
    ) -> Floats:
        return self._scores(parts.outputs, y)

    def _scores(self, outputs: Floats, y: NDArray[Any]) -> Floats:
        """A row's conformal score is minus the probability of its true class."""
        return -np.take_along_axis(self.decode(outputs), self.strata(y)[:, None], axis=1)

    def region(
        self, parts: VarianceParts, calibration: Calibration, n_holes: Ints, coverage: float
    ) -> Mask:
        probabilities = self.decode(parts.outputs)
        return self.sets(probabilities, calibration.conformal.thresholds(n_holes, coverage))

    @staticmethod
    def sets(probabilities: Floats, thresholds: Floats) -> Mask:
        """Which classes each row's set holds. The likeliest is always among them."""
        least = np.minimum(-thresholds, probabilities.max(axis=1, keepdims=True))
        return np.asarray(probabilities >= least)

    def validate(self, sizes: Sizes) -> None:
        require(sizes["classes"] > 1 and self.link, "the link to probabilities")


def _mean_over_classes(estimates: list[Estimate], weights: Floats) -> Estimate:
    """The plain mean of the classes' estimates, or NaN if there are none."""
    if not estimates:
        return Estimate(np.nan, np.nan * weights)
    values, influences = zip(*estimates, strict=True)
    return Estimate(float(np.mean(values)), np.mean(influences, axis=0))


def _class_weights(given: Any, labels: list[Any], shares: Floats) -> Floats | None:
    """Each class's weight, from a ``class_weight`` that is None, "balanced" or a dict."""
    if given is None:
        return None
    if not isinstance(given, dict):
        return 1 / shares
    unknown = [label for label in given if label not in labels]
    if unknown and not all(label in given for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}; the classes are {labels}.")
    weights = np.array([given.get(label, 1.0) for label in labels], dtype=float)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("class_weight needs finite weights, none negative and one positive.")
    return weights
