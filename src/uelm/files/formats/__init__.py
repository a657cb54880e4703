"""The file formats that can be read, and the choice among them.

`open_table` hands a `Request` to one format's function, which returns a `RawTable` (see `raw`).
A file's first bytes decide the format, since extensions often lie.
"""

import re
from collections.abc import Callable
from functools import partial

from uelm.files import limits
from uelm.files.formats.arff import open_arff
from uelm.files.formats.delimited import open_delimited
from uelm.files.formats.json_lines import open_json_lines
from uelm.files.formats.parquet import open_parquet
from uelm.files.formats.raw import RawTable, Request
from uelm.files.formats.statistical import SAS, SAS_TRANSPORT, SPSS, STATA, open_statistical
from uelm.files.formats.workbook import open_workbook
from uelm.messages import InputError

# For each format, a pattern for its first bytes and the function that opens it. The first match
# counts, and the empty pattern of delimited text matches any file.
_FORMATS: dict[str, tuple[bytes, Callable[[Request], RawTable]]] = {
    "parquet": (rb"PAR1[^\w,;\t ]", open_parquet),
    "xlsx": (rb"PK\x03\x04", open_workbook),
    "xls": (rb"\xd0\xcf\x11\xe0", open_workbook),
    "dta": (rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", partial(open_statistical, STATA)),
    "sav": (rb"\$FL2@\(#\)", partial(open_statistical, SPSS)),
    "zsav": (rb"\$FL3@\(#\)", partial(open_statistical, SPSS)),
    "sas7bdat": (rb"\xc2\xea\x81\x60\xb3\x14\x11\xcf", partial(open_statistical, SAS)),
    "xpt": (rb"HEADER RECORD\*{7}LIB", partial(open_statistical, SAS_TRANSPORT)),
    "arff": (rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\b", open_arff),
    "jsonl": (rb'\s*+(?:\[\s*+)?\{\s*+["}]', open_json_lines),
    "csv": (rb"", open_delimited),
}


def open_table(request: Request) -> RawTable:
    """Open a table in the format that the options name, or else that its content shows."""
    name = request.options.format or _recognise(request)
    if name not in _FORMATS:
        raise InputError(f"takes one of {', '.join(_FORMATS)}", option="format")
    _, open_format = _FORMATS[name]
    return open_format(request)


def _recognise(request: Request) -> str:
    if request.source.is_folder:
        return "parquet"
    # Without its byte order mark and zero bytes, UTF-16 shows the same signatures as UTF-8.
    head = (
        request.source.read(0, limits.GLANCE_BYTES)
        .lstrip(b"\xef\xbb\xbf\xff\xfe")
        .replace(b"\0", b"")
    )
    if re.match(rb"(?i)\s*<(?:!doctype|html|\?xml|table)|%PDF", head):
        raise InputError("is a web page, XML or PDF", "save its table as CSV or xlsx")
    return next(name for name, (signature, _) in _FORMATS.items() if re.match(signature, head))
