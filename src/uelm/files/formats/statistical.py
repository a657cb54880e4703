"""The files of Stata, SPSS and SAS, with their value labels, missing codes and dates.

pyreadstat reads the stored numbers and strings. A column then becomes labels, if its codes have
enough value labels (`_with_labels`); or dates, if its display format says so (`_typed`). A
`Program` holds what differs between the three.
"""

import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from uelm.columns.names import LabelCodes, tidy
from uelm.files import limits
from uelm.files.formats.raw import Cells, RawTable, Request, TrainedColumn, stripped
from uelm.messages import InputError, Note, first_line, listed

Code = float | str

_LABELLED = 0.75  # of a column's codes; fewer labels name a scale's ends, or special cases
_EXACT_INTEGERS = 2**53  # in a float
_STATA_PERIODS = {"%tm": 12, "%tq": 4, "%th": 2, "%tw": 52}  # in a year

# In microseconds.
_MILLISECOND = 1000
_SECOND = 10**6
_DAY = 86_400 * _SECOND


class Program(NamedTuple):
    """A statistical program, and how its files store dates.

    A date is a count of units since the epoch, and only its column's display format marks it.
    """

    name: str
    reader: str  # the name of pyreadstat's function
    epoch: datetime
    # For a pattern of display formats, the type and the microseconds in a unit. The first pattern
    # to match counts.
    formats: Mapping[str, tuple[type[pl.DataType], int]]


STATA = Program(
    "Stata",
    "read_dta",
    datetime(1960, 1, 1),
    {
        r"%-?t[cC]": (pl.Datetime, _MILLISECOND),
        r"%-?t?d": (pl.Date, _DAY),
    },
)
SPSS = Program(
    "SPSS",
    "read_sav",
    datetime(1582, 10, 14),
    {
        "DATETIME|YMDHMS": (pl.Datetime, _SECOND),
        "[AEJS]?DATE|QYR|MOYR|WKYR": (pl.Date, _SECOND),
        "TIME": (pl.Time, _SECOND),
        "[DM]TIME": (pl.Duration, _SECOND),
    },
)
SAS = Program(
    "SAS",
    "read_sas7bdat",
    datetime(1960, 1, 1),
    {
        r"(?:DATETIME|DATEAMPM|MDYAMPM|NLDATM\D*|(?:[BE]|IS)8601D[TNXZ]|DT(?:DATE|MONYY|YEAR))"
        r"[\d.]*$": (pl.Datetime, _SECOND),
        r"(?:DATE|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|MONYY|YYMON|YEAR|JULIAN|NLDATE\D*"
        r"|WEEKDAT[EX]|WORDDAT[EX]|(?:[BE]|IS)8601DA)[\d.]*$": (pl.Date, _DAY),
        r"(?:TIME(?:AMPM)?|TOD|HHMM|MMSS|(?:[BE]|IS)8601TM)[\d.]*$": (pl.Time, _SECOND),
    },
)
SAS_TRANSPORT = SAS._replace(reader="read_xport")


def open_statistical(program: Program, request: Request) -> RawTable:
    """Read a whole file that one of the programs has saved."""
    values, metadata = _read(program, request)
    limits.check_columns(len(values))
    names = [tidy(key or "") for key in values]  # A damaged file may lack one.
    columns = []
    labels = {}
    partly_labelled = []
    trained = request.training.find(names) if request.training else {}
    for position, (name, key) in enumerate(zip(names, values, strict=True)):
        stored = metadata.readstat_variable_types[key]
        dtype = {"string": pl.String, "float": pl.Float32}.get(stored, pl.Float64)
        column = pl.Series(values[key], dtype=dtype, strict=False)
        column = stripped([column])[0] if stored == "string" else column.fill_nan(None)
        dictionary = _value_labels(metadata, key)
        labelled = _with_labels(column, dictionary, trained.get(position))
        if labelled is not None:
            column = labelled
            labels[name] = labelled.drop_nulls().unique().to_list()
        elif stored != "string":
            if position not in trained and any(code in dictionary for code in column.unique()):
                partly_labelled.append(name)
            column = _typed(column, metadata.original_variable_types.get(key) or "", program)
        columns.append(column)
    notes = [Note(program.name)]
    if partly_labelled:
        problem = f"kept the numbers in {listed(partly_labelled, 3)}, of which few have labels"
        notes.append(Note(problem, "{categorical}, {na_values}"))
    rows = pl.int_range(len(columns[0]) if columns else 0, eager=True) + 1
    return RawTable(names, [Cells(request.source.name, columns, rows)], notes=notes, labels=labels)


def _read(program: Program, request: Request) -> tuple[dict[str, Any], Any]:
    """The columns by name, with a hole at each declared missing code, and the file's metadata."""
    try:
        import pyreadstat
    except ImportError:
        problem = f"was saved by {program.name}, whose files need the extra 'stats'"
        raise InputError(problem, "run pip install 'uelm[stats]'") from None
    read = getattr(pyreadstat, program.reader)
    settings: dict[str, Any] = {"output_format": "dict", "encoding": request.options.encoding}
    data = request.source.read_all()
    try:
        _, metadata = read(io.BytesIO(data), metadataonly=True, **settings)
        limits.check_grid(metadata.number_rows or 0, metadata.number_columns)
        # The library knows few of the date formats, and wraps elapsed time round at 24:00.
        values, metadata = read(io.BytesIO(data), disable_datetime_conversion=True, **settings)
        if program == SPSS:  # Only a reading that keeps the missing codes tells which they are.
            _, declared = read(io.BytesIO(data), metadataonly=True, user_missing=True, **settings)
            metadata.missing_ranges = declared.missing_ranges
        catalog = _catalog(request.source.content) if program == SAS else None
        if catalog:
            _, catalog_metadata = pyreadstat.read_sas7bcat(catalog, **settings)
            formats = catalog_metadata.value_labels
            pairs = metadata.variable_to_label.items()
            metadata.variable_value_labels = {key: formats.get(name, {}) for key, name in pairs}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        problem = f"cannot be read as {program.name} ({first_line(error)})"
        raise InputError(problem, "save it again, or check {encoding} and {format}") from None
    return values, metadata


def _catalog(content: Path | bytes) -> Path | None:
    """The file beside a SAS table in which its value labels are kept, if there is one."""
    if not isinstance(content, Path):
        return None
    paths = content.with_suffix(".sas7bcat"), content.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, paths), None)


def _value_labels(metadata: Any, key: str) -> dict[Code, str]:
    """A column's value labels, without those of its declared missing codes."""
    missing = metadata.missing_ranges.get(key, ())
    return {
        code: label
        for code, label in metadata.variable_value_labels.get(key, {}).items()
        if not any(ends["lo"] <= code <= ends["hi"] for ends in missing)
    }


def _with_labels(
    column: pl.Series, dictionary: Mapping[Code, str], trained: TrainedColumn | None
) -> pl.Series | None:
    """The column with labels in place of its codes, or `None` if it keeps the codes.

    A model that knows the column decides. Otherwise some code that is seen must have a label and,
    if the codes are numbers, so must most of them.
    """
    is_text = column.dtype == pl.String
    # Among numbers, a code that is a letter is one of Stata's or SAS's missing values.
    labels = {
        code: label.strip()
        for code, label in dictionary.items()
        if label.strip() and isinstance(code, str) == is_text
    }
    if not labels or (trained and trained.kind == "number"):
        return None
    seen = column.drop_nulls().unique().to_list()
    spellings = _spellings(labels, seen)
    if trained and trained.kind == "category":
        spellings = _as_trained(spellings, labels, trained.levels)
    elif labels.keys().isdisjoint(seen):
        return None
    elif not is_text and len(labels) < _LABELLED * len(spellings):
        # The whole dictionary counts, so any rows of a file of labels are labels too.
        return None
    return column.replace_strict(spellings, return_dtype=pl.String).cast(pl.Categorical)


def _spellings(labels: Mapping[Code, str], seen: Sequence[Code]) -> dict[Code, str]:
    """The text of each code that is labelled or seen. Two codes with one label stay apart."""
    texts = {code: _bare(code) for code in seen} | dict(labels)
    uses = Counter(texts.values())
    return {
        code: text if uses[text] == 1 else _with_code(text, code) for code, text in texts.items()
    }


def _as_trained(
    spellings: Mapping[Code, str], labels: Mapping[Code, str], levels: Sequence[str]
) -> dict[Code, str]:
    """Each code's text as a model knows it.

    Training may have had the labels or the bare codes, so the reading wins of which the model knows
    more. A tie goes to the labels.
    """
    known = LabelCodes(levels)
    bare = {code: _bare(code) for code in spellings}
    labelled = {}
    for code, spelling in spellings.items():
        text = labels.get(code, bare[code])
        candidates = (_with_code(text, code), text)
        labelled[code] = next((label for label in candidates if known[label] >= 0), spelling)
    return max(labelled, bare, key=lambda texts: sum(known[text] >= 0 for text in texts.values()))


def _bare(code: Code) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"


def _with_code(text: str, code: Code) -> str:
    return f"{text} ({_bare(code)})"


def _typed(column: pl.Series, display: str, program: Program) -> pl.Series:
    """A column of numbers as dates or times if its display format says so, or else as numbers.

    Whole numbers become integers.
    """
    period = display.replace("-", "")[:3]
    if period in _STATA_PERIODS:
        return _period_starts(column, period, program.epoch)
    for pattern, (dtype, unit) in program.formats.items():
        if re.match(pattern, display):
            microseconds = (column.cast(pl.Float64) * unit).round().cast(pl.Int64, strict=False)
            return _as_temporal(microseconds, dtype, program)
    is_whole = ((column % 1 == 0) & (column.abs() < _EXACT_INTEGERS)).all()
    return column.cast(pl.Int64) if is_whole else column


def _period_starts(column: pl.Series, period: str, epoch: datetime) -> pl.Series:
    """The first days of Stata's weeks, months, quarters or half-years, counted from the epoch."""
    per_year = _STATA_PERIODS[period]
    count = pl.lit(column).floor().cast(pl.Int64)
    year = epoch.year + count // per_year
    within_year = count % per_year
    if period == "%tw":
        return pl.select(pl.date(year, 1, 1) + pl.duration(weeks=within_year)).to_series()
    return pl.select(pl.date(year, 1 + within_year * 12 // per_year, 1)).to_series()


def _as_temporal(microseconds: pl.Series, dtype: type[pl.DataType], program: Program) -> pl.Series:
    """Counts from the epoch as the given type. Times that do not fit in a day are durations."""
    # With no type for a time of day, Stata puts one on the day of its epoch.
    may_be_clock = dtype == pl.Time or (dtype == pl.Datetime and program == STATA)
    if may_be_clock and microseconds.count() and microseconds.is_between(0, _DAY, "left").all():
        return (microseconds * 1000).cast(pl.Time)  # which counts nanoseconds
    elapsed = microseconds.cast(pl.Duration("us"))
    if dtype in (pl.Time, pl.Duration):
        return elapsed
    return pl.select(pl.lit(program.epoch) + elapsed).to_series().cast(dtype)
