"""The cells that a workbook shows as percentages. calamine tells only the fractions it stores."""

import io
import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

from uelm.files.formats.sheet_xml import column_number, member_of
from uelm.messages import InputError, first_line

PercentCells = dict[int, set[int]]  # for a column, its rows; both count from 1

_STYLES = "xl/styles.xml"
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')  # in a number format: it scales nothing
_ADDRESS = re.compile(r"([A-Z]{1,3})([0-9]{1,9})")


def percent_cells_of_xlsx(data: bytes, sheet: str) -> PercentCells:
    found: PercentCells = defaultdict(set)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        member = member_of(archive, sheet)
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
                    column, row = column_number(address[1].encode()), int(address[2])
                if cell.get("s", "0") in styles:
                    found[column].add(row)
            element.clear()
    return found


def percent_cells_of_xls(data: bytes, sheet: str) -> PercentCells:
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
    return {str(i) for i, style in styles if _is_percent(formats.get(style.get("numFmtId", "")))}


def _is_percent(number_format: str | None) -> bool:
    return "%" in _LITERAL.sub("", number_format or "")
