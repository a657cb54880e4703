"""What the XML of an xlsx file tells and its cells do not: its size, and its formulas."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from posixpath import basename
from typing import NamedTuple
from xml.etree import ElementTree

from uelm.files import limits
from uelm.messages import InputError

_SHEETS = "xl/worksheets/"
_TAG = rb"(?:\w+:)?"  # Some writers put a prefix on every tag.
_CELL = rb"<%bc (?=[^>]*?\br=\"([A-Z]{1,3})(\d{1,9})\")" % _TAG
_NOTHING = rb"\s*(?:<%bv\s*/>|<%bv></%bv>)?\s*</%bc>" % ((_TAG,) * 4)
_FILLED_CELL = re.compile(_CELL + rb"[^>]*+(?<!/)>(?!%b)" % _NOTHING)
_FORMULA = re.compile(
    _CELL
    + rb"([^>]*+)(?<!/)>\s*<%bf\b[^>]*+(?:(?<=/)>|>[^<]*+</%bf>)" % (_TAG, _TAG)
    + rb"\s*(?:<%bv\b[^>/]*+>([^<]*))?" % _TAG
)


class Formulas(NamedTuple):
    """The column and row of the formulas that no spreadsheet has calculated."""

    bare: Sequence[tuple[str, int]] = ()
    zeroed: Sequence[tuple[str, int]] = ()  # some writers store 0, and ask for a calculation


def check_archive(data: bytes) -> None:
    """Refuse what is no workbook, or is too large: a sheet's whole rectangle is allocated."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(re.match(r"xl[/\\]|content\.xml", name) for name in archive.namelist()):
            raise InputError("is a zip archive but no workbook", "unpack it first")
        limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith(_SHEETS) and name.endswith(".xml"):
                limits.check_grid(*_extent(archive, name))


def uncalculated_formulas(data: bytes, sheet: str) -> Formulas:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not (member := member_of(archive, sheet)):
            return Formulas()
        blocks = (block for block in _blocks(archive, member) if b"<f" in block or b":f" in block)
        # A formula whose result is the empty text has the type "str".
        results = {
            (column.decode(), int(row)): result or b't="str"' in attributes
            for block in blocks
            for column, row, attributes, result in _FORMULA.findall(block)
        }
        is_stale = re.search(rb'fullCalcOnLoad="(?:1|true)"', archive.read("xl/workbook.xml"))
    zeroed = list(results) if is_stale and set(results.values()) == {b"0"} else []
    return Formulas([cell for cell, result in results.items() if not result], zeroed)


def declared_rows(data: bytes, sheet: str) -> int:
    """The number of the last row that a sheet says it uses, even for empty cells; or 0."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = member_of(archive, sheet)
        if not member:
            return 0
        for _, element in ElementTree.iterparse(archive.open(member), ["start"]):
            tag = element.tag.rpartition("}")[2]
            if tag in ("dimension", "sheetData"):
                last_row = re.search(r"\d{1,9}$", element.get("ref", ""))
                return int(last_row[0]) if last_row else 0
    return 0


def _extent(archive: zipfile.ZipFile, member: str) -> tuple[int, int]:
    """Rows and columns. The declared ones may be too many, since they count formatted blanks."""
    rows = columns = 0
    for block in _blocks(archive, member):
        if not rows and (corner := re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', block)):
            declared = int(corner[2]), column_number(corner[1])
            if declared[0] * declared[1] <= limits.MAX_GRID_CELLS:
                return declared
        if cells := _FILLED_CELL.findall(block):
            rows = max(rows, *(int(row) for _, row in cells))
            columns = max(columns, *map(column_number, {letters for letters, _ in cells}))
    return rows, columns


def column_number(letters: bytes) -> int:
    return sum(int(26**place) * (code - ord("A") + 1) for place, code in enumerate(letters[::-1]))


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML in bounded pieces, each cut at the end of a row."""
    rest = b""
    with archive.open(member) as file:
        while block := file.read(limits.GLANCE_BYTES):
            block, end, rest = (rest[-limits.MAX_LINE_BYTES :] + block).rpartition(b"row>")
            yield block + end
    yield rest


def member_of(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """Where a sheet is stored. Other kinds of zipped workbook have no such parts."""
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ElementTree.ParseError):
        return None
    entries = (entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    ids = {value for entry in entries for key, value in entry.items() if key.endswith("}id")}
    members = (
        _SHEETS + basename(link.get("Target", "")) for link in links if link.get("Id") in ids
    )
    return next((member for member in members if member in archive.namelist()), None)
