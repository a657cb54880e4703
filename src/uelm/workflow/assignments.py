"""Flags that give a column some numbers, such as wind=360 or score=0:100."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from uelm.columns.names import resolve_column
from uelm.messages import InputError, quoted

Value = TypeVar("Value")


def read_periods(given: Iterable[str], columns: Collection[str]) -> dict[str, float] | None:
    return _by_column(given, columns, "periods", "a length, such as wind=360", float) or None


def read_costs(given: Iterable[str], columns: Collection[str]) -> dict[str, float]:
    return _by_column(given, columns, "cost", "a cost above 0, such as mri=400", _positive)


def read_bounds(
    given: Iterable[str], columns: Collection[str]
) -> dict[str, tuple[float | None, float | None]]:
    return _by_column(given, columns, "bounds", "a range, such as score=0:100", _range)


def _by_column(
    given: Iterable[str],
    columns: Collection[str],
    option: str,
    wanted: str,
    read: Callable[[str], Value],
) -> dict[str, Value]:
    found = {}
    for text in given:
        try:
            name, written = text.rsplit("=", 1)
            value = read(written)
        except ValueError:
            problem = f"takes a column and {wanted}, not {quoted(text)}"
            raise InputError(problem, option=option) from None
        found[resolve_column(name, columns, option)] = value
    return found


def _positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def _range(text: str) -> tuple[float | None, float | None]:
    low, high = (own.strip() for own in text.split(":"))
    if not float(low or "-inf") < float(high or "inf"):
        raise ValueError(text)
    return float(low) if low else None, float(high) if high else None
