"""Matching the names that users type, and showing their text safely."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from uelm.files.errors import TableError

# Control characters, and the marks that reorder a line or break it.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def terminal_safe(text: str) -> str:
    r"""Text with its control characters spelt out, so that printing it cannot steer a terminal.

    >>> print(terminal_safe("\x1b[31mred"))
    \x1b[31mred
    """
    return _UNSAFE.sub(lambda match: repr(match[0])[1:-1], text)


def quoted(text: str) -> str:
    """A cell or a name for a message: quoted, safe and short."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(names: Sequence[str], most: int = 5) -> str:
    """A few names for a message."""
    shown = ", ".join(map(quoted, names[:most]))
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tidy(name: str) -> str:
    """A header cell as a column name: on one line, with no space around it."""
    lines = unicodedata.normalize("NFC", name).replace("\ufeff", "").splitlines()
    return " ".join(filter(None, map(str.strip, lines)))


def fold(name: str) -> str:
    """What two spellings of one name have in common."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Map each wanted name that is present to its spelling in `names`. Exact matches go first."""
    wanted, present = list(wanted), set(names)
    found = {name: name for name in wanted if name in present}
    spare: dict[str, list[str]] = {}
    for name in names:
        if name not in found:
            spare.setdefault(fold(name), []).append(name)
    for name in wanted:
        if name not in found and (spellings := spare.pop(fold(name), None)):
            if len(spellings) > 1:
                raise TableError(f"{quoted(name)} could be {listed(spellings)}; rename one")
            found[name] = spellings[0]
    return found


def nearest(name: str, names: Sequence[str]) -> str | None:
    folded = {fold(other): other for other in names}
    close = difflib.get_close_matches(fold(name), folded, n=1)
    return folded[close[0]] if close else None


def resolve_column(name: str, columns: Iterable[str], *, flag: str, file: str = "") -> str:
    """The column that a user means by `name`, whatever its letter case and spacing.

    >>> resolve_column("Yield ", ["rain", "yield"], flag="--target")
    'yield'
    """
    columns = list(columns)
    if found := match_names([name], columns):
        return found[name]
    close = nearest(name, columns)
    hint = f"did you mean {quoted(close)}?" if close else f"the columns are {listed(columns, 12)}"
    raise TableError(f"{flag} {quoted(name)} is not a column; {hint}", file=file)
