"""The imputer on mixed columns, in every kind of table."""

import datetime as dt
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from uelm import MixtureImputer, load

pytestmark = pytest.mark.filterwarnings("ignore:Column 'note' looks like an id or free text")

LIBRARIES = {
    "polars": pl.DataFrame.clone,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": lambda frame: frame.to_pandas().set_axis(np.arange(len(frame)) // 2),
    "nullable pandas": lambda frame: frame.to_pandas().convert_dtypes(),
    "arrow-backed pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
}
every_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def whole_table(n=240):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=n)
    x, names = 8.0 * group + rng.normal(size=n), np.array(["low", "mid", "high"])[group]
    hours = [dt.timedelta(hours=int(90 * value)) for value in x + rng.normal(size=n)]
    timestamps = pl.Series([dt.datetime(2024, 1, 1) + span for span in hours])
    return pl.DataFrame(
        {
            "x": x,
            "single": pl.Series(rng.normal(x), dtype=pl.Float32),
            "byte": pl.Series(rng.poisson(5 * x + 30), dtype=pl.UInt8),
            "price": [Decimal(f"{value:.2f}") for value in rng.normal(x)],
            "name": names,
            "level": pl.Series(names, dtype=pl.Categorical),
            "side": pl.Series(np.where(group, "on", "off"), dtype=pl.Enum(["off", "on"])),
            "flag": group == 2,
            "day": timestamps.dt.date(),
            "timestamp": timestamps.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Rome"),
            "clock": [dt.time(int(value + 4)) for value in x],
            "span": hours,
            "note": [f"visit {i}" for i in range(n)],
        }
    )


def punch(frame, rate=0.2):
    kept = np.random.default_rng(1).random(frame.shape[::-1]) > rate
    return frame.select(pl.when(pl.Series(k)).then(c) for k, c in zip(kept, frame, strict=True))


WHOLE = whole_table()
HOLED = punch(WHOLE)


def fit(X, **arguments):
    return MixtureImputer(n_estimators=4, random_state=0, **arguments).fit(X)


@cache
def fitted_in(convert):
    """The whole table with holes in one library's form, and an imputer of it."""
    X = convert(HOLED)
    return X, fit(X)


def as_polars(table):
    return pl.DataFrame(table).cast(WHOLE.schema)


@every_library
def test_types_and_observed_cells_stay_and_holes_are_filled(convert):
    X, imputer = fitted_in(convert)
    for filled in imputer.transform(X), *imputer.sample(X, 2):
        assert type(filled) is type(X)
        if isinstance(X, pd.DataFrame):
            assert filled.dtypes.equals(X.dtypes)
            assert filled.index.equals(X.index)
        else:
            assert filled.schema == X.schema
        result = as_polars(filled)
        assert_frame_equal(punch(result), HOLED, check_exact=True)
        assert [column.name for column in result if column.has_nulls()] == ["note"]
        for name in "name", "level", "side", "flag":
            assert (result[name] == WHOLE[name]).mean() > 0.97
        assert (result["x"] - WHOLE["x"]).abs().max() < 5
        for name in "day", "timestamp":
            assert (result[name] - WHOLE[name]).abs().max() < dt.timedelta(days=20)
        assert (result["clock"].dt.hour() - WHOLE["clock"].dt.hour()).abs().max() < 5
    assert_frame_equal(as_polars(X), HOLED)


@every_library
def test_one_row_gets_the_answer_that_it_has_in_a_batch(convert):
    X, imputer = fitted_in(convert)
    batch = as_polars(imputer.transform(X))
    for i in range(8):
        assert_frame_equal(as_polars(imputer.transform(X[i : i + 1])), batch[i])


@pytest.mark.parametrize(
    ("make", "hole"),
    [(pd.DataFrame, np.nan), (pd.DataFrame, None), (pl.DataFrame, None), (pa.table, None)],
)
def test_a_column_of_holes_only_has_no_type_to_keep(make, hole):
    frame = WHOLE["x", "name", "flag", "day"]
    row = make({"x": [16.0], "name": [hole], "flag": [hole], "day": [hole]})
    _, name, flag, day = pl.DataFrame(fit(frame).transform(row)).row(0)
    assert (name, flag is True) == ("high", True)
    assert abs(day - dt.date(2024, 3, 1)) < dt.timedelta(days=5)


@pytest.mark.parametrize(
    "row",
    [
        pd.DataFrame({"x": [0.0, 16.0], "name": pd.Categorical(["low", None])}),
        pl.DataFrame({"x": [0.0, 16.0], "name": pl.Series(["low", None], dtype=pl.Enum(["low"]))}),
        pa.table({"x": [0.0, 16.0], "name": pa.array(["low", None]).dictionary_encode()}),
    ],
)
def test_a_frame_that_lacks_the_category_gains_it(row):
    filled = fit(WHOLE["x", "name"]).transform(row)
    assert pl.DataFrame(filled)["name"].to_list() == ["low", "high"]


def test_a_new_category_stays_and_counts_as_missing():
    imputer = fit(WHOLE["x", "name"])
    with pytest.warns(UserWarning, match="'name' has categories that training never saw"):
        filled = imputer.transform(pl.DataFrame({"x": [None, None], "name": ["new", None]}))
    assert filled["name"][0] == "new"
    assert filled["x"][0] == filled["x"][1]


def test_categories_alone_predict_each_other():
    frame = WHOLE.select("name", other=pl.col("name").str.to_uppercase())
    row = pl.DataFrame({"name": ["mid", None], "other": [None, "LOW"]})
    assert fit(frame).transform(row).rows() == [("mid", "MID"), ("low", "LOW")]


def test_declared_codes_are_never_averaged():
    codes = WHOLE["name"].replace_strict({"low": 30, "mid": 10, "high": 20})
    imputer = fit(np.column_stack([WHOLE["x"], codes]), categorical_features=[1])
    filled = imputer.transform([[x, np.nan] for x in (0, 3, 5, 8, 16)])
    assert filled[:, 1].tolist() == [30, 30, 10, 10, 20]


def test_object_arrays_and_masked_arrays():
    objects = np.array(WHOLE["x", "name"].rows(), dtype=object)
    filled = fit(objects).transform([[16.0, None], [pd.NA, "mid"]])
    assert filled.tolist() == [[16.0, "high"], [pytest.approx(8, abs=0.5), "mid"]]
    numbers = HOLED["x", "single"].to_numpy()
    masked = np.ma.array(np.nan_to_num(numbers), mask=np.isnan(numbers))
    assert np.array_equal(fit(masked).transform(masked), fit(numbers).transform(numbers))


def test_a_small_integer_type_never_overflows():
    frame = pl.DataFrame({"x": np.arange(200.0), "byte": np.arange(200, dtype=np.uint8)})
    row = frame.clear(1).with_columns(x=300.0)
    assert fit(frame).transform(row).row(0) == (300, 255)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_set_output_converts_a_mixed_frame(library, output):
    X = LIBRARIES[library](HOLED["x", "name", "flag"])
    imputer = fit(X)
    expected = pl.DataFrame(imputer.transform(X))
    filled = imputer.set_output(transform=output).transform(X)
    assert type(filled).__module__.startswith(output)
    assert_frame_equal(pl.DataFrame(filled), expected)
    assert output == "polars" or filled["x"].dtype == float


@every_library
def test_a_saved_imputer_keeps_every_type(convert, tmp_path):
    X, imputer = fitted_in(convert)
    imputer.save(tmp_path / "i.uelm")
    loaded = load(tmp_path / "i.uelm")
    assert_frame_equal(
        as_polars(loaded.sample(X, 1)[0]), as_polars(imputer.sample(X, 1)[0]), check_exact=True
    )
