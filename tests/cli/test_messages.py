"""Help and messages name only flags and arguments that exist, and give advice that works."""

import ast
import inspect
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest

import uelm
from tests.flags import unknown_flags
from uelm.cli.app import COMMANDS, terms_of
from uelm.messages import InputError

SOURCE = Path(uelm.__file__).parent
# The options of messages that only one kind of caller can get.
ONLY_IN_PYTHON = {"grid"}
ONLY_IN_COMMANDS = {"allow_absent", "max_gap", "output"}
COMMAND_CODE = "cli", "workflow", "paper"


def is_plain_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def strings_in(tree):
    """Every string but docstrings. The fields of an f-string become an x."""
    skipped = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped |= set(map(id, node.values))
            yield "".join(part.value if is_plain_text(part) else "x" for part in node.values)
        elif is_plain_text(node) and id(node) not in skipped:
            yield node.value


@cache
def trees():
    paths = sorted(SOURCE.rglob("*.py"))
    return {path.relative_to(SOURCE): ast.parse(path.read_text("utf-8")) for path in paths}


@cache
def named_options():
    """Each option that a message names, as (its package, "{name}" or "{name:value}")."""
    found = set()
    for path, tree in trees().items():
        options = []
        for text in strings_in(tree):
            options += re.findall(r"(?<![\\$])(?<!\\[Np])\{[A-Za-z_]{2,}(?::[^{}]*)?\}", text)
        for node in ast.walk(tree):
            if isinstance(node, ast.keyword) and node.arg == "option" and is_plain_text(node.value):
                options += [f"{{{node.value.value}}}"] if node.value.value else []
        found |= {(path.parts[0], option) for option in options}
    return found


def name_of(option):
    return option[1:-1].partition(":")[0]


def test_the_options_of_messages_are_found():
    assert {("files", "{header:False}"), ("workflow", "{recalibrate}")} <= named_options()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_of_a_message_is_a_flag_that_exists(command):
    terms = terms_of(command)
    for _, option in named_options():
        if name_of(option) not in ONLY_IN_PYTHON:
            text = InputError("", option).spell(terms)
            assert not unknown_flags(text, command), option


def test_each_option_of_the_librarys_messages_is_a_name_in_python():
    public = [getattr(uelm, name) for name in uelm.__all__]
    methods = [
        method for item in public for _, method in inspect.getmembers(item, inspect.isfunction)
    ]
    known = {item.__name__ for item in public + methods}
    known |= {name for item in public + methods for name in inspect.signature(item).parameters}
    named = {name_of(option) for part, option in named_options() if part not in COMMAND_CODE}
    assert named - known == ONLY_IN_COMMANDS


def test_only_the_command_spells_flags_out():
    """Code below it names options in braces, which become arguments for a user of Python."""
    for path, tree in trees().items():
        if path.parts[0] not in ("cli", "paper"):
            spelt = [text for text in strings_in(tree) if re.search(r"(?<![\w-])--[a-z]", text)]
            assert not spelt, path


def strings_of_command(function):
    """The strings in a function, and in those of the command's own code that it calls by name."""
    tree = ast.parse(inspect.getsource(function))
    yield from strings_in(tree)
    for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}:
        called = function.__globals__.get(name)
        if inspect.isfunction(called) and called.__module__.startswith("uelm.cli"):
            yield from strings_of_command(called)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_help_and_checks_name_its_own_flags(succeed, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "1000")
    texts = [succeed(command, "--help").out, *strings_of_command(COMMANDS[command])]
    assert not unknown_flags("\n".join(texts), command)
    assert not re.search(r"(?m)^│ {12,}\S", texts[0])  # no flag's help takes a second line
    assert not re.search(r"\bholes?\b", texts[0].replace("--no-informative-holes", ""))


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("pass --interval 0.9, or -o", []),
        ("pass --drop", ["--drop"]),
        ("fit with uelm fit --time COLUMN --history", []),
        ("use uelm fit --interval", ["--interval"]),
        ("use uelm fit --drop, and then --weight", ["--weight"]),
    ],
)
def test_the_check_of_flags_can_fail(text, unknown):
    assert unknown_flags(text, "predict") == unknown


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_80_columns(succeed, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    text, _, examples = succeed(command, "--help").out.partition("Examples:\n")
    assert all(line.startswith("  uelm ") for line in examples.strip("\n").splitlines())
    # No line of a paragraph ends where the next word would have fitted.
    lines = [line.rstrip() for line in text.partition("╭")[0].splitlines()]
    assert max(map(len, lines)) <= 80
    for line, following in pairwise(lines):
        assert not (line and following) or len(f"{line} {following.split()[0]}") > 80


def test_a_flag_of_another_command_comes_with_its_name(refuse, workspace, sensor_model):
    assert refuse("predict", sensor_model, "today.csv", "--at", 5).endswith("uelm fit --event")
    error = refuse("update", sensor_model, "today.csv", "-o", "m.uelm")
    assert "use --recalibrate" in error
    assert error.endswith("uelm fit --time COLUMN --history")


def test_advice_on_folds_works(succeed, refuse, workspace):
    pl.DataFrame({"x": range(8), "y": [1.5, 2, 3, 5, 4, 7, 8, 7]}).write_csv("few.csv")
    command = "evaluate", "few.csv", "--target", "y", "--preset", "fast"
    assert refuse(*command).endswith("lower --folds")
    succeed(*command, "--folds", 2)
