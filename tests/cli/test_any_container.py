"""One random table in pandas, polars, CSV, Parquet and a workbook."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from uelm.columns.table import as_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_ROWS = 80
START = dt.datetime(2023, 1, 1)
FILES = ["rows.csv", "rows.parquet", "rows.xlsx"]
# Each makes one cell from a random number below 1000.
COLUMNS = {
    "reading": lambda n: (n - 500) / 8,
    "tiny": lambda n: n * 2.0**-30,
    "count": lambda n: n,
    "flag": lambda n: n % 2 == 0,
    "site": lambda n: ["north", "São Paulo", "a, b", 'say "hi"'][n % 4],
    "element": lambda n: ["Na", "K", "HR"][n % 3],
    "postcode": lambda n: ["02134", "90210", "00501"][n % 3],
    "grade": lambda n: ["9", "10", "11", "other"][n % 4],
    "account": lambda n: str(4234567890124456790 + n % 5),
    "remark": lambda n: f"remark {n}",
    "day": lambda n: (START + dt.timedelta(days=n)).date(),
    "moment": lambda n: START + dt.timedelta(minutes=977 * n),
    "instant": lambda n: (START + dt.timedelta(minutes=977 * n)).isoformat() + "-05:00",
    "clock": lambda n: dt.time(n % 24, n % 60),
    "elapsed": lambda n: f"{n % 50}:{n % 60:02}",
}


@pytest.fixture(params=range(6))
def table(request, workspace):
    """Half of the kinds of column, with holes, and the target. It is also written to each file."""
    rng = np.random.default_rng(request.param)
    names = rng.permutation(list(COLUMNS))[: len(COLUMNS) // 2 + 1].tolist()
    draws, holes = rng.integers(1000, size=(len(names), N_ROWS)), rng.random(N_ROWS)
    columns = {
        name: [None if rng.random() < 0.1 else COLUMNS[name](n) for n in numbers.tolist()]
        for name, numbers in zip(names, draws, strict=True)
    }
    frame = pl.DataFrame(columns | {"y": (draws[0] % 12 + holes).round(6)})
    frame.write_csv("rows.csv")
    frame.write_parquet("rows.parquet")
    frame.write_excel("rows.xlsx")
    return frame


def seen_by(model, X):
    """The kinds, the cells and the predictions."""
    schema = model._model.schema
    kinds = {column.name: (column.kind, column.levels) for column in schema.columns}
    return kinds, schema.read(as_table(X)).values, model.predict(X)


def test_kinds_values_and_predictions_are_the_same(table):
    X, y = table.drop("y"), table["y"].to_numpy()
    frames = [X, X.to_pandas(), pd.DataFrame(X.to_dicts(), dtype=object)]
    frames += [uelm.read_table(name, drop="y") for name in FILES]
    models = (uelm.UELMRegressor("fast", random_state=0).fit(frame, y) for frame in frames)
    (kinds, cells, predictions), *others = map(seen_by, models, frames)
    for other_kinds, other_cells, other_predictions in others:
        assert other_kinds == kinds
        assert_allclose(other_cells, cells, rtol=1e-15)
        assert_allclose(other_predictions, predictions, atol=1e-4)


def test_the_command_predicts_as_python_does_from_every_file(table, succeed):
    model = uelm.UELMRegressor("fast", random_state=0).fit(table.drop("y"), table["y"])
    model.save("m.uelm")
    for name in FILES:
        predictions = succeed("predict", "m.uelm", name).table["prediction"]
        assert_allclose(predictions, model.predict(table.drop("y")), atol=1e-4)


def assert_observed_cells_came_back(before, output):
    after = uelm.read_table(output)
    for column in before:
        seen = column.is_not_null()
        assert after[column.name].filter(seen).to_list() == column.filter(seen).to_list(), output


@pytest.mark.usefixtures("small_imputers")
def test_observed_cells_come_back(table, succeed):
    uelm.UELMRegressor("fast", random_state=0).fit(table.drop("y"), table["y"]).save("m.uelm")
    for name in FILES:
        output = name.replace("rows", "out")
        before = uelm.read_table(name)
        for command in ["predict", "m.uelm"], ["impute"]:
            succeed(*command, name, "-o", output)
            assert_observed_cells_came_back(before, output)


def test_the_imputer_hands_back_the_observed_cells_of_a_frame(table):
    holes = table.select(pl.all().is_null()).to_numpy()
    for frame in table, table.to_pandas():
        filled = uelm.MixtureImputer(n_estimators=2, random_state=0).fit_transform(frame)
        before, after = (
            np.array([list(version[name]) for name in version.columns], object)
            for version in (frame, filled)
        )
        assert_array_equal(after.T[~holes], before.T[~holes])
        assert list(filled.dtypes) == list(frame.dtypes)
