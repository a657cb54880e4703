"""Bounds, zeros, identities and subjects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from uelm import MixtureImputer, ampute

nan = np.nan


def fit(X, **arguments):
    return MixtureImputer(n_estimators=4, random_state=0, **arguments).fit(X)


def drawn(imputer, X, n_draws=4):
    return pd.concat(imputer.sample(X, n_draws))


def saturation(n=2000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2 * n)
    table = pd.DataFrame({"x": x, "spo2": rng.normal(98 + x, 2)})
    return table[table["spo2"] < 100][:n]


@pytest.mark.parametrize("roles", [{}, {"n_components": 1}])
def test_a_bound_cuts_the_draws_and_leaves_no_point_mass(roles):
    table = saturation()
    imputer, new = fit(table, bounds={"spo2": (0, 100)}, **roles), table.assign(spo2=nan)
    values = drawn(imputer, new)["spo2"]
    assert values.max() < 100
    assert values.mean() == pytest.approx(table["spo2"].mean(), abs=0.1)
    assert (values > 99.9).mean() == pytest.approx((table["spo2"] > 99.9).mean(), abs=0.015)
    far = imputer.transform(pd.DataFrame({"x": [4.0, 6, 9], "spo2": nan}))["spo2"]
    assert far.max() < 100


def test_a_bound_cuts_the_paths_of_a_log():
    rng = np.random.default_rng(0)
    level = 100 - np.abs(np.convolve(rng.normal(size=1520), np.ones(21) / 4, "valid"))
    log = pd.DataFrame(
        {"t": np.arange(1500.0), "level": np.where(np.arange(1500) % 50 < 12, nan, level)}
    )
    imputer = fit(log, time="t", bounds={"level": (None, 100)})
    assert max(drawn(imputer, log)["level"].max(), imputer.transform(log)["level"].max()) < 100


def test_a_point_mass_on_a_bound_is_drawn_as_one():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    table = pd.DataFrame({"x": x, "score": rng.normal(90 + 9 * x, 8).clip(max=100)})
    values = drawn(fit(table, bounds={"score": (0, 100)}), table.assign(score=nan))["score"]
    assert (values == 100).mean() == pytest.approx((table["score"] == 100).mean(), abs=0.02)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({"spo2": (95, 100)}, r"Column 'spo2', row \d+: .* is outside its bounds, 95 to 100"),
        ({"ward": (0, 1)}, "bounds needs numbers, and 'ward' is a category"),
        ({"spo2": (100, 0)}, "a low end and a higher one for 'spo2'"),
        ({"spo2": 100}, "a low end and a higher one for 'spo2'"),
        ({"sp02": (0, 100)}, "sp02"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises(ValueError, match=message):
        fit(saturation(99).assign(ward=list("abc") * 33), bounds=bounds)


@pytest.mark.parametrize("cell", [101.0, ">100"])
def test_new_rows_keep_the_bounds_too(cell):
    imputer = fit(saturation(100), bounds={"spo2": (0, 100)})
    with pytest.raises(ValueError, match="'spo2', row 1"):
        imputer.transform(pd.DataFrame({"x": [0.0, 0], "spo2": [99.0, cell]}))


def test_people_without_a_job_work_no_hours():
    rng = np.random.default_rng(0)
    job = rng.choice(["none", "office", "shop", "farm"], 2000)
    hours = np.where((job == "none") | (rng.random(2000) < 0.1), 0, rng.gamma(9, 4, 2000).round())
    table = pd.DataFrame({"job": job, "age": rng.normal(40, 9, 2000), "hours": hours})
    holed = ampute(table, 0.2, random_state=0)
    draws = drawn(fit(holed), table.assign(hours=nan))
    idle = draws["hours"][draws["job"] == "none"]
    working = draws["hours"][draws["job"] != "none"]
    assert (idle == 0).mean() > 0.98
    assert (working == 0).mean() == pytest.approx(0.1, abs=0.03)
    assert working[working > 0].mean() == pytest.approx(36, abs=1)


def household(whole_numbers):
    rng = np.random.default_rng(0)
    region = rng.integers(4, size=1000)
    parts = np.array(
        [
            rng.gamma(5, 80 + 30 * region),
            rng.gamma(2, 60, 1000) * (rng.random(1000) < 0.4),
            rng.gamma(3, 20, 1000),
        ]
    ).round(0 if whole_numbers else 2)
    table = pd.DataFrame(parts.T, columns=["wage", "benefit", "rent"])
    return table.assign(total=parts.sum(axis=0), region=np.array(list("nesw"))[region])


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_a_total_is_the_sum_of_its_parts_in_every_draw(whole_numbers):
    whole = household(whole_numbers)
    holed = ampute(whole, 0.3, random_state=0)
    imputer, numbers = fit(holed), ["wage", "benefit", "rent", "total"]
    is_forced = holed[numbers].isna().sum(axis=1) == 1
    draws = imputer.sample(holed, 4)
    for table in imputer.transform(holed), *draws:
        assert_allclose(table[numbers[:3]].sum(axis=1), table["total"], rtol=1e-10)
        assert_allclose(table[numbers][is_forced], whole[numbers][is_forced], atol=1e-8)
        assert table[numbers].min(axis=None) >= 0
        assert table.where(holed.notna()).equals(holed)
    together = pd.concat(draws)
    assert not (whole_numbers and (together[numbers] % 1).any(axis=None))
    assert (together["benefit"] == 0).mean() == pytest.approx(0.6, abs=0.05)


def test_a_relation_with_noise_is_no_identity():
    table = household(False)
    table["total"] += np.random.default_rng(0).normal(0, 0.5, 1000)
    draws = drawn(fit(table), table.assign(total=nan))
    assert (draws["total"] - draws[["wage", "benefit", "rent"]].sum(axis=1)).std() > 0.3


def visits(seed=0, n_subjects=150):
    rng = np.random.default_rng(seed)
    each = pd.DataFrame(
        {
            "patient": [f"p{seed}-{k}" for k in range(n_subjects)],
            "blood": rng.choice(list("ABO"), n_subjects),
            "height": rng.normal(170, 9, n_subjects),
            "pressure": rng.normal(120, 15, n_subjects),
        }
    )
    table = each.loc[each.index.repeat(6)].assign(visit=np.tile(np.arange(6.0), n_subjects))
    table["pressure"] += rng.normal(0, 4, len(table))
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


def punched(table):
    return table.assign(**ampute(table[["blood", "height", "pressure"]], 0.35, random_state=0))


@pytest.mark.usefixtures("small_imputers")
@pytest.mark.parametrize("roles", [{}, {"time": "visit"}])
def test_traits_are_filled_exactly_and_a_level_is_shared(roles):
    imputer, whole = fit(punched(visits()), series="patient", **roles), visits(1)
    holed = punched(whole)
    holed.loc[holed["patient"] == "p1-0", ["blood", "height"]] = nan
    known = holed.groupby("patient")[["blood", "height"]].transform("count").all(axis=1)
    # Row by row, a best guess would miss the pressure by 15, and a draw by 22.
    for tables, miss in ([imputer.transform(holed)], 7), (imputer.sample(holed, 4), 10):
        for table in tables:
            assert table[known][["blood", "height"]].equals(whole[known][["blood", "height"]])
            assert (table.groupby("patient")[["blood", "height"]].nunique() == 1).all(axis=None)
        errors = pd.concat([table["pressure"] - whole["pressure"] for table in tables], axis=1)
        assert errors[holed["pressure"].isna()].to_numpy().std() < miss


def test_a_subject_without_any_value_is_drawn_one_level():
    draws = fit(visits(), series="patient").sample(visits(1).assign(pressure=nan), 2)
    for by_patient in (draw.groupby("patient")["pressure"] for draw in draws):
        assert by_patient.var().mean() ** 0.5 == pytest.approx(4, rel=0.3)
        assert by_patient.mean().std() == pytest.approx(15, rel=0.3)


def test_a_trait_is_remembered_from_training():
    table = visits()
    filled = fit(table, series="patient").transform(table[:3].assign(height=nan))
    assert_array_equal(filled["height"], table["height"][:3])
