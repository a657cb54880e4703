import io
import warnings
from contextlib import contextmanager

import pytest

from uelm import read_table
from uelm.files import limits
from uelm.files.options import ReadOptions
from uelm.files.reading import scan


def noted(table):
    return "; ".join(map(str, table.notes))


def as_stream(content):
    return io.BytesIO(content.encode() if isinstance(content, str) else content)


def read(content, **options):
    """The frame that `read_table` makes of text or bytes, whatever it warns of."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return read_table(as_stream(content), **options)


@contextmanager
def refused(message):
    """Expect an error that names the source, as a refusal does and a crash does not."""
    with pytest.raises(ValueError, match=message) as caught:
        yield caught
    assert str(caught.value).startswith("the stream")


def beside_row_numbers(cells):
    lines = [f'{number};"{cell}"' for number, cell in enumerate(cells)]
    return "\n".join(["n;x", *lines])


@pytest.fixture
def parse():
    """Scan text or bytes, for what `read_table` does not tell or take, such as notes and kinds.

    Keywords that are no arguments of `scan` are options.
    """

    def parse(content, **options):
        settings = {name: options.pop(name) for name in scan.__kwdefaults__ if name in options}
        return scan(as_stream(content), ReadOptions(**options), **settings)

    return parse


@pytest.fixture
def column():
    """The values of cells that are put, as the column `x`, beside a column of row numbers."""

    def column(*cells, **options):
        return read(beside_row_numbers(cells), **options)["x"].to_list()

    return column


@pytest.fixture
def scanned_column(parse):
    """As `column`, with what only a command knows: a model's kinds, targets and carried columns."""

    def scanned_column(*cells, **options):
        return parse(beside_row_numbers(cells), **options).frame["x"].to_list()

    return scanned_column


@pytest.fixture
def small_parts(monkeypatch):
    """Make a file of a few kilobytes a large one."""
    monkeypatch.setattr(limits, "PART_BYTES", 1000)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 400)
    monkeypatch.setattr(limits, "PART_CELLS", 100)
    monkeypatch.setattr(limits, "SAMPLED_PARTS", 2)
