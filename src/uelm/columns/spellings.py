"""How people spell holes, numbers, dates and times, as patterns for both `re` and polars.

Words such as ND, which stand for a limit without giving it, and what to do about them.

Taken for a hole, such a cell would be filled with a typical value, far beyond its limit.
"""

import re

from uelm.censoring import SIGN

_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "\\n")
_SIGNS = ("", "?", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
_SPREADSHEET_ERRORS = (
    "#n/a #na #div/0! #value! #ref! #name? #num! #null! "
    "#spill! #calc! #field! #blocked! #connect! #busy! #unknown! #getting_data"
)
MARKERS = frozenset((*_WORDS, *_SIGNS, *_SPREADSHEET_ERRORS.split()))
# "None" is an answer among labels, and a hole among values.
VALUE_MARKERS = MARKERS | {"none"}
NAMES_LIKE_MARKERS = ("Na", "Nan", "Nat")  # no program writes a hole so: sodium, and two names

CURRENCY = r"(?:(?:US|[ACR])?[$€£¥₹₩₽₺¢]|USD|EUR|GBP|CHF)"
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}"
OTHER_MARK = {".": ",", ",": "."}


def digits_pattern(mark: str) -> str:
    """A number without its sign, whose decimal mark is this."""
    group = f"[{OTHER_MARK[mark]}{GROUPING}]"
    western = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    indian = f"[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    whole = f"(?:[0-9]+|{western}{f'|{indian}' if mark == '.' else ''})"
    return f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_SIGN = "[-+\N{MINUS SIGN}\N{EN DASH}]"
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
NUMBER = (
    f"^(?:{_SIGN}|[(])? *(?:{CURRENCY} *{_SIGN}?)?"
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
BAND = f"{OPEN_BAND}|^[0-9]+(?:[.,][0-9]+)? ?(?:{_MINUS}|to) ?[0-9]+(?:[.,][0-9]+)?$"
# Other ways to write a limit. Its plain form is the given sign, and then the pattern's group.
LIMIT_FORMS = {f"^{_LIMIT_PREFIX}([<≤][^)]*?) *[)]?$": "", OPEN_BAND: ">="}
# A word for a limit that does not say what the limit is: ND, <LOD, or T for a trace.
LIMIT_WORD = (
    f"^(?:(?:{_NON_DETECT}|{SIGN} ?[A-Za-z][A-Za-z. ]*)(?: ?[(][0-9.,]+[)])?|(?i:t|tr|trace))$"
)

# What every rule reads alike: it has no padding, and fits a float.
PLAIN_NUMBER = "^-?(?:0|[1-9][0-9]{0,14})(?:[.,][0-9]+)?(?:e[-+]?[0-9]+)?$"
BOOLEAN = "(?i)^(?:true|false)$"

# Each pattern has the format that reads it. {a} and {b} are day and month, in either order.
_DAY = "(?:0?[1-9]|[12][0-9]|3[01])"
_MONTH = "(?:0?[1-9]|1[0-2])"
_YEAR = "[12][0-9]{3}"
_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEARS = {_YEAR: "%Y", "[0-9]{2}": "%y"}
DATE_FORMATS = {
    **{f"{_YEAR}[{s}]{_MONTH}[{s}]{_DAY}": f"%Y{s}%m{s}%d" for s in "-/."},
    **{f"{_DAY}{s}{_DAY}{s}{y}": f"{{a}}{s}{{b}}{s}{f}" for s in "/-" for y, f in _YEARS.items()},
    # Dots always put the day first. A short year needs padding, to differ from version 1.2.10.
    f"{_DAY}[.]{_MONTH}[.]{_YEAR}": "%d.%m.%Y",
    "[0-3][0-9][.](?:0[1-9]|1[0-2])[.][0-9]{2}": "%d.%m.%y",
    **{
        f"{_DAY}{s}{_NAME}{s}{y}": f"%d{s}%B{s}{f}" for s in (*" -/", "") for y, f in _YEARS.items()
    },
    **{f"{_NAME} {_DAY}{s} {_YEAR}": f"%B %d{s} %Y" for s in (",", "")},
}
MONTH_FORMATS = {f"{_YEAR}-(?:0[1-9]|1[0-2])": "%Y-%m", f"{_NAME} {_YEAR}": "%B %Y"}

_HOUR, _SIXTY = "(?:[01]?[0-9]|2[0-3])", "[0-5][0-9]"
TIME_FORMATS = {
    f"{_HOUR}:{_SIXTY}:{_SIXTY}(?:[.][0-9]{{1,9}})?": "%H:%M:%S%.f",
    f"{_HOUR}:{_SIXTY}": "%H:%M",
    f"(?:[01][0-9]|2[0-3])[.]{_SIXTY}[.]{_SIXTY}": "%H.%M.%S",
    **{f"{_MONTH}:{_SIXTY}:{_SIXTY}{s}[ap]m": f"%I:%M:%S{s}%p" for s in (" ", "")},
    **{f"{_MONTH}:{_SIXTY}{s}[ap]m": f"%I:%M{s}%p" for s in (" ", "")},
}
DATE_TIME_JOINS = (" ", "T", ", ")
ZONE_FORMATS = {
    "": "",
    " UTC": " UTC",
    **{f"{s}(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)": f"{s}%#z" for s in ("", " ")},
}


def _either(patterns: dict[str, str] | tuple[str, ...]) -> str:
    return f"(?:{'|'.join(patterns)})"


_CLOCK = f"{_either(DATE_TIME_JOINS)}{_either(TIME_FORMATS)}{_either(ZONE_FORMATS)}"
DATE = f"(?i)^(?:{_either(DATE_FORMATS)}(?:{_CLOCK})?|{_either(MONTH_FORMATS)})$"
ISO_DAY = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
TIME = f"(?i)^{_either(TIME_FORMATS)}$"
ZONED = "(?i):[0-9.]+ ?(?:[ap]m ?)?(?:Z|UTC|[-+][0-9:]+)$"
ELAPSED = f"^(-?)([0-9]+):({_SIXTY})(?::({_SIXTY}(?:[.][0-9]+)?))?$"  # hours may pass 24


def is_limit_word(cell: object) -> bool:
    return isinstance(cell, str) and re.search(LIMIT_WORD, cell.strip()) is not None


def file_advice(word: str) -> str:
    """The remedy for a limit word in a file. The word may stand in it, as it has no braces."""
    return f"if it stands for a limit, give that limit as in {{limits:'{word}={_example(word)}'}}"


def frame_advice(word: str) -> str:
    """The remedy for a limit word in a table in memory."""
    return f"if it stands for a limit, write the cell as that limit, such as '{_example(word)}'"


def _example(word: str) -> str:
    return ">1000" if word.startswith((">", "≥")) else "<0.5"
