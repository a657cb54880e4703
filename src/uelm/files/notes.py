"""Short notes on what was inferred from a sample's cells."""

from collections.abc import Sequence

import polars as pl

from uelm.columns.labels import as_text
from uelm.columns.rules import Rule, markers_among
from uelm.columns.spellings import LIMIT, LIMIT_WORD, MARKERS, OPEN_BAND
from uelm.files.sampling import SampledColumn, agreed
from uelm.messages import Note, counted, listed, quoted

_NUMBER_NOTES = {
    "%": ("dropped percent signs in {}, so 5% is 5", ""),
    "[$€£¥]": ("dropped currency signs in {}", ""),
    "^0[0-9]{2,}$": ("dropped leading zeros in {}", "{categorical}"),
    f"{LIMIT}|{OPEN_BAND}": ("read limits such as <1 as bounds on the value in {}", ""),
    ":": ("read hours and minutes as seconds in {}", ""),
}


def describe_columns(
    columns: Sequence[SampledColumn], rules: Sequence[Rule], empty_rows: int
) -> list[Note]:
    read = [(c, rule) for c, rule in zip(columns, rules, strict=True) if not c.is_carried]
    numbers = [(c, rule) for c, rule in read if rule.kind == "number" and c.is_text]
    notes = []
    if empty_rows:
        at_least = "" if columns[0].setting.is_complete else "at least "
        notes.append(Note(f"skipped {at_least}{counted(empty_rows, 'empty row')}"))
    if any(rule.style.mark == "," for _, rule in numbers):
        notes.append(Note("decimal commas", "{decimal}"))
    if _points_are_a_guess(numbers):
        notes.append(Note("took points for decimal marks", "{decimal}"))
    noted = [c for c, _ in numbers if c.filled.str.contains("|".join(_NUMBER_NOTES)).any()]
    for pattern, (text, remedy) in _NUMBER_NOTES.items():
        if names := [c.name for c in noted if c.filled.str.contains(pattern).any()]:
            notes.append(Note(text.format(listed(names, 3)), remedy))
    worded = [c.name for c, _ in numbers if len(c.without_limit_words) < len(c.filled)]
    if worded:
        notes.append(Note(f"read words as the given limits in {listed(worded, 3)}"))
    if (day_first := agreed(column.day_first for column, _ in read)) is not None:
        notes.append(Note("day before month" if day_first else "month before day"))
    for column, rule in read:
        if rule.kind == "category" and not column.declared_kind and _is_mostly_numbers(column):
            remedy = "{limits}, {na_values}" if column.filled.str.contains(r"\pL").any() else ""
            notes.append(Note(f"the numbers in {quoted(column.name)} are labels", remedy))
        for label in column.labels_like_holes:
            kept = f"{quoted(label)} is a label in {quoted(column.name)}"
            notes.append(Note(kept, "{na_values}"))
    return notes + _describe_holes_among_labels([column for column, _ in read])


def _describe_holes_among_labels(columns: Sequence[SampledColumn]) -> list[Note]:
    """One note for the cells such as NA that were taken for holes, yet could be labels."""
    taken = {c.name: _markers_taken(c) for c in columns if c.kind in ("category", "text")}
    taken = {name: cells for name, cells in taken.items() if len(cells)}
    if not taken:
        return []
    cells = pl.concat(list(taken.values()))
    at_least = "" if columns[0].setting.is_complete else "at least "
    count, markers = counted(len(cells), "cell"), listed(markers_among(cells), 3)
    problem = f"took {markers} for a hole in {at_least}{count} of {listed(list(taken), 3)}"
    return [Note(problem, "{not_na}")]


def _markers_taken(column: SampledColumn) -> pl.Series:
    """The cells that are holes only for being one of the usual markers."""
    cells = column.holes.blank(as_text(column.sample), frozenset({""})).drop_nulls()
    return cells.filter(column.holes.blank(cells, MARKERS).is_null())


def _points_are_a_guess(numbers: Sequence[tuple[SampledColumn, Rule]]) -> bool:
    """Semicolons and decimal commas hint at a country in which 1.234 is a thousand and more."""
    return any(
        (column.setting.raw.separator == ";" or rule.style.mark == ",")
        and rule.style.mark != "."
        and rule.style.plain_points
        and column.setting.raw.separator
        and column.filled.str.contains(".", literal=True).any()
        for column, rule in numbers
    )


def _is_mostly_numbers(column: SampledColumn) -> bool:
    """Words such as ND may outnumber the numbers, so they do not count."""
    cells = column.filled.filter(~column.filled.str.contains(LIMIT_WORD))
    return bool(cells.str.contains("^[-+]?[0-9.,]+$").sum() > len(cells) / 2)
