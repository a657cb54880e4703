"""What the sample of a column shows of its kind and its habits."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import polars as pl

from uelm.columns.dates import as_iso, fits_format, order_of_format, order_shown, zone_shown
from uelm.columns.kinds import FEW_LABELS, Kind
from uelm.columns.labels import as_text
from uelm.columns.names import fold
from uelm.columns.numbers import mark_shown, may_be_lists
from uelm.columns.rules import (
    Holes,
    kind_of_text,
    markers_among,
    markers_that_are_labels,
    stored_kind,
)
from uelm.columns.spellings import MARKERS, PLAIN_NUMBER, VALUE_MARKERS
from uelm.files.formats.raw import RawTable
from uelm.files.options import ReadOptions

_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class Setting:
    """What holds for all columns of one reading."""

    raw: RawTable
    options: ReadOptions
    imposed: Mapping[str, Kind] | None
    categorical: Collection[str]
    carried: Collection[str]
    targets: Collection[str] = ()
    has_classes: bool | None = None  # whether the targets hold classes, if the user has said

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

    @property
    def is_target(self) -> bool:
        return fold(self.name) in map(fold, self.setting.targets)

    @cached_property
    def named_holes(self) -> Holes:
        options = self.setting.options
        extra = () if self.is_carried else _for_column(options.na_values, self.name)
        return Holes(extra, _for_column(options.not_na, self.name))

    @cached_property
    def named_limits(self) -> dict[str, str]:
        """The limit of each word, in lower case. An entry that names this column beats others."""
        entries = [] if self.is_carried else self.setting.options.limit_entries
        general = [entry for entry in entries if not entry.column]
        specific = [entry for entry in entries if fold(entry.column) == fold(self.name)]
        return {entry.word: entry.limit for entry in (*general, *specific)}

    @cached_property
    def filled(self) -> pl.Series:
        """The text of the cells that are no holes."""
        holes = self.named_holes.keeping(self.named_limits)
        return holes.blank(as_text(self.sample)).drop_nulls()

    @cached_property
    def without_limit_words(self) -> pl.Series:
        if not self.named_limits:
            return self.filled
        return self.filled.filter(~self.filled.str.to_lowercase().is_in(list(self.named_limits)))

    @cached_property
    def holes(self) -> Holes:
        """The column's markers, now that its kind is known."""
        if self.kind == "number":
            return self.named_holes.keeping(self.named_limits)
        if self.keeps_markers:
            return self.named_holes.keeping(sorted(MARKERS - {""}))
        return self.named_holes.keeping(self.labels_like_holes)

    @property
    def keeps_markers(self) -> bool:
        """Whether these are labels with nulls of their own, so that no text stands for a hole."""
        has_nulls = self.setting.raw.has_nulls or self.sample.dtype in (pl.Categorical, pl.Enum)
        return has_nulls and self.kind in ("category", "text")

    @cached_property
    def fits_date_format(self) -> bool:
        """Whether text or whole numbers are in the user's format for dates."""
        date_format = self.setting.options.date_format
        if not date_format or self.sample.dtype.is_temporal():
            return False
        return fits_format(self.filled, date_format)

    @cached_property
    def date_format(self) -> str | None:
        """The user's format, if this column is read with it."""
        options = self.setting.options
        if self.kind != "date" or not options.date_format:
            return None
        if self.fits_date_format:
            return options.date_format
        # A later 24/07/22 that fails a model's year-first format must not pass as day first.
        year_first = re.match("%y([-/.])", options.date_format)
        if year_first and self.setting.imposed is not None and options.day_first is None:
            is_alike = self.filled.str.contains(f"^[0-9]{{2}}[{year_first[1]}]").any()
            return options.date_format if is_alike else None
        return None

    @cached_property
    def date_text(self) -> pl.Series:
        """The filled cells, with those in the user's format rewritten in ISO form."""
        return as_iso(self.filled, self.date_format) if self.date_format else self.filled

    @cached_property
    def declared_kind(self) -> Kind | None:
        if imposed := (self.setting.imposed or {}).get(self.name):
            return imposed
        if self.name in self.setting.categorical:
            return "category"
        if self.fits_date_format:
            return "date"
        return self.setting.raw.declared.get(self.name) or stored_kind(self.sample.dtype)

    @cached_property
    def kind(self) -> Kind:
        if self.declared_kind:
            return self.declared_kind
        kind = self._kind_of_cells()
        return self._as_target(kind) if self.is_target else kind

    def _kind_of_cells(self) -> Kind:
        """A word stands for a limit only among numbers: ND is North Dakota among labels."""
        others = self.without_limit_words
        if len(others) == len(self.filled):
            return kind_of_text(self.filled)
        if len(others) and kind_of_text(others) == "number":
            return "number"
        return kind_of_text(self.named_holes.blank(self.filled).drop_nulls())

    def _as_target(self, kind: Kind) -> Kind:
        """What is asked of a target settles whether its digits are labels."""
        if self.setting.has_classes:
            is_whole = self.filled.str.contains(r"^-?(?:0|[1-9][0-9]*)(?:[.,]0*)?$").all()
            return "category" if kind == "number" and not is_whole else kind
        if self.setting.has_classes is False:
            return "number" if self.filled.str.contains(PLAIN_NUMBER).any() else kind
        is_digits = self.filled.str.contains("^[0-9]{1,15}$").all()
        return "number" if is_digits and self.filled.n_unique() > FEW_LABELS else kind

    @cached_property
    def labels_like_holes(self) -> tuple[str, ...]:
        """A model remembers these, so a file to predict is never asked."""
        if self.kind not in ("category", "text") or self.setting.imposed is not None:
            return ()
        declared = self.setting.raw.labels.get(self.name, ())
        found = [label for label in declared if label.lower() in VALUE_MARKERS - {"", "?", "none"}]
        text = as_text(self.sample)
        found += markers_among(text) if self.keeps_markers else markers_that_are_labels(text)
        return tuple(dict.fromkeys(x for x in found if x not in self.named_holes.extra))

    @cached_property
    def mark(self) -> str | None:
        if self.kind != "number" or not self.is_text:
            return None
        return mark_shown(self.without_limit_words, stored=self.setting.raw.separator is None)

    @cached_property
    def sure_mark(self) -> str | None:
        """The mark, if the column is evidence enough for the others."""
        return None if self.mark == "," and may_be_lists(self.without_limit_words) else self.mark

    @cached_property
    def zone(self) -> str | None:
        if self.sample.dtype.is_temporal():
            return getattr(self.sample.dtype, "time_zone", None)
        return zone_shown(self.date_text) if self.kind == "date" else None

    @cached_property
    def day_first(self) -> bool | None:
        if self.date_format:
            return order_of_format(self.date_format)
        return order_shown(self.filled) if self.kind == "date" and self.is_text else None


def agreed(choices: Iterable[_Choice | None]) -> _Choice | None:
    """The one choice that all who made one have made."""
    made = {choice for choice in choices if choice is not None}
    return made.pop() if len(made) == 1 else None


def _for_column(entries: Sequence[str], name: str) -> tuple[str, ...]:
    """Entries hold for every column, or for one where they read COLUMN=VALUE."""
    split = (entry.rpartition("=") for entry in entries)
    return tuple(value for column, _, value in split if not column or fold(column) == fold(name))
