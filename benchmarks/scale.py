"""Time, error and memory as the table grows: ``python -m benchmarks.scale [--rows N]``.

Every figure comes from a fresh process. This one imports little, because on Linux a child's peak
memory starts from its parent's.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeVar

import numpy as np

from benchmarks.synthetic import table

PRESETS = ("fast", "balanced")
FORMS = ("array", "csv", "parquet")
TEST_ROWS = 100_000
WARM_UP_ROWS = 2000
PART_ROWS = 250_000
GIB = 2**30
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_COMMAND = [sys.executable, "-c", "from uelm.cli import main; raise SystemExit(main())"]

Result = TypeVar("Result")


class Fit(NamedTuple):
    seconds: float
    error: float  # root mean squared, on new rows
    extra_bytes: int  # the process's peak, interpreter and libraries included, less the input


def in_fresh_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fit_in_memory(preset: str, n_rows: int) -> Fit:
    import resource

    from uelm import UELMRegressor

    model = UELMRegressor(preset, random_state=0).fit(*table(WARM_UP_ROWS))
    X, y = table(n_rows)
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_UNIT
    X_test, y_test = table(TEST_ROWS, seed=1)
    error = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))
    return Fit(seconds, float(error), peak - X.nbytes - y.nbytes)


def write_files(csv: Path, parquet: Path, n_rows: int) -> None:
    """Write the same rows as one CSV file and as a folder of Parquet files."""
    import polars as pl

    parquet.mkdir()
    with csv.open("wb") as file:
        for part, start in enumerate(range(0, n_rows, PART_ROWS)):
            X, y = table(min(PART_ROWS, n_rows - start), seed=part)
            names = [f"x{j}" for j in range(X.shape[1])]
            frame = pl.DataFrame(X, names, orient="row").with_columns(y=y).fill_nan(None)
            frame.write_csv(file, include_header=not part, float_precision=6)
            frame.write_parquet(parquet / f"part-{part:05}.parquet")


def run_command(*arguments: object) -> tuple[float, int]:
    """Return the seconds and the peak resident bytes of one ``uelm`` command."""
    start = time.perf_counter()
    process = subprocess.Popen([*_COMMAND, *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"uelm {arguments[0]} failed with the status {process.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss * _MAXRSS_UNIT


def memory_lines(preset: str, n_rows: int) -> Iterator[str]:
    in_fresh_process(fit_in_memory, preset, WARM_UP_ROWS)  # compiling would count as memory
    sizes = (n_rows // 10, n_rows)
    fits = [in_fresh_process(fit_in_memory, preset, size) for size in sizes]
    for size, fit in zip(sizes, fits, strict=True):
        seconds = f"{fit.seconds:.1f} s ({fit.seconds / fits[0].seconds:.1f}x)"
        memory = f"{fit.extra_bytes / GIB:.2f} GiB above the input"
        yield line(f"`{preset}` fit, array", f"{size:,}", seconds, f"{fit.error:.4f}", memory)


def file_lines(preset: str, n_rows: int, forms: list[str]) -> Iterator[str]:
    with TemporaryDirectory() as name:
        csv = Path(name, "rows.csv")
        parquet = Path(name, "rows")
        model = Path(name, "model.uelm")
        in_fresh_process(write_files, csv, parquet, n_rows)
        sources = {"csv": ("CSV file", csv), "parquet": ("Parquet folder", parquet)}
        for form in forms:
            label, source = sources[form]
            output = f"out.{form}"
            commands = {
                "fit": (source, "--target", "y", "--preset", preset, "-o", model),
                "predict": (model, source, "-o", Path(name, output)),
            }
            for command, arguments in commands.items():
                seconds, peak = run_command(command, *arguments)
                work = f"`uelm {command}`, `{preset}`, {label}"
                yield line(work, f"{n_rows:,}", f"{seconds:.1f} s", "", f"{peak / GIB:.2f} GiB")
            Path(name, output).unlink()


def line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Time, error and memory as the table grows.")
    parser.add_argument(
        "--rows",
        type=int,
        default=10_000_000,
        help="rows in the files; the arrays have a tenth and a hundredth as many",
    )
    parser.add_argument("--preset", choices=PRESETS, help="measure only this one")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS, help="of the table")
    options = parser.parse_args()
    presets = [options.preset] if options.preset else PRESETS
    print(line("Work", "Rows", "Time", "Test RMSE", "Peak resident memory"))
    print(line("---", "--:", "--:", "--:", "--:"))
    files = [form for form in options.forms if form != "array"]
    for preset in presets:
        arrays = memory_lines(preset, options.rows // 10) if "array" in options.forms else ()
        for text in chain(arrays, file_lines(preset, options.rows, files) if files else ()):
            print(text, flush=True)


if __name__ == "__main__":
    main()
