"""What training showed may shape a fill, and gives way to a row that breaks it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from uelm import MixtureImputer


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_later_admission_is_discharged_later(rng):
    admitted = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(365, size=500), "D")
    stays = pd.to_timedelta(rng.integers(3, 8, size=500), "D")
    table = pd.DataFrame({"admitted": admitted, "discharged": admitted + stays})
    later = table[:3].assign(admitted=pd.to_datetime(["2024-01-05", "2024-06-01", "2027-01-01"]))
    later["discharged"] = later["discharged"].where([False] * 3)
    imputer = MixtureImputer(random_state=0).fit(table)
    for filled in imputer.transform(later), *imputer.sample(later, 3):
        assert (filled["discharged"] - filled["admitted"]).dt.days.between(0, 12).all()


@pytest.mark.parametrize("noise", [0.1, 1.0])
@pytest.mark.parametrize("twin", [4.0, -6.0, 45.0])
def test_a_hole_follows_its_twin_past_the_range_and_the_sign(rng, twin, noise):
    inside = rng.uniform(18, 32, 500)
    table = np.column_stack([inside, inside + noise * rng.normal(size=500)])
    imputer = MixtureImputer(random_state=0).fit(table)
    expected = np.polyval(np.polyfit(table[:, 1], table[:, 0], 1), twin)
    rows = np.tile([np.nan, twin], (50, 1))
    assert imputer.transform(rows)[0, 0] == pytest.approx(expected, abs=2 * noise)
    assert imputer.sample(rows, 1)[0][:, 0].mean() == pytest.approx(expected, abs=2 * noise)


def test_a_hole_keeps_its_sign_while_the_row_does(rng):
    side = rng.uniform(10, 20, 300)
    imputer = MixtureImputer(random_state=0).fit(np.column_stack([side, side**2]))
    assert 0 < imputer.transform([[4.0, np.nan]])[0, 1] < 50


def test_a_given_bound_holds_however_far_the_row_leads(rng):
    inside = rng.uniform(18, 32, 500)
    table = np.column_stack([inside, inside + 0.1 * rng.normal(size=500)])
    imputer = MixtureImputer(bounds={0: (10, None)}, random_state=0).fit(table)
    assert imputer.transform([[np.nan, 4.0]])[0, 0] == 10


def test_a_far_row_leaves_a_flag_and_a_loosely_tied_scale_as_they_are(rng):
    age = rng.uniform(20, 60, 800)
    rating = np.clip(np.round(age / 12 + 0.6 * rng.normal(size=800)), 1, 5)
    table = np.column_stack([age, age + rng.normal(size=800) > 40, rating])
    imputer, rows = MixtureImputer(random_state=0).fit(table), [[105, np.nan, np.nan]] * 20
    filled, drawn = imputer.transform(rows), imputer.sample(rows, 1)[0]
    assert (filled[:, 1:] <= [1, 5]).all()
    assert np.isin(drawn[:, 1:], range(6)).all()


def test_a_value_that_is_too_far_to_be_believed_is_named(rng):
    imputer = MixtureImputer(random_state=0).fit(rng.normal(size=(200, 1)) + np.arange(2))
    with pytest.warns(UserWarning, match="'x1' has values far from all .* 9999"):
        filled = imputer.transform([[np.nan, 9999.0]])
    assert_allclose(filled, [[0, 9999]], atol=0.3)


def test_an_identity_takes_in_no_idle_column(rng):
    """Numbers that were once single floats leave rounding errors for a fit to explain."""
    first, second = rng.lognormal(2, 1, (2, 600)).astype(np.float32)
    schooling, married = rng.integers(6, 18, 600), rng.integers(2, size=600)
    year = rng.choice([92, 95, 99], 600)
    dummies = [year == 92, year == 95, year == 99]
    others = [schooling, married, year, *dummies, year - schooling]
    table = np.column_stack([first, second, (first + second) / 2, *others]).astype(float)
    holed = np.where(rng.random(table.shape) < 1 / 7, np.nan, table)
    imputer = MixtureImputer(n_estimators=3, random_state=0).fit(holed)
    for filled in imputer.transform(holed), *imputer.sample(holed, 3):
        assert (filled[:, 3:9] >= table[:, 3:9].min(axis=0) - 1e-9).all()
        assert (filled[:, 3:9] <= table[:, 3:9].max(axis=0) + 1e-9).all()
        assert_allclose(filled[:, 0] + filled[:, 1], 2 * filled[:, 2], rtol=1e-5)


def test_an_identity_that_leads_far_outside_the_data_gives_way(rng):
    price, is_wrapped = rng.uniform(100, 900, 400).round(), rng.integers(2, size=400)
    imputer = MixtureImputer(random_state=0).fit(np.c_[price, is_wrapped, price + 2 * is_wrapped])
    rows = [[500, np.nan, 502], [500, np.nan, 280]]
    assert imputer.transform(rows)[0, 1] == 1
    assert 0 <= imputer.transform(rows)[1, 1] <= 1
    assert imputer.sample(rows, 1)[0][1, 1] in (0, 1)


def test_a_subject_who_contradicts_training_gets_none_of_its_traits(rng):
    height = rng.normal(170, 10, 60).round(1).repeat(4)
    table = pd.DataFrame({"patient": np.arange(60).repeat(4), "height": height})
    table["span"] = height + rng.normal(size=60).round(1).repeat(4)
    imputer = MixtureImputer(series="patient", random_state=0).fit(table)
    shortest = table.nsmallest(1, "height").assign(span=np.nan)
    assert imputer.transform(shortest)["span"].item() == table["span"][shortest.index].item()
    assert imputer.transform(shortest.assign(height=185.0))["span"].item() > 175
