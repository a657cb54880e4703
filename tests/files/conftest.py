import io

import pytest

from uelm.files import limits
from uelm.files.options import ReadOptions
from uelm.files.reading import scan


def noted(table):
    return "; ".join(map(str, table.notes))


@pytest.fixture
def parse():
    """Read text or bytes; keywords that are no arguments of `scan` are options."""

    def parse(content, **options):
        data = content.encode() if isinstance(content, str) else content
        settings = {name: options.pop(name) for name in scan.__kwdefaults__ if name in options}
        return scan(io.BytesIO(data), ReadOptions(**options), **settings)

    return parse


@pytest.fixture
def column(parse):
    """The values of cells that are put, as the column `x`, beside a column of row numbers."""

    def column(*cells, **options):
        lines = [f'{number};"{cell}"' for number, cell in enumerate(cells)]
        return parse("\n".join(["n;x", *lines]), **options).frame["x"].to_list()

    return column


@pytest.fixture
def small_parts(monkeypatch):
    """Make a file of a few kilobytes a large one."""
    monkeypatch.setattr(limits, "PART_BYTES", 1000)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 400)
    monkeypatch.setattr(limits, "PART_CELLS", 100)
    monkeypatch.setattr(limits, "SAMPLED_PARTS", 2)
