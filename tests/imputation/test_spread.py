import numpy as np
import pandas as pd
import pytest

from uelm import MixtureImputer
from uelm.cli import main


def noise(n_rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 2)), columns=["a", "b"])


def test_the_fills_of_a_column_of_mostly_zeros_have_its_mean():
    rng = np.random.default_rng(1)
    rain = (rng.random(1500) > 0.7) * rng.gamma(2, 2.4, 1500)
    table = noise(1500).assign(rain=np.where(np.arange(1500) < 300, np.nan, rain))
    filled = MixtureImputer(n_estimators=6, random_state=0).fit_transform(table)
    assert filled["rain"][:300].mean() == pytest.approx(table["rain"].mean(), rel=0.15)


def test_evenly_spread_dates_are_drawn_with_their_spread():
    dates = pd.Series(pd.date_range("2020-01-01", periods=600))
    table = noise(600).assign(admitted=dates.mask(dates.index % 3 == 0))
    draws = MixtureImputer(n_estimators=4, random_state=0).fit(table).sample(table, 4)
    drawn = pd.concat([draw["admitted"][::3] for draw in draws])
    assert drawn.std() / dates.std() == pytest.approx(1, abs=0.08)


def test_skewed_labs_hidden_together_are_drawn_with_the_spread_of_their_logarithms():
    ratios = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        health = rng.normal(size=(276, 1))
        others = 0.5 * health + 0.87 * rng.normal(size=(276, 6))
        logs = 0.7 * (health + rng.normal(size=(276, 5))) * [1, 0.8, 0.7, 0.5, 0.45]
        is_hidden = rng.random(276) < 0.3
        table = np.hstack([np.where(is_hidden[:, None], np.nan, np.exp(logs)), others])
        draws = MixtureImputer(n_estimators=4, random_state=0).fit(table).sample(table, 4)
        ratios.append(np.log(np.array(draws)[:, is_hidden, :5]).std(axis=(0, 1)) / logs.std(axis=0))
    assert np.mean(ratios) == pytest.approx(1, abs=0.08)


def test_a_spread_that_two_columns_set_together_is_kept_without_an_analysis():
    table = noise(3000)
    are_alike = table["a"] * table["b"] > 0
    y = np.exp(0.4 * table["a"] * table["b"]) * np.random.default_rng(1).normal(size=3000)
    table["y"] = y.mask(table.index < 1000)
    imputer = MixtureImputer(n_estimators=2, n_components=1, random_state=0).fit(table)
    drawn = pd.concat([draw["y"][:1000] for draw in imputer.sample(table, 2)])
    sizes = drawn.abs().groupby(are_alike).median()
    assert sizes[True] / sizes[False] > 1.3


def test_the_report_tells_of_draws_that_are_too_wide_or_too_narrow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MixtureImputer(n_estimators=1, random_state=0).fit(noise(500)).save("saved.uelm")
    (noise(1000, seed=1) * [0.5, 2]).to_csv("later.csv", index=False)
    assert main(["impute", "later.csv", "--imputer", "saved.uelm", "--report", "page.html"]) == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index("much wider") < page.index("much narrower")
