"""How a run starts and ends, whatever the command."""

import errno
import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
from numba import njit

import uelm
from uelm.cli import console
from uelm.cli.app import COMMANDS, _app

pytestmark = pytest.mark.usefixtures("workspace")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def start(*arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **streams)


def test_version(succeed):
    assert succeed("--version").out.strip() == uelm.__version__


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(succeed, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    examples = re.findall(r"^  uelm (.*)", succeed(command, "--help").out, re.MULTILINE)
    parsed = [_app().parse_args(shlex.split(line), exit_on_error=False)[0] for line in examples]
    assert {function.__name__ for function in parsed} == {command}


def imported_by(*arguments):
    process = start("-X", "importtime", "-m", "uelm", *arguments)
    imports = process.communicate()[1]
    assert process.returncode == 0
    return {line.rpartition("|")[2].strip() for line in imports.splitlines()}


def test_predict_does_without_scikit_learn(sensor_model):
    names = imported_by("predict", sensor_model, "today.csv", "--interval", 0.9, "--suggest")
    assert "polars" in names
    assert not names & {"sklearn", "scipy.stats", "matplotlib", "pandas"}


def test_help_imports_nothing_heavy():
    names = imported_by("fit", "--help")
    assert "cyclopts" in names
    assert not names & {"numpy", "polars", "numba", "sklearn", "matplotlib"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fti", 'Did you mean "fit"?'),
        ("fit sensors.csv -o m.uelm", "--target is required"),
        ("fit sensors.csv --target yield ph -o m.uelm", "Unexpected 'ph'"),
        ("fit --quick sensors.csv --target yield -o m.uelm", "no such option"),
        ("fit sensors.csv --target yield -o m.uelm --seed -1", "--seed"),
        ("fit sensors.csv --target yield -o m.uelm --jobs 0", "--jobs"),
        ("inspect absent.csv", "absent.csv: No such file"),
        ("inspect sensors.csv --decimal x", "--decimal takes"),
        ("predict absent.uelm today.csv", "absent.uelm: No such file"),
    ],
)
def test_a_mistake_is_one_line(refuse, line, message):
    assert message in refuse(*line.split())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv --target y -o nowhere/m.uelm", "its folder does not exist"),
        ("fit absent.csv --target y -o .", "is a folder"),
        ("fit absent.csv --target y -o today.csv", "-o names the model file"),
        ("predict absent.uelm today.csv -o out.pdf", "end the name in .csv"),
        ("predict absent.uelm today.csv -o ./today.csv", "is also an input"),
        ("predict absent.uelm . -o out.parquet", "would become part of the input"),
        ("impute today.csv -o today.csv", "is also an input"),
    ],
)
def test_a_bad_output_is_refused_before_anything_is_read(refuse, line, message):
    assert message in refuse(*line.split())


def test_a_late_failure_leaves_the_output_as_it_was(refuse, sensor_model, workspace, small_parts):
    with (workspace / "sensors.csv").open("a") as file:
        file.write("2025-04-01 00:00,nickel,12..3,150,4,55,3,7,70\n")
    for name in "out.csv", "m.uelm":
        (workspace / name).write_text("before")
    present = set(workspace.iterdir())
    assert "row 1502" in refuse("predict", sensor_model, "sensors.csv", "-o", "out.csv")
    assert "row 1502" in refuse("fit", "sensors.csv", "--target", "yield", "-o", "m.uelm")
    assert {(workspace / name).read_text() for name in ("out.csv", "m.uelm")} == {"before"}
    assert set(workspace.iterdir()) == present


@posix_only
def test_a_closed_pipe_ends_the_run_quietly(succeed, sensor_model):
    succeed("predict", sensor_model, "sensors.csv")  # a first run says that it compiles
    with start("-m", "uelm", "predict", sensor_model, "sensors.csv") as process:
        process.stdout.close()
        assert process.stderr.read() == "sensors.csv: comma-separated\n"
    assert process.returncode == 141


# One process runs every line, since starting it takes longer than they do. The last also ends it.
FULL_DISK = """
import json, os, resource, runpy, sys
from uelm.cli import main

*lines, last = json.loads(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (3, 3))
for arguments in lines:
    status = main(arguments)
    sys.stdout.flush()  # as the interpreter does when it ends
    print(f"ENDED {status} {os.fstat(1).st_size}", file=sys.stderr)
    os.ftruncate(1, 0)
    os.lseek(1, 0, os.SEEK_SET)
sys.argv[1:] = last
runpy.run_module("uelm", run_name="__main__")
"""


@posix_only
@pytest.mark.parametrize("unbuffered", ["", "1"], ids=["buffered", "unbuffered"])
def test_a_full_disk_under_standard_output_is_one_line(
    sensor_model, sensors, workspace, unbuffered
):
    sensors.head(60).write_csv("few.csv")
    lines = [
        "predict {model} sensors.csv",
        "inspect today.csv",
        "inspect today.csv --json",
        "report few.csv --target yield --preset fast --folds 2 -o -",
        "--help",
        "--version",
        "predict {model} today.csv",
    ]
    arguments = [[word.format(model=sensor_model) for word in line.split()] for line in lines]
    # The limit would cut Python's cached bytecode short, too.
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    with (workspace / "out").open("wb") as output:
        process = start("-c", FULL_DISK, json.dumps(arguments), stdout=output, env=environment)
        all_said = process.communicate()[1]
    assert (workspace / "out").stat().st_size == 3
    assert process.returncode == 1
    for line, said in zip(lines, all_said.split("ENDED 1 3\n"), strict=True):
        assert said.splitlines()[-1] == f"error: {os.strerror(errno.EFBIG)}", line
        assert said.count("error") == 1, line
        assert "Exception ignored" not in said, line


STUCK = """
import signal, sys, threading
from uelm._output import atomic_path
from uelm.cli.app import prompt_interrupts

signal.signal(signal.SIGINT, signal.default_int_handler)
with prompt_interrupts(), atomic_path("out.csv"):
    from uelm.engine.threads import ordered_map, threads

    def work(item):
        print(item, flush=True)
        threading.Event().wait()

    with threads(2):
        list(ordered_map(work, range(2)))
"""


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_does_not_wait_for_busy_threads(workspace, number):
    present = set(workspace.iterdir())
    process = start("-c", STUCK)
    try:
        process.stdout.readline()
        process.send_signal(number)
        _, said = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, said) == (128 + number, "interrupted\n")
    assert set(workspace.iterdir()) == present


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_bar(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(console, "_PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with console.working() as terminal:
        terminal.step("[red]Working")
        if is_terminal:
            terminal._timer.join()
    assert ("[red]Working" in capsys.readouterr().err) == is_terminal


def test_compiling_is_noted_once(capsys):
    with console.working():
        assert njit(lambda: 1)() + njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("compiling") == 1


@pytest.mark.parametrize(
    "command", ["fit", "predict", "impute", "inspect", "evaluate", "report", "reproduce"]
)
def test_every_command_that_computes_takes_jobs(succeed, command):
    assert "--jobs" in succeed(command, "--help").out
