"""Every kind of column and role together, on tables from one row up."""

import numpy as np
import pandas as pd
import pytest

import uelm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

SEEDS = range(40)


def below(values, share):
    limit = float(f"{np.quantile(values, share):.3g}")
    return np.array([f"<{limit}" if value < limit else value for value in values], object)


def odd_table(rng):
    n = int(rng.choice([1, 2, 6, 15, 40, 150]))
    unit = 10.0 ** rng.choice([0, -8, 9])
    x = rng.normal(size=n)
    columns = {
        "x": x * unit,
        "twice": 2 * x * unit + 1,
        "assay": below(np.exp(x + rng.normal(size=n)) * unit, rng.choice([0.1, 0.5, 0.95])),
        "count": below(rng.poisson(3, n), 0.4),
        "zeros": np.maximum(x, 0) * unit,
        "flag": x > 0,
        "label": rng.choice(list("abcd"), n),
        "size": pd.Categorical(rng.choice(list("sml"), n), list("sml"), ordered=True),
        "stuck": np.ones(n),
        "day": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n), "D"),
        "score": np.clip(90 + 9 * x, 0, 100).round(),
        "trait": np.arange(n) // 3 * 1.5,
    }
    table = pd.DataFrame(columns)[rng.choice(list(columns), rng.integers(1, 8), replace=False)]
    return table.mask(rng.random(table.shape) < rng.choice([0, 0.2, 0.6]))


def upper_limits(table):
    """For each column of numbers that has censored cells, their limits by row.

    The input alone decides this, so that no fault in the output can excuse a column.
    """
    found = {}
    for name in {"assay", "count"} & set(table):
        cells = table[name].dropna()
        limits = {row: float(cell[1:]) for row, cell in cells.items() if isinstance(cell, str)}
        if 0 < len(limits) < len(cells):  # a column of nothing but limits holds labels
            found[name] = pd.Series(limits)
    return found


def test_the_tables_have_censored_cells_to_check():
    found = [upper_limits(odd_table(np.random.default_rng(seed))) for seed in SEEDS]
    for name in "assay", "count":
        assert sum(name in limits for limits in found) >= 5


@pytest.mark.usefixtures("small_imputers")
@pytest.mark.parametrize("seed", SEEDS)
def test_every_hole_is_filled_within_its_limits(seed, tmp_path):
    rng = np.random.default_rng(seed)
    table = odd_table(rng)
    rows = np.arange(len(table))
    roles = {}
    for role, values in ("series", rows // 3), ("time", rows):
        if rng.random() < 0.3:
            table[role] = values
            roles[role] = role
    bounds = {"score": (0, 100)} if "score" in table else None
    censored = upper_limits(table)

    imputer = uelm.MixtureImputer(n_estimators=2, random_state=0, bounds=bounds, **roles)
    imputer.fit(table, sample_weight=rng.exponential(size=len(table))).save(tmp_path / "i.uelm")
    imputer = uelm.load(tmp_path / "i.uelm")
    for filled in imputer.transform(table), *imputer.sample(table, 2):
        assert filled.loc[:, table.notna().any()].notna().all(axis=None)
        assert not bounds or filled["score"].dropna().between(0, 100).all()
        for name, limits in censored.items():
            assert filled[name].dtype == float
            values = filled[name][limits.index]
            assert (values < limits).all()
            assert (values >= 0).all()  # neither column is ever negative
