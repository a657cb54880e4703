"""Weka's ARFF, whose header declares each column's kind."""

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
_SEPARATORS = (",", r"\s*[,\t]", r"\s*,|\s")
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
_WEIGHTS = "row_weight"
_Lines = Iterator[tuple[int, str]]


class _Attribute(NamedTuple):
    name: str
    kind: Kind | None
    labels: list[str]
    date_format: str  # as it is declared


def open_arff(request: Request) -> RawTable:
    text = open_text(request.source, request.options.encoding)
    limits.check_line_lengths(data := text.source.read_all())
    numbered = enumerate(map(_without_comment, text.decode(data).split("\n")), 1)
    lines = ((number, line) for number, line in numbered if line)
    attributes = list(_attributes(lines))
    limits.check_columns(len(attributes))
    rows = {number: _row(line, number, attributes) for number, line in lines}
    names, warnings, aside = [attribute.name for attribute in attributes], [*text.warnings], []
    if any(row[-1] for row in rows.values()):
        aside = [_WEIGHTS + "_" * sum(name.startswith(_WEIGHTS) for name in names)]
        rows = {number: [*row[:-1], row[-1] or "1"] for number, row in rows.items()}
        problem = f"has row weights, which were read as the column {quoted(aside[0])}"
        warnings.append(InputWarning(problem, "to weigh the rows, pass it as {weight}"))
    cells = text_cells(request.source.name, rows, len(names) + 1)
    return RawTable(
        names + aside,
        [replace(cells, columns=cells.columns[: len(names + aside)])],
        notes=[Note("ARFF"), *text.notes],
        declared={name: kind for name, kind, _, _ in attributes if kind},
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
        name, kind = tidy(_unquoted(match[1])), match[2].lower()
        if kind.startswith("{"):
            labels = _split(match[2][1:-1], _SEPARATORS[0 if "," in kind else -1])
            yield _Attribute(name, "category", labels, "")
        else:
            yield _Attribute(name, _KINDS[kind], [], _unquoted(match[3]) * (kind == "date"))


def _row(line: str, number: int, attributes: list[_Attribute]) -> list[str | None]:
    """The cells, and last the weight."""
    place = f"line {number}"
    if line.startswith("{"):
        raise InputError("sparse ARFF is not supported", "save it as dense", place=place)
    readings: list[tuple[str, str | None]] = [(line, None)]
    if line.endswith("}") and (match := _WEIGHT.search(line)):
        readings.insert(0, (line[: match.start()], match[1]))
    splits = ((_split(text, mark), weight) for text, weight in readings for mark in _SEPARATORS)
    cells, weight = next((s for s in splits if len(s[0]) == len(attributes)), ([], None))
    if not cells:
        count = counted(len(_split(readings[0][0], _SEPARATORS[1])), "cell")
        problem = f"{count} where the table has {len(attributes)}"
        raise InputError(problem, "correct the row", place=place)
    # Only the declared labels show that a percent sign with no blank before it starts a comment.
    if "%" in cells[-1] and cells[-1] not in (labels := attributes[-1].labels):
        label = cells[-1].partition("%")[0]
        cells[-1] = label if label in (*labels, "?") else cells[-1]
    pairs = zip(cells, attributes, strict=True)
    return [*(_cell(cell, attribute, place) for cell, attribute in pairs), weight]


def _split(line: str, separator: str) -> list[str]:
    if separator == "," and "'" not in line and '"' not in line:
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
    if cell == "?" or not attribute.date_format:
        return None if cell == "?" else cell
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
    def translated(match: re.Match[str]) -> str:
        fields = (
            field for letters, field in _DATE_FIELDS.items() if re.fullmatch(letters, match[0])
        )
        return next(fields, None) or (match[0].strip("'") or "'").replace("%", "%%")

    return re.sub(r"'[^']*'|([A-Za-z])\1*|%", translated, declared)


def _iso_date(cell: str, template: str) -> str:
    moment = datetime.strptime(cell, template)
    if "%y" in template and moment.year < _FIRST_SHORT_YEAR:
        moment = moment.replace(year=moment.year + 100)
    if not re.search("%[YymbBdj]", template):
        return moment.time().isoformat()
    return moment.isoformat(" ") if re.search("%[HI]", template) else moment.date().isoformat()
