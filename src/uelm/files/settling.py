"""Settling one rule for each column from a sample of its cells, and saying what was inferred."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import polars as pl

from uelm.columns.dates import order_shown
from uelm.columns.kinds import FEW_LABELS, Kind
from uelm.columns.labels import as_text
from uelm.columns.names import fold
from uelm.columns.numbers import NumberStyle, mark_shown
from uelm.columns.rules import Holes, Rule, kind_of_text, markers_that_are_labels, stored_kind
from uelm.columns.spellings import PLAIN_NUMBER, VALUE_MARKERS
from uelm.files.formats.raw import RawTable, Shortcut
from uelm.files.options import ReadOptions
from uelm.messages import InputError, Note, counted, listed, quoted

_Choice = TypeVar("_Choice")
_NUMBER_NOTES = {
    "%": ("dropped percent signs in {}, so 5% is 5", ""),
    "[$€£¥]": ("dropped currency signs in {}", ""),
    "^0[0-9]{2,}$": ("dropped leading zeros in {}", "{categorical}"),
}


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
class SampledColumn:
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
    def declared_kind(self) -> Kind | None:
        if imposed := (self.setting.imposed or {}).get(self.name):
            return imposed
        if self.name in self.setting.categorical:
            return "category"
        return self.setting.raw.declared.get(self.name) or stored_kind(self.sample.dtype)

    @cached_property
    def kind(self) -> Kind:
        return self.declared_kind or kind_of_text(self.filled)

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


def settle(columns: Sequence[SampledColumn]) -> list[Rule]:
    """A column that does not show its own decimal mark or date order follows the others."""
    used = [column for column in columns if not column.is_carried]
    mark = agreed(column.mark for column in used) or agreed(column.mark for column in columns)
    day_first = agreed(column.day_first for column in columns)
    rules = (_rule(column, mark, day_first) for column in columns)
    return [
        _carrying(rule, column) if column.is_carried else _narrowed(rule, column)
        for rule, column in zip(rules, columns, strict=True)
    ]


def find_shortcut(columns: Sequence[SampledColumn], rules: Sequence[Rule]) -> Shortcut:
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


def _rule(column: SampledColumn, file_mark: str | None, file_order: bool | None) -> Rule:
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


def _narrowed(rule: Rule, column: SampledColumn) -> Rule:
    """The rule for integers, plain dates or Categorical, where no cell needs more."""
    if rule.kind == "category":
        n_labels, is_declared = column.filled.n_unique(), column.declared_kind is not None
        recurs = n_labels <= max(FEW_LABELS, len(column.filled) / 2)
        return replace(rule, compact=is_declared or recurs)
    if not column.is_text:
        dtype = column.sample.dtype
        compact = dtype.is_integer() if rule.kind == "number" else dtype == pl.Date
        return replace(rule, compact=compact)
    if rule.kind == "date":
        clock = column.filled.str.contains(
            "[ T][0-9:.]*[1-9][0-9:.]*[:.]|:[0-9:.]*[1-9]|[AaPp][Mm]"
        )
        zoned = column.filled.str.contains(":[0-9.]+ ?[-+]")
        midnights = column.filled.str.contains(":").any() and not column.setting.is_complete
        return replace(rule, compact=not (clock.any() or zoned.any() or midnights))
    # A fraction may yet turn up in rows that the sample has not seen.
    if rule.kind == "number" and column.setting.is_complete and len(column.filled):
        return replace(rule, compact=column.filled.str.contains("^[-+]?[0-9]{1,15}$").all())
    return rule


def _carrying(rule: Rule, column: SampledColumn) -> Rule:
    """The rule for a column that is only written out again: typed only if that loses nothing."""
    if not column.is_text:
        return replace(rule, verbatim=True)
    plain = rule.kind == "number" and column.filled.str.contains(PLAIN_NUMBER).all()
    typed = plain or (rule.kind in ("date", "time") and column.setting.raw.separator is None)
    if typed and column.setting.is_complete and _is_lossless(_narrowed(rule, column), column):
        return _narrowed(rule, column)
    style = rule.style if rule.kind == "number" else NumberStyle()
    return replace(rule, kind="text", style=style, verbatim=True)


def _is_lossless(rule: Rule, column: SampledColumn) -> bool:
    try:
        return rule.apply(column.sample).drop_nulls().n_unique() == column.filled.n_unique()
    except InputError:
        return False


def _for_column(entries: Sequence[str], name: str) -> tuple[str, ...]:
    """Entries hold for every column, or for one where they read COLUMN=VALUE."""
    split = (entry.rpartition("=") for entry in entries)
    return tuple(value for column, _, value in split if not column or fold(column) == fold(name))


def describe_columns(
    columns: Sequence[SampledColumn], rules: Sequence[Rule], empty_rows: int
) -> list[Note]:
    """Short notes on what was inferred from the cells."""
    read = [(c, rule) for c, rule in zip(columns, rules, strict=True) if not c.is_carried]
    numbers = [(c, rule) for c, rule in read if rule.kind == "number" and c.is_text]
    notes = []
    if empty_rows:
        at_least = "" if columns[0].setting.is_complete else "at least "
        notes.append(Note(f"skipped {at_least}{counted(empty_rows, 'empty row')}"))
    if any(rule.style.mark == "," for _, rule in numbers):
        notes.append(Note("decimal commas", "{decimal}"))
    elif _points_are_a_guess(numbers):
        notes.append(Note("took points for decimal marks", "{decimal}"))
    noted = [c for c, _ in numbers if c.filled.str.contains("|".join(_NUMBER_NOTES)).any()]
    for pattern, (text, remedy) in _NUMBER_NOTES.items():
        if names := [c.name for c in noted if c.filled.str.contains(pattern).any()]:
            notes.append(Note(text.format(listed(names, 3)), remedy))
    if (day_first := agreed(column.day_first for column, _ in read)) is not None:
        notes.append(Note("day before month" if day_first else "month before day"))
    for column, _ in read:
        for label in column.labels_like_holes:
            kept = f"{quoted(label)} is a label in {quoted(column.name)}"
            notes.append(Note(kept, "{na_values}"))
    return notes


def remembered_options(columns: Sequence[SampledColumn], given: ReadOptions) -> ReadOptions:
    """The options that say what cells mean. Those that say how one file was saved stay behind."""
    labels = [f"{c.name}={label}" for c in columns for label in c.labels_like_holes]
    shown_order = agreed(column.day_first for column in columns)
    return ReadOptions(
        decimal=given.decimal_mark or agreed(column.mark for column in columns),
        thousands=given.thousands if given.decimal_mark else None,
        day_first=shown_order if given.day_first is None else given.day_first,
        na_values=given.na_values,
        not_na=(*given.not_na, *labels),
    )


def _points_are_a_guess(numbers: Sequence[tuple[SampledColumn, Rule]]) -> bool:
    """Semicolons hint at a country in which 1.234 is a thousand and more."""
    return any(
        column.setting.raw.separator == ";"
        and rule.style.mark is None
        and column.filled.str.contains(".", literal=True).any()
        for column, rule in numbers
    )
