"""A disk that fills up while a table is written."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

pytest.importorskip("resource")

# The first run leaves nothing to compile or to cache, so that only the output meets the limit.
LIMITED = """
import resource, sys
from uelm.cli import main
from uelm.files import limits

size, part_bytes, *arguments = sys.argv[1:]
limits.PART_BYTES = int(part_bytes)
main([*arguments[:-1], "/dev/null"])
print("LIMITED", file=sys.stderr)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(size), int(size)))
sys.exit(main(arguments))
"""


@pytest.mark.parametrize(
    ("name", "n_rows", "size", "part_bytes"),
    [
        ("out.xlsx", 2000, 20_000, 2**20),  # while rows are written
        ("out.xlsx", 3, 4000, 2**20),  # while the workbook is packed
        ("out.csv", 2000, 20_000, 2**20),
        ("out.parquet", 2000, 20_000, 2**20),
        ("out.parquet", 2000, 20_000, 2**13),  # while the pieces are joined
    ],
)
def test_one_line_and_no_file_left(fit_fast, workspace, name, n_rows, size, part_bytes):
    x = np.random.default_rng(0).normal(size=2000)
    fit_fast(pl.DataFrame({"x": x[:60], "y": 2 * x[:60]}), "--target", "y")
    pl.DataFrame({"x": x[:n_rows]}).write_csv("rows.csv")
    (workspace / "temporary").mkdir()
    before = set(workspace.rglob("*"))
    arguments = [str(size), str(part_bytes), "predict", "m.uelm", "rows.csv", "-o", name]
    result = subprocess.run(
        [sys.executable, "-c", LIMITED, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(workspace / "temporary")},
    )
    notes, limited = (run.splitlines() for run in result.stderr.split("LIMITED\n"))
    [error] = [line for line in limited if line not in notes]
    assert error.startswith(f"error: {name}: ")
    assert "File too large" in error
    assert (result.returncode, set(workspace.rglob("*"))) == (1, before)


def test_unbuffered_standard_output(sensor_model, workspace):
    arguments = ["20000", str(2**20), "predict", sensor_model, "sensors.csv", "-o", "-"]
    with (workspace / "out.csv").open("wb") as output:
        command = [sys.executable, "-u", "-c", LIMITED, *arguments]
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "File too large" in result.stderr.splitlines()[-1]
