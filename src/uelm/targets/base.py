"""What every kind of target answers for."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from uelm._typing import Floats, Ints, Mask
from uelm.censoring import is_censored, limit_texts
from uelm.columns.table import are_holes
from uelm.messages import Cell, InputError, InputWarning, counted, quoted
from uelm.options import Options, Task
from uelm.uncertainty.calibration import Calibration, HeldOutAnswers, Holdout
from uelm.uncertainty.measures import Estimate
from uelm.uncertainty.spread import VarianceParts


class TargetSample(NamedTuple):
    y: NDArray[Any]
    weights: Floats
    summary: NDArray[Any]  # of the whole table
    known_true: NDArray[Any] | None  # targets that are no errors, however far out; None is all
    infers_bounds: bool  # from the targets, where the user gives none


class Target(ABC):
    """A frozen dataclass that knows its working response, its answers, its loss and calibration.

    A model file holds its fields. *Outputs* are a network's estimates of the working response, and
    *answers* are what a user gets: a column for each target, or for each class's probability.
    """

    task: ClassVar[Task]  # decides how answers are shown
    measures: ClassVar[tuple[str, ...]]  # that a fit reports
    main_measure: ClassVar[str]  # by which a model must beat a constant
    n_newton_steps: ClassVar[int] = 0  # that follow least squares on the working response
    needs_variance: ClassVar[bool]  # or `VarianceParts` hold nothing but the outputs
    needs_linear_model: ClassVar[bool]  # whose outputs then follow the network's

    @staticmethod
    def suits(options: Options) -> bool:
        return True

    @staticmethod
    @abstractmethod
    def summarise(y: NDArray[Any], start: int) -> NDArray[Any]:
        """Check the targets from row ``start`` on, and condense them to a few."""

    @classmethod
    @abstractmethod
    def fit(cls, sample: TargetSample, options: Options) -> Self:
        """Learn the target's scale and range from a sample."""

    @abstractmethod
    def truth(self, y: NDArray[Any]) -> Floats:
        """The answers that would be right."""

    @abstractmethod
    def encode(self, y: NDArray[Any]) -> Floats:
        """The working response, centred and scaled, to which the readouts are fitted."""

    @abstractmethod
    def decode(self, outputs: Floats) -> Floats: ...

    @abstractmethod
    def measure(
        self, answers: Floats, y: NDArray[Any], weights: Floats
    ) -> dict[str, list[Estimate]]:
        """Each measure, of each target. The one that methods are compared by is first."""

    @abstractmethod
    def calibrate(
        self, held: HeldOutAnswers, earlier: Calibration | None = None
    ) -> Calibration: ...

    @abstractmethod
    def region(
        self, parts: VarianceParts, calibration: Calibration, n_holes: Ints, coverage: float
    ) -> NDArray[Any]:
        """The targets whose conformal score stays under each row's threshold."""

    @abstractmethod
    def check(self, calibration: Calibration, has_linear_model: bool) -> None:
        """Raise a ValueError unless the fields fit each other."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The columns of the working response."""

    def working_deviations(self, parts: VarianceParts, calibration: Calibration) -> Floats:
        """Of the outputs' errors, up to a factor."""
        return np.ones((len(parts.outputs), self.n_outputs))

    @abstractmethod
    def scores(self, parts: VarianceParts, y: NDArray[Any], calibration: Calibration) -> Floats:
        """The conformal ones, of shape (n, targets)."""

    @property
    def classes(self) -> NDArray[Any]:
        return np.empty(0)

    @property
    def loss(self) -> str:
        """That the readouts minimise."""
        return "squared_error"

    def tuned(self, held: HeldOutAnswers) -> Self:
        """With whatever part of the decoding is learnt on unseen rows."""
        return self

    def holdout(self, held: HeldOutAnswers, constant: Floats) -> Holdout:
        answers = self.decode(held.outputs)
        both = (
            self.measure(own, held.y, held.weights) for own in (answers, 0 * answers + constant)
        )
        values = [[each.value for name in self.measures for each in own[name]] for own in both]
        return Holdout(len(answers), *np.array(values))

    def respond(self, Y: Floats, outputs: Floats) -> tuple[Floats, Floats]:
        """The response and the rows' weights for a Newton step from these outputs."""
        return Y, np.ones(len(Y))

    def tracked(self, Y: Floats, outputs: Floats) -> Floats:
        """A response whose gap to these outputs is zero on average where they are right."""
        return Y

    def closing(self, gaps: Floats) -> Floats:
        """The change of the outputs that removes such mean gaps."""
        return gaps

    def hole_shifts(self, slopes: Floats) -> Floats | None:
        """What a unit of each input's variance adds to an output, given its mean squared slope."""
        return None

    def outliers(self, y: NDArray[Any]) -> Mask:
        """The rows whose target is taken for an error."""
        return np.zeros(len(y), bool)

    def identity(self, y: NDArray[Any]) -> Floats:
        """Numbers that are nearly equal only where the targets are."""
        return self.truth(y)

    def per_target(self, values: Floats) -> Floats:
        """From a last axis of answers to one of targets."""
        return values

    def strata(self, y: NDArray[Any]) -> Ints:
        """Codes of the rows that every fold should get its share of."""
        return np.zeros(len(y), np.intp)


def refuse_missing(bad: Mask, start: int) -> None:
    if bad.any():
        cells = [Cell(start + int(bad.argmax()))]
        raise InputError("The target is NaN or infinity in", "leave out such rows", cells=cells)


def refuse_censored(values: Floats, start: int | None = 0, column: str | None = None) -> None:
    """``start`` is the first row's place in its table, where that is known."""
    if (limits := is_censored(values)).any():
        problem = f"{quoted(limit_texts(values[limits])[0])} is a limit, and a target must be exact"
        remedy = "fill the column first with {MixtureImputer}, or for labels use {UELMClassifier}"
        row = None if start is None else start + int(np.nonzero(limits)[0][0])
        raise InputError(problem, remedy, column=column, row=row)


def has_label(y: NDArray[Any]) -> Mask:
    """In a log, a row counts as labelled once it has every target."""
    return np.asarray(~are_holes(y).reshape(len(y), -1).any(axis=1))


def partial_label_warnings(y: NDArray[Any]) -> list[InputWarning]:
    count = int(np.sum(~are_holes(y).reshape(len(y), -1).all(axis=1) & ~has_label(y)))
    problem = (
        f"Some targets are missing in {counted(count, 'row')}, whose others are not learnt from"
    )
    return [InputWarning(problem, "fit a model for each target to use them")] if count else []
