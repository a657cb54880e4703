"""`read_table`, the library's way into this package."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import polars as pl

from uelm.columns.labels import are_limits, as_text
from uelm.files.options import ReadOptions, as_texts
from uelm.files.reading import scan
from uelm.files.source import Readable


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
