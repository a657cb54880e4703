"""What a user asks of a fit, in one record that travels from a flag or an argument to training.

The command's help reads this module, so it imports nothing slow.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

Task = Literal["regression", "classification", "survival"]
# Takes a batch of rows, and gives pairs of the row numbers that train and those that test.
Splitter = Callable[[Any], Iterable[tuple[Any, Any]]]

DEFAULT_PRESET = "balanced"
_NOT_ARGUMENTS = ("task", "seed", "splitter", "checks_cells", "boosts")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The choices for one fit of a regressor, a classifier or an imputer.

    Most fields are the estimators' arguments, with the same names, meanings and defaults. A fit
    ignores those that its estimator lacks. A size of None is the preset's or the imputer's own.
    """

    task: Task = "regression"
    seed: int = 0
    splitter: Splitter | None = None  # calibrate on its splits, not on the networks' own folds
    # Warn of cells such as -999, and of rows without a target. The command has done so already.
    checks_cells: bool = True
    boosts: bool = True  # try the preset's boosted trees

    # The model
    preset: str = DEFAULT_PRESET
    n_estimators: int | None = None
    n_neurons: int | None = None
    n_components: int | None = None
    activation: str | None = None
    expectation: str | None = None
    alpha: float | None = None

    # The columns, each by its name or position
    categorical_features: Any = None
    time: str | int | None = None
    series: str | int | None = None
    periods: Mapping[Any, float] | None = None
    outliers: str = "auto"
    informative_holes: bool = True
    monotonic_cst: Any = None  # 1, -1 or 0 for each column, or a mapping of columns to those

    # The target
    loss: str = "auto"
    bounds: Any = None  # a pair for each target or, for an imputer, a mapping of columns to pairs
    class_weight: Mapping[Any, float] | str | None = None
    analysis: str | None = None  # the formula that an imputer's draws must suit

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **others: Any) -> Self:
        """From an estimator's arguments. Those about running it, such as n_jobs, stay behind."""
        names = {field.name for field in fields(cls)} - set(_NOT_ARGUMENTS)
        return cls(**{name: arguments[name] for name in names & arguments.keys()}, **others)

    def to_arguments(self) -> dict[str, Any]:
        """The estimator's arguments that ask for these options, leaving out those at default."""
        arguments = {"random_state": self.seed}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name not in _NOT_ARGUMENTS and value != field.default:
                arguments[field.name] = value
        return arguments

    @property
    def is_log(self) -> bool:
        """Whether a row's answer draws on other rows of its series."""
        return self.time is not None or self.series is not None

    @property
    def keeps_outliers(self) -> bool:
        return self.outliers == "keep"


@dataclass(frozen=True, kw_only=True)
class ForecastOptions(Options):
    """The choices for one fit of a forecaster, whose target is a column of its log."""

    target: str | int
    horizon: int
    known_ahead: Sequence[str | int] = ()
