"""JSON Lines, one object to a row; or one JSON array of such objects."""

import json

import polars as pl

from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats.raw import Cells, RawTable, Request, StoredNumber, mixed_column
from uelm.files.formats.text import Text, open_text
from uelm.messages import InputError, Note, quoted


def open_json_lines(request: Request) -> RawTable:
    """Read a whole JSON file. Its columns are all the names that any object has."""
    text = open_text(request.source, request.options.encoding)
    items = _numbered_items(text)
    objects = {number: _as_object(item, number) for number, item in items.items()}
    names = list(dict.fromkeys(name for item in objects.values() for name in item))
    limits.check_columns(len(names))
    limits.check_grid(len(objects), len(names))
    columns = []
    for name in names:
        columns.append(mixed_column([_as_cell(item.get(name)) for item in objects.values()]))
    cells = Cells(request.source.name, columns, pl.Series(list(objects), dtype=pl.Int64))
    names = [tidy(_encodable(name)) for name in names]
    notes = [Note("JSON"), *text.notes]
    return RawTable(names, [cells], notes=notes, has_nulls=True, warnings=text.warnings)


def _numbered_items(text: Text) -> dict[int, object]:
    """The file's values, each under the number of its line or of its place in the array."""
    data = text.source.read_all()
    content = text.decode(data)
    if content.lstrip().startswith("["):
        array = _parse(content, 1)
        return dict(enumerate(array if isinstance(array, list) else [], 1))
    limits.check_line_lengths(data)
    lines = enumerate(content.split("\n"), 1)
    return {number: _parse(line, number) for number, line in lines if line.strip()}


def _parse(text: str, line: int) -> object:
    """The value of a JSON text that starts on the given line of the file."""
    try:
        # Numbers keep their text, so that a long id loses no digit.
        return json.loads(
            text,
            parse_float=StoredNumber,
            parse_int=StoredNumber,
            parse_constant=lambda name: None if name == "NaN" else name,  # Python's bare hole
            object_pairs_hook=_without_repeats,
        )
    except json.JSONDecodeError as error:
        problem = error.msg
        line += error.lineno - 1
    except RecursionError:
        problem = "nested too deeply"
    except KeyError as error:
        problem = f"the name {quoted(error.args[0])} appears twice"
    raise InputError(f"bad JSON ({problem})", "correct it, or check {format}", place=f"line {line}")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """An object's pairs as a dictionary. Raises `KeyError` for a name that appears twice."""
    item = dict(pairs)
    if len(item) < len(pairs):
        seen = set()
        for name, _ in pairs:
            if name in seen:
                raise KeyError(name)
            seen.add(name)
    return item


def _as_object(item: object, number: int) -> dict[str, object]:
    if not isinstance(item, dict):
        raise InputError('each row must be an object, such as {"x": 1}', place=f"row {number}")
    return item


def _as_cell(value: object) -> str | None:
    """A value's text. A list, an object or a Boolean is spelt as in JSON."""
    if value is None:
        return None
    return _encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _encodable(text: str) -> str:
    """The text with ? for any half of a surrogate pair, which JSON can spell but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
