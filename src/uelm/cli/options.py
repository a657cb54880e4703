"""The arguments that several commands take.

Each alias is a type together with what cyclopts needs to parse it and show it in the help. The
records at the end are groups of flags. They inherit their meaning and their help from the
records that the workflow takes, and repeat a field only to say how it is parsed or shown. So they
must have no docstring, which would enter the help.
"""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter
from cyclopts.validators import Number

from uelm.files.options import ReadOptions
from uelm.training.presets import PRESETS
from uelm.workflow.requests import ForecastRoles, Gridding, Learning, Roles


def _not_zero(_: object, value: int) -> None:
    if not value:
        raise ValueError("Must not be 0.")


def _not_a_flag(_: object, value: str) -> None:
    """Refuse an unknown flag, which would pass for a file's name because a lone hyphen has to."""
    if value.startswith("-") and value != "-":
        raise ValueError("There is no such option.")


Data = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
        validator=_not_a_flag,
        help="A table: CSV or other text, xlsx, xls, Parquet (a file or a folder), ARFF, "
        "JSON Lines, Stata, SPSS or SAS. Give - for standard input.",
    ),
]
Output = Annotated[
    str | None,
    Parameter(
        alias="-o",
        metavar="FILE",
        allow_leading_hyphen=True,
        help="A .csv, .parquet or .xlsx file to write. By default, CSV goes to standard output.",
    ),
]
File = Annotated[str | None, Parameter(metavar="FILE")]
ModelOutput = Annotated[
    str, Parameter(alias="-o", metavar="MODEL", help="The model file to write.")
]
Seed = Annotated[
    int,
    Parameter(
        validator=Number(gte=0, lt=2**32),
        help="The random seed. The same seed gives the same result.",
    ),
]
Jobs = Annotated[
    int, Parameter(validator=_not_zero, help="The number of threads; -1 uses every available core.")
]
Scheduler = Annotated[
    str | None,
    Parameter(metavar="ADDRESS", help="Work on the Dask cluster whose scheduler has this address."),
]
ColumnNames = Annotated[tuple[str, ...], Parameter(metavar="COLUMN", show_default=False)]
Times = Annotated[tuple[float, ...], Parameter(metavar="TIME", show_default=False)]
Switch = Annotated[bool, Parameter(show_default=False)]


Preset = Annotated[
    str,
    Parameter(
        choices=PRESETS,
        help="The kind of model: balanced is meant to be the most accurate, fast is smaller and "
        "quicker, and paper is the U-ELM method as it was published.",
    ),
]
Presets = Annotated[
    tuple[str, ...],
    Parameter(
        choices=PRESETS,
        show_default=False,
        help="A preset to compare, in place of all. Repeatable; the first is the reference.",
    ),
]
FoldCount = Annotated[
    int,
    Parameter(
        validator=Number(gte=2), help="The number of folds or, with --time, of periods to test on."
    ),
]
MaxRows = Annotated[
    int, Parameter(validator=Number(gte=10), help="Use at most this many rows of a larger table.")
]


ColumnName = Annotated[str | None, Parameter(metavar="COLUMN")]
Periods = Annotated[tuple[str, ...], Parameter(metavar="COLUMN=LENGTH", show_default=False)]
_Bounds = Annotated[tuple[str, ...], Parameter(metavar="COLUMN=LOW:HIGH", show_default=False)]
_Cells = Annotated[tuple[str, ...], Parameter(metavar="TEXT", allow_leading_hyphen=True)]
_Limits = Annotated[
    tuple[str, ...], Parameter(name="--limit", metavar="WORD=LIMIT", allow_leading_hyphen=True)
]


@Parameter(name="*", group=Group("What to learn", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class RoleFlags(Roles):
    target: ColumnNames
    event: Annotated[str | None, Parameter(metavar="COLUMN[=VALUE]")] = None
    drop: ColumnNames = ()
    weight: ColumnName = None
    group: ColumnName = None
    time: ColumnName = None
    history: Switch = False
    series: ColumnName = None
    period: Periods = ()
    keep_outliers: Switch = False
    bounds: _Bounds = ()
    increasing: ColumnNames = ()
    decreasing: ColumnNames = ()
    no_informative_holes: Switch = False


@Parameter(name="*", group=Group("What to learn", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class LearningFlags(Learning):
    drop: ColumnNames = ()
    weight: ColumnName = None
    time: ColumnName = None
    series: ColumnName = None
    period: Periods = ()
    bounds: _Bounds = ()
    analysis: Annotated[str | None, Parameter(metavar="FORMULA")] = None
    keep_outliers: Switch = False


@Parameter(name="*", group=Group("What to learn", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class ForecastFlags(ForecastRoles):
    target: ColumnName = None
    time: ColumnName = None
    horizon: Annotated[int | None, Parameter(validator=Number(gte=1), metavar="STEPS")] = None
    series: ColumnName = None
    known_ahead: ColumnNames = ()
    drop: ColumnNames = ()
    keep_outliers: Switch = False


@Parameter(name="*", group=Group("Resampling a time series", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class GridFlags(Gridding):
    every: Annotated[str | None, Parameter(metavar="STEP")] = None
    long: Annotated[str | None, Parameter(metavar="TAG=VALUE")] = None
    good: Annotated[tuple[str, ...], Parameter(metavar="COLUMN=VALUE", show_default=False)] = ()


# These switches have a --no- form.
@Parameter(name="*", group=Group("Reading the file (detected unless given)", sort_key=2))
@Parameter(negative=None, negative_iterable=(), show_default=False)
@dataclass(frozen=True, kw_only=True)
class Reading(ReadOptions):
    na_values: _Cells = ()
    not_na: _Cells = ()
    limits: _Limits = ()
    categorical: ColumnNames = ()


# The groups when none of their flags is given.
INFERRED = Reading()
DEFAULT_LEARNING = LearningFlags()
NO_FORECAST_ROLES = ForecastFlags()
NO_GRID = GridFlags()
