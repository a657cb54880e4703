import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import uelm
from benchmarks.compatible import widened
from benchmarks.compatible_suite import last_visit, visits, visits_by_day
from uelm import MixtureImputer

ROLES = {"series": "patient", "time": "visit", "n_estimators": 2, "random_state": 0}


@pytest.fixture(scope="module", autouse=True)
def _one_trial_of_gaps():
    """The trials tune how a log's gaps are filled, which the draws of visits do without."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uelm.imputation.gap_fit._MOST_TRIALS", 1)
        yield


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


def test_visits_that_come_early_or_late_get_the_draws_of_the_planned_times(trial):
    holed, imputer = trial
    [expected] = imputer.sample(holed, 1)
    _, by_day = visits_by_day(np.random.default_rng(0))
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(by_day["visit"], "D")
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(holed))
    unequal_steps = 3.0 ** holed["visit"] * (1 + jitter)
    for times in dates, unequal_steps:
        table = holed.assign(visit=times)
        [draw] = MixtureImputer(**ROLES).fit(table).sample(table, 1)
        assert_allclose(draw["score"], expected["score"])


def test_the_share_of_draws_in_wide_format_falls_gradually_with_the_subjects(trial):
    holed, _ = trial
    shares = []
    for n_patients in 7, 9, 12, 15:
        table = holed[: 5 * n_patients].assign(score=np.sin(np.arange(5 * n_patients) ** 2))
        table.loc[4, "score"] = np.nan
        table = table.drop(columns="arm")
        wide = widened(table.assign(arm=0)).drop(columns="arm")
        draws = MixtureImputer(**ROLES).fit(table).sample(table, 10)
        expected = MixtureImputer(n_estimators=2, random_state=0).fit(wide).sample(wide, 10)
        found = [draw["score"][4] for draw in draws]
        shares.append(np.isclose(found, [draw.iloc[0, 4] for draw in expected]).mean())
    assert 0 == shares[0] < shares[1] < shares[2] < shares[3] == 1


def test_an_analysis_of_visits_keeps_its_terms_and_the_ties_within_a_subject(tmp_path):
    rng = np.random.default_rng(0)
    patient, visit = np.divmod(np.arange(4500), 3)
    lab, level = rng.normal(size=(2, 1500))[:, patient]
    table = pd.DataFrame({"patient": patient, "visit": visit, "arm": patient % 2, "lab": lab})
    table["dose"] = rng.normal(size=4500)
    signal = table.eval("lab * arm * visit + dose**2")
    table["score"] = signal + level + rng.normal(scale=0.3, size=4500)
    holed = table.mask((rng.random(table.shape) < 0.25) & table.columns.isin(["dose", "score"]))
    holed["lab"] = holed["lab"].mask(patient % 3 == 0)
    analysis = "score ~ lab * arm * visit + I(dose**2)"
    MixtureImputer(**ROLES, analysis=analysis).fit(holed).save(tmp_path / "saved.uelm")
    [draw] = uelm.load(tmp_path / "saved.uelm").sample(holed, 1)
    terms = np.column_stack([draw.eval("lab * arm * visit"), draw["dose"] ** 2, np.ones(4500)])
    slopes = np.linalg.lstsq(terms, draw["score"])[0]
    assert_allclose(slopes[:2], 1, atol=0.08)
    residuals = (draw["score"] - terms @ slopes).to_numpy().reshape(-1, 3)
    assert np.corrcoef(residuals.T).min() > 0.85


def test_an_analysis_of_visits_may_have_a_trait_as_its_outcome(trial):
    holed, _ = trial
    table = holed.assign(days=holed["patient"] % 17 + 1, died=holed["patient"] % 3 > 0)
    imputer = MixtureImputer(**ROLES, analysis="Surv(days, died) ~ arm * score").fit(table)
    [draw] = imputer.sample(table, 1)
    assert last_visit(draw).notna().all(axis=None)


@pytest.mark.parametrize(
    ("analysis", "n_rows", "words"),
    [
        ("score ~ C(patient)", 200, "cannot name"),
        ("Surv(score, arm) ~ visit", 200, "the same in all"),
        ("score ~ visit", 20, "more subjects"),
    ],
)
def test_an_analysis_that_wide_format_cannot_hold_is_refused(trial, analysis, n_rows, words):
    with pytest.raises(ValueError, match=words):
        MixtureImputer(**ROLES, analysis=analysis).fit(trial[0][:n_rows])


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
