"""A Parquet file, or a folder of them read as one table.

`open_parquet` finds the files, each once and in order (`_find_parts`), and a schema that all can
share (`_shared_schema`). It cuts them into `ParquetChunk`s, which are read only when they are
needed. The last functions turn what polars cannot work with, such as pandas' periods and unknown
time zones, into plain types.
"""

import json
import os
import re
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import polars as pl
from polars.datatypes import DataTypeClass

from uelm.columns.kinds import Kind
from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats.raw import Cells, RawTable, Request, Shortcut, spread, stripped
from uelm.files.source import Source
from uelm.messages import InputError, Note, counted, first_line, listed, quoted, terminal_safe

Partition = dict[str, str | None]  # the values that folders such as year=2024 hold for a file
_Type = pl.DataType | DataTypeClass
_Schema = dict[str, pl.DataType]

_FEWEST_SAMPLED = 20  # rows of a slice, however wide the table is
# What pandas and Dask call an index with no name. The names outlive the metadata in a copy.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_WIDE_INTEGERS = (pl.UInt64, pl.Int128, pl.UInt128)

# The logs of Delta, Hudi, Iceberg and Paimon tables say which files are current.
# Files that they have retired stay in the folder.
_TABLE_LOGS = ("_delta_log", ".hoodie", "metadata/*.metadata.json", "snapshot/snapshot-*")
_NAMED_PART = re.compile(r"(?i)\.(?:parquet|parq|pq)(?:\.(?:gz|gzip|bz2|xz|zst))?$")
_LEFT_OVER = re.compile(r"(?i)(?:\.(?:bak|backup|old|orig|te?mp|part|partial|inprogress)|~)$")
_NUMBER_WIDTH = 20  # digits of a 64-bit number

_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_ENVIRONMENT_LOCK = threading.Lock()

# The frequencies of pandas' periods.
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_MICROSECONDS_IN = {"h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
_OLD_UNITS = {"H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


class _File:
    """One file's columns, in types that polars can work with, and those of its partition."""

    def __init__(self, source: Source, partition: Partition) -> None:
        self.source = source
        with _reading(source.name), _any_zone():
            stored = self._scan().collect_schema()
            self.height: int = self._scan().select(pl.len()).collect().item()
            self.index = _unnamed_index(source, list(stored))
        self._stored = {name: dtype for name, dtype in stored.items() if name not in self.index}
        self._partition = {name: value for name, value in partition.items() if name not in stored}
        # The columns whose time zone polars lacks, and which are converted to UTC.
        self.rezoned = [name for name, dtype in stored.items() if _with_known_zones(dtype) != dtype]
        self.schema = {name: column.dtype for name, column in self.read(0, 0).items()}

    def read(self, start: int, count: int, names: Collection[str] = ()) -> dict[str, pl.Series]:
        """``count`` rows from ``start`` on, in the named columns or, with no names, in all.

        The partition's columns are always among them.
        """
        wanted = [name for name in self._stored if not names or name in names]
        zoned = {name: _with_known_zones(self._stored[name]) for name in wanted}
        with _reading(self.source.name), _any_zone() if self.rezoned else nullcontext():
            frame = self._scan().slice(start, count)
            found = (frame.select(pl.selectors.by_name(wanted)) if names else frame).collect()
            columns = {name: _unwrapped(found[name].alias("").cast(zoned[name])) for name in wanted}
        for name, value in self._partition.items():
            columns[name] = pl.repeat(value, found.height, dtype=pl.String, eager=True)
        return columns

    def _scan(self) -> pl.LazyFrame:
        # polars would take folders above the table for partitions, and 007 for the number 7.
        return pl.scan_parquet(self.source.content, glob=False, hive_partitioning=False)


@dataclass(frozen=True)
class ParquetChunk:
    """A slice of one file's rows, in the schema that all files share."""

    file: _File
    schema: _Schema
    start: int
    count: int

    def cells(self, shortcut: Shortcut) -> Cells:
        name = self.file.source.name
        found = self.file.read(self.start, self.count)
        if any(len(column) != self.count for column in found.values()):
            raise InputError("changed while it was being read", "run the command again", file=name)
        with _reading(name):
            columns = [found[column].cast(dtype) for column, dtype in self.schema.items()]
        rows = pl.int_range(self.count, eager=True) + self.start + 1
        return Cells(name, stripped(columns), rows, stored=columns)


def open_parquet(request: Request) -> RawTable:
    """Cut a file, or a folder's files, into chunks of about `limits.PART_CELLS` cells."""
    source = request.source
    parts: list[tuple[Source, Partition]] = [(source, {})]
    if isinstance(source.content, Path) and source.is_folder:
        parts = _find_parts(source.name, source.content)
    files = [_File(*part) for part in parts]
    schema = _shared_schema(files)
    limits.check_columns(len(schema))
    step = max(limits.PART_CELLS // max(len(schema), 1), 1)
    chunks = [
        ParquetChunk(file, schema, start, min(step, file.height - start))
        for file in files
        for start in range(0, file.height if schema else 0, step)
    ]
    sampled = spread(chunks)
    n_sampled_rows = max(limits.SAMPLE_CELLS // max(len(schema) * len(sampled), 1), _FEWEST_SAMPLED)
    samples = [replace(chunk, count=min(chunk.count, n_sampled_rows)) for chunk in sampled]
    notes = [Note(counted(len(files), "Parquet file") if source.is_folder else "Parquet")]
    if any(file.index for file in files):
        notes.append(Note("skipped the index"))
    rezoned = [name for name in schema if any(name in file.rezoned for file in files)]
    if rezoned:
        notes.append(Note(f"converted {listed(rezoned, 3)} to UTC"))
    names = list(map(tidy, schema))
    declared = _long_ids(chunks, schema)
    return RawTable(
        names, chunks, samples, notes, on_disk=source.on_disk, has_nulls=True, declared=declared
    )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turn polars' failures within a block into an error that names the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        problem = f"cannot be read as Parquet ({first_line(error)})"
        raise InputError(problem, "write it again", file=name) from None


def _unnamed_index(source: Source, columns: list[str]) -> set[str]:
    """The columns that only number the rows. An index with a name is data."""
    index = set(filter(_UNNAMED_INDEX.fullmatch, columns))
    try:
        metadata = json.loads(pl.read_parquet_metadata(source.content)["pandas"])
        unnamed = [column["field_name"] for column in metadata["columns"] if column["name"] is None]
        return index.union(name for name in unnamed if name in metadata["index_columns"])
    except (ValueError, KeyError, TypeError):
        return index


def _find_parts(name: str, folder: Path) -> list[tuple[Source, Partition]]:
    """The Parquet files under a folder, each once and in natural order, with their partitions."""
    for above in _table_roots(folder):
        _refuse_log(above)
    # A file that several links lead to goes by its own place in the folder, if it has one.
    found = sorted(filter(_is_part, _walk(folder, ())), key=lambda path: path.resolve() != path)
    distinct = {path.resolve(): path.relative_to(folder) for path in reversed(found)}
    if not distinct:
        raise InputError("is a folder with no .parquet file", "name a file in it")
    return [
        (Source(terminal_safe(str(name / path)), folder / path), _partition(path))
        for path in sorted(distinct.values(), key=_natural_order)
    ]


def _table_roots(folder: Path) -> Iterator[Path]:
    """The folders above this one of which it is a partition, or the store of data."""
    while "=" in folder.name or folder.name == "data":
        folder = folder.parent
        yield folder


def _refuse_log(folder: Path) -> None:
    for pattern in _TABLE_LOGS:
        log = next(folder.glob(pattern), None)
        if log:
            shown = quoted(log.relative_to(folder).as_posix())
            raise InputError(
                f"is a table whose log, {shown}, may have retired some of its files",
                "export its current rows as plain Parquet",
            )


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, unless they lead back up."""
    _refuse_log(folder)
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        if not path.exists():
            raise InputError(f"holds the broken link {quoted(path.name)}", "repair or delete it")
        if path.is_file():
            yield path
        elif path.is_dir() and not any(up.is_relative_to(path.resolve()) for up in above):
            yield from _walk(path, above)


def _is_part(path: Path) -> bool:
    """Whether a file is named as Parquet, or starts as Parquet does and is no left-over copy."""
    if _NAMED_PART.search(path.name):
        return True
    return not _LEFT_OVER.search(path.name) and Source(path.name, path).read(0, 4) == b"PAR1"


def _natural_order(path: Path) -> str:
    """A sort key that puts part 2 before part 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(_NUMBER_WIDTH), path.as_posix())


def _partition(path: Path) -> Partition:
    """The values that a path's folders hold in Hive's form, name=value."""
    partition: Partition = {}
    for folder in path.parent.parts:
        if "=" in folder:
            name, value = map(unquote, folder.split("=", 1))
            partition[name] = None if value == "__HIVE_DEFAULT_PARTITION__" else value
    return partition


def _shared_schema(files: list[_File]) -> _Schema:
    """The first file's columns, each in a type that holds its values in every file."""
    schema = dict(files[0].schema)
    for file in files[1:]:
        unshared = sorted(schema.keys() ^ file.schema.keys())
        if unshared:
            has = "has" if unshared[0] in file.schema else "lacks"
            problem = f"{has} the column {quoted(unshared[0])}, unlike {files[0].source.name}"
            raise InputError(problem, "move it out of the folder", file=file.source.name)
        for name, dtype in file.schema.items():
            common = _common_type(schema[name], dtype)
            if common is None:
                problem = f"holds {dtype} where earlier files hold {schema[name]}"
                if _mixes_zones(schema[name], dtype):
                    problem = "some files' times have a time zone, and others' have none"
                raise InputError(problem, "write them alike", column=name, file=file.source.name)
            schema[name] = common
    return schema


def _mixes_zones(one: pl.DataType, other: pl.DataType) -> bool:
    """Whether both types hold dates, and only one of them has a time zone."""
    both = (one, other)
    zoned = [dtype for dtype in both if getattr(dtype, "time_zone", None)]
    return len(zoned) == 1 and all(dtype in (pl.Date, pl.Datetime) for dtype in both)


def _common_type(one: pl.DataType, other: pl.DataType) -> pl.DataType | None:
    """The type that holds both, if there is one."""
    both = (one, other)
    if _mixes_zones(one, other):
        return None
    if one == other or pl.Null in both:
        return other if one == pl.Null else one
    if one.is_integer() and other.is_integer():
        return pl.Int128() if {pl.Int128(), pl.UInt128(), pl.UInt64()} & set(both) else pl.Int64()
    if isinstance(one, pl.Decimal) and isinstance(other, pl.Decimal):
        return pl.Decimal(scale=max(one.scale, other.scale))
    if one.is_numeric() and other.is_numeric():
        return pl.Float64()
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in both):
        return pl.Categorical()
    if all(dtype in (pl.Date, pl.Datetime) for dtype in both):
        zones = {getattr(dtype, "time_zone", None) for dtype in both}
        return pl.Datetime("us", "UTC" if len(zones) > 1 else zones.pop())
    return pl.Duration("us") if all(dtype == pl.Duration for dtype in both) else None


def _long_ids(chunks: list[ParquetChunk], schema: _Schema) -> dict[str, Kind]:
    """The kind "text" for each column with a whole number past Int64: an id, as it is in CSV."""
    wide = [name for name, dtype in schema.items() if dtype in _WIDE_INTEGERS]
    if not wide:
        return {}
    kinds: dict[str, Kind] = {}
    for chunk in chunks:
        for name, column in chunk.file.read(chunk.start, chunk.count, wide).items():
            if name not in wide:
                continue
            if column.cast(pl.Int64, strict=False).null_count() > column.null_count():
                kinds[tidy(name)] = "text"
    return kinds


@contextmanager
def _any_zone() -> Iterator[None]:
    """Let polars open a zone that it lacks, such as +05:30. It panics otherwise, and says so."""
    with _ENVIRONMENT_LOCK:
        before = os.environ.get(_ANY_ZONE)
        os.environ[_ANY_ZONE] = "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[_ANY_ZONE]
            else:
                os.environ[_ANY_ZONE] = before


def _with_known_zones(dtype: _Type) -> _Type:
    """A type with UTC in place of any zone that polars lacks, even within lists and structs."""
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return dtype if _is_known_zone(dtype.time_zone) else pl.Datetime(dtype.time_unit, "UTC")
    if isinstance(dtype, pl.List):
        return pl.List(_with_known_zones(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _with_known_zones(field.dtype) for field in dtype.fields})
    return dtype


@cache
def _is_known_zone(zone: str) -> bool:
    try:
        with _ENVIRONMENT_LOCK:
            pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.hour()
    except pl.exceptions.PolarsError:
        return False
    return True


def _unwrapped(column: pl.Series) -> pl.Series:
    """An extension's values in a plain type. polars can hardly do more than hold the extension."""
    dtype = column.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return column
    values = column.ext.storage()
    if dtype.ext_name() == "pandas.period":
        frequency = json.loads(dtype.ext_metadata() or "{}").get("freq", "")
        return pl.select(_period_starts(pl.lit(values), frequency)).to_series()
    return values != 0 if dtype.ext_name() == "arrow.bool8" else values


def _period_starts(ordinal: pl.Expr, frequency: str) -> pl.Expr:
    """The starts of pandas' periods, which it counts from 1970.

    In a frequency such as Q-MAR or W-WED, the anchor is the month or weekday on which periods end.
    """
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    unit = _OLD_UNITS.get(unit, unit)
    if unit in _MONTHS_IN:
        months = ordinal * _MONTHS_IN[unit] + _MONTHS.index(anchor or "DEC") - 11
        return pl.date(1970 + months // 12, months % 12 + 1, 1)
    if unit in _MICROSECONDS_IN:
        return (ordinal * _MICROSECONDS_IN[unit]).cast(pl.Datetime("us"))
    if unit == "W":  # Week 1 ends on Sunday, 4 January.
        return (ordinal * 7 + _WEEKDAYS.index(anchor or "SUN") - 10).cast(pl.Date)
    if unit == "B":  # Business day 0 is a Thursday, three days after a Monday.
        return ((ordinal + 3) // 5 * 7 + (ordinal + 3) % 5 - 3).cast(pl.Date)
    if unit == "ns":
        return ordinal.cast(pl.Datetime("ns"))
    return ordinal.cast(pl.Date) if unit == "D" else ordinal
