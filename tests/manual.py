"""Run the examples of the README and the manual.

A page's blocks run in order, in a folder that holds a copy of ``examples``: ``python`` blocks in
one namespace, and each line of an ``sh`` block as a call of the command. A ``text`` block right
after one of those shows what it prints, with ``...`` for what is left out. A ``console`` block
does not run.

``python -m tests.manual [PAGE ...]`` writes the real outputs into the pages, and copies the
pictures that their code draws to ``docs/images``. A picture of an HTML page needs Chromium.
"""

import io
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import pandas as pd

from uelm.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_LINES = r"(?:(?!```).*\n)*"
_EXAMPLE = re.compile(
    rf"^```(?P<language>python|sh)\n(?P<code>{_LINES})```\n(?:\n```text\n(?P<shown>{_LINES})```\n)?",
    re.MULTILINE,
)
# Digits within a name, a date or a time of day are no number, and must agree exactly.
_NUMBER = r"(?<![\w:.-])[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?(?![\w:-])"
_COMPILING = re.compile(r"^compiling .*\n", re.MULTILINE)


class Example(NamedTuple):
    block: re.Match[str]
    printed: str


def blocks(page: Path) -> list[re.Match[str]]:
    return list(_EXAMPLE.finditer(page.read_text(encoding="utf-8")))


def pictures(page: Path) -> list[Path]:
    links = re.findall(r"!\[[^\]]*\]\(([^)]+)\)", page.read_text(encoding="utf-8"))
    return [page.parent / link for link in links]


def run_page(page: Path, folder: Path) -> list[Example]:
    """Run a page's blocks in an empty folder, and return what each printed."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    namespace = {"__name__": "__main__"}
    examples = []
    plt.switch_backend("agg")
    whole_frames = pd.option_context("display.width", 100, "display.max_columns", 20)
    with chdir(folder), whole_frames, plt.rc_context():
        for block in blocks(page):
            printed = io.StringIO()
            with redirect_stdout(printed), redirect_stderr(printed):
                _run_block(block, namespace)
            lines = _COMPILING.sub("", printed.getvalue()).splitlines()
            examples.append(Example(block, "".join(f"{line.rstrip()}\n" for line in lines)))
    plt.close("all")
    return examples


def _run_block(block: re.Match[str], namespace: dict[str, Any]) -> None:
    if block["language"] == "python":
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = lambda text, kind, *_: print(f"{kind.__name__}: {text}")
            exec(compile(block["code"], "<an example>", "exec"), namespace)
        return
    for line in block["code"].replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "uelm", f"mark this block as console: {line}"
        assert main(arguments) == 0, f"{line}\n{sys.stdout.getvalue()}"


def printed_numbers(shown: str, printed: str) -> tuple[str, ...] | None:
    """The printed numbers that stand where the shown ones do, or None if the words differ."""

    def pattern(text: str) -> str:
        parts = (r"\s*".join(map(re.escape, part.split())) for part in text.split("..."))
        return r"\s*" + r"(?s:.*?)".join(parts) + r"\s*"

    found = re.fullmatch(f"({_NUMBER})".join(map(pattern, re.split(_NUMBER, shown))), printed)
    return found.groups() if found else None


def agrees(shown: str, printed: str) -> bool:
    """Whether the words are the same, and the numbers as close as another seed would leave them."""
    numbers = printed_numbers(shown, printed)
    if numbers is None:
        return False
    pairs = zip(re.findall(_NUMBER, shown), numbers, strict=True)
    return all(math.isclose(_value(a), _value(b), rel_tol=0.2, abs_tol=0.1) for a, b in pairs)


def _value(number: str) -> float:
    return float(number.replace(",", ""))


def _renewed(shown: str, printed: str) -> str:
    """All that was printed or, for an excerpt that still fits, the excerpt with new numbers."""
    numbers = printed_numbers(shown, printed)
    if "..." not in shown or numbers is None:
        return printed
    remaining = iter(numbers)
    return re.sub(_NUMBER, lambda _: next(remaining), shown)


def _screenshot(html: Path) -> None:
    size = "--window-size=1080,1160"
    picture = f"--screenshot={html.with_suffix('.png')}"
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        "chromium",
        "--headless",
        "--hide-scrollbars",
        *as_root,
        size,
        picture,
        html.as_uri(),
    ]
    subprocess.run(command, check=True, capture_output=True)


def refresh(page: Path, folder: Path) -> Iterator[Path]:
    """Bring a page's outputs and pictures up to date, and yield each file that is written."""
    text = page.read_text(encoding="utf-8")
    for block, printed in reversed(run_page(page, folder)):
        if block["shown"] is not None:
            start, end = block.span("shown")
            text = text[:start] + _renewed(block["shown"], printed) + text[end:]
    page.write_text(text, encoding="utf-8")
    yield page
    for picture in pictures(page):
        drawn = folder / picture.name
        if drawn.with_suffix(".html").exists():
            _screenshot(drawn.with_suffix(".html"))
        if drawn.exists():
            yield Path(shutil.copyfile(drawn, picture))


if __name__ == "__main__":
    for page in filter(blocks, [Path(name).resolve() for name in sys.argv[1:]] or PAGES):
        with TemporaryDirectory() as scratch:
            for path in refresh(page, Path(scratch)):
                print(os.path.relpath(path))
