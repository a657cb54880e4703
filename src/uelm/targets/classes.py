"""Two or more classes, as indicators for least squares and a link to probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from uelm._shapes import finite, require, shaped
from uelm._typing import Floats, Ints, Mask
from uelm.columns.names import LabelCodes
from uelm.columns.table import are_holes
from uelm.messages import InputError
from uelm.options import Options
from uelm.targets.base import Target, TargetSample, refuse_missing
from uelm.uncertainty.calibration import Calibration, Conformal, HeldOutAnswers
from uelm.uncertainty.measures import Estimate, Ranking, mean_of
from uelm.uncertainty.spread import VarianceParts

_SOFTNESS = 0.06  # times the root of a class's share: about an estimate's noise near zero
_FIRST_SLOPES = {1: (0.0, 1.0), 2: (0.0, 0.4, 0.6)}  # without and with a linear model
_PULL_ON_BIASES = 0.5  # rows' worth, which keeps a class with no held-out row finite
_LEAST_SLOPES = 0.0, 0.1, 0.0  # some logarithm always stays, so that no two rows tie
_FEW_ROWS = 120.0  # outside the commonest class; with this many, the pull on the slopes doubles
MOST_CLASSES = 1000
_UNSAMPLED_ROWS = 0.1  # given to a class that the sample missed
_SAMPLED_TABLE = 1000  # rows; a smaller sample is the whole table, and has missed nothing
_LEAST_PROBABILITY = 1e-6  # or one row of a class that training lacked would decide the log loss


@dataclass(frozen=True)
class Link:
    """softmax(a·s + b·log s⁺ + c·d + bias), where s⁺ is the estimate s bent to stay positive.

    The logarithm suits estimates that are probabilities already, and the first term those that only
    rank. d is a linear discriminant, which still orders the rows where s is zero but for noise. No
    slope is negative, so the order of the rows never turns.

    Estimates have the shape (n, models, classes): the network's and then, if any, a linear model's.
    """

    slopes: Floats  # a, b and, with a linear model, c
    biases: Floats
    shares: Floats  # of the classes in training
    softness: float = _SOFTNESS

    def __call__(self, estimates: Floats) -> Floats:
        logits = _terms(estimates, self.shares, self.softness) @ self.slopes + self.biases
        return np.asarray(softmax(logits, axis=1))

    def tilted(self, class_weights: Floats) -> "Link":
        """The probabilities that a loss with these class weights would have asked for."""
        return replace(self, biases=self.biases + np.log(np.maximum(class_weights, 1e-300)))


def fit_link(estimates: Floats, codes: Ints, weights: Floats, shares: Floats) -> Link:
    """Maximum likelihood on unseen rows, drawn gently toward leaving the estimates as they are."""
    terms, rows = _terms(estimates, shares, _SOFTNESS), np.arange(len(codes))
    k, start = terms.shape[-1], np.r_[_FIRST_SLOPES[estimates.shape[1]], np.zeros(len(shares))]
    n_rare = max(len(codes) - np.bincount(codes).max(), 1)
    pull = np.r_[[1 + _FEW_ROWS / n_rare] * k, [_PULL_ON_BIASES] * len(shares)]

    def loss(theta: Floats) -> tuple[float, Floats]:
        log_p = log_softmax(terms @ theta[:k] + theta[k:], axis=1)
        excess = np.exp(log_p) * weights[:, None]
        excess[rows, codes] -= weights
        gradient = np.r_[np.tensordot(excess, terms, 2), excess.sum(axis=0)]
        penalty = pull * (theta - start)
        return penalty @ (theta - start) / 2 - weights @ log_p[rows, codes], gradient + penalty

    bounds = [(least, None) for least in _LEAST_SLOPES[:k]] + [(None, None)] * len(shares)
    theta = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-12}).x
    return Link(theta[:k], theta[k:], shares)


def _terms(estimates: Floats, shares: Floats, softness: float) -> Floats:
    own, *linear = estimates.swapaxes(0, 1)
    bend = softness * np.sqrt(shares)
    logarithm = np.arcsinh(own / bend) + np.log(bend / 2)
    tangents = (np.log(shares) + line / shares - 1 for line in linear)
    return np.stack([own, logarithm, *tangents], axis=-1)


@dataclass(frozen=True)
class Classes(Target):
    """Two classes need only the second one's indicator."""

    task = "classification"
    measures = ("log_loss", "error_rate", "brier", "auc", "average_precision")
    main_measure = "log_loss"
    needs_variance, needs_linear_model = False, True

    labels: NDArray[Any]
    shares: Floats
    class_weights: Floats | None = None
    link: Link | None = None  # once tuned

    @staticmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        refuse_missing(~np.isfinite(y) if y.dtype.kind == "f" else are_holes(y), start)
        distinct = set(y.tolist())
        if any(isinstance(label, float) and not label.is_integer() for label in distinct):
            remedy = "for a quantity use {UELMRegressor}, or pass the labels as strings"
            raise InputError("Unknown label type: continuous", remedy)
        if len(distinct) > MOST_CLASSES:
            raise InputError(f"The target has over {MOST_CLASSES} classes; is it an id?")
        try:
            # scikit-learn's metrics take objects for strings.
            is_loose = y.dtype == object and all(isinstance(own, Real) for own in distinct)
            return np.array(sorted(distinct), dtype=None if is_loose else y.dtype)
        except TypeError:
            raise InputError("Unknown label type: the target mixes text and numbers") from None

    @classmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        y, weights, summary = sample.y, sample.weights, sample.summary
        counts = np.bincount(cls(summary, np.empty(0)).strata(y), weights, len(summary))
        if len(summary) < 2 or (np.count_nonzero(counts) < 2 and len(y) < _SAMPLED_TABLE):
            problem = f"The target holds only one class, {summary.tolist()[counts.argmax()]!r}"
            raise InputError(problem, "a classifier needs rows of two or more")
        counts = np.maximum(counts, _UNSAMPLED_ROWS * weights.mean())
        shares = counts / counts.sum()
        class_weights = _class_weights(options.class_weight, summary.tolist(), shares)
        return cls(summary, shares, class_weights)

    @property
    def classes(self) -> NDArray[Any]:
        return self.labels

    @property
    def n_outputs(self) -> int:
        return self._columns(self.shares).size

    @cached_property
    def _codes(self) -> LabelCodes:
        return LabelCodes(self.labels.tolist())

    @property
    def _scale(self) -> float:
        return float(np.sqrt(self._columns(self.shares * (1 - self.shares)).sum())) or 1.0

    def _columns(self, array: Floats) -> Floats:
        return array[..., 1:] if len(self.labels) == 2 else array

    def strata(self, y: NDArray[Any]) -> Ints:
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
        return self._columns(self.truth(y) - self.shares) / self._scale

    def _estimates(self, outputs: Floats) -> Floats:
        """Least-squares probabilities of shape (n, models, classes), which may leave 0 to 1."""
        each = outputs.reshape(len(outputs), -1, self.n_outputs)
        both = np.concatenate([-each, each], axis=-1) if len(self.labels) == 2 else each
        return np.asarray(both * self._scale + self.shares)

    def decode(self, outputs: Floats) -> Floats:
        return cast(Link, self.link)(self._estimates(outputs))

    def tuned(self, held: HeldOutAnswers) -> Self:
        weights = held.weights / held.weights.mean()
        link = fit_link(self._estimates(held.outputs), self.strata(held.y), weights, self.shares)
        tilted = link if self.class_weights is None else link.tilted(self.class_weights)
        return replace(self, link=tilted)

    @property
    def positive(self) -> int | None:
        """Of two classes, the one that is looked for: 1 or true, or else the rarer."""
        if len(self.labels) > 2:
            return None
        return 1 if self.labels.tolist() == [0, 1] else 1 - int(self.shares.argmax())

    def rankings(self, answers: Floats, y: NDArray[Any], weights: Floats) -> dict[int, Ranking]:
        """The positive class or else each one against the rest, if the rows have both sides."""
        codes = self.strata(y)
        present = np.unique(codes[weights > 0]).tolist()
        wanted = [k for k in present if len(present) > 1 and self.positive in (k, None)]
        return {k: Ranking(answers[:, k], codes == k, weights) for k in wanted}

    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        truth = self.truth(y)
        losses = {
            "log_loss": -np.log(np.maximum(answers[truth > 0], _LEAST_PROBABILITY)),
            "error_rate": 1.0 * (answers.argmax(axis=1) != truth.argmax(axis=1)),
            "brier": (self._columns(answers - truth) ** 2).sum(axis=1),
        }
        found = {name: [mean_of(own, weights)] for name, own in losses.items()}
        rankings = self.rankings(answers, y, weights).values()
        for name in "auc", "average_precision":
            each = [getattr(own, name) for own in rankings] or [Estimate(np.nan, np.nan * weights)]
            values, influences = zip(*each, strict=True)
            found[name] = [Estimate(float(np.mean(values)), np.mean(influences, axis=0))]
        return found

    def per_target(self, values: Floats) -> Floats:
        return np.asarray(values.sum(axis=-1, keepdims=True))

    def calibrate(self, held: HeldOutAnswers, earlier: Calibration | None = None) -> Calibration:
        conformal = Conformal(
            self.scores(held.parts, held.y), held.n_holes, strata=self.strata(held.y)
        )
        return Calibration(
            spread=None, conformal=conformal, holdout=self.holdout(held, self.shares)
        )

    def scores(
        self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration | None = None
    ) -> Floats:
        return -np.take_along_axis(self.decode(parts.outputs), self.strata(y)[:, None], axis=1)

    def region(
        self, parts: VarianceParts, calibration: Calibration, n_holes: Ints, coverage: float
    ) -> Mask:
        return self.sets(
            self.decode(parts.outputs), calibration.conformal.thresholds(n_holes, coverage)
        )

    @staticmethod
    def sets(probabilities: Floats, thresholds: Floats) -> Mask:
        """Which classes each row's set holds. The likeliest is always among them."""
        least = np.minimum(-thresholds, probabilities.max(axis=1, keepdims=True))
        return np.asarray(probabilities >= least)

    def check(self, calibration: Calibration, has_linear_model: bool) -> None:
        n_classes, link = self.labels.size, self.link
        shaped(self, (n_classes,), "labels", "shares")
        require(n_classes > 1 and link and link.softness > 0, "the link to probabilities")
        finite(link, (n_classes,), "biases", "shares")
        finite(link, (2 + has_linear_model,), "slopes")
        require(link and link.shares.min() > 0, "a class's share")


def _class_weights(given: Any, labels: list[Any], shares: Floats) -> Floats | None:
    if not isinstance(given, dict):
        return None if given is None else 1 / shares
    unknown = [label for label in given if label not in labels]
    if unknown and not all(label in given for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}; the classes are {labels}.")
    weights = np.array([given.get(label, 1.0) for label in labels], dtype=float)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError("class_weight needs finite weights, none negative and one positive.")
    return weights
