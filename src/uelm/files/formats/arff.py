"""Weka's ARFF, whose header declares each column's kind."""

import re
from collections.abc import Iterator

from uelm.columns.kinds import Kind
from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats.decoding import open_text
from uelm.files.formats.raw import RawTable, Request, text_cells
from uelm.messages import InputError, Note, counted

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)")
_CELL = re.compile(rf"(?:^|,)\s*((?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_KINDS: dict[str, Kind | None] = {
    "numeric": "number",
    "real": "number",
    "integer": "number",
    "string": None,
    "date": None,
}
_Lines = Iterator[tuple[int, str]]


def open_arff(request: Request) -> RawTable:
    text = open_text(request.source, request.options.encoding)
    limits.check_line_lengths(data := text.source.read_all())
    numbered = enumerate(map(str.strip, text.decode(data).split("\n")), 1)
    lines = ((number, line) for number, line in numbered if line and not line.startswith("%"))
    attributes = list(_attributes(lines))
    limits.check_columns(len(attributes))
    labels = {name: _split(kind[1:-1]) for name, kind in attributes if kind.startswith("{")}
    kinds = {name: "category" if name in labels else _KINDS[k.lower()] for name, k in attributes}
    rows = {number: _row(line, number, len(attributes)) for number, line in lines}
    cells = text_cells(request.source.name, rows, len(attributes))
    return RawTable(
        [name for name, _ in attributes],
        [cells],
        notes=[Note("ARFF"), *text.notes],
        declared={name: kind for name, kind in kinds.items() if kind},
        labels=labels,
        warnings=text.warnings,
    )


def _attributes(lines: _Lines) -> Iterator[tuple[str, str]]:
    """The name and type of each column, consuming the lines up to ``@data``."""
    for number, line in lines:
        if line.lower().startswith("@data"):
            return
        if line.lower().startswith("@relation"):
            continue
        match = _ATTRIBUTE.match(line)
        if not match or not (match[2].startswith("{") or match[2].lower() in _KINDS):
            problem = "expected a numeric, nominal, string or date @attribute, or @data"
            raise InputError(problem, "correct it, or check {format}", place=f"line {number}")
        yield tidy(_unquoted(match[1])), match[2]


def _row(line: str, number: int, width: int) -> list[str | None]:
    if line.startswith("{"):
        raise InputError("sparse ARFF is not supported", "save it as dense", place=f"line {number}")
    cells = _split(line)
    if len(cells) != width:
        problem = f"{counted(len(cells), 'cell')} where the table has {width}"
        raise InputError(problem, "correct the row", place=f"line {number}")
    return [None if cell == "?" else cell for cell in cells]


def _split(line: str) -> list[str]:
    if "'" not in line and '"' not in line:
        return [cell.strip() for cell in line.split(",")]
    return [_unquoted(cell.strip()) for cell in _CELL.findall(f" {line}")]


def _unquoted(cell: str) -> str:
    if not re.fullmatch(_QUOTED, cell):
        return cell
    escapes = {"n": "\n", "t": "\t", "r": "\r"}
    return re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), cell[1:-1])
