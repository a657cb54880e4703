"""A disk that fills up while a table is written."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

pytest.importorskip("resource")

# Each command runs twice. The first run leaves nothing to compile or to cache, so that only the
# output meets the limit. One process runs them all, since starting it takes longer than they do.
LIMITED = """
import gc, json, resource, sys
from uelm.cli import main
from uelm.files import limits

usual = resource.getrlimit(resource.RLIMIT_FSIZE)
for size, limits.PART_BYTES, arguments in json.loads(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    main([*arguments[:-1], "/dev/null"])
    print("LIMITED", file=sys.stderr)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    status = main(arguments)
    gc.collect()  # whatever is left open may complain now
    print("STATUS", status, file=sys.stderr)
"""
CASES = [
    ("out.xlsx", 2000, 20_000, 2**20),  # while rows are written
    ("out.xlsx", 3, 4000, 2**20),  # while the workbook is packed
    ("out.csv", 2000, 20_000, 2**20),
    ("out.parquet", 2000, 20_000, 2**20),
    ("out.parquet", 2000, 20_000, 2**13),  # while the pieces are joined
]


def test_one_line_and_no_file_left(fit_fast, workspace):
    x = np.random.default_rng(0).normal(size=2000)
    fit_fast(pl.DataFrame({"x": x[:60], "y": 2 * x[:60]}), "--target", "y")
    commands = []
    for name, n_rows, size, part_bytes in CASES:
        pl.DataFrame({"x": x[:n_rows]}).write_csv(f"{n_rows}.csv")
        commands.append((size, part_bytes, ["predict", "m.uelm", f"{n_rows}.csv", "-o", name]))
    (workspace / "temporary").mkdir()
    before = set(workspace.rglob("*"))
    result = subprocess.run(
        [sys.executable, "-c", LIMITED, json.dumps(commands)],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(workspace / "temporary")},
    )
    *runs, at_exit = result.stderr.split("STATUS 1\n")
    for (name, *_), said in zip(CASES, runs, strict=True):
        notes, limited = (run.splitlines() for run in said.split("LIMITED\n"))
        [error] = [line for line in limited if line not in notes]
        assert error.startswith(f"error: {name}: ")
        assert "File too large" in error
    assert (at_exit, result.returncode, set(workspace.rglob("*"))) == ("", 0, before)


def test_unbuffered_standard_output(sensor_model, workspace):
    commands = [(20_000, 2**20, ["predict", str(sensor_model), "sensors.csv", "-o", "-"])]
    with (workspace / "out.csv").open("wb") as output:
        command = [sys.executable, "-u", "-c", LIMITED, json.dumps(commands)]
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    *_, error, status = result.stderr.splitlines()
    assert status == "STATUS 1"
    assert "File too large" in error
