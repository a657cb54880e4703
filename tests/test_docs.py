"""The manual's examples run and print what it shows. `make docs` checks the links within it."""

import re

import pytest

import uelm
from tests.manual import PAGES, ROOT, agrees, blocks, pictures, run_page
from uelm.cli import main
from uelm.cli.app import COMMANDS

DOCS = ROOT / "docs"


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=name)
def test_examples_print_and_draw_what_is_shown(page, tmp_path):
    for block, printed in run_page(page, tmp_path):
        advice = f"{block['code']}\nprints\n\n{printed}\n`make docs-figures` renews the page."
        if block["shown"] is None:
            assert "warning: " not in printed.lower(), advice
        else:
            assert agrees(block["shown"], printed), advice
    if page.is_relative_to(DOCS):  # The README borrows its picture.
        written = {path.stem for path in tmp_path.glob("*") if path.suffix in (".png", ".html")}
        assert {picture.stem for picture in pictures(page)} <= written


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("at 2025-01-06 RMSE  1.94 on 1,500 rows\nwrote a\n", True),
        ("at 2025-01-06 RMSE 2.05 on 1,500 rows\n", True),
        ("at 2025-01-06 RMSE 2.60 on 1,500 rows\n", False),
        ("at 2025-01-06 RMSE -1.94 on 1,500 rows\n", False),
        ("at 2025-01-06 RMSE nan on 1,500 rows\n", False),
        ("at 2025-01-06 MAE 1.94 on 1,500 rows\n", False),
        ("at 2025-01-07 RMSE 1.94 on 1,500 rows\n", False),
    ],
)
def test_only_a_small_change_of_a_number_is_tolerated(printed, is_same):
    assert agrees("at 2025-01-06 RMSE 1.94 on 1,500 rows\n...\n", printed) == is_same


def test_every_public_name_is_in_the_reference():
    text = (DOCS / "reference" / "api.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"^   ~uelm\.(\w+)$", text, re.MULTILINE)) == sorted(uelm.__all__)


def test_every_flag_in_the_manual_exists(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    flag = re.compile(r"--[a-z][a-z-]+")
    for command in [], *([command] for command in COMMANDS):
        assert main([*command, "--help"]) == 0
    known = set(flag.findall(capsys.readouterr().out))
    for page in PAGES:
        if "benchmarks" not in name(page) and page.name != "development.md":
            text = page.read_text(encoding="utf-8")
            without_other_programs = re.sub(r"```console.*?```", "", text, flags=re.DOTALL)
            assert set(flag.findall(without_other_programs)) <= known, name(page)


def test_the_readme_links_to_files_that_exist():
    """It is no page of the site, so `make docs` does not see it."""
    links = re.findall(r"\]\(([^)]+)\)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []
