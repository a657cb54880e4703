"""Time `read_table`, told nothing, against `polars.read_csv`, told the right options.

Run as ``python -m benchmarks.reading``; ``--stream ROWS`` measures the memory of a scan instead.
"""

import argparse
import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from uelm.files.reading import read_table, scan

BLOCK_ROWS = 20_000


class Case(NamedTuple):
    mixed: bool
    written: dict[str, Any]
    told: dict[str, Any]


_EUROPEAN = {"separator": ";", "decimal_comma": True}
_TYPES = {"site": pl.Categorical, "when": pl.Datetime}
CASES = {
    "numbers": Case(False, {}, {}),
    "numbers, NA": Case(False, {"null_value": "NA"}, {"null_values": "NA"}),
    "decimal commas": Case(False, _EUROPEAN, _EUROPEAN),
    "with dates and text": Case(True, {}, {"schema_overrides": _TYPES}),
    "all quoted": Case(True, {"quote_style": "always"}, {"schema_overrides": _TYPES}),
}


def make_block(mixed: bool) -> pl.DataFrame:
    """Make a block of twenty columns, with a fifth of the numbers missing."""
    rng = np.random.default_rng(0)
    values = rng.normal(50, 20, (BLOCK_ROWS, 17 if mixed else 20)).round(5)
    values[rng.random(values.shape) < 0.2] = np.nan
    block = pl.DataFrame(values).fill_nan(None)
    if not mixed:
        return block
    return block.with_columns(
        when=pl.from_epoch(pl.Series(1_700_000_000 + 61 * np.arange(BLOCK_ROWS))),
        site=pl.Series(rng.choice(["North", "South", "East, upper"], BLOCK_ROWS)),
        sample=pl.Series([f"S{number}" for number in range(BLOCK_ROWS)]),
    )


def write_case(path: Path, case: Case, *, megabytes: int = 0, rows: int = 0) -> None:
    block = make_block(case.mixed)
    header, body = block.write_csv(**case.written).encode().split(b"\n", 1)
    repeats = math.ceil(rows / BLOCK_ROWS if rows else megabytes * 10**6 / len(body))
    with path.open("wb") as file:
        file.writelines([header, b"\n", *[body] * repeats])


def median_seconds(work: Callable[[], object], repeats: int) -> tuple[float, float]:
    """Return the median wall and CPU time, after one run to warm up."""
    work()
    walls = []
    cpus = []
    for _ in range(repeats):
        wall = time.perf_counter()
        cpu = time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return statistics.median(walls), statistics.median(cpus)


def compare(path: Path, megabytes: int, repeats: int) -> None:
    print("| File | polars, s | uelm, s | Ratio | Ratio of CPU time |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        write_case(path, case, megabytes=megabytes)
        peer, peer_cpu = median_seconds(partial(pl.read_csv, path, **case.told), repeats)
        ours, our_cpu = median_seconds(partial(read_table, path), repeats)
        print(
            f"| {name} | {peer:.2f} | {ours:.2f} | {ours / peer:.2f} | {our_cpu / peer_cpu:.2f} |"
        )


def stream(path: Path) -> str:
    start = time.perf_counter()
    rows = sum(part.load().height for part in scan(path).parts)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mebibytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return f"{rows:,} rows in {time.perf_counter() - start:.1f} s, {mebibytes:.0f} MiB resident"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--stream", type=int, metavar="ROWS")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        if not arguments.stream:
            compare(path, arguments.megabytes, arguments.repeats)
            return
        write_case(path, CASES["numbers"], rows=arguments.stream)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(fresh.submit(stream, path).result())


if __name__ == "__main__":
    main()
