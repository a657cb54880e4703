"""What must hold on any table. Each seed makes one of another size, mix of columns and repeats."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from uelm import MixtureImputer, UELMClassifier, UELMRegressor, read_table
from uelm.cli import main

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.parametrize("seed", range(6)),
]


def any_table(seed):
    """Inputs with holes, a score that follows them, and the rows' weights."""
    rng = np.random.default_rng(seed)
    n_rows = int(rng.integers(600, 1500))
    n_items = int(rng.choice([n_rows // 10, n_rows // 3, 5 * n_rows]))  # of which rows are drawn
    hidden = rng.normal(size=n_items)

    def noisy():
        return hidden + rng.normal(size=n_items)

    columns = {
        "setting": np.linspace(0.1, 3, 30)[(10 + 4 * noisy()).astype(int).clip(0, 29)],
        "amount": np.exp(noisy() / 2).round(2),
        "count": rng.poisson(np.exp(noisy() / 3)).astype(float),
        "flag": 1.0 * (noisy() > 1.5),
        "site": np.array(["north", "east", "south", "west"])[np.digitize(noisy(), [-1, 0, 1])],
    }
    names = ["setting", *rng.permutation(list(columns)[1:])[: rng.integers(2, 5)]]
    items = rng.integers(n_items, size=n_rows)
    X = pd.DataFrame({name: columns[name][items] for name in map(str, names)})
    score = hidden[items] + np.sin(40 * X["setting"].to_numpy()) + rng.normal(size=n_rows) / 2
    weights = np.exp(rng.choice([0, 0.4]) * (score + rng.normal(size=n_rows)))
    return X.mask(rng.random(X.shape) < rng.choice([0.03, 0.15])), score, weights


def assert_keeps_mean(found, truth, weights):
    """Within two standard errors of the truth's weighted mean."""
    shares = weights / weights.sum()
    mean = shares @ truth
    assert abs(shares @ found - mean) < 2 * np.linalg.norm(shares * (truth - mean))


@pytest.mark.parametrize("kind", ["amount", "count", "mostly zero"])
def test_predictions_keep_the_weighted_mean(seed, kind):
    X, score, weights = any_table(seed)
    y = {
        "amount": score,
        "count": np.random.default_rng(seed).poisson(np.exp(score / 2)),
        "mostly zero": np.where(score > 1.5, 20 * score, 0),
    }[kind]
    model = UELMRegressor("fast", random_state=0).fit(X, y, weights)
    assert_keeps_mean(model.predict(X), y, weights)


def test_probabilities_keep_the_weighted_share(seed):
    X, score, weights = any_table(seed)
    y = np.random.default_rng(seed).random(len(X)) < expit(score - 3)
    model = UELMClassifier("fast", random_state=0).fit(X, y, weights)
    assert_keeps_mean(model.predict_proba(X)[:, 1], y, weights)


def test_fills_and_draws_keep_the_weighted_mean(seed):
    X, score, weights = any_table(seed)
    table = X.assign(event=1.0 * (score > 1.5), cost=np.exp(score / 2))
    imputer = MixtureImputer(n_estimators=4, random_state=0).fit(table, sample_weight=weights)
    for name in "event", "cost":
        blank = table.assign(**{name: np.nan})
        drawn = np.mean([draw[name] for draw in imputer.sample(blank, 8)], axis=0)
        assert_keeps_mean(drawn, table[name], weights)
        assert_keeps_mean(imputer.transform(blank)[name], table[name], weights)


def test_seen_cells_are_unchanged(seed):
    X = any_table(seed)[0]
    X.loc[0, "setting"] = 1e6  # a typo is not learnt from, and stays all the same
    imputer = MixtureImputer(n_estimators=2, random_state=0).fit(X)
    for filled in imputer.transform(X), *imputer.sample(X, 2):
        assert filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.where(X.notna()), X, check_exact=True)


@pytest.mark.usefixtures("small_imputers")
def test_seen_cells_leave_the_commands_as_they_came(seed, tmp_path):
    X, score, _ = any_table(seed)
    born = pd.Timestamp("1940-01-13") + pd.to_timedelta(np.arange(len(X)) * 9, "D")
    table = X.assign(born=born.strftime("%m/%d/%y"), share=[f"{x:.1f}%" for x in score], y=score)
    data, model, out = (str(tmp_path / name) for name in ("t.csv", "m.uelm", "out.csv"))
    table.to_csv(data, index=False)
    typed = pd.read_csv(data, dtype=str)
    assert main(["fit", data, "--target", "y", "--preset", "fast", "-o", model]) == 0
    for command in ["predict", model, data], ["impute", data]:
        assert main([*command, "-o", out]) == 0
        written = pd.read_csv(out, dtype=str)[typed.columns]
        pd.testing.assert_frame_equal(written.where(typed.notna()), typed)


def fitted_answers(X, score):
    """Each estimator's answers, as a function of a table."""
    regressor = UELMRegressor("fast", random_state=0).fit(X, score)
    classifier = UELMClassifier("fast", random_state=0).fit(X, score > 0)
    imputer = MixtureImputer(n_estimators=2, random_state=0).fit(X)

    def answers(table):
        filled = np.asarray(imputer.transform(table)["setting"])
        intervals = regressor.predict_interval(table)
        return np.c_[regressor.predict(table), intervals, classifier.predict_proba(table), filled]

    return answers


def test_an_answer_does_not_depend_on_width_format_or_batch(seed, tmp_path):
    X, score, _ = any_table(seed)
    answers, rows = fitted_answers(X, score), X.dropna(how="all")[:200]
    expected = answers(rows)

    single = rows.astype(dict.fromkeys(rows.select_dtypes("number"), "float32"))
    assert_allclose(answers(single), expected, atol=1e-3)

    rows.to_csv(tmp_path / "t.csv", index=False)
    rows.to_csv(tmp_path / "t.txt", index=False, sep=";", decimal=",", na_rep="NA")
    rows.to_parquet(tmp_path / "t.parquet", index=False)
    rows.to_excel(tmp_path / "t.xlsx", index=False)
    rows.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for path in tmp_path.iterdir():
        assert_allclose(answers(read_table(path)), expected, atol=1e-3, err_msg=path.name)

    assert_allclose(answers(rows[::-1])[::-1], expected, atol=1e-5)
    for row in range(0, len(rows), 40):
        assert_allclose(answers(rows[row : row + 1]), expected[[row]], atol=1e-5)
