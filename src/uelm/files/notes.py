"""Short notes on what was inferred from a sample's cells."""

from collections.abc import Sequence

from uelm.columns.rules import Rule
from uelm.columns.spellings import LIMIT, LIMIT_WORD, OPEN_BAND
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
    return notes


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
