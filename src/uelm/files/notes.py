"""Notes that tell the user what the reader inferred from a sample's cells.

A note names the option that overrides the inference, where there is one.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from uelm.columns.dates import SWAPPABLE
from uelm.columns.labels import as_text
from uelm.columns.rules import Rule, markers_among
from uelm.columns.spellings import LIMIT, LIMIT_WORD, MARKERS, OPEN_BAND
from uelm.files.sampling import SampledColumn, agreed
from uelm.messages import Note, counted, listed, quoted

# For a pattern in a column of numbers: the note, in which {} takes the columns, and its remedy.
_NUMBER_NOTES = {
    "%": ("dropped percent signs in {}, so 5% is 5", ""),
    "[$€£¥]": ("dropped currency signs in {}", ""),
    "^0[0-9]{2,}$": ("dropped leading zeros in {}", "{categorical}"),
    f"{LIMIT}|{OPEN_BAND}": ("read limits such as <1 as bounds on the value in {}", ""),
    ":": ("read hours and minutes as seconds in {}", ""),
}
_ORDERS = {True: "day before month", False: "month before day"}  # by whether the day is first

_RuledColumns = Sequence[tuple[SampledColumn, Rule]]


def describe_columns(
    columns: Sequence[SampledColumn], rules: Sequence[Rule], empty_rows: int
) -> list[Note]:
    """Say how the columns are read. Those that are only carried through get no note."""
    pairs = zip(columns, rules, strict=True)
    used = [(column, rule) for column, rule in pairs if not column.is_carried]
    numbers = [(column, rule) for column, rule in used if rule.kind == "number" and column.is_text]
    notes = []
    if empty_rows:
        notes.append(Note(f"skipped {_counted_in_sample(empty_rows, 'empty row', columns[0])}"))
    notes += _describe_numbers(numbers)
    day_first = agreed(column.day_first for column, _ in used)
    if day_first is not None:
        notes.append(Note(_ORDERS[day_first]))
    else:
        notes += _describe_trained_order(used)
    for column, rule in used:
        notes += _describe_labels(column, rule)
    notes += _describe_holes_among_labels([column for column, _ in used])
    return notes


def _counted_in_sample(count: int, noun: str, column: SampledColumn) -> str:
    """Spell a count, which is only a lower bound unless the sample is the whole table."""
    return (
        counted(count, noun) if column.context.is_complete else f"at least {counted(count, noun)}"
    )


def _describe_trained_order(used: _RuledColumns) -> Iterator[Note]:
    """Say so if only a saved model's memory puts the day or the month first."""
    for column, rule in used:
        context = column.context
        day_first = context.habits.day_first
        if day_first is None or context.options.day_first is not None or rule.kind != "date":
            continue
        if column.day_first is None and column.observed.str.contains(SWAPPABLE).any():
            yield Note(f"{_ORDERS[day_first]}, as in training", f"{{day_first:{not day_first}}}")
            return


def _describe_numbers(numbers: _RuledColumns) -> Iterator[Note]:
    """Say how text was turned into numbers: its decimal mark, its signs and its limits."""
    if any(rule.style.mark == "," for _, rule in numbers):
        yield Note("decimal commas", "{decimal}")
    if any(_points_are_a_guess(column, rule) for column, rule in numbers):
        yield Note("took points for decimal marks", "{decimal}")

    columns = [column for column, _ in numbers]
    any_pattern = "|".join(_NUMBER_NOTES)
    unusual = [column for column in columns if column.observed.str.contains(any_pattern).any()]
    for pattern, (text, remedy) in _NUMBER_NOTES.items():
        names = [column.name for column in unusual if column.observed.str.contains(pattern).any()]
        if names:
            yield Note(text.format(listed(names, 3)), remedy)

    with_words = [column.name for column in columns if column.has_limit_words]
    if with_words:
        yield Note(f"read words as the given limits in {listed(with_words, 3)}")


def _points_are_a_guess(column: SampledColumn, rule: Rule) -> bool:
    """Whether a column's points were taken for decimal marks, yet may separate thousands.

    Semicolons and decimal commas hint at a country in which 1.234 is a thousand and more.
    """
    separator = column.context.raw.separator
    if not separator or rule.style.mark == "." or not rule.style.plain_points:
        return False
    has_hint = separator == ";" or rule.style.mark == ","
    return has_hint and column.observed.str.contains(".", literal=True).any()


def _describe_labels(column: SampledColumn, rule: Rule) -> Iterator[Note]:
    """Say which of a column's labels might have been expected to be numbers or holes."""
    if rule.kind == "category" and not column.declared_kind and _is_mostly_numbers(column):
        has_letters = column.observed.str.contains(r"\pL").any()
        remedy = "{limits}, {na_values}" if has_letters else ""
        yield Note(f"the numbers in {quoted(column.name)} are labels", remedy)
    for label in column.labels_like_holes:
        yield Note(f"{quoted(label)} is a label in {quoted(column.name)}", "{na_values}")


def _is_mostly_numbers(column: SampledColumn) -> bool:
    """Whether most cells are numbers. Words such as ND may outnumber them, so they do not count."""
    cells = column.observed.filter(~column.observed.str.contains(LIMIT_WORD))
    return bool(cells.str.contains("^[-+]?[0-9.,]+$").sum() > len(cells) / 2)


def _describe_holes_among_labels(columns: Sequence[SampledColumn]) -> Iterator[Note]:
    """Give one note for all cells such as NA that were taken for holes, yet could be labels."""
    taken = {}
    for column in columns:
        if column.kind in ("category", "text"):
            cells = _markers_taken(column)
            if len(cells):
                taken[column.name] = cells
    if taken:
        cells = pl.concat(list(taken.values()))
        markers = listed(markers_among(cells), 3)
        count = _counted_in_sample(len(cells), "cell", columns[0])
        yield Note(
            f"took {markers} for missing values in {count} of {listed(list(taken), 3)}", "{not_na}"
        )


def _markers_taken(column: SampledColumn) -> pl.Series:
    """Return the cells that are holes only for being one of the usual markers."""
    cells = column.holes.blank(as_text(column.sample), frozenset({""})).drop_nulls()
    return cells.filter(column.holes.blank(cells, MARKERS).is_null())
