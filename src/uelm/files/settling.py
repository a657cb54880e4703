"""Settling one rule for each column, from a sample of its cells."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import polars as pl

from uelm.files.cells.dates import order_shown
from uelm.files.cells.holes import VALUE_MARKERS, Holes, markers_that_are_labels
from uelm.files.cells.kinds import infer_kind, stored_kind
from uelm.files.cells.labels import as_text
from uelm.files.cells.numbers import NumberStyle, mark_shown
from uelm.files.cells.rules import Rule
from uelm.files.errors import CellError
from uelm.files.formats.raw import RawTable, Shortcut
from uelm.files.names import fold
from uelm.files.options import Kind, ReadOptions

_Choice = TypeVar("_Choice")
_PLAIN = r"^-?(?:0|[1-9][0-9]{0,14})(?:[.,][0-9]+)?(?:e[-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Setting:
    """What holds for all columns of one reading."""

    raw: RawTable
    options: ReadOptions
    imposed: Mapping[str, Kind] | None
    categorical: Collection[str]
    carried: Collection[str]

    @property
    def is_complete(self) -> bool:
        """Whether the sample is the whole table."""
        return not self.raw.samples


@dataclass(frozen=True)
class Column:
    """One column of the sample, and what its own cells show."""

    name: str
    position: int
    sample: pl.Series
    setting: Setting

    @property
    def is_text(self) -> bool:
        return self.sample.dtype == pl.String

    @property
    def is_carried(self) -> bool:
        return self.name in self.setting.carried

    @cached_property
    def named_holes(self) -> Holes:
        options = self.setting.options
        extra = () if self.is_carried else _for_column(options.na_values, self.name)
        return Holes(extra, _for_column(options.not_na, self.name))

    @cached_property
    def filled(self) -> pl.Series:
        return self.named_holes.blank(as_text(self.sample)).drop_nulls()

    @cached_property
    def kind(self) -> Kind:
        if imposed := (self.setting.imposed or {}).get(self.name):
            return imposed
        if self.name in self.setting.categorical:
            return "category"
        known = self.setting.raw.declared.get(self.name) or stored_kind(self.sample.dtype)
        return known or infer_kind(self.filled)

    @cached_property
    def labels_like_holes(self) -> tuple[str, ...]:
        """A model remembers these, so a file to predict is never asked."""
        if self.kind not in ("category", "text") or self.setting.imposed is not None:
            return ()
        declared = self.setting.raw.labels.get(self.name, ())
        found = [label for label in declared if label.lower() in VALUE_MARKERS - {"", "?", "none"}]
        found += markers_that_are_labels(as_text(self.sample))
        return tuple(dict.fromkeys(x for x in found if x not in self.named_holes.extra))

    @cached_property
    def mark(self) -> str | None:
        if self.kind != "number" or not self.is_text:
            return None
        return mark_shown(self.filled, stored=self.setting.raw.separator is None)

    @cached_property
    def day_first(self) -> bool | None:
        return order_shown(self.filled) if self.kind == "date" and self.is_text else None


def settle(columns: Sequence[Column]) -> list[Rule]:
    """A column that does not show its own decimal mark or date order follows the others."""
    used = [column for column in columns if not column.is_carried]
    mark = agreed(column.mark for column in used) or agreed(column.mark for column in columns)
    day_first = agreed(column.day_first for column in columns)
    rules = (_rule(column, mark, day_first) for column in columns)
    return [
        _carrying(rule, column) if column.is_carried else _narrowed(rule, column)
        for rule, column in zip(rules, columns, strict=True)
    ]


def find_shortcut(columns: Sequence[Column], rules: Sequence[Rule]) -> Shortcut:
    """The number columns that a CSV parser can read unaided, to judge by the sample."""
    numeric = [
        (column, rule)
        for column, rule in zip(columns, rules, strict=True)
        if rule.kind == "number" and column.is_text and not rule.verbatim
    ]
    comma = any(rule.style.mark == "," for _, rule in numeric)
    holes = {}
    for column, rule in numeric:
        text = column.sample.str.replace(",", ".", literal=True) if comma else column.sample
        odd = column.sample.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        alike = (
            rule.style.mark == ","
        ) == comma and column.setting.raw.separator != rule.style.mark
        if alike and odd.n_unique() <= 1 and not rule.holes.blank(odd).count():
            holes[rule.position] = odd[0] if len(odd) else ""
    return Shortcut(holes, comma and bool(holes))


def agreed(choices: Iterable[_Choice | None]) -> _Choice | None:
    """The one choice that all who made one have made."""
    made = {choice for choice in choices if choice is not None}
    return made.pop() if len(made) == 1 else None


def _rule(column: Column, file_mark: str | None, file_order: bool | None) -> Rule:
    setting, named = column.setting, column.named_holes
    options, separator = setting.options, setting.raw.separator
    mark = _choose(setting, options.decimal_mark, column.mark, file_mark)
    # A comma-separated file hardly groups thousands by points, whatever a model was trained on.
    doubtful = separator == "," and setting.imposed is not None and not (column.mark or file_mark)
    plain_points = mark != "," or separator is None or (doubtful and options.thousands != ".")
    return Rule(
        column.name,
        column.position,
        column.kind,
        Holes(named.extra, named.kept + column.labels_like_holes),
        NumberStyle(mark, plain_points),
        _choose(setting, options.day_first, column.day_first, file_order),
        imposed=setting.imposed is not None,
    )


def _choose(setting: Setting, given: _Choice | None, *shown: _Choice | None) -> _Choice | None:
    """An option beats what a file shows, unless a model brought it along from another file."""
    choices = (given, *shown) if setting.imposed is None else (*shown, given)
    return next((choice for choice in choices if choice is not None), None)


def _narrowed(rule: Rule, column: Column) -> Rule:
    """The rule for integers or plain dates, where no cell needs more."""
    if not column.is_text:
        dtype = column.sample.dtype
        return replace(
            rule, whole=dtype.is_integer() if rule.kind == "number" else dtype == pl.Date
        )
    if rule.kind == "date":
        clock = column.filled.str.contains(
            "[ T][0-9:.]*[1-9][0-9:.]*[:.]|:[0-9:.]*[1-9]|[AaPp][Mm]"
        )
        zoned = column.filled.str.contains(":[0-9.]+ ?[-+]")
        midnights = column.filled.str.contains(":").any() and not column.setting.is_complete
        return replace(rule, whole=not (clock.any() or zoned.any() or midnights))
    # A fraction may yet turn up in rows that the sample has not seen.
    if rule.kind == "number" and column.setting.is_complete and len(column.filled):
        return replace(rule, whole=column.filled.str.contains("^[-+]?[0-9]{1,15}$").all())
    return rule


def _carrying(rule: Rule, column: Column) -> Rule:
    """The rule for a column that is only written out again: typed only if that loses nothing."""
    if not column.is_text:
        return replace(rule, verbatim=True)
    plain = rule.kind == "number" and column.filled.str.contains(_PLAIN).all()
    typed = plain or (rule.kind in ("date", "time") and column.setting.raw.separator is None)
    if typed and column.setting.is_complete and _is_lossless(_narrowed(rule, column), column):
        return _narrowed(rule, column)
    style = rule.style if rule.kind == "number" else NumberStyle()
    return replace(rule, kind="text", style=style, verbatim=True)


def _is_lossless(rule: Rule, column: Column) -> bool:
    try:
        return rule.apply(column.sample).drop_nulls().n_unique() == column.filled.n_unique()
    except CellError:
        return False


def _for_column(entries: Sequence[str], name: str) -> tuple[str, ...]:
    """Entries hold for every column, or for one where they read COLUMN=VALUE."""
    split = (entry.rpartition("=") for entry in entries)
    return tuple(value for column, _, value in split if not column or fold(column) == fold(name))
