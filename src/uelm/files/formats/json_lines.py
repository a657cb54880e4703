"""JSON Lines, one object to a row; or one JSON array of such objects."""

import json

import polars as pl

from uelm.columns.names import tidy
from uelm.files import limits
from uelm.files.formats.raw import Cells, RawTable, Request, StoredNumber, mixed_column
from uelm.files.formats.text import open_text
from uelm.messages import InputError, Note, quoted


def open_json_lines(request: Request) -> RawTable:
    text = open_text(request.source, request.options.encoding)
    data = text.source.read_all()
    content = text.decode(data)
    if content.lstrip().startswith("["):
        array = _parse(content, 1)
        items = dict(enumerate(array if isinstance(array, list) else [], 1))
    else:
        limits.check_line_lengths(data)
        lines = enumerate(content.split("\n"), 1)
        items = {number: _parse(line, number) for number, line in lines if line.strip()}
    objects = {number: _as_object(item, number) for number, item in items.items()}
    names = list(dict.fromkeys(name for item in objects.values() for name in item))
    limits.check_columns(len(names))
    limits.check_grid(len(objects), len(names))
    columns = [mixed_column([_as_cell(item.get(n)) for item in objects.values()]) for n in names]
    cells = Cells(request.source.name, columns, pl.Series(list(objects), dtype=pl.Int64))
    names = [tidy(_encodable(name)) for name in names]
    notes = [Note("JSON"), *text.notes]
    return RawTable(names, [cells], notes=notes, has_nulls=True, warnings=text.warnings)


def _parse(text: str, line: int) -> object:
    try:
        # Numbers keep their text, so that a long id loses no digit.
        return json.loads(
            text,
            parse_float=StoredNumber,
            parse_int=StoredNumber,
            parse_constant=lambda name: None if name == "NaN" else name,  # Python's bare hole
            object_pairs_hook=_unique,
        )
    except json.JSONDecodeError as error:
        problem, line = error.msg, line + error.lineno - 1
    except RecursionError:
        problem = "nested too deeply"
    except KeyError as error:
        problem = f"the name {quoted(error.args[0])} appears twice"
    raise InputError(f"bad JSON ({problem})", "correct it, or check {format}", place=f"line {line}")


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    item = dict(pairs)
    if len(item) < len(pairs):
        raise KeyError(next(name for name, value in pairs if item.pop(name, item) is item))
    return item


def _as_object(item: object, number: int) -> dict[str, object]:
    if not isinstance(item, dict):
        raise InputError('each row must be an object, such as {"x": 1}', place=f"row {number}")
    return item


def _as_cell(value: object) -> str | None:
    if value is None:
        return None
    return _encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
