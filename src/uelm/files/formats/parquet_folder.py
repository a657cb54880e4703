"""The files that make up a folder of Parquet, each once and in order."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from uelm.files.source import Source
from uelm.messages import InputError, quoted, terminal_safe

Partition = dict[str, str | None]  # the values that folders such as year=2024 hold for a file

# These say which files are current. Files that they have retired stay in the folder.
_TABLE_LOGS = ("_delta_log", ".hoodie", "metadata/*.metadata.json", "snapshot/snapshot-*")
_NAMED_PART = re.compile(r"(?i)\.(?:parquet|parq|pq)(?:\.(?:gz|gzip|bz2|xz|zst))?$")
_LEFT_OVER = re.compile(r"(?i)(?:\.(?:bak|backup|old|orig|te?mp|part|partial|inprogress)|~)$")
_NUMBER_WIDTH = 20  # digits of a 64-bit number


def find_parts(name: str, folder: Path) -> list[tuple[Source, Partition]]:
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
    """The folders whose partition, or whose store of data, this one is."""
    while "=" in folder.name or folder.name == "data":
        yield (folder := folder.parent)


def _refuse_log(folder: Path) -> None:
    for pattern in _TABLE_LOGS:
        if log := next(folder.glob(pattern), None):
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
            raise InputError(f"holds the broken link {quoted(path.name)}", "mend or delete it")
        if path.is_file():
            yield path
        elif path.is_dir() and not any(up.is_relative_to(path.resolve()) for up in above):
            yield from _walk(path, above)


def _is_part(path: Path) -> bool:
    if _NAMED_PART.search(path.name):
        return True
    return not _LEFT_OVER.search(path.name) and Source(path.name, path).read(0, 4) == b"PAR1"


def _natural_order(path: Path) -> str:
    """Puts part 2 before part 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(_NUMBER_WIDTH), path.as_posix())


def _partition(path: Path) -> Partition:
    pairs = (map(unquote, part.split("=", 1)) for part in path.parent.parts if "=" in part)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
