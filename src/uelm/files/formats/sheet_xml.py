"""What a workbook's file tells of a sheet, and calamine's cells do not.

An xlsx file is a zip archive with one XML member for each sheet. From it come a sheet's size, which
is checked before calamine allocates it; the formulas that have no stored result; and the cells that
are shown as percentages, of which calamine tells only the fractions. An old xls file is asked only
for the last, through xlrd.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename
from typing import NamedTuple
from xml.etree import ElementTree

from uelm.files import limits
from uelm.messages import InputError, first_line

PercentCells = dict[int, set[int]]  # for a column, its rows; both count from 1

_SHEETS = "xl/worksheets/"
_STYLES = "xl/styles.xml"
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')  # in a number format: it scales nothing
_ADDRESS = re.compile(r"([A-Z]{1,3})([0-9]{1,9})")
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

    bare: Sequence[tuple[str, int]] = ()  # with no result at all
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
    """The formulas of a sheet that have no result, or only a 0 that stands in for one."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = _sheet_member(archive, sheet)
        if not member:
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
        member = _sheet_member(archive, sheet)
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
            declared = int(corner[2]), _column_number(corner[1])
            if declared[0] * declared[1] <= limits.MAX_GRID_CELLS:
                return declared
        if cells := _FILLED_CELL.findall(block):
            rows = max(rows, *(int(row) for _, row in cells))
            columns = max(columns, *map(_column_number, {letters for letters, _ in cells}))
    return rows, columns


def _column_number(letters: bytes) -> int:
    """A column's number from its letters: A is 1, and AA is 27."""
    return sum(int(26**place) * (code - ord("A") + 1) for place, code in enumerate(letters[::-1]))


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML in bounded pieces, each cut at the end of a row."""
    rest = b""
    with archive.open(member) as file:
        while block := file.read(limits.GLANCE_BYTES):
            block, end, rest = (rest[-limits.MAX_LINE_BYTES :] + block).rpartition(b"row>")
            yield block + end
    yield rest


def _sheet_member(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The archive's member that holds a sheet. Other kinds of zipped workbook have none."""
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


def percent_cells_of_xlsx(data: bytes, sheet: str) -> PercentCells:
    """The cells of an xlsx sheet whose number format shows a percentage."""
    found: PercentCells = defaultdict(set)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = _sheet_member(archive, sheet)
        styles = _percent_styles(archive)
        if not (member and styles):
            return found
        row = 0
        for _, element in ElementTree.iterparse(archive.open(member)):
            if element.tag.rpartition("}")[2] != "row":
                continue
            # A row or a cell with no address follows the one before it.
            row += 1
            column = 0
            if element.get("r", "").isdecimal():
                row = int(element.attrib["r"])
            for cell in element:
                column += 1
                address = _ADDRESS.fullmatch(cell.get("r", ""))
                if address:
                    column, row = _column_number(address[1].encode()), int(address[2])
                if cell.get("s", "0") in styles:
                    found[column].add(row)
            element.clear()
    return found


def percent_cells_of_xls(data: bytes, sheet: str) -> PercentCells:
    """The cells of an xls sheet whose number format shows a percentage."""
    import xlrd  # few files need it

    found: PercentCells = defaultdict(set)
    try:
        book = xlrd.open_workbook(
            file_contents=data,
            formatting_info=True,
            on_demand=True,
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
        formats = {key for key, entry in book.format_map.items() if _is_percent(entry.format_str)}
        styles = {style.xf_index for style in book.xf_list if style.format_key in formats}
        if not styles:
            return found
        cells = book.sheet_by_name(sheet)
    except Exception as error:  # xlrd has no one class for the faults of a file
        problem = f"has number formats that cannot be read ({first_line(error)})"
        raise InputError(problem, "save it as xlsx") from None
    for row in range(cells.nrows):
        for column, cell in enumerate(cells.row(row)):
            if cell.xf_index in styles:
                found[column + 1].add(row + 1)
    return found


def _percent_styles(archive: zipfile.ZipFile) -> set[str]:
    """The indices of the cell styles that show a percentage, as a cell's attribute spells them."""
    if _STYLES not in archive.namelist():
        return set()
    root = ElementTree.fromstring(archive.read(_STYLES))
    formats = dict(_BUILT_IN_FORMATS)
    for entry in root.iterfind("{*}numFmts/{*}numFmt"):
        formats[entry.get("numFmtId", "")] = entry.get("formatCode", "")
    styles = enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    return {
        str(index) for index, style in styles if _is_percent(formats.get(style.get("numFmtId", "")))
    }


def _is_percent(number_format: str | None) -> bool:
    return "%" in _LITERAL.sub("", number_format or "")
