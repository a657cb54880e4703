"""From bytes to text.

Statistical detectors misread files that are mostly digits, so the order is fixed: a byte-order
mark, the zero bytes of UTF-16, UTF-8, and last Windows-1252.
"""

import codecs
import re
from dataclasses import dataclass

from uelm.files import limits
from uelm.files.errors import TableError
from uelm.files.source import Source

# UTF-32 goes first, because its mark starts with that of UTF-16.
_SIGNATURES = {
    rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"\xef\xbb\xbf": "utf-8",
    rb"(?:[^\x00]\x00){3}": "utf-16-le",
    rb"(?:\x00[^\x00]){3}": "utf-16-be",
}
# In these, a byte that looks like a separator, a quote or a line end is one.
_CUTTABLE = r"utf-8|ascii|cp125\d|iso8859-\d+|mac-\w+|koi8-\w"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# A large file may show its first accent long after the encoding was settled.
codecs.register_error("uelm-cp1252", _as_cp1252)


@dataclass(frozen=True)
class Text:
    """A source with its encoding, in which ASCII bytes stand for themselves."""

    source: Source
    encoding: str
    errors: str
    original: str
    """The encoding of the user's file."""

    def decode(self, data: bytes, first_line: int = 1) -> str:
        """Text with plain line ends."""
        text = _decode(data, self.encoding, self.errors, first_line).removeprefix("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    @property
    def notes(self) -> list[str]:
        return [] if self.original == "utf-8" else [f"{self.original} (--encoding)"]


def open_text(source: Source, given: str | None) -> Text:
    head = source.read(0, 2**20)
    encoding = codecs.lookup(given).name.removesuffix("-sig") if given else _guess(head)
    if not re.fullmatch(_CUTTABLE, encoding):
        recoded = _decode(source.read_all(), encoding, "strict", 1).encode()
        return Text(Source(source.name, recoded), "utf-8", "strict", encoding)
    start = head[:4096]
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", start)) > 2 + len(start) / 100:
        raise TableError("is not a table in a known format; save it as CSV, xlsx or Parquet")
    return Text(source, encoding, "strict" if given else "uelm-cp1252", encoding)


def _guess(head: bytes) -> str:
    for signature, encoding in _SIGNATURES.items():
        if re.match(signature, head):
            return encoding
    text = head.decode("utf-8", "ignore")
    # Sound accents beside a few broken bytes still mean UTF-8.
    return "cp1252" if text.isascii() and not head.isascii() else "utf-8"


def _decode(data: bytes, encoding: str, errors: str, first_line: int) -> str:
    try:
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = first_line + data[: error.start].count(b"\n")
        problem = f"the text is not {encoding}; pass the right --encoding"
        raise TableError(problem, f"line {line}") from None


def check_line_lengths(data: bytes, first_line: int) -> None:
    """Refuse an endless line, by looking for a line end in each stretch of the limit's length."""
    start = 0
    while len(data) - start > limits.MAX_LINE_BYTES:
        stop = start + limits.MAX_LINE_BYTES + 1
        end = max(data.rfind(b"\n", start, stop), data.rfind(b"\r", start, stop))
        if end < 0:
            raise limits.line_too_long(first_line + data.count(b"\n", 0, start))
        start = end + 1
