"""Reading and writing users' tables.

A format (`formats`) finds the table in a source and hands it over in chunks of raw cells. A sample
of those settles one rule for each column (`settling`), and the rules turn any chunk into typed
columns (`cells`).
"""

from importlib import import_module
from typing import TYPE_CHECKING

from uelm.files.errors import TableError
from uelm.files.names import resolve_column, terminal_safe
from uelm.files.options import Kind, ReadOptions

if TYPE_CHECKING:
    from uelm.files.parts import Part
    from uelm.files.public import read_table
    from uelm.files.reading import Scan, Table, read, scan
    from uelm.files.suspects import suspected_ids, suspected_sentinels
    from uelm.files.writing import check_destination, write_table

__all__ = [
    "Kind",
    "Part",
    "ReadOptions",
    "Scan",
    "Table",
    "TableError",
    "check_destination",
    "read",
    "read_table",
    "resolve_column",
    "scan",
    "suspected_ids",
    "suspected_sentinels",
    "terminal_safe",
    "write_table",
]

# These load on first use, so that `uelm --help` and model files can do without polars.
_HOMES = {
    "Part": "parts",
    "Scan": "reading",
    "Table": "reading",
    "check_destination": "writing",
    "read": "reading",
    "read_table": "public",
    "scan": "reading",
    "suspected_ids": "suspects",
    "suspected_sentinels": "suspects",
    "write_table": "writing",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
