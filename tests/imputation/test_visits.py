import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import uelm
from benchmarks.compatible import widened
from benchmarks.compatible_suite import visits
from uelm import MixtureImputer

ROLES = {"series": "patient", "time": "visit", "n_estimators": 2, "random_state": 0}


@pytest.fixture(scope="module")
def trial():
    _, holed = visits(np.random.default_rng(0))
    holed["patient"] += 100  # so that their order as labels is that of the wide table's rows
    return holed, MixtureImputer(**ROLES).fit(holed)


def test_long_format_gets_the_draws_of_wide_format_in_any_order_of_the_rows(trial):
    holed, imputer = trial
    wide = widened(holed)
    expected = MixtureImputer(n_estimators=2, random_state=0).fit(wide).sample(wide, 2)
    draws = imputer.sample(holed.sample(frac=1, random_state=0), 2)
    for draw, wide_draw in zip(draws, expected, strict=True):
        assert_allclose(widened(draw), wide_draw)


def test_later_visits_follow_a_shift(trial):
    holed, imputer = trial
    [plain] = imputer.sample(holed, 1)
    [shifted] = imputer.sample(holed, 1, delta={"score": 2.0 * (holed["visit"] == 3)})
    moved = (shifted - plain)["score"].to_numpy().reshape(-1, 5)
    has_left = holed["score"].isna().to_numpy()[3::5]
    assert_allclose(moved[:, 3], 2 * has_left)
    assert (moved[has_left, 4] > 0.5).all()
    assert not moved[~has_left].any()
    assert not moved[:, :3].any()


def test_absent_repeated_and_unscheduled_rows_are_drawn_by_a_saved_imputer(trial, tmp_path):
    holed, imputer = trial
    imputer.save(tmp_path / "saved.uelm")
    loaded = uelm.load(tmp_path / "saved.uelm")
    unscheduled = holed[:20].assign(visit=holed["visit"] + 0.5)
    for rows in pd.concat([holed[:200:2], holed[:50], unscheduled]), unscheduled:
        [draw] = loaded.sample(rows, 1, delta={"score": 1})
        assert draw.notna().all(axis=None)
        pd.testing.assert_frame_equal(draw.mask(rows.isna()), rows)


@pytest.mark.parametrize("time", [None, "visit"])
def test_a_trait_on_the_first_row_is_copied(time):
    rng = np.random.default_rng(0)
    patient, visit = np.divmod(np.arange(360), 6)
    table = pd.DataFrame({"patient": patient, "visit": visit, "score": rng.normal(size=360)})
    table["sex"] = rng.choice(["f", "m"], 60)[patient]
    table["county"] = rng.choice(list("abcde"), 60)[patient]
    holed = table.copy()
    holed.loc[visit > 0, ["sex", "county"]] = np.nan
    imputer = MixtureImputer(**ROLES | {"time": time}).fit(holed)
    for filled in imputer.transform(holed), *imputer.sample(holed, 1):
        pd.testing.assert_frame_equal(filled, table)
