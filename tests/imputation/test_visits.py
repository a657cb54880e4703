import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import uelm
from benchmarks import compatible_suite as suite
from uelm import MixtureImputer

ROLES = {"series": "patient", "time": "visit", "n_estimators": 2, "random_state": 0}


@pytest.fixture(scope="module")
def trial():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(suite, "N_PATIENTS", 800)
        _, holed = suite.visits(np.random.default_rng(0))
    return holed, MixtureImputer(**ROLES | {"n_estimators": 12}).fit(holed)


def effect(table):
    return suite.last_visit(table)["estimate"]["treatment"]


def likeliest_effect(holed):
    """Under dropout, maximum likelihood regresses each visit on the arm and the earlier ones."""
    scores = holed["score"].to_numpy().reshape(-1, 5).copy()
    for visit in range(1, 5):
        X = np.column_stack([np.ones(len(scores)), holed["arm"][::5], scores[:, :visit]])
        seen = ~np.isnan(scores[:, visit])
        scores[~seen, visit] = X[~seen] @ np.linalg.lstsq(X[seen], scores[seen, visit])[0]
    return effect(holed.assign(score=scores.ravel()))


def test_dropout_leaves_the_treatments_effect_in_any_order_of_the_rows(trial):
    holed, imputer = trial
    draws = imputer.sample(holed.sample(frac=1, random_state=0), 12)
    found = np.mean([effect(draw.sort_index()) for draw in draws])
    assert found == pytest.approx(likeliest_effect(holed), rel=0.06)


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
