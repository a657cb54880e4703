"""The formats that can be read. Content decides among them, since extensions often lie."""

import re

from uelm.files import limits
from uelm.files.formats.arff import open_arff
from uelm.files.formats.delimited import open_delimited
from uelm.files.formats.json_lines import open_json_lines
from uelm.files.formats.parquet import open_parquet
from uelm.files.formats.raw import RawTable, Request
from uelm.files.formats.workbook import open_workbook
from uelm.messages import InputError

_FORMATS = {
    "parquet": (rb"PAR1[^\w,;\t ]", open_parquet),
    "xlsx": (rb"PK\x03\x04", open_workbook),
    "xls": (rb"\xd0\xcf\x11\xe0", open_workbook),
    "arff": (rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\b", open_arff),
    "jsonl": (rb'\s*+(?:\[\s*+)?\{\s*+["}]', open_json_lines),
    "csv": (rb"", open_delimited),
}


def open_table(request: Request) -> RawTable:
    name = request.options.format or _recognise(request)
    if name not in _FORMATS:
        raise InputError(f"takes one of {', '.join(_FORMATS)}", option="format")
    _, open_format = _FORMATS[name]
    return open_format(request)


def _recognise(request: Request) -> str:
    if request.source.is_folder:
        return "parquet"
    # Without its marks and zero bytes, UTF-16 shows the same signatures as UTF-8.
    head = (
        request.source.read(0, limits.GLANCE_BYTES)
        .lstrip(b"\xef\xbb\xbf\xff\xfe")
        .replace(b"\0", b"")
    )
    if re.match(rb"(?i)\s*<(?:!doctype|html|\?xml|table)|%PDF", head):
        raise InputError("is a web page, XML or PDF", "save its table as CSV or xlsx")
    return next(name for name, (signature, _) in _FORMATS.items() if re.match(signature, head))
