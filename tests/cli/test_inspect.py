import json

import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("workspace")


def test_json_counts_every_column(succeed, sensors):
    found = json.loads(succeed("inspect", "sensors.csv", "--json").out)
    kinds = ["date", "category", *["number"] * 7]
    assert found["rows"] == sensors.height
    assert found["columns"] == [
        {"name": column.name, "kind": kind, "missing": column.null_count(), "censored": 0}
        for column, kind in zip(sensors, kinds, strict=True)
    ]


def test_text_tells_patterns_test_and_suspects(succeed, sensors):
    sensors.with_columns(pl.col("ph").fill_null(-999), id=pl.int_range(1500)).write_csv("t.csv")
    out = succeed("inspect", "t.csv").out
    assert "1,500 rows and 10 columns" in out
    assert "'temperature', 'moisture'" in out
    assert "not missing completely at random" in out  # The thermometer fails when it is hot.
    assert "Suspected code for a missing value: -999 in 'ph' (--na-values=-999)" in out
    assert "Suspected ids: 'id'" in out


def test_a_model_is_described(fit_fast, succeed):
    fitted = fit_fast("sensors.csv", "--target", "yield", "--na-values=-999", "--time", "time")
    text = succeed("inspect", "m.uelm").out
    facts = json.loads(succeed("inspect", "m.uelm", "--json").out)
    assert "regression of 'yield': preset fast, fitted on 1,500 rows" in text
    assert "--na-values=-999" in text
    assert text.endswith(fitted.out)
    assert facts["held_out"]["time"] == "time"
    assert facts["errors"][0]["model"] == pytest.approx(float(fitted.out.split()[-2]), rel=1e-3)


def test_a_cut_model_is_refused(refuse, sensor_model, workspace):
    (workspace / "cut.uelm").write_bytes(sensor_model.read_bytes()[:-100])
    assert refuse("inspect", "cut.uelm").startswith("error: cut.uelm ")


def test_names_cannot_steer_the_terminal(succeed, fit_fast):
    names = ["[bold]a[/bold]", "b\x1b[2J", ":smile:"]
    frame = pl.DataFrame({name: [0.5, 1.5, None, 4.5] * 10 for name in names})
    results = [fit_fast(frame, "--target", names[1])]
    results += [succeed("inspect", name) for name in ("train.csv", "m.uelm")]
    for result in results:
        assert "\x1b" not in result.out + result.err
        assert "b\\x1b[2J" in result.out
    assert all(name in result.out for name in names[::2] for result in results[1:])
