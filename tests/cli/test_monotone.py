import numpy as np
import polars as pl
import pytest

import uelm

RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, 300))
TABLE = pl.DataFrame({"a": A, "b": B, "site": RNG.choice(["x", "y"], 300)})
LOANS = TABLE.with_columns(y=np.where(A - B + NOISE > 0, "paid", "default"))


def test_the_flags_are_the_librarys_constraints_and_name_the_class(fit_fast):
    fitted = fit_fast(LOANS, "--target", "y", "--increasing", "A", "--decreasing", "b")
    assert "the probability of 'paid'" in fitted.err
    model = uelm.load("m.uelm")
    assert model.monotonic_cst == {"a": 1, "b": -1}
    assert (np.diff(model.effect(TABLE, "a").mean[:, 1]) > 0).all()


def test_evaluate_takes_them(succeed, workspace):
    LOANS.write_csv("train.csv")
    flags = "--target", "y", "--increasing", "a", "--folds", 2, "--preset", "paper"
    assert "paper" in succeed("evaluate", "train.csv", *flags).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--increasing", "site"], "--increasing or --decreasing needs columns of numbers"),
        (["--decreasing", "nope"], "--decreasing"),
        (["--increasing", "a", "--decreasing", "a"], "to increase too"),
    ],
)
def test_bad_flags_are_refused(refuse, workspace, flags, message):
    LOANS.write_csv("train.csv")
    assert message in refuse("fit", "train.csv", "--target", "y", *flags, "-o", "m.uelm")
