"""Reading a table, whole or in parts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Protocol

import polars as pl

from uelm._typing import Floats
from uelm.columns.kinds import Kind
from uelm.columns.names import resolve_column
from uelm.columns.rules import Rule
from uelm.columns.suspects import suspicions
from uelm.files.formats import open_table
from uelm.files.formats.raw import Cells, Chunk, RawTable, Request, Shortcut, joined
from uelm.files.options import ReadOptions
from uelm.files.selection import Selection, check_absent, select_columns
from uelm.files.settling import (
    SampledColumn,
    Setting,
    describe_columns,
    find_shortcut,
    remembered_options,
    settle,
)
from uelm.files.source import Readable, name_of, open_source
from uelm.messages import InputError, InputWarning, Note, naming

_MOST_LOADERS = 8  # parts in memory at once, beside the frames that they become


class Part(Protocol):
    """Some consecutive rows of a table. It can be pickled, and loaded alone in any process."""

    def load(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class TableRules:
    """All that it takes to turn raw cells into the table."""

    present: Sequence[Rule]
    absent: Sequence[Rule]
    """A model's columns that the file lacks."""
    empty: Sequence[int]
    """The positions of unnamed columns that were left out because they seemed empty."""
    shortcut: Shortcut

    def apply(self, cells: Cells) -> pl.DataFrame:
        for position in self.empty:
            _check_empty(cells, position)
        columns = [_typed(cells, rule) for rule in self.present]
        holes = pl.repeat(None, len(cells.rows), dtype=pl.String, eager=True)
        return pl.DataFrame(columns + [rule.apply(holes) for rule in self.absent])


@dataclass(frozen=True)
class StoredPart:
    """Rows that stay in their file until they are asked for."""

    chunk: Chunk
    rules: TableRules

    def load(self) -> pl.DataFrame:
        return self.rules.apply(self.chunk.cells(self.rules.shortcut))


@dataclass(frozen=True)
class LoadedPart:
    """Rows in memory."""

    frame: pl.DataFrame

    def load(self) -> pl.DataFrame:
        return self.frame


def _typed(cells: Cells, rule: Rule) -> pl.Series:
    try:
        return rule.apply(cells.columns[rule.position])
    except InputError as error:
        if rule.name == f"column_{rule.position + 1}" and not error.row:
            error.remedy += "; if the row is no data, see {header} and {skip_rows}"
        place = f"row {cells.rows[error.row or 0]}"
        raise replace(error, file=cells.file, place=place, column=rule.name, row=None) from None


def _check_empty(cells: Cells, position: int) -> None:
    if len(rows := cells.rows.filter(cells.columns[position].is_not_null())):
        raise InputError(
            "a value in a column with no name",
            "name the column, or delete the value",
            file=cells.file,
            place=f"row {rows[0]}, column {position + 1}",
        )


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
    parts: list[Part]
    sample: pl.DataFrame  # rows from all over the table: every row, where it has one part

    @cached_property
    def frame(self) -> pl.DataFrame:
        return _load_all(self.parts)

    @property
    def used(self) -> list[str]:
        if names := [name for name in self.kinds if name not in self.carried]:
            return names
        raise InputError("every column is dropped", file=self.name)


def scan(
    source: Readable,
    options: ReadOptions | None = None,
    *,
    kinds: Mapping[str, Kind] | None = None,
    allow_absent: bool = False,
    drop: Collection[str] = (),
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
    """
    options = options or ReadOptions()
    with naming(name := name_of(source)):
        raw = open_table(Request(open_source(source), options, tuple(kinds or ())))
        samples = _fetch_samples(raw)
        sample = joined(samples).columns
        selection = select_columns(raw.names, sample, kinds or ())
        check_absent(selection, kinds or (), allowed=allow_absent)
        setting = _setting(raw, options, selection, kinds, drop)
        columns = [SampledColumn(n, p, sample[p], setting) for n, p in selection.positions.items()]
        rules = _rules(columns, selection, setting)
        frame = pl.concat([rules.apply(cells) for cells in samples])
    used = [frame.get_column(column.name) for column in columns if not column.is_carried]
    empty_rows = sum(cells.empty_rows for cells in samples)
    inferred = describe_columns(columns, rules.present, empty_rows)
    return Scan(
        name=name,
        kinds={rule.name: rule.kind for rule in (*rules.present, *rules.absent)},
        notes=[*raw.notes, *selection.notes, *inferred],
        warnings=[own.within(name) for own in (*raw.warnings, *_suspicions(pl.DataFrame(used)))],
        options=remembered_options(columns, options),
        absent=selection.absent,
        carried=[column.name for column in columns if column.is_carried],
        parts=_parts(raw, rules, frame),
        sample=frame,
    )


def numbers_of(frame: pl.DataFrame) -> dict[str, Floats]:
    return {own.name: own.cast(pl.Float64).to_numpy() for own in frame if own.dtype.is_numeric()}


def _suspicions(frame: pl.DataFrame) -> Iterator[InputWarning]:
    categories = (own for own in frame if own.dtype == pl.Categorical)
    return suspicions(
        numbers_of(frame), {c.name: c.drop_nulls().unique().to_list() for c in categories}
    )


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


def _parts(raw: RawTable, rules: TableRules, sample: pl.DataFrame) -> list[Part]:
    if not raw.samples:
        return [LoadedPart(sample)]
    parts: list[Part] = [StoredPart(chunk, rules) for chunk in raw.chunks]
    if raw.on_disk:
        return parts
    # Each part would drag all the bytes along.
    return [LoadedPart(_load_all(parts))]


def _load_all(parts: Sequence[Part]) -> pl.DataFrame:
    # polars spreads the parsing over the cores, and threads overlap the steps around it.
    with ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_LOADERS)) as pool:
        frames: list[pl.DataFrame] = list(pool.map(lambda part: part.load(), parts))
    return pl.concat(frames)
