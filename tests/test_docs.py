"""The examples of the README and the manual run as they are written.

A page's blocks run in order: ``python`` blocks in one namespace, and of ``sh`` blocks the lines
that start with ``uelm``. Mark a block ``console`` or ``text`` to keep it from running.
"""

import re
import shlex
import shutil
from itertools import takewhile
from pathlib import Path

import pytest

from uelm.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def commands(block):
    """The arguments of each call of the command, up to any pipe or redirection."""
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("uelm "):
            words = shlex.split(line, comments=True)[1:]
            yield list(takewhile(lambda word: word not in ("|", ">"), words))


def has_examples(page):
    return any(
        language == "python" or (language == "sh" and any(commands(block)))
        for language, block in blocks(page)
    )


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A folder in which `examples/sensors.csv` and plain `sensors.csv` both exist."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "build").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page):
    namespace = {"__name__": "__main__"}
    for language, block in blocks(page):
        if language == "python":
            exec(compile(block, f"<a block of {page.name}>", "exec"), namespace)
        for arguments in commands(block) if language == "sh" else ():
            assert "--scheduler" not in str(arguments), "no cluster runs here; mark it ```console"
            assert main(arguments) == 0, shlex.join(arguments)


@pytest.mark.usefixtures("scratch")
def test_tutorial_shows_what_inspect_prints(capsys):
    main(["inspect", "sensors.csv"])
    assert ("text", capsys.readouterr().out) in blocks(ROOT / "docs" / "tutorial.md")


def test_every_flag_is_in_the_manual(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    main(["--help"])
    commands = re.findall(r"^\W ([a-z]+)  ", capsys.readouterr().out, re.MULTILINE)
    assert {"inspect", "fit", "predict", "warmup"} <= set(commands)
    flag = re.compile(r"--[a-z][a-z-]+")
    pages = (ROOT / "docs" / name for name in ("commands.md", "files.md"))
    documented = flag.findall(" ".join(page.read_text(encoding="utf-8") for page in pages))
    for command in commands:
        assert main([command, "--help"]) == 0
        assert set(flag.findall(capsys.readouterr().out)) <= set(documented), command
