"""The arguments that several commands take."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter
from cyclopts.validators import Number

from uelm.files import ReadOptions

_COLUMNS = Group("Columns", sort_key=1)
_READING = Group("Reading (inferred unless given)", sort_key=2)


def _not_zero(_: object, value: int) -> None:
    if not value:
        raise ValueError("Must not be 0.")


def _not_a_flag(_: object, value: str) -> None:
    """A lone hyphen has to pass as a file name, which lets unknown flags pass too."""
    if value.startswith("-") and value != "-":
        raise ValueError("There is no such option.")


Data = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
        validator=_not_a_flag,
        help="A table: CSV or other text, xlsx, xls, Parquet (a file or a folder), ARFF or "
        "JSON Lines. - is standard input.",
    ),
]
Preset = Annotated[
    Literal["balanced", "fast", "paper"],
    Parameter(help="The most accurate model, a quicker one, or the published method."),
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
Seed = Annotated[
    int, Parameter(validator=Number(gte=0, lt=2**32), help="One seed always gives one result.")
]
Jobs = Annotated[
    int, Parameter(validator=_not_zero, help="Threads; -1 is every core that the process may use.")
]
Scheduler = Annotated[
    str | None,
    Parameter(metavar="ADDRESS", help="Work on the Dask cluster whose scheduler has this address."),
]
ColumnNames = Annotated[tuple[str, ...], Parameter(metavar="COLUMN", show_default=False)]
_Cells = Annotated[
    tuple[str, ...], Parameter(metavar="TEXT", allow_leading_hyphen=True, show_default=False)
]
_ColumnName = Annotated[str | None, Parameter(metavar="COLUMN")]
Switch = Annotated[bool, Parameter(show_default=False)]


@Parameter(name="*", group=_COLUMNS)
@dataclass(frozen=True, kw_only=True)
class Roles:
    """The part that each column plays. All others are inputs.

    Parameters
    ----------
    target
        The column to predict. Repeat it for several numeric targets.
    task
        Predict a number or a class. By default the target's values decide.
    drop
        A column to leave out. Repeatable.
    weight
        A column with each row's weight.
    group
        A column of subjects or batches, whose rows are held out together.
    time
        A column that orders the rows, so that only later rows are held out. It stays an input,
        unless it is dropped.
    """

    target: ColumnNames
    task: Literal["regression", "classification"] | None = None
    drop: ColumnNames = ()
    weight: _ColumnName = None
    group: _ColumnName = None
    time: _ColumnName = None


@Parameter(name="*", group=_READING)
@dataclass(frozen=True, kw_only=True)
class Reading:
    """The flags that override what the reader infers.

    Parameters
    ----------
    na_values
        Another spelling of a hole, such as -999; COLUMN=VALUE for one column. Repeatable.
    not_na
        A usual spelling of a hole that is a label here, such as element=Na. Repeatable.
    categorical
        A column whose numbers are labels. Repeatable.
    format
        csv (any delimited or aligned text), xlsx, xls, parquet, arff or jsonl.
    encoding
        Such as utf-8, utf-16 or cp1252.
    separator
        One character, or comma, semicolon, tab, pipe, space or aligned.
    sheet
        A workbook's sheet, by name or counted from 1.
    skip_rows
        Lines above the header.
    skip_footer
        Rows below the data.
    header
        Whether the first row holds names.
    units_row
        Whether a row of units follows the header.
    decimal
        The decimal mark: a point or a comma.
    thousands
        The separator of thousands.
    day_first
        Whether 01/02/2024 is the first of February.
    """

    na_values: _Cells = ()
    not_na: _Cells = ()
    categorical: ColumnNames = ()
    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    units_row: Annotated[bool | None, Parameter(negative="--no-units-row")] = None
    decimal: str | None = None
    thousands: str | None = None
    day_first: Annotated[bool | None, Parameter(negative="--no-day-first")] = None

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**asdict(self))


INFERRED = Reading()
