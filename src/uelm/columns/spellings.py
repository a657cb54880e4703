"""How people spell holes, numbers, limits, dates and times.

The patterns serve both `re` and polars, so they use only the syntax that the two share. Those for
dates and times come with the strftime formats that read them.

A *limit word*, such as ND, stands for a limit without giving it. Taken for a hole, such a cell
would be filled with a typical value, far beyond its limit. So it is refused, with the advice that
the last functions here put into words.
"""

import re

from uelm.cells import SIGN

# Markers: the spellings of a hole, in lower case.
_MARKER_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "\\n")
_MARKER_SIGNS = ("", "?", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
_SPREADSHEET_ERRORS = (
    "#n/a #na #div/0! #value! #ref! #name? #num! #null! "
    "#spill! #calc! #field! #blocked! #connect! #busy! #unknown! #getting_data"
)
MARKERS = frozenset((*_MARKER_WORDS, *_MARKER_SIGNS, *_SPREADSHEET_ERRORS.split()))
# "None" is an answer among labels, and a hole among values.
VALUE_MARKERS = MARKERS | {"none"}
NAMES_LIKE_MARKERS = ("Na", "Nan", "Nat")  # no program writes a hole so: sodium, and two names

CURRENCY = r"(?:(?:US|[ACR])?[$€£¥₹₩₽₺¢]|USD|EUR|GBP|CHF)"
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}"  # these separate thousands under either mark
OTHER_MARK = {".": ",", ",": "."}


def _either(patterns: dict[str, str] | tuple[str, ...]) -> str:
    """A pattern that matches any one of these patterns."""
    return f"(?:{'|'.join(patterns)})"


def digits_pattern(mark: str) -> str:
    """A pattern for a number without its sign, whose decimal mark is ``mark``."""
    separator = f"[{OTHER_MARK[mark]}{GROUPING}]"
    western = f"[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+"  # 1,234,567
    indian = f"[1-9][0-9]?(?:{separator}[0-9]{{2}})+{separator}[0-9]{{3}}"  # 12,34,567
    grouped = f"{western}|{indian}" if mark == "." else western
    whole = f"(?:[0-9]+|{grouped})"
    return f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_PLUS_OR_MINUS = "[-+\N{MINUS SIGN}\N{EN DASH}]"
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
# Such as 1.5, -1.234,5, ($12) or 3 %.
NUMBER = (
    f"^(?:{_PLUS_OR_MINUS}|[(])? *(?:{CURRENCY} *{_PLUS_OR_MINUS}?)?"
    f"(?:{digits_pattern('.')}|{digits_pattern(',')}|(?i:inf(?:inity)?))"
    f"(?: *(?:{CURRENCY}|%))?(?:{_MINUS}|[)])?$"
)

# What laboratories write for a value too small to measure.
_NON_DETECT = (
    "(?i:n[./]?d[.]?|bdl|bld|blq|bql|bloq|l?lo[dq]|not detected|non[- ]?detect(?:ed)?"
    "|undetect(?:ed|able)|below (?:lod|loq|detection(?: limit)?))"
)
_LIMIT_PREFIX = f"{_NON_DETECT}[ ,:]*[(]? *"
LIMIT = f"^(?:{SIGN}|{_LIMIT_PREFIX}(?:<=?|≤)) *{NUMBER[1:]}"  # such as <0.5 or ND (<0.5)
OPEN_BAND = "^([0-9]+(?:[.,][0-9]+)*) ?[+]$"  # such as 90+
# Such as 90+, 18-64 or 18 to 64.
BAND = f"{OPEN_BAND}|^[0-9]+(?:[.,][0-9]+)? ?(?:{_MINUS}|to) ?[0-9]+(?:[.,][0-9]+)?$"
# Other ways to write a limit. Its plain form is the given sign, and then the pattern's group.
LIMIT_FORMS = {f"^{_LIMIT_PREFIX}([<≤][^)]*?) *[)]?$": "", OPEN_BAND: ">="}
# A word for a limit that does not say what the limit is: ND, <LOD, or T for a trace.
LIMIT_WORD = (
    f"^(?:(?:{_NON_DETECT}|{SIGN} ?[A-Za-z][A-Za-z. ]*)(?: ?[(][0-9.,]+[)])?|(?i:t|tr|trace))$"
)

# A number that cannot be a code, since it has no padding and fits a float.
PLAIN_NUMBER = "^-?(?:0|[1-9][0-9]{0,14})(?:[.,][0-9]+)?(?:e[-+]?[0-9]+)?$"
BOOLEAN = "(?i)^(?:true|false)$"

_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_MONTH = "(?:0?[1-9]|1[0-2])"
_YEAR = "[12][0-9]{3}"
_MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR_FORMATS = {_YEAR: "%Y", "[0-9]{2}": "%y"}

# Each pattern has the format that reads it. {a} and {b} are day and month, in either order.
DATE_FORMATS = {
    # 2024-01-31
    **{f"{_YEAR}[{sep}]{_MONTH}[{sep}]{_DAY}": f"%Y{sep}%m{sep}%d" for sep in "-/."},
    # 31/01/2024 or 1-31-24
    **{
        f"{_DAY}{sep}{_DAY}{sep}{year}": f"{{a}}{sep}{{b}}{sep}{year_format}"
        for sep in "/-"
        for year, year_format in _YEAR_FORMATS.items()
    },
    # Dots always put the day first. A short year needs padding, to differ from version 1.2.10.
    f"{_DAY}[.]{_MONTH}[.]{_YEAR}": "%d.%m.%Y",
    "[0-3][0-9][.](?:0[1-9]|1[0-2])[.][0-9]{2}": "%d.%m.%y",
    # 31 January 2024 or 31JAN24
    **{
        f"{_DAY}{sep}{_MONTH_NAME}{sep}{year}": f"%d{sep}%B{sep}{year_format}"
        for sep in (" ", "-", "/", "")
        for year, year_format in _YEAR_FORMATS.items()
    },
    # January 31, 2024
    **{f"{_MONTH_NAME} {_DAY}{comma} {_YEAR}": f"%B %d{comma} %Y" for comma in (",", "")},
}
MONTH_FORMATS = {f"{_YEAR}-(?:0[1-9]|1[0-2])": "%Y-%m", f"{_MONTH_NAME} {_YEAR}": "%B %Y"}

_HOUR = "(?:[01]?[0-9]|2[0-3])"
_HOUR_OF_12 = "(?:0?[1-9]|1[0-2])"
_SIXTY = "[0-5][0-9]"  # minutes or seconds
_SECONDS = f"{_SIXTY}(?:[.,][0-9]{{1,9}})?"  # the formats read a point, so a comma must become one
TIME_FORMATS = {
    f"{_HOUR}:{_SIXTY}:{_SECONDS}": "%H:%M:%S%.f",
    f"{_HOUR}:{_SIXTY}": "%H:%M",
    f"(?:[01][0-9]|2[0-3])[.]{_SIXTY}[.]{_SIXTY}": "%H.%M.%S",
    **{
        f"{_HOUR_OF_12}:{_SIXTY}:{_SECONDS}{space}[ap]m": f"%I:%M:%S%.f{space}%p"
        for space in (" ", "")
    },
    **{f"{_HOUR_OF_12}:{_SIXTY}{space}[ap]m": f"%I:%M{space}%p" for space in (" ", "")},
}
DATE_TIME_JOINS = (" ", "T", ", ")
ZONE_FORMATS = {
    "": "",
    " UTC": " UTC",
    **{f"{space}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)": f"{space}%#z" for space in ("", " ")},
}


_CLOCK = f"{_either(DATE_TIME_JOINS)}{_either(TIME_FORMATS)}{_either(ZONE_FORMATS)}"
DATE = f"(?i)^(?:{_either(DATE_FORMATS)}(?:{_CLOCK})?|{_either(MONTH_FORMATS)})$"
ISO_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
TIME = f"(?i)^{_either(TIME_FORMATS)}$"
# A time of day that ends with a zone.
ZONED = "(?i):[0-9.,]+ ?(?:[ap]m ?)?(?:Z|UTC|[-+][0-9:]+)$"
# Hours, which may pass 24, with minutes and perhaps seconds. Each is a group, after the sign.
ELAPSED = f"^(-?)([0-9]+):({_SIXTY})(?::({_SIXTY}(?:[.][0-9]+)?))?$"


def is_limit_word(cell: object) -> bool:
    """Whether a cell is a word such as ND, which stands for a limit without giving it."""
    return isinstance(cell, str) and re.search(LIMIT_WORD, cell.strip()) is not None


def file_advice(word: str) -> str:
    """The remedy for a limit word in a file.

    A remedy otherwise holds no text of the user's, but a limit word is safe, as it has no braces.
    """
    example = _example_limit(word)
    return f"if it stands for a limit, give that limit as in {{limits:'{word}={example}'}}"


def frame_advice(word: str) -> str:
    """The remedy for a limit word in a table in memory."""
    return (
        f"if it stands for a limit, write the cell as that limit, such as '{_example_limit(word)}'"
    )


def _example_limit(word: str) -> str:
    return ">1000" if word.startswith((">", "≥")) else "<0.5"
