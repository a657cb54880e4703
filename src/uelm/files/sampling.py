"""What the sample of one column shows: its kind, its holes, and how it writes numbers and dates.

A `SampledColumn` answers from its own cells and the user's options. Each answer is worked out when
it is first asked for, and is `None` where the cells do not show it. `settling` then weighs the
answers of all columns together.
"""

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
from uelm.files.formats.delimited import ONE_COLUMN
from uelm.files.formats.raw import RawTable
from uelm.files.options import Habits, OptionsForModel, ReadOptions

_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class ReadingContext:
    """What holds for all columns in one reading of a table."""

    raw: RawTable
    options: ReadOptions
    model_kinds: Mapping[str, Kind] | None  # by column, if the table is read for a saved model
    categorical: Collection[str]  # the columns that the user has declared to be labels
    carried: Collection[str]  # the columns that no model uses, and that are only written out again
    targets: Collection[str] = ()
    has_classes: bool | None = None  # whether the targets hold classes, if the user has said

    @property
    def is_complete(self) -> bool:
        """Whether the sample is the whole table."""
        return not self.raw.samples

    @property
    def is_for_model(self) -> bool:
        """Whether the table is read for a saved model, even one whose columns have no names."""
        return self.model_kinds is not None or isinstance(self.options, OptionsForModel)

    @property
    def model_columns(self) -> tuple[str, ...]:
        """The names of the columns that a saved model knows of, which this table may lack."""
        return self.options.model_columns if isinstance(self.options, OptionsForModel) else ()

    @property
    def trained(self) -> Habits:
        """The habits of a saved model's training file."""
        return self.options.habits if isinstance(self.options, OptionsForModel) else Habits()

    @property
    def habits(self) -> Habits:
        """Those of training's habits that may settle what this file's cells leave open.

        A file with another separator was saved by other means, perhaps in another country.
        """
        separators = {self.trained.separator, self.raw.separator} - {None, ONE_COLUMN}
        return self.trained if len(separators) < 2 else Habits()


@dataclass(frozen=True)
class SampledColumn:
    """One column of the sample, and what its own cells show."""

    name: str
    position: int  # among the file's columns
    sample: pl.Series  # raw cells: text, or of the type that the file stores
    context: ReadingContext

    @property
    def is_text(self) -> bool:
        return self.sample.dtype == pl.String

    @property
    def is_carried(self) -> bool:
        return self.name in self.context.carried

    @property
    def is_target(self) -> bool:
        return fold(self.name) in map(fold, self.context.targets)

    @cached_property
    def named_holes(self) -> Holes:
        """The markers of holes as the user's options leave them, whatever the column's kind."""
        options = self.context.options
        extra = () if self.is_carried else _for_column(options.na_values, self.name)
        return Holes(extra, _for_column(options.not_na, self.name))

    @cached_property
    def named_limits(self) -> dict[str, str]:
        """The limit for each word in lower case. An entry that names this column beats others."""
        entries = [] if self.is_carried else self.context.options.limit_entries
        general = [entry for entry in entries if not entry.column]
        specific = [entry for entry in entries if fold(entry.column) == fold(self.name)]
        return {entry.word: entry.limit for entry in (*general, *specific)}

    @cached_property
    def observed(self) -> pl.Series:
        """The text of the cells that are not holes. A word for a limit is not a hole."""
        holes = self.named_holes.keeping(self.named_limits)
        return holes.blank(as_text(self.sample)).drop_nulls()

    @cached_property
    def without_limit_words(self) -> pl.Series:
        """The observed cells, less the words for which the user has given a limit."""
        if not self.named_limits:
            return self.observed
        return self.observed.filter(
            ~self.observed.str.to_lowercase().is_in(list(self.named_limits))
        )

    @property
    def has_limit_words(self) -> bool:
        return len(self.without_limit_words) < len(self.observed)

    @cached_property
    def holes(self) -> Holes:
        """The markers of holes that the column is read with, now that its kind is known."""
        if self.kind == "number":
            return self.named_holes.keeping(self.named_limits)
        if self.keeps_markers:
            return self.named_holes.keeping(sorted(MARKERS - {""}))
        return self.named_holes.keeping(self.labels_like_holes)

    @property
    def keeps_markers(self) -> bool:
        """Whether these are labels with nulls of their own, so that no text stands for a hole."""
        has_nulls = self.context.raw.has_nulls or self.sample.dtype in (pl.Categorical, pl.Enum)
        return has_nulls and self.kind in ("category", "text")

    @cached_property
    def fits_date_format(self) -> bool:
        """Whether text or whole numbers are in the user's format for dates."""
        date_format = self.context.options.date_format
        if not date_format or self.sample.dtype.is_temporal():
            return False
        return fits_format(self.observed, date_format)

    @cached_property
    def date_format(self) -> str | None:
        """The user's format for dates, if this column is read with it."""
        options = self.context.options
        if self.kind != "date" or not options.date_format:
            return None
        if self.fits_date_format:
            return options.date_format
        # A later 24/07/22 that fails a model's year-first format must not pass as day first.
        year_first = re.match("%y([-/.])", options.date_format)
        has_no_order = options.day_first is None and self.context.habits.day_first is None
        if year_first and self.context.is_for_model and has_no_order:
            has_same_start = self.observed.str.contains(f"^[0-9]{{2}}[{year_first[1]}]").any()
            return options.date_format if has_same_start else None
        return None

    @cached_property
    def date_text(self) -> pl.Series:
        """The observed cells, with those in the user's date format rewritten in ISO form."""
        return as_iso(self.observed, self.date_format) if self.date_format else self.observed

    @cached_property
    def declared_kind(self) -> Kind | None:
        """The kind that a saved model, the user's options or the file declares, in that order."""
        model_kinds = self.context.model_kinds or {}
        if self.name in model_kinds:
            return model_kinds[self.name]
        if self.name in self.context.categorical:
            return "category"
        if self.fits_date_format:
            return "date"
        return self.context.raw.declared.get(self.name) or stored_kind(self.sample.dtype)

    @cached_property
    def kind(self) -> Kind:
        """The declared kind, or else the one that the cells show."""
        if self.declared_kind:
            return self.declared_kind
        kind = self._kind_of_cells()
        return self._as_target(kind) if self.is_target else kind

    def _kind_of_cells(self) -> Kind:
        """Infer the kind from the cells' text.

        A word stands for a limit only among numbers: ND is North Dakota among labels.
        """
        if not self.has_limit_words:
            return kind_of_text(self.observed)
        others = self.without_limit_words
        if len(others) and kind_of_text(others) == "number":
            return "number"
        return kind_of_text(self.named_holes.blank(self.observed).drop_nulls())

    def _as_target(self, kind: Kind) -> Kind:
        """Revise a target's inferred kind, since the task settles whether its digits are labels."""
        if self.context.has_classes:
            is_whole = self.observed.str.contains(r"^-?(?:0|[1-9][0-9]*)(?:[.,]0*)?$").all()
            return "category" if kind == "number" and not is_whole else kind
        if self.context.has_classes is False:
            return "number" if self.observed.str.contains(PLAIN_NUMBER).any() else kind
        is_digits = self.observed.str.contains("^[0-9]{1,15}$").all()
        return "number" if is_digits and self.observed.n_unique() > FEW_LABELS else kind

    @cached_property
    def labels_like_holes(self) -> tuple[str, ...]:
        """The usual markers of holes, such as NA, that are labels in this column.

        A model remembers these, so they are never inferred from a file that is read for one.
        """
        if self.kind not in ("category", "text") or self.context.is_for_model:
            return ()
        declared = self.context.raw.labels.get(self.name, ())
        found = [label for label in declared if label.lower() in VALUE_MARKERS - {"", "?", "none"}]
        text = as_text(self.sample)
        found += markers_among(text) if self.keeps_markers else markers_that_are_labels(text)
        return tuple(dict.fromkeys(label for label in found if label not in self.named_holes.extra))

    @cached_property
    def decimal_mark(self) -> str | None:
        """The decimal mark that a text column of numbers shows."""
        if self.kind != "number" or not self.is_text:
            return None
        return mark_shown(self.without_limit_words, stored=self.context.raw.separator is None)

    @cached_property
    def sure_decimal_mark(self) -> str | None:
        """The decimal mark, if it is sure enough for other columns to follow: 1,2 may be a list."""
        if self.decimal_mark == "," and may_be_lists(self.without_limit_words):
            return None
        return self.decimal_mark

    def groups_by(self, mark: str) -> bool:
        """Whether a text column of numbers has this mark where a separator of thousands goes."""
        if self.kind != "number" or not self.is_text:
            return False
        grouped = f"^[^0-9.,]*[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{2,3}})*[{mark}][0-9]{{3}}\\b"
        return self.observed.str.contains(grouped).any()

    @cached_property
    def zone(self) -> str | None:
        """The time zone that the column's type has, or that its text shows."""
        if self.sample.dtype.is_temporal():
            return getattr(self.sample.dtype, "time_zone", None)
        return zone_shown(self.date_text) if self.kind == "date" else None

    @cached_property
    def day_first(self) -> bool | None:
        """Whether the day comes before the month, by the user's format or by the cells."""
        if self.date_format:
            return order_of_format(self.date_format)
        return order_shown(self.observed) if self.kind == "date" and self.is_text else None


def agreed(choices: Iterable[_Choice | None]) -> _Choice | None:
    """Return the one value that all choices but `None` share, or `None` if there is no such."""
    made = {choice for choice in choices if choice is not None}
    return made.pop() if len(made) == 1 else None


def _for_column(entries: Sequence[str], name: str) -> tuple[str, ...]:
    """Return the values of a repeatable option that hold for one column.

    An entry holds for every column, unless it reads COLUMN=VALUE.
    """
    values = []
    for entry in entries:
        column, _, value = entry.rpartition("=")
        if not column or fold(column) == fold(name):
            values.append(value)
    return tuple(values)
