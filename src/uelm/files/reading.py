"""Reading a table, whole or in parts."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from itertools import groupby

import polars as pl

from uelm.files.cells.rules import Rule
from uelm.files.errors import TableError, naming
from uelm.files.formats import open_table
from uelm.files.formats.raw import Cells, RawTable, Request, Shortcut, joined
from uelm.files.names import resolve_column
from uelm.files.options import Kind, ReadOptions
from uelm.files.parts import LoadedPart, Part, Plan, StoredPart
from uelm.files.selection import Selection, check_absent, select_columns
from uelm.files.settling import Column, Setting, find_shortcut, settle
from uelm.files.source import Readable, name_of, open_source
from uelm.files.summary import describe_columns, remembered_options
from uelm.files.suspects import find_warnings


@dataclass(frozen=True)
class _Reading:
    name: str
    """What messages call the source."""
    kinds: dict[str, Kind]
    notes: list[str]
    """What was inferred and skipped, in a line or two that name the file."""
    warnings: list[str]
    options: ReadOptions
    """What a model should remember: the options that hold however a later file is saved."""
    absent: list[str]
    """The expected columns that the file lacks. They come last, and hold only holes."""
    carried: list[str]
    """The columns that are only carried through: those dropped, or unknown to the model."""


@dataclass(frozen=True)
class Table(_Reading):
    """A typed table in memory, and what was learnt in reading it."""

    frame: pl.DataFrame


@dataclass(frozen=True)
class Scan(_Reading):
    """A table as parts with one schema, in row order, and what was learnt from a sample."""

    parts: list[Part]
    sample: pl.DataFrame
    """Rows from all over the table: every row, where it has one part."""


def read(
    source: Readable,
    options: ReadOptions | None = None,
    *,
    kinds: Mapping[str, Kind] | None = None,
    allow_absent: bool = False,
    drop: Collection[str] = (),
) -> Table:
    """Read a whole table. The arguments are those of `scan`."""
    found = scan(source, options, kinds=kinds, allow_absent=allow_absent, drop=drop)
    frame = _load_all(found.parts)
    return Table(**{f.name: getattr(found, f.name) for f in fields(_Reading)}, frame=frame)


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
        columns = [Column(n, p, sample[p], setting) for n, p in selection.positions.items()]
        plan = _plan(columns, selection, setting)
        frame = pl.concat([plan.apply(cells) for cells in samples])
    used = [frame.get_column(column.name) for column in columns if not column.is_carried]
    empty_rows = sum(cells.empty_rows for cells in samples)
    inferred = describe_columns(columns, plan.rules, empty_rows)
    return Scan(
        name=name,
        kinds={rule.name: rule.kind for rule in (*plan.rules, *plan.absent)},
        notes=[f"{name}: {'; '.join([*raw.notes, *selection.notes, *inferred])}"],
        warnings=[f"{name}: {warning}" for warning in find_warnings(pl.DataFrame(used))],
        options=remembered_options(columns, options),
        absent=selection.absent,
        carried=[column.name for column in columns if column.is_carried],
        parts=_parts(raw, plan, frame),
        sample=frame,
    )


def _fetch_samples(raw: RawTable) -> list[Cells]:
    """The sampled rows of each file."""
    samples = [chunk.cells(Shortcut()) for chunk in raw.samples or raw.chunks]
    if not raw.names or not any(len(cells.rows) for cells in samples):
        raise TableError("has no rows of data; check the file, --header and --skip-rows")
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
    for flag, entries in (("--na-values", options.na_values), ("--not-na", options.not_na)):
        for entry in entries:
            if column := entry.rpartition("=")[0]:
                resolve_column(column, names, flag=flag)
    categorical = {resolve_column(n, names, flag="--categorical") for n in options.categorical}
    carried = {resolve_column(name, names, flag="--drop") for name in drop}
    return Setting(raw, options, None, categorical, carried)


def _plan(columns: Sequence[Column], selection: Selection, setting: Setting) -> Plan:
    rules = settle(columns)
    kinds = setting.imposed or {}
    absent = [Rule(name, -1, kinds[name]) for name in selection.absent]
    shortcut = Shortcut() if setting.is_complete else find_shortcut(columns, rules)
    return Plan(rules, absent, selection.empty, shortcut)


def _parts(raw: RawTable, plan: Plan, sample: pl.DataFrame) -> list[Part]:
    if not raw.samples:
        return [LoadedPart(sample)]
    parts: list[Part] = [StoredPart(chunk, plan) for chunk in raw.chunks]
    if raw.on_disk:
        return parts
    # Each part would drag all the bytes along.
    return [LoadedPart(_load_all(parts))]


def _load_all(parts: Sequence[Part]) -> pl.DataFrame:
    # polars spreads the parsing over the cores, and threads overlap the steps around it.
    with ThreadPoolExecutor(min(pl.thread_pool_size(), 8)) as pool:
        frames: list[pl.DataFrame] = list(pool.map(lambda part: part.load(), parts))
    return pl.concat(frames)
