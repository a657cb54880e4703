"""Reading a table, whole or in parts.

`scan` settles from a sample how each column is read, and returns a `Scan`, from which the commands
load one part at a time. The public `read_table` scans a table and loads all of it.
"""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby
from typing import Any

import polars as pl

from uelm._typing import Floats
from uelm.columns.kinds import Kind
from uelm.columns.limits import exact_values, stacked
from uelm.columns.names import resolve_column
from uelm.columns.rules import Rule
from uelm.columns.suspects import suspicions
from uelm.files.echo import Form, form_of, limits_as_text
from uelm.files.formats import open_table
from uelm.files.formats.raw import (
    Cells,
    RawTable,
    Request,
    Shortcut,
    Training,
    joined,
    without_empty_rows,
)
from uelm.files.notes import describe_columns
from uelm.files.options import ReadOptions, as_texts
from uelm.files.parts import LoadedPart, Part, StoredPart, TableRules, load_all
from uelm.files.sampling import ReadingContext, SampledColumn
from uelm.files.selection import Selection, check_absent, select_columns
from uelm.files.settling import doubted_centuries, find_shortcut, remembered_options, settle
from uelm.files.source import Readable, name_of, open_source
from uelm.messages import InputError, InputWarning, Note, naming


@dataclass(frozen=True)
class Scan:
    """A table as parts with one schema, in row order, and what was learnt from a sample."""

    name: str  # what messages call the source
    kinds: dict[str, Kind]
    notes: list[Note]
    warnings: list[InputWarning]
    options: ReadOptions  # for a model to remember
    absent: list[str]  # the expected columns that the file lacks; they come last, as holes
    carried: list[str]  # the columns that were dropped, or that the model does not know
    sample: pl.DataFrame  # rows from all over the table: every row, where it has one part
    orders: dict[str, list[str]]  # of the columns that the file stores as ordered labels
    raw: RawTable  # as the file's format hands it over
    rules: TableRules
    columns: list[SampledColumn]  # one for each of the rules that are present

    @cached_property
    def parts(self) -> list[Part]:
        """The table's parts. Only a large file on disk has several, which stay raw until loaded."""
        if not self.raw.samples:
            return [LoadedPart(self.sample)]
        parts: list[Part] = [StoredPart(chunk, self.rules) for chunk in self.raw.chunks]
        # A part of bytes in memory would drag them all along.
        return parts if self.raw.on_disk else [LoadedPart(load_all(parts))]

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The whole table in memory."""
        return load_all(self.parts)

    @cached_property
    def forms(self) -> dict[str, Form]:
        """How each column writes its values."""
        pairs = zip(self.columns, self.rules.present, strict=True)
        return {rule.name: form_of(column, rule) for column, rule in pairs}

    @property
    def percentages(self) -> list[str]:
        """The columns of numbers in which a cell shown as 80% was read as 80."""
        return [name for name, form in self.forms.items() if form.is_percent]

    def echoing_parts(self, most_rows: int | None = None) -> list[StoredPart]:
        """Return parts that can be written out again. ``most_rows`` cuts up those in memory."""
        if self.raw.samples and self.raw.on_disk:
            return [StoredPart(chunk, self.rules, self.forms) for chunk in self.raw.chunks]
        parts = []
        for chunk in self.raw.chunks:
            for cells in chunk.cells(Shortcut()).slices(most_rows):
                parts.append(StoredPart(cells, self.rules, self.forms))
        return parts

    @property
    def used(self) -> list[str]:
        """The columns that are neither carried through nor set aside by the file's format."""
        names = [name for name in self.kinds if name not in (*self.carried, *self.raw.aside)]
        if not names:
            raise InputError("every column is dropped", file=self.name)
        return names


def scan(
    source: Readable | Cells,
    options: ReadOptions | None = None,
    *,
    kinds: Mapping[str, Kind] | None = None,
    allow_absent: bool = False,
    drop: Collection[str] = (),
    targets: Collection[str] = (),
    has_classes: bool | None = None,
    keeps_empty_rows: bool = False,
    training: Training | None = None,
) -> Scan:
    """Settle how a table is read, and cut it into parts of bounded size.

    Parameters
    ----------
    source : path, "-", binary file or Cells
        Where the table is. `Cells` are typed and named columns that are in memory already.
    options : ReadOptions, optional
        What the user has said about the file. All else is inferred.
    kinds : mapping of str to str, optional
        A model's columns. They are matched in any order and letter case, take the model's spelling
        and are read as these kinds. All other columns are carried through.
    allow_absent : bool, default=False
        Fill a model's column that the file lacks with holes, rather than raise.
    drop : collection of str
        Columns that no model will use. They stay in the table, carried through: their cells are
        never an error, and keep their text unless a type holds them without loss.
    targets : collection of str
        The columns to be predicted, where they are known.
    has_classes : bool, optional
        Whether the user has asked for classes or for numbers from them.
    keeps_empty_rows : bool, default=False
        Take a row of empty cells for a row of holes, as a command does that answers every row.
    training : Training, optional
        What a saved model knows of its columns. It settles value labels and percentages.
    """
    options = options or ReadOptions()
    name = source.file if isinstance(source, Cells) else name_of(source)
    expected = tuple(kinds or ())
    with naming(name):
        if isinstance(source, Cells):
            raw = RawTable([column.name for column in source.columns], [source], has_nulls=True)
        else:
            request = Request(
                open_source(source),
                options,
                expected=expected,
                keeps_empty_rows=keeps_empty_rows,
                training=training,
                dropped=drop,
            )
            raw = open_table(request)
        samples = _fetch_samples(raw)
        sampled = joined(samples)
        selection = select_columns(raw.names, without_empty_rows(sampled).columns, expected)
        check_absent(selection, expected, allowed=allow_absent)
        categorical, carried = _declared_columns(list(selection.positions), options, kinds, drop)
        context = ReadingContext(
            raw,
            options,
            model_kinds=kinds,
            categorical=categorical,
            carried=carried,
            targets=targets,
            has_classes=has_classes,
        )
        columns = [
            SampledColumn(column_name, position, sampled.columns[position], context)
            for column_name, position in selection.positions.items()
        ]
        rules = _table_rules(columns, selection, context)
        sample = stacked([rules.apply(cells) for cells in samples])

    used = [sample.get_column(column.name) for column in columns if not column.is_carried]
    empty_rows = sum(cells.empty_rows for cells in samples)
    inferred = describe_columns(columns, rules.present, empty_rows)
    findings = [*raw.warnings, *doubted_centuries(columns), *_suspicions(pl.DataFrame(used))]
    return Scan(
        name=name,
        kinds={rule.name: rule.kind for rule in (*rules.present, *rules.absent)},
        notes=[*raw.notes, *selection.notes, *inferred],
        warnings=[finding.within(name) for finding in findings],
        options=remembered_options(columns, rules.present, context),
        absent=selection.absent,
        carried=[column.name for column in columns if column.is_carried],
        sample=sample,
        orders=_label_orders(columns),
        raw=raw,
        rules=rules,
        columns=columns,
    )


def _fetch_samples(raw: RawTable) -> list[Cells]:
    """Fetch the sampled rows, joined into one piece for each file. A folder has several files."""
    samples = [chunk.cells(Shortcut()) for chunk in raw.samples or raw.chunks]
    if not raw.names or not any(len(cells.rows) for cells in samples):
        raise InputError("has no rows of data", "check the file, {header} and {skip_rows}")
    return [joined(list(pieces)) for _, pieces in groupby(samples, lambda cells: cells.file)]


def _declared_columns(
    names: Sequence[str],
    options: ReadOptions,
    model_kinds: Mapping[str, Kind] | None,
    drop: Collection[str],
) -> tuple[set[str], set[str]]:
    """Return the columns that are declared categorical, and those that are only carried through."""
    if model_kinds is not None:
        return set(), {name for name in names if name not in model_kinds}
    categorical = {resolve_column(name, names, "categorical") for name in options.categorical}
    carried = {resolve_column(name, names, "drop") for name in drop}
    return categorical, carried


def _table_rules(
    columns: Sequence[SampledColumn], selection: Selection, context: ReadingContext
) -> TableRules:
    """Settle the rules for the file's columns, and for a model's columns that the file lacks."""
    present = settle(columns)
    kinds = context.model_kinds or {}
    absent = [
        Rule(name, position=-1, kind=kinds[name], compact=kinds[name] == "category")
        for name in selection.absent
    ]
    shortcut = Shortcut() if context.is_complete else find_shortcut(columns, present)
    return TableRules(present, absent, selection.empty, shortcut)


def _label_orders(columns: Sequence[SampledColumn]) -> dict[str, list[str]]:
    """Return the labels, in order, of each column that the file stores as ordered labels."""
    orders = {}
    for column in columns:
        dtype = column.sample.dtype
        if isinstance(dtype, pl.Enum):
            orders[column.name] = dtype.categories.to_list()
    return orders


def _suspicions(frame: pl.DataFrame) -> Iterator[InputWarning]:
    """Warn of numbers that seem to stand for holes, and of labels that seem to be one."""
    labels = {
        column.name: column.alias("").drop_nulls().unique().to_list()
        for column in frame
        if column.dtype == pl.Categorical
    }
    return suspicions(numbers_of(frame), labels)


def numbers_of(frame: pl.DataFrame) -> dict[str, Floats]:
    """Return a frame's numeric columns by name, as arrays with NaN for each hole or limit."""
    return {
        column.name: column.cast(pl.Float64).to_numpy()
        for column in map(exact_values, frame)
        if column.dtype.is_numeric()
    }


def read_table(
    source: Readable,
    *,
    format: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    header: bool | None = None,
    units_row: bool | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    day_first: bool | None = None,
    date_format: str | None = None,
    na_values: str | float | Iterable[str | float] = (),
    not_na: str | Iterable[str] = (),
    limits: Mapping[str, str] | str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
) -> pl.DataFrame:
    r"""Read a table from a file, with typed columns and null for each missing value.

    Every option left at `None` is inferred. Where a file can be read in two ways, the error names
    the option that settles it.

    Parameters
    ----------
    source : str, path or binary file
        A file, which may be packed with gzip, bzip2 or xz; a folder of Parquet files; or ``"-"``
        for standard input.
    format : str, optional
        One of "csv" (any delimited or aligned text), "xlsx", "xls", "parquet", "arff", "jsonl",
        "dta", "sav", "zsav", "sas7bdat" and "xpt".
    encoding : str, optional
        The encoding of a text file: any that Python knows, such as "utf-16" or "cp1251".
    separator : str, optional
        What separates the cells: one character, or "comma", "semicolon", "tab", "pipe", "space"
        (any run of blanks) or "aligned" (two or more blanks).
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1.
    skip_rows : int, optional
        The number of lines above the header, blank ones included.
    skip_footer : int, optional
        The number of rows below the data, blank ones not included.
    header : bool, optional
        Whether the first row holds names. If not, they are column_1, column_2 and so on.
    units_row : bool, optional
        Whether a row of units follows the header.
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {",", ".", " ", "'"}, optional
        The separator of thousands.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    date_format : str, optional
        A strftime format for dates that are not recognised, such as "%y/%m/%d %H:%M" or "%Y%m%d".
    na_values : str, number or list of these, default=()
        Further codes for a missing value, such as -999. ``"COLUMN=VALUE"`` holds for one column.
    not_na : str or list of str, default=()
        Text such as NA that is a real value here. ``"element=Na"`` holds for one column.
    limits : mapping of str to str, str or list of str, default=()
        Words among numbers that stand for detection limits, as in ``{"ND": "<0.5"}`` or
        ``"ND=<0.5"``. ``{"lead=ND": "<0.01"}`` holds for one column.
    categorical : str or list of str, default=()
        Columns whose numbers are codes for categories.
    drop : str or list of str, default=()
        Columns to leave out, whatever they hold.

    Returns
    -------
    polars.DataFrame
        Numbers are Float64 or Int64, categories Categorical and free text String; other columns
        are Boolean, Date, Datetime or Time. Durations are seconds. Parquet's time zones are kept,
        and text with offsets is in UTC. Numbers among which are limits, such as ``<0.5``, are
        String; the estimators read them so.

    Raises
    ------
    ValueError
        If the file cannot be read, or an option is invalid. The message names the row, the column
        and the way out.
    TypeError
        If ``source`` is neither a path nor a file opened in binary mode.

    Warns
    -----
    UserWarning
        If a value such as -999 seems to stand for a missing value, two labels seem to be one, or
        the encoding or the century is a guess.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_table(BytesIO(b"site;rain\nNorth;1,5\nSouth;n/a\n")).rows()
    [('North', 1.5), ('South', None)]

    Options say what a file cannot: here, that -999 is missing and that ND is a detection limit.

    >>> results = BytesIO(b"depth,lead\n2,0.7\n-999,ND\n")
    >>> read_table(results, na_values=-999, limits={"ND": "<0.5"}).rows()
    [(2, '0.7'), (None, '<0.5')]
    """
    # Each field of the options is the argument of that name.
    given: dict[str, Any] = dict(locals())
    if sheet is not None:
        given["sheet"] = str(sheet)
    options = ReadOptions(**{field.name: given[field.name] for field in fields(ReadOptions)})
    table = scan(source, options, drop=as_texts(drop))
    for warning in table.warnings:
        warnings.warn(warning, stacklevel=2)
    kept = [column for column in table.frame if column.name not in table.carried]
    return pl.DataFrame([limits_as_text(column) for column in kept])
