"""`read_table`, the library's way into this package."""

import warnings
from collections.abc import Iterable

import polars as pl

from uelm.files.options import ReadOptions, as_texts
from uelm.files.reading import read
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
    na_values: str | float | Iterable[str | float] = (),
    not_na: str | Iterable[str] = (),
    categorical: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
) -> pl.DataFrame:
    r"""Read a table as its owner saved it, with typed columns and null for each hole.

    Every option left at `None` is inferred. Where a file can be read in two ways, the error names
    the option that settles it, spelt as the command's flag: ``--day-first`` is `day_first`.

    Parameters
    ----------
    source : str, path or binary file
        A file, which may be packed with gzip, bzip2 or xz; a folder of Parquet files; or ``"-"``
        for standard input.
    format : {"csv", "xlsx", "xls", "parquet", "arff", "jsonl"}, optional
        ``"csv"`` covers all delimited and aligned text.
    encoding : str, optional
        Any encoding that Python knows.
    separator : str, optional
        One character, or ``"comma"``, ``"semicolon"``, ``"tab"``, ``"pipe"``, ``"space"`` (any run
        of blanks) or ``"aligned"`` (two blanks or more).
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1.
    skip_rows : int, optional
        The number of lines above the header, blank ones included.
    skip_footer : int, optional
        The number of rows below the data, blank ones not included.
    header : bool, optional
        Whether the first row holds names. If not, they are ``column_1``, ``column_2`` and so on.
    units_row : bool, optional
        Whether a row of units follows the header.
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {",", ".", " ", "'"}, optional
        The separator of thousands. A comma or a point makes the other the decimal mark.
    day_first : bool, optional
        Whether 01/02/2024 is the first of February.
    na_values : str, float or list of them
        Further spellings of a hole, such as -999. ``"COLUMN=VALUE"`` applies to one column.
    not_na : str or list of str
        Usual spellings of a hole that are labels here, such as ``"element=Na"``.
    categorical : str or list of str
        Columns whose cells are labels, even if they look like numbers.
    drop : str or list of str
        Columns to leave out, whatever they hold.

    Returns
    -------
    polars.DataFrame
        Numbers are Float64 or Int64, categories Categorical and free text String; other columns
        are Boolean, Date, Datetime or Time.

    Raises
    ------
    ValueError
        If the file cannot be read. The message names the row, the column and the way out.

    Warns
    -----
    UserWarning
        If a value such as -999 seems to stand for a hole, or two labels seem to be one.

    Examples
    --------
    >>> from io import BytesIO
    >>> read_table(BytesIO(b"site;rain\nNorth;1,5\nSouth;n/a\n")).rows()
    [('North', 1.5), ('South', None)]
    """
    options = ReadOptions(
        format=format,
        encoding=encoding,
        separator=separator,
        sheet=None if sheet is None else str(sheet),
        skip_rows=skip_rows,
        skip_footer=skip_footer,
        header=header,
        units_row=units_row,
        decimal=decimal,
        thousands=thousands,
        day_first=day_first,
        na_values=as_texts(na_values),
        not_na=as_texts(not_na),
        categorical=as_texts(categorical),
    )
    table = read(source, options, drop=as_texts(drop))
    for warning in table.warnings:
        warnings.warn(warning, UserWarning, stacklevel=2)
    return pl.DataFrame([column for column in table.frame if column.name not in table.carried])
