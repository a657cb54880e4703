"""Weka's ARFF, whose header declares each column's kind.

The header's ``@attribute`` lines give the names, the labels and the formats of dates. Each line
after ``@data`` is a row, which may end in a weight such as ``{0.5}``. Dates are respelt in ISO
form here, and all cells are handed over as text.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import NamedTuple

from uelm.columns.kinds import Kind
from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats.raw import RawTable, Request, text_cells
from uelm.files.formats.text import open_text
from uelm.messages import InputError, InputWarning, Note, counted, quoted

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)")
# A quote counts where it opens a cell, and a percent sign where it does not follow one, as in 5%.
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%]|(?<![\s'\"}}])%)*+")
_WEIGHT = re.compile(r"(?:\s*,\s*|\s+)\{\s*([-+.\deE]+)\s*\}$")
# Weka parts cells by any blank. Others leave blanks in labels, so the narrower come first.
_COMMA = ","
_COMMA_OR_TAB = r"\s*[,\t]"
_COMMA_OR_BLANK = r"\s*,|\s"
_SEPARATORS = (_COMMA, _COMMA_OR_TAB, _COMMA_OR_BLANK)
_KINDS: dict[str, Kind | None] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "string": None,
    "date": None,
}
# The fields of Java's SimpleDateFormat, the longer spellings first.
_DATE_FIELDS = {
    "[yY]{3,}|[yY]": "%Y",
    "[yY]{2}": "%y",
    "M{4,}": "%B",
    "MMM": "%b",
    "MM?": "%m",
    "d+": "%d",
    "D+": "%j",
    "E{4,}": "%A",
    "E+": "%a",
    "[Hk]+": "%H",
    "[hK]+": "%I",
    "m+": "%M",
    "s+": "%S",
    "S+": "%f",
    "a+": "%p",
    "[ZX]+": "%z",
    "z+": "%Z",
}
_FIRST_SHORT_YEAR = 1970  # as in every other format; `strptime` starts a year earlier
_WEIGHT_COLUMN = "row_weight"

_Lines = Iterator[tuple[int, str]]  # each with its number in the file


class _Attribute(NamedTuple):
    """A column as the header declares it. With no kind, its cells decide."""

    name: str
    kind: Kind | None
    labels: list[str]
    date_format: str  # as it is declared, in Java's letters; empty if there is none


def open_arff(request: Request) -> RawTable:
    """Read a whole ARFF file. Any weights of its rows become a last column, which is no input."""
    text = open_text(request.source, request.options.encoding)
    data = text.source.read_all()
    limits.check_line_lengths(data)
    numbered = enumerate(map(_without_comment, text.decode(data).split("\n")), 1)
    lines = ((number, line) for number, line in numbered if line)
    attributes = list(_attributes(lines))
    limits.check_columns(len(attributes))
    rows = {number: _row(line, number, attributes) for number, line in lines}

    names = [attribute.name for attribute in attributes]
    warnings = list(text.warnings)
    aside = []
    if any(row[-1] for row in rows.values()):
        n_clashes = sum(name.startswith(_WEIGHT_COLUMN) for name in names)
        weight_name = _WEIGHT_COLUMN + "_" * n_clashes
        aside.append(weight_name)
        rows = {number: [*row[:-1], row[-1] or "1"] for number, row in rows.items()}
        problem = f"has row weights, which were read as the column {quoted(weight_name)}"
        warnings.append(InputWarning(problem, "to weigh the rows, pass it as {sample_weight}"))
    cells = text_cells(request.source.name, rows, len(names) + 1)
    return RawTable(
        names + aside,
        [replace(cells, columns=cells.columns[: len(names + aside)])],
        notes=[Note("ARFF"), *text.notes],
        declared={attribute.name: attribute.kind for attribute in attributes if attribute.kind},
        labels={attribute.name: attribute.labels for attribute in attributes},
        warnings=warnings,
        aside=aside,
    )


def _without_comment(line: str) -> str:
    line = line.strip()
    match = _BEFORE_COMMENT.match(f" {line}") if "%" in line else None
    return match[0].strip() if match else line


def _attributes(lines: _Lines) -> Iterator[_Attribute]:
    """The columns, consuming the lines up to ``@data``."""
    for number, line in lines:
        if line.lower().startswith("@data"):
            return
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.match(line)
        if not match or not (match[2].startswith("{") or match[2].lower() in _KINDS):
            problem = "expected a numeric, nominal, string or date @attribute, or @data"
            raise InputError(problem, "correct it, or check {format}", place=f"line {number}")
        name = tidy(_unquoted(match[1]))
        declared = match[2]
        if declared.startswith("{"):
            labels = _split(declared[1:-1], _COMMA if "," in declared else _COMMA_OR_BLANK)
            yield _Attribute(name, "category", labels, "")
        else:
            date_format = _unquoted(match[3]) if declared.lower() == "date" else ""
            yield _Attribute(name, _KINDS[declared.lower()], [], date_format)


def _row(line: str, number: int, attributes: list[_Attribute]) -> list[str | None]:
    """The cells of a line of data, followed by its weight or `None`."""
    place = f"line {number}"
    if line.startswith("{"):
        raise InputError("sparse ARFF is not supported", "save it as dense", place=place)
    cells, weight = _cells_and_weight(line, len(attributes), place)
    # Only the declared labels show that a percent sign with no blank before it starts a comment.
    labels = attributes[-1].labels
    if "%" in cells[-1] and cells[-1] not in labels:
        before_sign = cells[-1].partition("%")[0]
        if before_sign in labels or before_sign == "?":
            cells[-1] = before_sign
    pairs = zip(cells, attributes, strict=True)
    return [*(_cell(cell, attribute, place) for cell, attribute in pairs), weight]


def _cells_and_weight(line: str, width: int, place: str) -> tuple[list[str], str | None]:
    """The first reading of a line that gives ``width`` cells.

    A closing ``{2}`` is tried as a weight and then as a cell, each with every separator.
    """
    readings: list[tuple[str, str | None]] = [(line, None)]
    match = _WEIGHT.search(line) if line.endswith("}") else None
    if match:
        readings.insert(0, (line[: match.start()], match[1]))
    for text, weight in readings:
        for separator in _SEPARATORS:
            cells = _split(text, separator)
            if cells and len(cells) == width:
                return cells, weight
    likeliest, _ = readings[0]
    count = counted(len(_split(likeliest, _COMMA_OR_TAB)), "cell")
    raise InputError(f"{count} where the table has {width}", "correct the row", place=place)


def _split(line: str, separator: str) -> list[str]:
    """The unquoted cells of a line, parted by one of the patterns in `_SEPARATORS`."""
    if separator == _COMMA and "'" not in line and '"' not in line:
        return [cell.strip() for cell in line.split(",")]
    return [_unquoted(cell.strip()) for cell in _cell_pattern(separator).findall(f" {line}")]


@cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    ending = rf"(?=\s*(?:{separator}|$))"
    return re.compile(rf"(?:^|{separator})\s*+((?:{_QUOTED}){ending}|(?:(?!{separator}).)*+)")


def _unquoted(cell: str) -> str:
    if not re.fullmatch(_QUOTED, cell):
        return cell
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), cell[1:-1])


def _cell(cell: str, attribute: _Attribute, place: str) -> str | None:
    """A cell's text: `None` for a hole, and in ISO form for a date in a declared format."""
    if cell == "?":
        return None
    if not attribute.date_format:
        return cell
    try:
        return _iso_date(cell, _strptime_format(attribute.date_format))
    except (ValueError, re.error):
        # A marker is judged like any other, and a date that starts with its year has one reading.
        if not re.search(r"\d\W+\w", cell) or re.match(r"\d{4}-\d\d", cell):
            return cell
    raise InputError(
        f"{quoted(cell)} is not a date in the declared format {quoted(attribute.date_format)}",
        "correct the cell or the format",
        place=place,
        column=attribute.name,
    )


@cache
def _strptime_format(declared: str) -> str:
    """A pattern of Java's SimpleDateFormat as a format for `strptime`."""

    def translated(match: re.Match[str]) -> str:
        for letters, field in _DATE_FIELDS.items():
            if re.fullmatch(letters, match[0]):
                return field
        literal = match[0].strip("'") or "'"  # Two quotes stand for one.
        return literal.replace("%", "%%")

    return re.sub(r"'[^']*'|([A-Za-z])\1*|%", translated, declared)


def _iso_date(cell: str, template: str) -> str:
    """A cell in ISO form: a date, a time or both, according to the fields of its template."""
    timestamp = datetime.strptime(cell, template)
    if "%y" in template and timestamp.year < _FIRST_SHORT_YEAR:
        timestamp = timestamp.replace(year=timestamp.year + 100)
    if not re.search("%[YymbBdj]", template):
        return timestamp.time().isoformat()
    return (
        timestamp.isoformat(" ") if re.search("%[HI]", template) else timestamp.date().isoformat()
    )
