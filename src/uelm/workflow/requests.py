"""What a caller asks of the commands, as records, and the `Listener` by which it hears of the work.

The docstrings that list parameters are the command's help. That imports this module, which
must therefore import nothing heavy.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, TypeVar

from uelm.messages import Note
from uelm.options import Task

Item = TypeVar("Item")

# The defaults for comparing methods.
FOLDS = 5
MOST_COMPARED_ROWS = 20_000  # more would take minutes, and hardly narrow a standard error


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The part that each column plays. All others are inputs.

    Parameters
    ----------
    target
        The column to predict. Repeat it for several numeric targets.
    task
        Predict a number or a class. By default the target's values decide.
    event
        Predict survival: the target is a time, and this column is 1 or true where it ended in the
        event. Name another value as in status=dead.
    drop
        A column to leave out. Repeatable.
    weight
        A column with each row's weight.
    group
        A column of subjects or batches, so that the error is measured on unseen ones.
    time
        A column that orders the rows, so that the error is measured on later rows than those
        learnt from. It stays an input, unless it is dropped.
    history
        With --time, treat the table as a time series: each prediction also uses the rows before
        it, the target may have gaps, and uelm update keeps the model current.
    series
        With --history, a column that tells several time series apart, such as a station or a
        patient.
    period
        A cyclic column, such as an angle, and its period, as in wind=360. Repeatable.
    keep_outliers
        Learn from every value. By default, a lone value far from all others is taken for an error.
    loss
        poisson and gamma give a log link, for counts, rates and costs; a rate's exposure is its
        --weight. auto chooses one of them if it predicts held-out rows better.
    bounds
        The range that a target's predictions never leave, such as score=0:100. Either end may be
        empty. Repeatable.
    increasing
        A column of numbers with which the prediction may only rise. For two classes, that is the
        probability of the one that sorts last. Repeatable.
    decreasing
        A column of numbers with which it may only fall. Repeatable.
    no_informative_holes
        Do not use the fact that a value is missing as a predictor.
    """

    target: tuple[str, ...]
    task: Literal["regression", "classification"] | None = None
    event: str | None = None
    drop: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    history: bool = False
    series: str | None = None
    period: tuple[str, ...] = ()
    keep_outliers: bool = False
    loss: Literal["auto", "squared_error", "poisson", "gamma"] = "auto"
    bounds: tuple[str, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    no_informative_holes: bool = False

    @property
    def asked_task(self) -> Task | None:
        """The task that the user has named, or has implied by giving an event, bounds or a loss."""
        if self.event:
            return "survival"
        if self.task:
            return self.task
        return "regression" if self.bounds or self.loss != "auto" else None


@dataclass(frozen=True, kw_only=True)
class Questions:
    """What `predict` is to add, beside the prediction."""

    coverage: float | None = None  # of an interval, or of a set of labels
    per_class: bool | None = None  # the sets have that coverage within each class; None is unsaid
    quantiles: Sequence[float] = ()  # their levels
    threshold: str | None = None  # P, or LABEL=P: the probability from which a class is predicted
    at: Sequence[float] = ()  # times, by which a survival model gives the chance of no event
    suggest: bool = False  # the hole that is most worth measuring
    costs: Sequence[str] = ()  # of measuring, each as COLUMN=COST
    explain: bool = False  # each column's contribution, and the strongest in words
    check: bool = False  # the cells that disagree with the others
    mend: bool = False  # check, and predict as if those cells were holes
    prefix: str = ""  # for the names of the added columns


@dataclass(frozen=True, kw_only=True)
class Learning:
    """How `impute` is to learn a table. A saved imputer has learnt already.

    Parameters
    ----------
    drop
        A column to pass through, neither used nor filled. Repeatable.
    weight
        A column with each row's weight. It passes through.
    time
        The column that orders the rows of a time series. A gap is then also filled from the rows
        before and after it.
    series
        A column that tells subjects or time series apart, such as a patient or a station.
    period
        A cyclic column, such as an angle, and its period, as in wind=360. Repeatable.
    bounds
        The range that a column never leaves, such as spo2=0:100. Either end may be empty.
        Repeatable.
    analysis
        The formula of the model that you will fit to the draws, so that they keep its interactions
        and non-linear terms: 'died ~ lab * arm', or 'Surv(days, died) ~ lab * arm'.
    keep_outliers
        Learn from every value. By default, a lone value far from all others is taken for an error.
    """

    drop: tuple[str, ...] = ()
    weight: str | None = None
    time: str | None = None
    series: str | None = None
    period: tuple[str, ...] = ()
    bounds: tuple[str, ...] = ()
    analysis: str | None = None
    keep_outliers: bool = False


@dataclass(frozen=True, kw_only=True)
class ForecastRoles:
    """What `forecast` is to learn. All other columns are inputs.

    Parameters
    ----------
    target
        The column of numbers to forecast.
    time
        The column of dates or numbers that orders the rows.
    horizon
        The number of time steps to forecast.
    series
        A column that tells several time series apart, such as a station.
    known_ahead
        A column whose coming values are known, and are in --future. Repeatable.
    drop
        A column to leave out. Repeatable.
    keep_outliers
        Learn from every value. By default, a lone value far from all others is taken for an error.
    """

    target: str | None = None
    time: str | None = None
    horizon: int | None = None
    series: str | None = None
    known_ahead: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep_outliers: bool = False


@dataclass(frozen=True, kw_only=True)
class Gridding:
    """How a log is to be put on a regular grid before it is used.

    Parameters
    ----------
    every
        Make one row for each step, such as 10min, 1h, 1d or 1mo. Absent times become rows, and
        several values within a step are averaged.
    long
        For a table in long format, the column of variable names (tags) and that of their values,
        as in tag=value. Each tag becomes a column. It needs --every.
    good
        A column of quality flags and the flag of a good value, as in quality=Good. All other
        values become missing. It needs --every. Repeatable.
    """

    every: str | None = None
    long: str | None = None
    good: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Filling:
    """What `impute` is to write, in the terms of its flags."""

    draws: int | None = None  # how many random completions; None is one best guess
    delta: Sequence[str] = ()  # shifts of the draws, each as COLUMN=NUMBER or COLUMN=COLUMN
    coverage: float | None = None  # of an interval for each filled number
    flag: bool = False  # add columns that mark the filled cells
    max_gap: str | None = None  # a log's longest gap to fill: steps, or a time such as 6h
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class Folding:
    """How methods are compared by cross-validation."""

    presets: Sequence[str]
    folds: int
    max_rows: int  # a larger table is sampled down to this size
    seed: int
    at: Sequence[float] = ()  # the times at which survival is scored, in place of its deciles


class Listener:
    """Hears of progress and of notes. This base class ignores both; the command shows them.

    Warnings do not pass through a listener, but through Python's `warnings`.
    """

    def note(self, *notes: Note, file: str = "") -> None:
        """Hear what was inferred or done, about a ``file`` if one is named."""

    def step(self, description: str, done: int = 0, total: int | None = None) -> None:
        """Hear which work is under way, and how many of its ``total`` items are done."""

    def counting(self, total: int) -> Callable[[str], None]:
        """Return a function to call with the name of each of ``total`` steps as it starts."""
        done = count()
        return lambda description: self.step(description, next(done), total)

    def track(self, description: str, items: Iterable[Item], total: int | None) -> Iterator[Item]:
        """Yield the items, and report each as one more that is done."""
        self.step(description, 0, total)
        for done, item in enumerate(items, 1):
            self.step(description, done, total)
            yield item
