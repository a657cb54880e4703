"""What a workbook's file tells of a sheet, and calamine's cells do not.

An xlsx file is a zip archive with one XML member for each sheet. From it come a sheet's size, which
is checked before calamine allocates it; the formulas that have no stored result; and the cells that
are shown as percentages, of which calamine tells only the fractions. An old xls file is asked only
for the last, through xlrd.

A sheet is parsed a row at a time, so that memory stays bounded. That takes longer than all the rest
of the reading, so each scan first looks for a cheap sign that it is not needed.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from posixpath import basename
from typing import IO, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, ParseError

from uelm.files import limits
from uelm.messages import InputError, first_line

PercentCells = dict[int, set[int]]  # for a column, its rows; both count from 1

_SHEETS = "xl/worksheets/"
_STYLES = "xl/styles.xml"
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')  # in a number format: it scales nothing
_ADDRESS = re.compile(r"(?P<column>[A-Z]{1,3})(?P<row>[0-9]{1,9})")
# The last letter of an opening tag <f> or <x:f>, as bytes. Leading with it makes the search fast.
_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[\s/>]")
_CONTROLS = bytes(code for code in range(1, 32) if code not in b"\t\n\r")
_CONTROLS_BLANKED = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))


class Formulas(NamedTuple):
    """The column and row of the formulas that no spreadsheet has calculated."""

    bare: Sequence[tuple[str, int]] = ()  # with no result at all
    zeroed: Sequence[tuple[str, int]] = ()  # some writers store 0, and ask for a calculation


class _WithoutControls:
    """A file read with blanks for control characters, which XML forbids and calamine accepts."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size).translate(_CONTROLS_BLANKED)


def check_archive(data: bytes) -> None:
    """Refuse what is no workbook, or is too large: a sheet's whole rectangle is allocated."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if not any(re.match(r"xl[/\\]|content\.xml", name) for name in archive.namelist()):
            raise InputError("is a zip archive, and not a workbook", "unpack it first")
        limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith(_SHEETS) and name.endswith(".xml"):
                limits.check_grid(*_extent(archive, name))


def _extent(archive: zipfile.ZipFile, member: str) -> tuple[int, int]:
    """The numbers of a sheet's last row and last column.

    The declared ones serve if they are within the limit. They count formatted blanks too, so
    otherwise the cells that hold something decide.
    """
    _, _, corner = _declared_range(archive, member).partition(":")
    address = _ADDRESS.fullmatch(corner)
    if not address:
        return _filled_extent(archive, member)
    rows = int(address["row"])
    columns = _column_number(address["column"])
    if rows * columns > limits.MAX_GRID_CELLS:
        with suppress(ParseError):  # Then nothing shows that the declared size is wrong.
            return _filled_extent(archive, member)
    return rows, columns


def _filled_extent(archive: zipfile.ZipFile, member: str) -> tuple[int, int]:
    """The numbers of the last row and the last column in which a cell holds something."""
    last_row = 0
    columns = set()
    for row in _rows(archive, member):
        for cell in row:
            address = _ADDRESS.fullmatch(cell.get("r", ""))
            if address and _is_filled(cell):
                last_row = max(last_row, int(address["row"]))
                columns.add(address["column"])
    return last_row, max(map(_column_number, columns), default=0)


def _is_filled(cell: Element) -> bool:
    """Whether a cell holds anything but an empty value."""
    if len(cell) == 1:
        return bool(cell[0].text) or _name(cell[0]) != "v"
    return len(cell) > 1


def declared_rows(data: bytes, sheet: str) -> int:
    """The number of the last row that a sheet says it uses, even for empty cells; or 0."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = _sheet_member(archive, sheet)
        if not member:
            return 0
        last_row = re.search(r"\d{1,9}$", _declared_range(archive, member))
    return int(last_row[0]) if last_row else 0


def uncalculated_formulas(data: bytes, sheet: str) -> Formulas:
    """The formulas of a sheet that have no result, or only a 0 that stands in for one."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = _sheet_member(archive, sheet)
        if not member or not _may_have_formulas(archive, member):
            return Formulas()
        bare = []
        zeroed = []
        has_true_results = False
        for address, cell in _formula_cells(archive, member):
            result = next((child.text for child in cell if _name(child) == "v"), None)
            if result == "0":
                zeroed.append(address)
            elif result or cell.get("t") == "str":  # With this type, the empty text is a result.
                has_true_results = True
            else:
                bare.append(address)
        # Zeros are stand-ins only if every formula has one.
        if bare or has_true_results or not _asks_for_calculation(archive):
            return Formulas(bare)
        return Formulas(zeroed=zeroed)


def _may_have_formulas(archive: zipfile.ZipFile, member: str) -> bool:
    """Whether a sheet's bytes hold a formula's tag anywhere. Most do not, and need no parsing."""
    overlap = b""  # A tag may straddle two blocks.
    with archive.open(member) as file:
        while block := file.read(limits.GLANCE_BYTES):
            if _FORMULA_TAG.search(overlap + block):
                return True
            overlap = block[-2:]
    return False


def _formula_cells(
    archive: zipfile.ZipFile, member: str
) -> Iterator[tuple[tuple[str, int], Element]]:
    """The column and row of each cell that has a formula, with the cell."""
    for row in _rows(archive, member):
        for cell in row:
            if len(cell) and _name(cell[0]) == "f":
                address = _ADDRESS.fullmatch(cell.get("r", ""))
                if address:
                    yield (address["column"], int(address["row"])), cell


def _asks_for_calculation(archive: zipfile.ZipFile) -> bool:
    """Whether a workbook wants all its formulas calculated when it is opened."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    return any(entry.get("fullCalcOnLoad") in ("1", "true") for entry in book.iterfind("{*}calcPr"))


def percent_cells_of_xlsx(data: bytes, sheet: str) -> PercentCells:
    """The cells of an xlsx sheet whose number format shows a percentage."""
    found: PercentCells = defaultdict(set)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = _sheet_member(archive, sheet)
        styles = _percent_styles(archive)
        if not (member and styles):
            return found
        row = 0
        for element in _rows(archive, member):
            # A row or a cell with no address follows the one before it.
            row += 1
            column = 0
            if element.get("r", "").isdecimal():
                row = int(element.attrib["r"])
            for cell in element:
                column += 1
                address = _ADDRESS.fullmatch(cell.get("r", ""))
                if address:
                    column = _column_number(address["column"])
                    row = int(address["row"])
                if cell.get("s", "0") in styles:
                    found[column].add(row)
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


def _sheet_member(archive: zipfile.ZipFile, sheet: str) -> str | None:
    """The archive's member that holds a sheet. Other kinds of zipped workbook have none."""
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except (KeyError, ParseError):
        return None
    entries = (entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    ids = {value for entry in entries for key, value in entry.items() if key.endswith("}id")}
    members = (
        _SHEETS + basename(link.get("Target", "")) for link in links if link.get("Id") in ids
    )
    return next((member for member in members if member in archive.namelist()), None)


def _declared_range(archive: zipfile.ZipFile, member: str) -> str:
    """The cells that a sheet says it uses, such as A1:C20, or "". Only its start is parsed."""
    with archive.open(member) as file:
        for _, element in ElementTree.iterparse(_WithoutControls(file), ["start"]):
            if _name(element) in ("dimension", "sheetData"):
                return str(element.get("ref", ""))
    return ""


def _rows(archive: zipfile.ZipFile, member: str) -> Iterator[Element]:
    """A sheet's rows, each with its cells. Whatever has been parsed is dropped from the tree."""
    ancestors: list[Element] = []
    with archive.open(member) as file:
        for event, element in ElementTree.iterparse(_WithoutControls(file), ["start", "end"]):
            if event == "start":
                ancestors.append(element)
                continue
            ancestors.pop()
            # A row has two ancestors, worksheet and sheetData. Deeper elements go with their row.
            if 0 < len(ancestors) <= 2:
                if _name(element) == "row":
                    yield element
                ancestors[-1].remove(element)


def _name(element: Element) -> str:
    """An element's tag without its namespace, which differs between versions of the format."""
    return element.tag.rpartition("}")[2]


def _column_number(letters: str) -> int:
    """A column's number from its letters: A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
