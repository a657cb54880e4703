"""A Parquet file, or a folder of them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats.raw import Cells, RawTable, Request, Shortcut, spread, stripped
from uelm.files.source import Source
from uelm.messages import InputError, Note, counted, first_line, quoted, terminal_safe

_Schema = dict[str, pl.DataType]
_FEWEST_SAMPLED = 20  # rows of a slice, however wide the table is
_PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class _File:
    source: Source
    partition: dict[str, str | None]
    """The values that folders such as ``year=2024`` hold for the file."""

    def scan(self) -> pl.LazyFrame:
        frame = pl.scan_parquet(self.source.content, glob=False, hive_partitioning=False)
        stored = frame.collect_schema()
        return frame.with_columns(
            pl.lit(value, pl.String).alias(name)
            for name, value in self.partition.items()
            if name not in stored
        )


@dataclass(frozen=True)
class ParquetChunk:
    """A slice of one file's rows, in the schema that all files share."""

    file: _File
    schema: _Schema
    start: int
    count: int

    def cells(self, shortcut: Shortcut) -> Cells:
        name = self.file.source.name
        with _reading(name):
            frame = self.file.scan().slice(self.start, self.count).collect()
            columns = [frame[column].alias("").cast(dtype) for column, dtype in self.schema.items()]
        if frame.height != self.count:
            raise InputError("changed while it was being read", "run the command again", file=name)
        rows = pl.int_range(self.count, eager=True) + self.start + 1
        return Cells(name, stripped(columns), rows)


def open_parquet(request: Request) -> RawTable:
    files = _files(request.source)
    schema: _Schema = {}
    heights = []
    for file in files:
        with _reading(file.source.name):
            schema = _merge(schema, dict(file.scan().collect_schema()), file, files[0])
            heights.append(file.scan().select(pl.len()).collect().item())
    limits.check_columns(len(schema))
    step = max(limits.PART_CELLS // max(len(schema), 1), 1)
    chunks = [
        ParquetChunk(file, schema, start, min(step, height - start))
        for file, height in zip(files, heights, strict=True)
        for start in range(0, height, step)
    ]
    sampled = spread(chunks)
    few = max(limits.SAMPLE_CELLS // max(len(schema) * len(sampled), 1), _FEWEST_SAMPLED)
    samples = [replace(chunk, count=min(chunk.count, few)) for chunk in sampled]
    note = counted(len(files), "Parquet file") if request.source.is_folder else "Parquet"
    names = list(map(tidy, schema))
    return RawTable(names, chunks, samples, [Note(note)], on_disk=request.source.on_disk)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        problem = f"cannot be read as Parquet ({first_line(error)})"
        raise InputError(problem, "write it again", file=name) from None


def _files(source: Source) -> list[_File]:
    folder = source.content
    if not isinstance(folder, Path) or not folder.is_dir():
        return [_File(source, {})]
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    paths = sorted(filter(_is_part, found), key=_natural_order)
    if not paths:
        raise InputError("is a folder with no .parquet file", "name a file in it")
    return [
        _File(Source(terminal_safe(str(source.name / path)), folder / path), _partition(path))
        for path in paths
    ]


def _is_part(path: Path) -> bool:
    hidden = any(part.startswith((".", "_")) for part in path.parts)
    return path.suffix.lower() in (".parquet", ".pq") and not hidden


def _natural_order(path: Path) -> str:
    """Puts part 2 before part 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.as_posix())


def _partition(path: Path) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _merge(schema: _Schema, other: _Schema, file: _File, first: _File) -> _Schema:
    """The types that hold both the files so far and one more."""
    other.pop(_PANDAS_INDEX, None)
    if file is first:
        return other
    if odd := sorted(schema.keys() ^ other.keys()):
        has = "has" if odd[0] in other else "lacks"
        problem = f"{has} the column {quoted(odd[0])}, unlike {first.source.name}"
        raise InputError(problem, "move it out of the folder", file=file.source.name)
    merged = {}
    for name, dtype in schema.items():
        if (common := _common_type(dtype, other[name])) is None:
            problem = f"holds {other[name]} where earlier files hold {dtype}"
            raise InputError(problem, "write them alike", column=name, file=file.source.name)
        merged[name] = common
    return merged


def _common_type(one: pl.DataType, other: pl.DataType) -> pl.DataType | None:
    if one == other or pl.Null in (one, other):
        return other if one == pl.Null else one
    if one.is_numeric() and other.is_numeric():
        return pl.Int64() if one.is_integer() and other.is_integer() else pl.Float64()
    if all(dtype in (pl.String, pl.Categorical, pl.Enum) for dtype in (one, other)):
        return pl.Categorical()
    if all(dtype in (pl.Date, pl.Datetime) for dtype in (one, other)):
        return pl.Datetime("us")
    return None
