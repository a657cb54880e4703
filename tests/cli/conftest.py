import io
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from tests.flags import unknown_flags
from uelm.cli import main
from uelm.cli.app import COMMANDS

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def table(self):
        return pl.read_csv(io.StringIO(self.out), infer_schema_length=None)

    @property
    def warnings(self):
        return [line for line in self.err.splitlines() if line.startswith("warning: ")]


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    # Whatever a test makes a command say must name flags that exist, unless the user mistyped one.
    if arguments[0] in COMMANDS and status != 2:
        assert not unknown_flags(err.getvalue(), arguments[0]), err.getvalue()
    return Run(status, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def succeed():
    """Run a command that must work."""

    def succeed(*arguments):
        result = run(*arguments)
        assert result.status == 0, result.err
        return result

    return succeed


@pytest.fixture(scope="session")
def refuse():
    """Run a command that must fail, and return its one line of error."""

    def refuse(*arguments):
        result = run(*arguments)
        errors = [line for line in result.err.splitlines() if line.startswith("error: ")]
        assert result.status != 0
        assert result.out == ""
        assert errors == result.err.splitlines()[-1:]
        return errors[0]

    return refuse


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A working folder with the example tables."""
    for table in EXAMPLES.glob("*.csv"):
        shutil.copy(table, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def fit_fast(succeed, workspace):
    """Fit a file or a frame, and write m.uelm."""

    def fit_fast(data, *flags):
        if isinstance(data, pl.DataFrame):
            data.write_csv("train.csv")
            data = "train.csv"
        return succeed("fit", data, *flags, "--preset", "fast", "-o", "m.uelm")

    return fit_fast


@pytest.fixture(scope="session")
def sensors():
    return pl.read_csv(EXAMPLES / "sensors.csv")


@pytest.fixture(scope="session")
def today():
    return pl.read_csv(EXAMPLES / "today.csv")


@pytest.fixture(scope="session")
def sensor_model(succeed, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "sensors.uelm"
    succeed("fit", EXAMPLES / "sensors.csv", "--target", "yield", "--preset", "fast", "-o", path)
    return path


@pytest.fixture
def small_parts(monkeypatch):
    """Cut even the example tables into several parts."""
    monkeypatch.setattr("uelm.files.limits.PART_BYTES", 2**14)
