"""Answers that are assigned to a Dask frame stay with their rows, however Dask orders them."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from uelm import UELMClassifier, UELMRegressor

N_ROWS, N_SHOPS = 600, 60
SMALL = {"preset": "fast", "n_neurons": 16, "n_components": 1, "random_state": 0}
INPUTS = ["price", "area"]

rng = np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "sale": np.arange(N_ROWS),
        "shop": rng.integers(N_SHOPS, size=N_ROWS),
        "price": rng.normal(size=N_ROWS),
        "hour": np.arange(N_ROWS) // 4,
        "till": np.resize([*"abcd"], N_ROWS),
    }
)
SHOPS = pd.DataFrame({"shop": np.arange(N_SHOPS), "area": rng.normal(size=N_SHOPS)})
WHOLE = SALES.merge(SHOPS).sort_values("sale", ignore_index=True)
TARGET = WHOLE["price"] + WHOLE["area"] + rng.normal(0, 0.3, N_ROWS)


def in_order():
    return dd.from_pandas(WHOLE, npartitions=4)


def merged():
    shops = dd.from_pandas(SHOPS, npartitions=3)
    return dd.from_pandas(SALES, npartitions=4).merge(shops, on="shop", broadcast=False)


def merged_with_a_small_table():
    return dd.from_pandas(SALES, npartitions=4).merge(SHOPS, on="shop")


def shuffled():
    return in_order().shuffle("shop", ignore_index=True)


def indexed_with_ties():
    return in_order().set_index("shop", drop=False)


@pytest.fixture(scope="module")
def regressor():
    return UELMRegressor(**SMALL).fit(WHOLE[INPUTS], TARGET)


def assert_with_their_rows(found, expected, column="p"):
    """``expected`` is in the order of the sales."""
    assert len(found)
    assert_allclose(found[column], expected[found["sale"]], atol=1e-4)


@pytest.mark.usefixtures("_any_scheduler")
@pytest.mark.parametrize("make", [merged, merged_with_a_small_table, shuffled, indexed_with_ties])
def test_a_prediction_stays_with_its_row(regressor, make):
    table = make()
    answered = table.assign(p=regressor.predict(table[INPUTS]))
    expected = regressor.predict(WHOLE[INPUTS])
    whole = answered.compute()
    assert list(whole) == [*table.columns, "p"]
    assert sorted(whole["sale"]) == list(range(N_ROWS))
    assert_with_their_rows(whole, expected)
    # Dask's optimiser rewrites the table for each of these.
    assert_with_their_rows(answered[["sale", "p"]].compute(), expected)
    assert_with_their_rows(answered[answered["price"] > 0][["sale", "p"]].compute(), expected)
    assert_with_their_rows(answered.head(40), expected)


@pytest.mark.usefixtures("_any_scheduler")
def test_a_model_of_all_the_columns():
    table = merged()
    rows = WHOLE[list(table.columns)]
    model = UELMRegressor(**SMALL).fit(rows, TARGET)
    answered = table.assign(p=model.predict(table))
    assert_with_their_rows(answered.compute(), model.predict(rows))
    assert_with_their_rows(answered[["sale", "p"]].compute(), model.predict(rows))


@pytest.mark.usefixtures("_any_scheduler")
def test_columns_picked_from_wider_answers(regressor):
    classifier = UELMClassifier(**SMALL).fit(WHOLE[INPUTS], np.where(TARGET > 0, "high", "low"))
    table = merged()
    X = table[INPUTS]
    interval = regressor.predict_interval(X)
    table = table.assign(lower=interval[:, 0], upper=interval[..., -1], copy=table["price"])
    table["std"] = regressor.predict(X, return_std=True)[1]
    table["risk"] = classifier.predict_proba(X)[:, 1]
    table["label"] = classifier.predict(X)
    found = table.compute()

    rows = WHOLE[INPUTS]
    assert_with_their_rows(found, regressor.predict_interval(rows)[:, 0], "lower")
    assert_with_their_rows(found, regressor.predict_interval(rows)[:, 1], "upper")
    assert_with_their_rows(found, regressor.predict(rows, return_std=True)[1], "std")
    assert_with_their_rows(found, classifier.predict_proba(rows)[:, 1], "risk")
    assert_array_equal(found["label"], classifier.predict(rows)[found["sale"]])
    assert_array_equal(found["copy"], found["price"])


@pytest.mark.usefixtures("_any_scheduler")
def test_a_log_that_is_merged_and_sorted():
    columns = ["hour", "till", *INPUTS]
    earlier = WHOLE[columns].assign(hour=WHOLE["hour"] - N_ROWS // 4)
    model = UELMRegressor(**SMALL, time="hour", series="till").fit(earlier, TARGET)
    table = merged().sort_values("hour")
    table["p"] = model.predict(table[columns])
    table["upper"] = model.predict_interval(table[columns])[:, 1]
    found = table.compute()
    assert len(found) == N_ROWS
    assert_with_their_rows(found, model.predict(WHOLE[columns]))
    assert_with_their_rows(found, model.predict_interval(WHOLE[columns])[:, 1], "upper")
    assert_with_their_rows(table[["sale", "p"]].head(40), model.predict(WHOLE[columns]))


def test_files_of_which_few_columns_are_kept(regressor, tmp_path):
    in_order().to_parquet(tmp_path, write_index=False)
    table = dd.read_parquet(tmp_path)
    table["p"] = regressor.predict(table[INPUTS])
    found = table[table["price"] > 0][["sale", "p"]].compute()
    assert_with_their_rows(found, regressor.predict(WHOLE[INPUTS]))


def test_files_that_are_read_once_for_the_table_and_once_for_the_inputs(regressor, tmp_path):
    in_order().to_parquet(tmp_path, write_index=False)
    table = dd.read_parquet(tmp_path)
    table["p"] = regressor.predict(dd.read_parquet(tmp_path, columns=INPUTS))
    assert_with_their_rows(table.compute(), regressor.predict(WHOLE[INPUTS]))


@pytest.mark.usefixtures("_any_scheduler")
def test_arithmetic_on_answers_to_shuffled_rows_is_not_joined_by_position(regressor):
    table = merged()
    doubled = 2 * regressor.predict(table[INPUTS])
    assert_allclose(np.sort(doubled.compute()), np.sort(2 * regressor.predict(WHOLE[INPUTS])))
    with pytest.raises(ValueError, match="Number of partitions do not match"):
        table.assign(p=doubled)


@pytest.mark.parametrize("make", [in_order, lambda: merged().persist()], ids=["plain", "persisted"])
def test_rows_in_a_fixed_order_take_any_array_made_of_their_answers(regressor, make):
    table = make()
    predictions = regressor.predict(table[INPUTS])
    table["p"] = da.where(predictions > 0, da.exp(predictions) - predictions, 0)
    predictions[predictions < 0] = 0
    table["clipped"] = predictions
    found = table.compute()
    expected = regressor.predict(WHOLE[INPUTS])
    assert_with_their_rows(found, np.where(expected > 0, np.exp(expected) - expected, 0))
    assert_with_their_rows(found, expected.clip(0), "clipped")


def test_answers_serve_as_any_dask_array(regressor):
    X = in_order()[INPUTS]
    predictions = regressor.predict(X)
    expected = regressor.predict(WHOLE[INPUTS])
    assert_allclose((X["price"].to_dask_array() - predictions).compute(), WHOLE["price"] - expected)
    assert_allclose(np.mean(predictions).compute(), expected.mean())
    student = UELMRegressor(**SMALL).fit(X, predictions)
    assert student.score(WHOLE[INPUTS], expected) > 0.99
    assert_with_their_rows(WHOLE.assign(p=predictions.compute_chunk_sizes()), expected)


def test_answers_that_do_not_fit_the_table_are_refused(regressor):
    table = in_order()
    with pytest.raises(ValueError, match="1D array"):
        table.assign(p=regressor.predict_interval(table[INPUTS]))
    with pytest.raises(ValueError, match="cannot be matched to the table's rows"):
        table.repartition(npartitions=2).assign(p=regressor.predict(table[INPUTS]))
    with pytest.raises(ValueError, match="cannot be matched to the table's rows"):
        shuffled().assign(p=regressor.predict(table[["shop", *INPUTS]].shuffle("shop")[INPUTS]))
