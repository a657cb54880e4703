"""A Parquet file, or a folder of them."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from uelm.columns.kinds import Kind
from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats.parquet_folder import Partition, find_parts
from uelm.files.formats.parquet_types import (
    any_zone,
    common_type,
    mixes_zones,
    unwrapped,
    with_known_zones,
)
from uelm.files.formats.raw import Cells, RawTable, Request, Shortcut, spread, stripped
from uelm.files.source import Source
from uelm.messages import InputError, Note, counted, first_line, listed, quoted

_Schema = dict[str, pl.DataType]
_FEWEST_SAMPLED = 20  # rows of a slice, however wide the table is
# What pandas and Dask call an index with no name. The names outlive the metadata in a copy.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_WIDE_INTEGERS = (pl.UInt64, pl.Int128, pl.UInt128)


class _File:
    """One file's columns, in types that polars can work with."""

    def __init__(self, source: Source, partition: Partition) -> None:
        self.source = source
        with _reading(source.name), any_zone():
            stored = self._scan().collect_schema()
            self.height: int = self._scan().select(pl.len()).collect().item()
            self.index = _unnamed_index(source, list(stored))
        self._stored = {name: dtype for name, dtype in stored.items() if name not in self.index}
        self._partition = {name: value for name, value in partition.items() if name not in stored}
        self.rezoned = [name for name, dtype in stored.items() if with_known_zones(dtype) != dtype]
        self.schema = {name: column.dtype for name, column in self.read(0, 0).items()}

    def read(self, start: int, count: int, names: Collection[str] = ()) -> dict[str, pl.Series]:
        """A slice of the rows, in all columns or in some."""
        wanted = [name for name in self._stored if not names or name in names]
        zoned = {name: with_known_zones(self._stored[name]) for name in wanted}
        with _reading(self.source.name), any_zone() if self.rezoned else nullcontext():
            frame = self._scan().slice(start, count)
            found = (frame.select(pl.selectors.by_name(wanted)) if names else frame).collect()
            columns = {name: unwrapped(found[name].alias("").cast(zoned[name])) for name in wanted}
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
    source = request.source
    parts: list[tuple[Source, Partition]] = [(source, {})]
    if isinstance(source.content, Path) and source.is_folder:
        parts = find_parts(source.name, source.content)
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
    few = max(limits.SAMPLE_CELLS // max(len(schema) * len(sampled), 1), _FEWEST_SAMPLED)
    samples = [replace(chunk, count=min(chunk.count, few)) for chunk in sampled]
    notes = [Note(counted(len(files), "Parquet file") if source.is_folder else "Parquet")]
    if any(file.index for file in files):
        notes.append(Note("skipped the index"))
    if rezoned := [name for name in schema if any(name in file.rezoned for file in files)]:
        notes.append(Note(f"converted {listed(rezoned, 3)} to UTC"))
    names = list(map(tidy, schema))
    declared = _long_ids(chunks, schema)
    return RawTable(
        names, chunks, samples, notes, on_disk=source.on_disk, has_nulls=True, declared=declared
    )


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        problem = f"cannot be read as Parquet ({first_line(error)})"
        raise InputError(problem, "write it again", file=name) from None


def _unnamed_index(source: Source, columns: list[str]) -> set[str]:
    """The columns that only number the rows. An index with a name is data."""
    index = set(filter(_UNNAMED_INDEX.fullmatch, columns))
    try:
        about = json.loads(pl.read_parquet_metadata(source.content)["pandas"])
        unnamed = [column["field_name"] for column in about["columns"] if column["name"] is None]
        return index.union(name for name in unnamed if name in about["index_columns"])
    except (ValueError, KeyError, TypeError):
        return index


def _shared_schema(files: list[_File]) -> _Schema:
    schema = dict(files[0].schema)
    for file in files[1:]:
        if odd := sorted(schema.keys() ^ file.schema.keys()):
            has = "has" if odd[0] in file.schema else "lacks"
            problem = f"{has} the column {quoted(odd[0])}, unlike {files[0].source.name}"
            raise InputError(problem, "move it out of the folder", file=file.source.name)
        for name, dtype in file.schema.items():
            if (common := common_type(schema[name], dtype)) is None:
                problem = f"holds {dtype} where earlier files hold {schema[name]}"
                if mixes_zones(schema[name], dtype):
                    problem = "some files' times have a time zone, and others' have none"
                raise InputError(problem, "write them alike", column=name, file=file.source.name)
            schema[name] = common
    return schema


def _long_ids(chunks: list[ParquetChunk], schema: _Schema) -> dict[str, Kind]:
    """Whole numbers past 64 bits are ids, as they are in text."""
    wide = [name for name, dtype in schema.items() if dtype in _WIDE_INTEGERS]
    return {
        tidy(name): "text"
        for chunk in (chunks if wide else ())
        for name, column in chunk.file.read(chunk.start, chunk.count, wide).items()
        if name in wide and column.cast(pl.Int64, strict=False).null_count() > column.null_count()
    }
