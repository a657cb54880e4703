"""What a reading tells its user, and what it leaves for a model to remember."""

from collections.abc import Sequence

from uelm.files.cells.rules import Rule
from uelm.files.names import counted, listed, quoted
from uelm.files.options import ReadOptions
from uelm.files.settling import Column, agreed

_NUMBER_NOTES = {
    "%": "dropped percent signs in {}, so 5% is 5",
    "[$€£¥]": "dropped currency signs in {}",
    "^0[0-9]{2,}$": "dropped leading zeros in {} (--categorical)",
}


def describe_columns(
    columns: Sequence[Column], rules: Sequence[Rule], empty_rows: int
) -> list[str]:
    """Short notes on what was inferred from the cells."""
    read = [(c, rule) for c, rule in zip(columns, rules, strict=True) if not c.is_carried]
    numbers = [(c, rule) for c, rule in read if rule.kind == "number" and c.is_text]
    notes = []
    if empty_rows:
        at_least = "" if columns[0].setting.is_complete else "at least "
        notes.append(f"skipped {at_least}{counted(empty_rows, 'empty row')}")
    if any(rule.style.mark == "," for _, rule in numbers):
        notes.append("decimal commas (--decimal)")
    elif _points_are_a_guess(numbers):
        notes.append("took points for decimal marks (--decimal)")
    noted = [c for c, _ in numbers if c.filled.str.contains("|".join(_NUMBER_NOTES)).any()]
    for pattern, note in _NUMBER_NOTES.items():
        if names := [c.name for c in noted if c.filled.str.contains(pattern).any()]:
            notes.append(note.format(listed(names, 3)))
    if (day_first := agreed(column.day_first for column, _ in read)) is not None:
        notes.append("day before month" if day_first else "month before day")
    for column, _ in read:
        for label in column.labels_like_holes:
            notes.append(f"{quoted(label)} is a label in {quoted(column.name)} (--na-values)")
    return notes


def remembered_options(columns: Sequence[Column], given: ReadOptions) -> ReadOptions:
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


def _points_are_a_guess(numbers: Sequence[tuple[Column, Rule]]) -> bool:
    """Semicolons hint at a country in which 1.234 is a thousand and more."""
    return any(
        column.setting.raw.separator == ";"
        and rule.style.mark is None
        and column.filled.str.contains(".", literal=True).any()
        for column, rule in numbers
    )
