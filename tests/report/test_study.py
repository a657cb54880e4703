"""`uelm.study`, and its page in a real browser."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from polars.testing import assert_frame_equal
from selenium import webdriver
from selenium.webdriver.common.by import By

import uelm
from tests.cli.conftest import run
from tests.tables import plant, sensors
from uelm.evaluation import methods

QUICK = {"presets": ["fast"], "folds": 2}
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def loans():
    """Those who default seldom state their debt. There are more columns than are shown at once."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1200, 17)).round(4)).add_prefix("x")
    X = X.rename(columns={"x0": "debt", "x1": HOSTILE})
    is_bad = X[HOSTILE] + rng.normal(size=1200) > 1.2
    X.loc[rng.random(1200) < np.where(is_bad, 0.7, 0.1), "debt"] = np.nan
    X.loc[rng.random(1200) < 0.2, "x2"] = np.nan
    return X, pd.Series(np.where(is_bad, "bad", "good"), name="outcome")


@pytest.fixture(scope="module")
def study(loans):
    return uelm.study(*loans, **QUICK)


def test_the_scores_are_the_commands(loans, study, tmp_path):
    X, y = loans
    path = tmp_path / "t.csv"
    X.assign(outcome=y).to_csv(path, index=False)
    flags = "--target outcome --preset fast --folds 2 -o -"
    assert_frame_equal(study.scores, run("evaluate", path, *flags.split()).table)
    assert {"auc", "average_precision", "brier"} < set(study.scores["metric"])
    assert "HistGradientBoosting" in repr(study)


@pytest.mark.usefixtures("few_methods")
def test_arrays_several_targets_and_a_sample():
    X, y = sensors(np.random.default_rng(0))
    with pytest.warns(
        UserWarning, match="using a random 100 of 400 rows; to use more, raise max_rows"
    ):
        scores = uelm.study(X, np.column_stack([y, -y]), max_rows=100, **QUICK).scores
    assert set(scores.filter(holes="all")["target", "rows"].rows()) == {("y0", 100), ("y1", 100)}


@pytest.mark.parametrize("history", [True, False])
def test_a_time_tests_later_rows_only(history, monkeypatch):
    monkeypatch.setattr(methods, "BASELINES", methods.BASELINES[-1:])  # the constant
    X, y = plant(np.random.default_rng(0), 300)
    scores = uelm.study(X, y, time="time", history=history, **QUICK).scores
    assert scores["rows"].max() == 200
    assert ("row by row" in scores["method"]) == history


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": 1}, "two folds"),
        ({"task": "guess"}, "'regression', 'classification' or 'survival'"),
        ({"presets": ["slow"]}, "'preset' parameter"),
        ({"loss": "huber"}, "'loss' parameter"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        uelm.study(*sensors(np.random.default_rng(0)), **arguments)


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    if not driver:
        assert not os.environ.get("UELM_BROWSER"), "chromedriver is not on the PATH"
        pytest.skip("needs Chromium and chromedriver (see docs/development.md)")
    options = webdriver.ChromeOptions()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    for flag in "--headless", "--no-sandbox", "--disable-dev-shm-usage", *offline:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.mark.parametrize("width", [1200, 500])
def test_the_page_in_a_browser(study, browser, tmp_path, width):
    page = tmp_path / "page.html"
    study.save(page)
    browser.set_window_size(width, 900)
    browser.get(page.as_uri())
    pictures = browser.find_elements(By.TAG_NAME, "img")
    effects = browser.find_elements(By.CSS_SELECTOR, ".panels img")
    assert len(pictures) == 3 + len(effects) > 3
    assert all(picture.get_property("naturalWidth") > 100 for picture in pictures)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    first, second, *_ = browser.find_elements(By.CSS_SELECTOR, ".bars tbody th")
    assert first.text == "debt"  # by what its holes tell
    assert HOSTILE in second.text
    [tell] = browser.find_elements(By.CSS_SELECTOR, ".tells tbody tr")
    name, _, _, label, if_missing, if_present = tell.text.split()
    assert (name, label) == ("debt", "bad")
    assert float(if_missing[:-1]) > 50 > 10 > float(if_present[:-1])
    folded = browser.find_element(By.CSS_SELECTOR, "details tbody tr")
    assert not folded.is_displayed()
    browser.find_element(By.TAG_NAME, "summary").click()
    assert folded.is_displayed()
    assert browser.get_log("browser") == []


def test_a_notebook_shows_the_page_apart_from_its_own_styles(study, browser, tmp_path):
    page = tmp_path / "notebook.html"
    page.write_text(f"<meta charset=utf-8><p>cell</p>{study._repr_html_()}", encoding="utf-8")
    browser.get(page.as_uri())
    assert browser.find_element(By.TAG_NAME, "p").value_of_css_property("font-size") == "16px"
    browser.switch_to.frame(0)
    assert browser.find_element(By.TAG_NAME, "h1").text == "Predicting outcome"


@pytest.mark.parametrize("default", [{"loss": "auto"}, {"bounds": None}])
@pytest.mark.usefixtures("few_methods")
def test_an_argument_at_its_default_does_not_choose_the_task(default):
    X = np.random.default_rng(0).normal(size=(100, 2))
    report = uelm.study(X, 1 * (X[:, 0] > 0), presets=["fast"], folds=2, **default)
    assert report.scores["metric"][0] == "log_loss"
