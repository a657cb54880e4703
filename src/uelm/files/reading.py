"""Reading a table, whole or in parts.

`read_table`, the library's way into this package.
"""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain, groupby
from typing import Any

import polars as pl

from uelm._typing import Floats
from uelm.columns.kinds import Kind
from uelm.columns.labels import are_limits, as_text
from uelm.columns.names import resolve_column
from uelm.columns.rules import Rule
from uelm.columns.suspects import suspicions
from uelm.files.echo import Form, form_of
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
from uelm.files.sampling import SampledColumn, Setting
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
    options: ReadOptions  # for a model to remember: they hold however a later file is saved
    absent: list[str]  # the expected columns that the file lacks; they come last, as holes
    carried: list[str]  # the columns that were dropped, or that the model does not know
    sample: pl.DataFrame  # rows from all over the table: every row, where it has one part
    orders: dict[str, list[str]]  # of the columns that the file stores as ordered labels
    raw: RawTable
    rules: TableRules
    columns: list[SampledColumn]  # one for each of the rules that are present

    @cached_property
    def parts(self) -> list[Part]:
        if not self.raw.samples:
            return [LoadedPart(self.sample)]
        parts: list[Part] = [StoredPart(chunk, self.rules) for chunk in self.raw.chunks]
        # A part of bytes in memory would drag them all along.
        return parts if self.raw.on_disk else [LoadedPart(load_all(parts))]

    @cached_property
    def frame(self) -> pl.DataFrame:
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
        """Parts that can be written out again. ``most_rows`` cuts up those in memory."""
        if self.raw.samples and self.raw.on_disk:
            return [StoredPart(chunk, self.rules, self.forms) for chunk in self.raw.chunks]
        pieces = (chunk.cells(Shortcut()).slices(most_rows) for chunk in self.raw.chunks)
        return [StoredPart(cells, self.rules, self.forms) for cells in chain(*pieces)]

    @property
    def used(self) -> list[str]:
        if names := [name for name in self.kinds if name not in (*self.carried, *self.raw.aside)]:
            return names
        raise InputError("every column is dropped", file=self.name)


def scan(
    source: Readable,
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
    source : path, "-" or binary file
    options : ReadOptions, optional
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
    with naming(name := name_of(source)):
        request = Request(
            open_source(source),
            options,
            expected=tuple(kinds or ()),
            keeps_empty_rows=keeps_empty_rows,
            training=training,
            dropped=drop,
        )
        raw = open_table(request)
        samples = _fetch_samples(raw)
        sampled = joined(samples)
        sample = sampled.columns
        selection = select_columns(raw.names, without_empty_rows(sampled).columns, kinds or ())
        check_absent(selection, kinds or (), allowed=allow_absent)
        setting = _setting(raw, options, selection, kinds, drop)
        setting = replace(setting, targets=targets, has_classes=has_classes)
        columns = [SampledColumn(n, p, sample[p], setting) for n, p in selection.positions.items()]
        rules = _rules(columns, selection, setting)
        frame = pl.concat([rules.apply(cells) for cells in samples])
    used = [frame.get_column(column.name) for column in columns if not column.is_carried]
    empty_rows = sum(cells.empty_rows for cells in samples)
    inferred = describe_columns(columns, rules.present, empty_rows)
    warnings = [*raw.warnings, *doubted_centuries(columns), *_suspicions(pl.DataFrame(used))]
    return Scan(
        name=name,
        kinds={rule.name: rule.kind for rule in (*rules.present, *rules.absent)},
        notes=[*raw.notes, *selection.notes, *inferred],
        warnings=[warning.within(name) for warning in warnings],
        options=remembered_options(columns, options),
        absent=selection.absent,
        carried=[column.name for column in columns if column.is_carried],
        sample=frame,
        orders={
            column.name: dtype.categories.to_list()
            for column in columns
            if isinstance(dtype := column.sample.dtype, pl.Enum)
        },
        raw=raw,
        rules=rules,
        columns=columns,
    )


def numbers_of(frame: pl.DataFrame) -> dict[str, Floats]:
    return {own.name: own.cast(pl.Float64).to_numpy() for own in frame if own.dtype.is_numeric()}


def _suspicions(frame: pl.DataFrame) -> Iterator[InputWarning]:
    categories = (own for own in frame if own.dtype == pl.Categorical)
    labels = {own.name: own.alias("").drop_nulls().unique().to_list() for own in categories}
    return suspicions(numbers_of(frame), labels)


def _fetch_samples(raw: RawTable) -> list[Cells]:
    """The sampled rows of each file."""
    samples = [chunk.cells(Shortcut()) for chunk in raw.samples or raw.chunks]
    if not raw.names or not any(len(cells.rows) for cells in samples):
        raise InputError("has no rows of data", "check the file, {header} and {skip_rows}")
    return [joined(list(pieces)) for _, pieces in groupby(samples, lambda cells: cells.file)]


def _setting(
    raw: RawTable,
    options: ReadOptions,
    selection: Selection,
    kinds: Mapping[str, Kind] | None,
    drop: Collection[str],
) -> Setting:
    names = list(selection.positions)
    if kinds is not None:
        return Setting(raw, options, kinds, (), {name for name in names if name not in kinds})
    for option, entries in ("na_values", options.na_values), ("not_na", options.not_na):
        for entry in entries:
            if column := entry.rpartition("=")[0]:
                resolve_column(column, names, option)
    categorical = {resolve_column(n, names, "categorical") for n in options.categorical}
    carried = {resolve_column(name, names, "drop") for name in drop}
    return Setting(raw, options, None, categorical, carried)


def _rules(columns: Sequence[SampledColumn], selection: Selection, setting: Setting) -> TableRules:
    present = settle(columns)
    kinds = setting.imposed or {}
    absent = [
        Rule(name, -1, kinds[name], compact=kinds[name] == "category") for name in selection.absent
    ]
    shortcut = Shortcut() if setting.is_complete else find_shortcut(columns, present)
    return TableRules(present, absent, selection.empty, shortcut)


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
    r"""Read a table as its owner saved it, with typed columns and null for each hole.

    Every option left at `None` is inferred. Where a file can be read in two ways, the error names
    the option that settles it. A repeatable option takes one value or a list, and ``limits``
    also a mapping such as ``{"ND": "<0.5", "lead=ND": "<0.01"}``.

    Parameters
    ----------
    source : str, path or binary file
        A file, which may be packed with gzip, bzip2 or xz; a folder of Parquet files; or ``"-"``
        for standard input.
    {options}
    drop : str or list of str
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
        If the file cannot be read. The message names the row, the column and the way out.

    Warns
    -----
    UserWarning
        If a value such as -999 seems to stand for a hole, two labels seem to be one, or the
        encoding or the century is a guess.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_table(BytesIO(b"site;rain\nNorth;1,5\nSouth;n/a\n")).rows()
    [('North', 1.5), ('South', None)]
    """
    given: dict[str, Any] = locals() | {"sheet": None if sheet is None else str(sheet)}
    options = ReadOptions(**{field.name: given[field.name] for field in fields(ReadOptions)})
    table = scan(source, options, drop=as_texts(drop))
    for warning in table.warnings:
        warnings.warn(warning, stacklevel=2)
    columns = (column for column in table.frame if column.name not in table.carried)
    return pl.DataFrame([as_text(own) if are_limits(own).any() else own for own in columns])


# The command's help shows the same lines.
_OPTIONS = (ReadOptions.__doc__ or "").partition("-\n")[2].strip()
read_table.__doc__ = (read_table.__doc__ or "").replace("{options}", _OPTIONS)
