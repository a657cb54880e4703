"""The options that override what the reader would infer.

`ReadOptions` is shared by `read_table`, by the command, whose help is its docstring, and by model
files, which remember some of the options as JSON.

For a later file, what the user says now comes first, then what its cells show, and last the
`Habits` of the training file.
"""

import codecs
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self, get_args

from uelm.messages import InputError, quoted

SEPARATORS = {
    "tab": "\t",
    "semicolon": ";",
    "pipe": "|",
    "comma": ",",
    "space": " ",
    "aligned": "  ",
}
_LISTS = ("na_values", "not_na", "limits", "categorical")  # the repeatable options
# The command's help imports this module, which therefore borrows no pattern from a heavier one.
_NUMBER = "[-+]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9]+)?"
# [COLUMN=]WORD=LIMIT, such as ND=<0.5 or lead=ND=<0.01
_LIMIT_ENTRY = re.compile(
    r"(?:(?P<column>.*[^<>])=)? *(?P<word>[^=\s].*?) *= *"
    rf"(?P<sign>[<>]=?|[≤≥]) *(?P<bound>{_NUMBER}) *"
)
# A date format that says in which order the numbers of 01/02/03 come.
_SETS_THE_ORDER = "%-?[dm][-/]%-?[dm]|%y[-/.]%-?[dm]"


class Habits(NamedTuple):
    """How a training file wrote its cells. `None` is a matter that it did not show."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    day_first: bool | None = None


class LimitEntry(NamedTuple):
    """A word that stands for a limit."""

    column: str  # empty for every column
    word: str  # in lower case
    limit: str  # such as <0.5


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. `None` leaves a matter to inference.

    Parameters
    ----------
    na_values
        Another code for a missing value, such as -999; COLUMN=VALUE for one column. Repeatable.
    not_na
        Text such as NA that is a real value here; COLUMN=VALUE for one column, as in element=Na.
        Repeatable.
    limits
        A word among numbers that stands for a detection limit, such as 'ND=<0.5'; 'lead=ND=<0.5'
        for one column. Repeatable.
    categorical
        A column whose numbers are codes for categories. Repeatable.
    format
        csv (any delimited or aligned text), xlsx, xls, parquet, arff, jsonl, dta, sav, zsav,
        sas7bdat or xpt.
    encoding
        A text file's encoding: any that Python knows, such as utf-16 or cp1251.
    separator
        What separates the cells: one character, or comma, semicolon, tab, pipe, space (any blanks)
        or aligned (two or more).
    sheet
        A workbook's sheet, by name or counted from 1.
    skip_rows
        The number of lines above the header, blank ones included.
    skip_footer
        The number of rows below the data, blank ones not included.
    header
        Whether the first row holds names. If not, they are column_1, column_2 and so on.
    units_row
        Whether a row of units follows the header.
    decimal
        The decimal mark: a point or a comma.
    thousands
        The separator of thousands: a comma, a point, a space or an apostrophe.
    day_first
        Whether 01/02/2024 is the first of February.
    date_format
        A strftime format for dates that are not recognised, such as '%y/%m/%d %H:%M' or %Y%m%d.
    """

    format: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    header: bool | None = None
    units_row: bool | None = None
    decimal: str | None = None
    thousands: str | None = None
    day_first: bool | None = None
    date_format: str | None = None
    na_values: tuple[str, ...] = ()
    not_na: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.limits, Mapping):
            entries = [f"{word}={limit}" for word, limit in self.limits.items()]
            object.__setattr__(self, "limits", entries)
        for name in _LISTS:
            object.__setattr__(self, name, as_texts(getattr(self, name)))
        self._check_types()
        self._check_separator()
        self._check_encoding()
        self._check_marks()
        for entry in self.limits:
            _parse_limit(entry)

    def to_dict(self) -> dict[str, Any]:
        """Return the options that are set, as JSON values."""
        values = {field.name: getattr(self, field.name) for field in fields(ReadOptions)}
        given = {name: value for name, value in values.items() if value not in (None, ())}
        return {name: list(value) if name in _LISTS else value for name, value in given.items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build the options from values such as `to_dict` gives, refusing any unknown name."""
        unknown = sorted(set(values) - {field.name for field in fields(cls)})
        if unknown:
            raise InputError(f"unknown reading option {unknown[0]!r}")
        return cls(**values)

    def over(self, remembered: "ReadOptions", columns: Iterable[str] = ()) -> "OptionsForModel":
        """Lay these options over those that a model of these ``columns`` remembers.

        Repeatable options add up.
        """
        values = self.to_dict()
        for name in _LISTS:
            values[name] = getattr(remembered, name) + getattr(self, name)
        # A word that is now given a limit is no longer the hole that it was in training.
        words = {entry.word for entry in self.limit_entries}
        holes = [hole for hole in remembered.na_values if hole.split("=")[-1].lower() not in words]
        values["na_values"] = (*holes, *self.na_values)
        has_new_order = self.day_first not in (None, remembered.day_first)
        if not (has_new_order and re.match(_SETS_THE_ORDER, remembered.date_format or "")):
            values.setdefault("date_format", remembered.date_format)
        habits = Habits(
            remembered.separator, remembered.decimal, remembered.thousands, remembered.day_first
        )
        model_columns = (*columns, *(name for _, name in remembered.named_columns))
        return OptionsForModel(**values, habits=habits, model_columns=model_columns)

    @property
    def named_columns(self) -> list[tuple[str, str]]:
        """The option and the column of each entry that holds for one column only."""
        named = [("na_values", entry.rpartition("=")[0]) for entry in self.na_values]
        named += [("not_na", entry.rpartition("=")[0]) for entry in self.not_na]
        named += [("limits", entry.column) for entry in self.limit_entries]
        return [(option, column) for option, column in named if column]

    @property
    def limit_entries(self) -> list[LimitEntry]:
        """The words that stand for limits, in the order in which they were given."""
        return [_parse_limit(entry) for entry in self.limits]

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, as given or as the thousands separator implies it."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    @property
    def separator_text(self) -> str | None:
        """The separator itself, where it was given by name."""
        given = "tab" if self.separator == r"\t" else self.separator
        return SEPARATORS.get(given or "", given)

    def _check_types(self) -> None:
        for field in fields(ReadOptions):
            value = getattr(self, field.name)
            has_wrong_type = field.name not in _LISTS and type(value) not in get_args(field.type)
            is_negative = isinstance(value, int) and value < 0
            if has_wrong_type or is_negative:
                raise InputError(f"cannot be {value!r}", option=field.name)

    def _check_separator(self) -> None:
        text = self.separator_text
        if text is None or text in SEPARATORS.values():
            return
        if len(text) != 1 or not text.isascii() or text in '"\r\n':
            names = ", ".join(SEPARATORS)
            raise InputError(f"takes one character or one of {names}", option="separator")

    def _check_encoding(self) -> None:
        try:
            # Encoding something also refuses the codecs that are not for text, such as base64.
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            problem = f"{self.encoding!r} is unknown"
            raise InputError(problem, "try cp1252", option="encoding") from None

    def _check_marks(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("takes '.' or ','", option="decimal")
        if self.thousands not in (None, ".", ",", " ", "'"):
            raise InputError("takes '.', ',', a space or an apostrophe", option="thousands")
        if self.decimal and self.decimal == self.thousands:
            raise InputError("must differ from the separator of thousands", option="decimal")


@dataclass(frozen=True, kw_only=True)
class OptionsForModel(ReadOptions):
    """How to read a table for a saved model, which may have brought some of the options along."""

    habits: Habits
    model_columns: tuple[str, ...]  # its inputs, its targets, and those that its options name


def _parse_limit(entry: str) -> LimitEntry:
    """Parse one entry of the option ``limits``. Its word must not itself be a number."""
    found = _LIMIT_ENTRY.fullmatch(entry)
    if not found or re.fullmatch(_NUMBER, found["word"]) or math.isinf(float(found["bound"])):
        raise InputError(
            f"cannot be {quoted(entry)}",
            "give a word, then a sign and a number with a decimal point, as in {limits:'ND=<0.5'}",
            option="limits",
        )
    return LimitEntry(found["column"] or "", found["word"].lower(), found["sign"] + found["bound"])


def as_texts(values: object) -> tuple[str, ...]:
    """Turn `None`, one value or several into a tuple of distinct strings, in their order."""
    if values is None:
        return ()
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(dict.fromkeys(map(str, several)))
