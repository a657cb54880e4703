"""First runs and wide tables, beside an earlier commit that is installed for another Python."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import print_table
from benchmarks.synthetic import table
from benchmarks.timing import race, show

EXAMPLES = Path(__file__).parents[1] / "examples"
WARM = """
import sys, time, warnings, numpy as np, uelm
warnings.simplefilter("ignore")
X, y = np.load(sys.argv[1]).values()
model = uelm.UELMRegressor(random_state=0).fit(X[:100, :30], y[:100])
model.explain(X[:1, :30])
{set_up}
start = time.perf_counter()
{work}
print(time.perf_counter() - start)
"""
WIDE = {
    "`explain`, one row of 100 columns": ((3000, 100), "model.fit(X, y)", "model.explain(X[:1])"),
    "Fit on 150 x 800": ((150, 800), "", "model.fit(X, y)"),
}


def line(work: str, now: float, then: float) -> list[object]:
    return [work, show(now), show(then), now / then]


def commands(pythons: list[str], folder: Path, rounds: int) -> Iterator[list[object]]:
    """Time `uelm fit` with an empty kernel cache, then `uelm predict` with the cache it left."""
    caches = {}
    row = folder / "row.csv"
    row.write_text("".join((EXAMPLES / "today.csv").read_text().splitlines(True)[:2]))

    def run(python: str, *arguments: object) -> None:
        command = [python, "-m", "uelm", *map(str, arguments)]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(caches[python])}
        subprocess.run(command, env=environment, check=True, capture_output=True)

    def fit(python: str) -> None:
        caches[python] = Path(tempfile.mkdtemp(dir=folder))
        model = caches[python] / "model.uelm"
        run(python, "fit", EXAMPLES / "sensors.csv", "--target", "yield", "-o", model)

    def predict(python: str) -> None:
        run(python, "predict", caches[python] / "model.uelm", row)

    seconds = race(*(partial(fit, python) for python in pythons), rounds=rounds)
    yield line("First `uelm fit`, kernels cold", *seconds)
    seconds = race(*(partial(predict, python) for python in pythons), rounds=3 * rounds)
    yield line("`uelm predict` of one row, whole process", *seconds)


def wide_tables(pythons: list[str], folder: Path) -> Iterator[list[object]]:
    for name, (shape, set_up, work) in WIDE.items():
        path = folder / "table.npz"
        np.savez(path, *table(*shape))
        script = WARM.format(set_up=set_up, work=work)
        outputs = (subprocess.check_output([python, "-c", script, path]) for python in pythons)
        yield line(name, *map(float, outputs))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("python", help="the interpreter that imports the earlier uelm")
    arguments.add_argument("--rounds", type=int, default=3, help="first fits in each median")
    options = arguments.parse_args()
    pythons = [sys.executable, options.python]
    with tempfile.TemporaryDirectory() as folder:
        rows = *commands(pythons, Path(folder), options.rounds), *wide_tables(pythons, Path(folder))
    print_table(["Work", "Now", "Earlier", "Ratio"], rows)


if __name__ == "__main__":
    main()
