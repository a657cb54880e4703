"""What every kind of target answers for, and the checks of targets that the kinds share.

A fit uses a `Target` in this order: `summarise` on each chunk of the table, `fit` on a sample,
`encode` for the readouts, and `tuned` and `calibrate` on held-out rows. A prediction then goes
through `decode`, and an interval or a label set through `region`.

A target may be *censored*: only a limit is known, such as ``<0.5`` or "still alive after 400 days".
It then gets a belief. `encode` takes its mean under the belief that ignores the inputs, and each
call of `respond` under the belief that the row's current outputs give.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.cells import Cells
from uelm.columns.table import are_holes
from uelm.messages import Cell, InputError, InputWarning, counted
from uelm.options import Options, Task
from uelm.uncertainty.calibration import Calibration, HeldOutAnswers, Holdout
from uelm.uncertainty.inputs import Layout
from uelm.uncertainty.measures import Estimate
from uelm.uncertainty.spread import VarianceParts


class TargetSample(NamedTuple):
    """The targets of the sampled rows, and what else `Target.fit` needs to know."""

    y: NDArray[Any]
    weights: Floats
    summary: NDArray[Any]  # of the whole table, from `Target.summarise`
    known_true: NDArray[Any] | None  # targets that are no errors, however far out; None is all
    infers_bounds: bool  # from the targets, where the user gives none


class Guides(NamedTuple):
    """How many principal components of the working response may steer a network's structure."""

    density: int  # and the categories' means; each costs as an input does
    neurons: int


class Target(ABC):
    """A frozen dataclass that knows its working response, its answers, its loss and calibration.

    A model file holds its fields. The *working response* is the numeric form of the target, to
    which the readouts are fitted. *Outputs* are a network's estimates of it, and *answers* are what
    a user gets: a column for each target, or for each class's probability.
    """

    task: ClassVar[Task]  # decides how answers are shown
    measures: ClassVar[tuple[str, ...]]  # that a fit reports
    main_measure: ClassVar[str]  # by which a model must beat a constant
    most_guides: ClassVar[Guides] = Guides(density=3, neurons=8)
    may_be_missing: ClassVar[bool] = True  # in a row, which then teaches only about the inputs
    needs_variance: ClassVar[bool]  # if not, `VarianceParts` hold nothing but the outputs
    needs_linear_model: ClassVar[bool]  # whose outputs then follow the network's

    @staticmethod
    def suits(options: Options) -> bool:
        """Whether this kind serves a fit of its task with these options."""
        return True

    @staticmethod
    @abstractmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Check some targets, and condense them to a few. ``start`` is their first row's number.

        Summaries merge by being concatenated and summarised again.
        """

    @classmethod
    @abstractmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        """Learn the target's scale and range from a sample."""

    @abstractmethod
    def truth(self, y: NDArray[Any]) -> Floats:
        """The answers that would be right. A censored one is its mean, whatever the inputs."""

    def known(self, y: NDArray[Any]) -> Cells:
        """The targets' values and limits, as (n, targets), or no column if none can have limits."""
        return Cells(np.empty((len(y), 0)))

    @abstractmethod
    def encode(self, y: NDArray[Any]) -> Floats:
        """The working response, centred and scaled, to which the readouts are fitted."""

    @abstractmethod
    def decode(self, outputs: Floats) -> Floats:
        """Turn a network's outputs into answers."""

    @abstractmethod
    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        """Score the answers: for each measure's name, an estimate for each target.

        The measure that methods are compared by comes first.
        """

    @abstractmethod
    def calibrate(self, held: HeldOutAnswers, start: Layout | Calibration) -> Calibration:
        """Learn from unseen rows what intervals or label sets need.

        ``start`` is the layout of the inputs in a fit, and later the calibration that is renewed.
        """

    @abstractmethod
    def region(
        self, parts: VarianceParts, calibration: Calibration, n_holes: Ints, coverage: float
    ) -> NDArray[Any]:
        """The targets whose conformal score stays under each row's threshold."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The number of columns of the working response."""

    def working_deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        """The standard deviations of the outputs' errors, up to a factor, as (n, outputs)."""
        return np.ones((len(parts.outputs), self.n_outputs))

    @abstractmethod
    def scores(
        self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration, keys: Ints
    ) -> Floats:
        """The conformal scores, of shape (n, targets). A worse answer has a higher one.

        ``keys`` has a different whole number for each row, by which ties are broken.
        """

    @property
    def classes(self) -> NDArray[Any]:
        """The labels of the classes. A quantity has none."""
        return np.empty(0)

    @property
    def loss(self) -> str:
        """The name of the loss that the readouts minimise."""
        return "squared_error"

    @property
    def n_newton_steps(self) -> int:
        """The number of steps by `respond` that follow least squares on the working response."""
        return 0

    @property
    def needs_noise(self) -> bool:
        """Whether `with_noise` must come before each call of `respond`."""
        return False

    def scored_answers(self, outputs: Floats) -> Floats:
        """What `measure` takes: the answers, unless those sum up a curve."""
        return self.decode(outputs)

    def with_noise(self, known: Cells, outputs: Floats, weights: Floats) -> Self:
        """Return this target with the size of its errors, as these outputs of unseen rows show."""
        return self

    def tuned(self, held: HeldOutAnswers) -> Self:
        """Return this target with the part of its decoding that is learnt on unseen rows."""
        return self

    def holdout(self, held: HeldOutAnswers, constant: Floats) -> Holdout:
        """Measure the errors on unseen rows, and those of always answering ``constant``."""

        def errors_of(answers: Floats) -> Floats:
            measured = self.measure(answers, held.y, held.weights)
            return np.array([each.value for name in self.measures for each in measured[name]])

        answers = self.scored_answers(held.outputs)
        constant_answers = 0 * answers + constant
        return Holdout(len(answers), errors_of(answers), errors_of(constant_answers))

    def constant(self, y: NDArray[Any], weights: Floats) -> Floats:
        """The best answer for these rows that does not look at their inputs."""
        return np.asarray(np.average(self.truth(y), axis=0, weights=weights))

    def nearest_truth(self, answers: Floats, y: NDArray[Any]) -> Floats:
        """`truth`, with a censored target as near to its answer as its limit allows."""
        return self.truth(y)

    def squared_errors(self, answers: Floats, y: NDArray[Any], weights: Floats) -> Floats:
        """Each row's term in the mean squared error of each answer."""
        return (answers - self.nearest_truth(answers, y)) ** 2

    def respond(self, Y: Floats, outputs: Floats, known: Cells) -> tuple[Floats, Floats]:
        """The response and the rows' weights for a Newton step from these outputs.

        ``Y`` is from `encode`, and ``known`` from `known`. The step is a weighted least-squares
        fit to the result.
        """
        return Y, np.ones(len(Y))

    def tracked(self, Y: Floats, outputs: Floats) -> Floats:
        """A response whose gap to these outputs is zero on average where they are right.

        The model of a log tracks that gap as labels arrive, and corrects by `closing`.
        """
        return Y

    def closing(self, gaps: Floats) -> Floats:
        """The change of the outputs that removes these mean gaps to the `tracked` response."""
        return gaps

    def hole_shifts(self, slopes: Floats) -> Floats | None:
        """What a unit of each input's variance adds to an output, given its mean squared slope."""
        return None

    def outliers(self, y: NDArray[Any]) -> Mask:
        """The rows whose target is taken for an error."""
        return np.zeros(len(y), bool)

    def giving_way(self, y: NDArray[Any], calibration: Calibration) -> tuple[Self, Calibration]:
        """Drop each pattern of training's targets that these break, here and in the calibration."""
        return self, calibration

    def identity(self, y: NDArray[Any]) -> Floats:
        """Numbers by which to find copies of rows: nearly equal only where the targets are."""
        return self.truth(y)

    def per_target(self, values: Floats) -> Floats:
        """Reduce a last axis with an entry for each answer to one with an entry for each target."""
        return values

    def strata(self, y: NDArray[Any]) -> Ints:
        """A code for each row, such that every fold should get its share of each code."""
        return np.zeros(len(y), np.intp)


def refuse_missing(bad: Mask, start: int) -> None:
    """Raise for the first ``bad`` target. ``start`` is the first row's place in its table."""
    if bad.any():
        cells = [Cell(start + int(bad.argmax()))]
        raise InputError("The target is NaN or infinity in", "leave out such rows", cells=cells)


def are_missing(y: NDArray[Any]) -> Mask:
    """Which targets are holes. Numbers that were joined with limits are objects, and keep NaN."""
    return np.asarray(are_holes(y) | (y != y))


def has_label(y: NDArray[Any]) -> Mask:
    """Which rows count as labelled: those that have every target."""
    holes = are_missing(y)
    return np.asarray(~(holes.any(axis=1) if holes.ndim > 1 else holes))


def count_partly_labelled(y: NDArray[Any]) -> int:
    """Count the rows that have some targets, but not all."""
    holes = are_missing(y).reshape(len(y), -1)
    return int(np.sum(holes.any(axis=1) & ~holes.all(axis=1)))


def partial_label_warnings(count: int) -> list[InputWarning]:
    """Warn of so many rows that have some targets, but not all."""
    problem = (
        f"Some targets are missing in {counted(count, 'row')}, whose others are not learnt from"
    )
    return [InputWarning(problem, "fit a model for each target to use them")] if count else []
