"""What `predict --explain` says in words, and which class it explains."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import uelm

RNG = np.random.default_rng(0)
INCOME, DEBT = RNG.normal(size=(2, 1500)).round(2)
LACKS_DEBT = RNG.random(1500) < 0.2
JOB = RNG.choice(["clerk", "=1+1"], 1500)
RISK = 3 * LACKS_DEBT + (DEBT - INCOME) / 2 + (JOB == "clerk") / 2 + RNG.normal(0, 0.7, 1500)
INPUTS = pl.DataFrame(
    {"=income": INCOME, "debt": np.where(LACKS_DEBT, np.nan, DEBT), "job": JOB}, nan_to_null=True
)
LOANS = INPUTS.with_columns(y=np.where(RISK > 2, "default", "paid"))
REASONS = ["reason_1", "reason_2", "reason_3"]


def test_a_missing_value_is_the_first_reason_for_the_class_that_is_looked_for(fit_fast, succeed):
    fit_fast(LOANS, "--target", "y")
    LOANS.head(100).write_csv("new.csv")
    for flags, label in ((), "default"), (("--threshold", "paid=0.5"), "paid"):
        run = succeed("predict", "m.uelm", "new.csv", "--explain", *flags)
        table = run.table
        parts = table.select("base_value", "^contribution_.*$").sum_horizontal()
        assert table["prediction"].n_unique() == 2
        assert table["base_value"].n_unique() == 1
        assert_allclose(parts, table[f"probability_{label}"], atol=1e-6)
        assert f"explaining the probability of {label!r}" in run.err
        words = "debt is missing (+" if label == "default" else "debt is missing (-"
        assert table.filter(LACKS_DEBT[:100])["reason_1"].str.starts_with(words).all()


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx", "out.parquet"])
def test_reasons_quote_the_cells_and_stay_text(fit_fast, succeed, workspace, output):
    fit_fast(INPUTS.with_columns(y=RISK), "--target", "y")
    (workspace / "new.csv").write_text("=income,debt,job\n-2.50,<-1,=1+1\n,2,pilot\n")
    succeed("predict", "m.uelm", "new.csv", "--explain", "-o", output)
    table = uelm.read_table(output).with_columns(pl.col(REASONS).cast(pl.String))
    first, second = table[REASONS].rows()
    phrases = [reason.rpartition(" (")[0] for reason in first]
    assert phrases == ["=income is -2.50", "debt is <-1", "job is =1+1"]
    assert first[0].endswith(f"({table['contribution_=income'][0]:+.2g})")
    assert second[0].startswith("debt is 2 (+")
    assert second[1:] == (None, None)  # holes that tell nothing are no reasons
    if output == "out.csv":
        assert ",'=income is -2.50" in (workspace / output).read_text()


def test_a_new_label_is_not_called_missing(fit_fast, succeed, workspace):
    jobs = INPUTS.with_columns(job=pl.when(~pl.Series(LACKS_DEBT)).then("job"), y=RISK)
    fit_fast(jobs.drop("debt"), "--target", "y")
    (workspace / "new.csv").write_text("=income,job\n0,pilot\n0,\n")
    reasons = succeed("predict", "m.uelm", "new.csv", "--explain").table["reason_1"]
    assert [text.rpartition(" (")[0] for text in reasons] == [
        "job is taken as missing",
        "job is missing",
    ]


def test_a_logs_reasons_add_up_after_labels_have_come(fit_fast, succeed):
    step = np.arange(820)
    log = pl.DataFrame({"step": step, "slow": np.sin(step / 30), "fast": RNG.normal(size=820)})
    log = log.with_columns(y=3 * pl.col("slow") + pl.col("fast") / 9 + RNG.normal(0, 0.2, 820))
    fit_fast(log[:750], "--target", "y", "--time", "step", "--history")
    log[750:800].with_columns(pl.col("y") + 0.5).write_csv("labels.csv")
    succeed("update", "m.uelm", "labels.csv", "-o", "m.uelm")
    log[800:803].with_columns(slow=None).write_csv("new.csv")
    table = succeed("predict", "m.uelm", "new.csv", "--explain").table
    parts = table.select("base_value", "^contribution_.*$").sum_horizontal()
    assert_allclose(parts, table["prediction"], atol=1e-5)
    assert table["reason_1"].str.starts_with("slow is missing, and judged by its past (+").all()
    assert table["reason_2"][0].startswith("step is 800, with the correction from recent targets (")
