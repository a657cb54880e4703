"""The options that override what the reader would infer."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, Self

from uelm.files.errors import TableError

Kind = Literal["number", "category", "boolean", "date", "time", "text"]

SEPARATORS = {
    "tab": "\t",
    "semicolon": ";",
    "pipe": "|",
    "comma": ",",
    "space": " ",
    "aligned": "  ",
}
_LISTS = ("na_values", "not_na", "categorical")
_TYPES = {
    str: ("format", "encoding", "separator", "sheet", "decimal", "thousands"),
    int: ("skip_rows", "skip_footer"),
    bool: ("header", "units_row", "day_first"),
}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table. `None` leaves a matter to inference; `read_table` describes each."""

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
    na_values: tuple[str, ...] = ()
    not_na: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in _LISTS:
            object.__setattr__(self, name, as_texts(getattr(self, name)))
        self._check_types()
        self._check_text()
        self._check_marks()

    def to_dict(self) -> dict[str, Any]:
        """The options that are set, as JSON values."""
        given = {name: value for name, value in asdict(self).items() if value not in (None, ())}
        return {name: list(value) if name in _LISTS else value for name, value in given.items()}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        if unknown := sorted(set(values) - {field.name for field in fields(cls)}):
            raise TableError(f"unknown reading option {unknown[0]!r}")
        return cls(**values)

    def over(self, remembered: "ReadOptions") -> Self:
        """These options laid over those that a model remembers. Lists add up."""
        mine, theirs = self.to_dict(), remembered.to_dict()
        if self.decimal_mark:
            theirs |= {"decimal": None, "thousands": None}
        lists = {name: getattr(remembered, name) + getattr(self, name) for name in _LISTS}
        return self.from_dict(theirs | mine | lists)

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
        for kind, names in _TYPES.items():
            for name in names:
                value = getattr(self, name)
                negative = isinstance(value, int) and value < 0
                if value is not None and (type(value) is not kind or negative):
                    raise TableError(f"--{name.replace('_', '-')} cannot be {value!r}")

    def _check_text(self) -> None:
        text = self.separator_text
        usable = text in (None, *SEPARATORS.values())
        if not usable and not (text and len(text) == 1 and text.isascii() and text not in '"\r\n'):
            raise TableError(f"--separator takes one character or one of {', '.join(SEPARATORS)}")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise TableError(f"--encoding {self.encoding!r} is unknown; try cp1252") from None

    def _check_marks(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise TableError("--decimal takes '.' or ','")
        if self.thousands not in (None, ".", ",", " ", "'"):
            raise TableError("--thousands takes '.', ',', a space or an apostrophe")
        if self.decimal and self.decimal == self.thousands:
            raise TableError("--decimal and --thousands must differ")


def as_texts(values: object) -> tuple[str, ...]:
    """One value or several, as distinct strings."""
    if values is None:
        return ()
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(dict.fromkeys(map(str, several)))
