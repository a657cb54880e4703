"""The paper's six data sets, at the sizes of its table I.

Four are real and are read from the user's files. Two are functions of two inputs, sampled afresh
for each round.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uelm._typing import Floats
from uelm.engine.rows import Batch
from uelm.files.reading import read_table
from uelm.messages import InputError

# The numbers of training rows and of test rows.
REAL_SIZES = {
    "bank": (2999, 1500),
    "stocks": (633, 317),
    "housing": (337, 169),
    "concrete": (686, 344),
}
WHERE_PUBLISHED = (
    "bank (bank8FM, from DELVE) and stocks (from StatLib) are in L. Torgo's collection of "
    "regression data sets; housing (Harrison and Rubinfeld) is in StatLib, and concrete (Yeh) in "
    "the UCI Machine Learning Repository. Save them as bank.csv, stocks.csv, housing.csv and "
    "concrete.csv, with the target in the last column, and pass their folder as --data."
)


@dataclass(frozen=True)
class RealSet:
    """A table of measurements, from which each round takes its rows in a new order."""

    name: str
    n_train: int
    n_test: int
    values: Floats  # the target is the last column

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.permutation(self.values)[: self.n_train + self.n_test]


@dataclass(frozen=True)
class SyntheticSet:
    """A function without noise, whose two inputs each round draws uniformly."""

    name: str
    n_train: int
    n_test: int
    function: Callable[[Floats, Floats], Floats]
    domain: tuple[float, float]  # of both inputs

    def draw(self, rng: np.random.Generator) -> Floats:
        inputs = rng.uniform(*self.domain, (self.n_train + self.n_test, 2))
        return np.column_stack([inputs, self.function(*inputs.T)])


Dataset = RealSet | SyntheticSet


def sinc(x: Floats, y: Floats) -> Floats:
    """Return sin(r) / r at the distance r from the origin (the paper's eq. 19)."""
    return np.sinc(np.hypot(x, y) / np.pi)


def parity(x: Floats, y: Floats) -> Floats:
    """Return sin(2πx) sin(2πy), a smooth exclusive or (the paper's eq. 20)."""
    return np.asarray(np.sin(2 * np.pi * x) * np.sin(2 * np.pi * y))


SINC = SyntheticSet("sinc", 704, 352, sinc, (-10, 10))
PARITY = SyntheticSet("parity", 294, 127, parity, (0, 1))


def load_datasets(folder: Path | None) -> list[Dataset]:
    """Return the real sets and the synthetic ones, or without a folder only the synthetic ones.

    The files may lie in the folder itself, or in one directly inside it.
    """
    if folder is None:
        return [SINC, PARITY]
    home = _find_home(folder)
    return [*(_load(name, home / f"{name}.csv") for name in REAL_SIZES), SINC, PARITY]


def draw_split(dataset: Dataset, rng: np.random.Generator) -> tuple[Batch, Batch]:
    """Draw one round's training rows and test rows."""
    rows = dataset.draw(rng)
    both = Batch(rows[:, :-1], rows[:, -1])
    return both[: dataset.n_train], both[dataset.n_train :]


def _find_home(folder: Path) -> Path:
    """Return the folder or subfolder with all the files, or raise for the one that lacks fewest."""
    if not folder.is_dir():
        raise InputError("is not a folder", "{data} names the folder of the sets", file=str(folder))

    def absent(candidate: Path) -> list[str]:
        return [f"{name}.csv" for name in REAL_SIZES if not (candidate / f"{name}.csv").is_file()]

    inside = sorted({file.parent for file in folder.glob("*/*.csv")})
    home = min([folder, *inside], key=lambda candidate: len(absent(candidate)))
    if absent(home):
        raise InputError(f"lacks {', '.join(absent(home))}. {WHERE_PUBLISHED}", file=str(home))
    return home


def _load(name: str, path: Path) -> RealSet:
    """Read a real set, and refuse one that is too small or is not complete and numeric."""
    frame = read_table(path)
    needed = sum(REAL_SIZES[name])
    if frame.height < needed or frame.width < 3:
        raise InputError(
            f"has {frame.height} rows and {frame.width} columns; the experiment needs {needed} "
            "rows, two or more inputs and the target",
            file=str(path),
        )
    for column in frame:
        if not column.dtype.is_numeric() or column.null_count():
            raise InputError(
                f"column {column.name!r} must hold a number in every row, since the experiment "
                "hides values itself",
                file=str(path),
            )
    return RealSet(name, *REAL_SIZES[name], frame.to_numpy().astype(float))
