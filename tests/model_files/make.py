"""Write the model files that every later release must open: ``python -m tests.model_files.make``.

Run it once for each new format. A file that a release has kept is never written again.
"""

import io
import json
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl

from uelm import (
    MixtureImputer,
    UELMClassifier,
    UELMForecaster,
    UELMRegressor,
    UELMSurvival,
    cli,
    load,
)
from uelm.forecasting import fit as forecasting
from uelm.storage.upgrades import FORMAT_VERSION

FOLDER = Path(__file__).parent
N_ROWS, N_KEPT = 240, 12
SMALL = {"n_estimators": 2, "n_neurons": 16, "n_components": 2, "random_state": 0}


def plant_log():
    """A column of every kind, each with holes, and a quantity that depends on them."""
    rng = np.random.default_rng(0)
    heat, site, is_open = rng.normal(size=N_ROWS), rng.integers(3, size=N_ROWS), rng.random(N_ROWS)
    columns = {
        "heat": heat.round(3),
        "flow": np.exp(heat + rng.normal(0, 0.5, N_ROWS)).round(3),
        "site": np.array(["north", "south", "Åland"])[site],
        "is_open": is_open > 0.5,
        "day": (np.datetime64("2020-01-01") + rng.integers(900, size=N_ROWS)).astype(str),
    }
    with_holes = {
        name: np.where(rng.random(N_ROWS) < 0.15, None, cells).tolist()
        for name, cells in columns.items()
    }
    return pl.DataFrame(with_holes), np.sin(heat) + site + is_open + rng.normal(0, 0.1, N_ROWS)


def stations():
    """Two side by side. A target may follow their heat three hours later."""
    X, y = plant_log()
    heat = np.random.default_rng(0).normal(size=N_ROWS // 2).repeat(2) + y / 100
    hours = np.datetime64("2020-01-01T00", "us") + np.arange(N_ROWS) // 2 * np.timedelta64(1, "h")
    return X.with_columns(
        day=pl.Series(hours), site=np.tile(["north", "south"], N_ROWS // 2), heat=heat
    )


def study():
    """With a total, a point mass at zero, a limit, a trait and a lamp that is off at night."""
    rng = np.random.default_rng(0)
    spill = rng.exponential(size=N_ROWS) * (rng.random(N_ROWS) < 0.3)
    parts = np.array([9 + np.sin(np.arange(N_ROWS) / 9), spill]).round(2)
    levels = [f"{level:.3f}" if level > 0.5 else "<0.5" for level in rng.lognormal(size=N_ROWS)]
    return stations().with_columns(
        heat=parts[0],
        spill=parts[1],
        total=parts.sum(axis=0),
        level=pl.Series(levels),
        lamp=np.where(np.arange(N_ROWS) // 2 % 24 < 4, 0.0, rng.uniform(1, 2, N_ROWS).round(2)),
        height=np.tile([1.0, 2.0], N_ROWS // 2),
    )


def trial():
    rng = np.random.default_rng(0)
    arm, died = rng.integers(2, size=(2, 60))
    lab = np.where(rng.random(60) < 0.3, np.nan, rng.normal(size=60))
    table = pl.DataFrame({"lab": lab, "arm": arm, "days": rng.exponential(size=60), "died": died})
    return table.with_columns(patient=np.arange(60) // 2, visit=np.arange(60) % 2)


def with_commas():
    """A frame of text, whose few first rows do not show that a comma is the decimal mark."""
    doses = [f"{1 + row / 8:.{3 if row < N_KEPT else 4}f}" for row in range(N_ROWS)]
    return plant_log()[0].with_columns(dose=pl.Series(doses).str.replace(".", ",", literal=True))


def small_forecaster():
    """No argument sets the number or the size of its networks."""
    small = replace(forecasting._TABLE_MODEL, n_estimators=2, n_neurons=16)
    forecaster = UELMForecaster("heat", 2, time="day", series="site", random_state=0)
    with patch.object(forecasting, "_TABLE_MODEL", small):
        return forecaster.fit(stations()[:24])


@cache
def fitted_estimators():
    X, y = plant_log()
    grades = np.array(["low", "middle", "high"])[np.digitize(y, [1, 2])]
    log = stations()
    earlier_heat = np.roll(log["heat"], 6)
    log = log.with_columns(
        heat=pl.Series([*map(str, log["heat"][:-1]), "<3"])
    )  # a limit to remember
    roles = {"time": "day", "series": "site", "periods": {"flow": 360}}
    # Two categories that tell only together, and a hole that tells.
    rng = np.random.default_rng(0)
    (a, b), is_hole = rng.integers(6, size=(2, N_ROWS)), rng.random(N_ROWS) < 0.3
    claims = X.with_columns(
        site=np.array(["north", "south", "Åland", "east", "west", "centre"])[a],
        is_open=np.array(["true", "false", "mornings", "evenings", "summers", "winters"])[b],
        flow=np.where(is_hole, np.nan, rng.lognormal(size=N_ROWS)),
    )
    counts = rng.poisson(np.exp(2.0 * ((a + b) % 2) + is_hole))
    return {
        "imputer": MixtureImputer(n_estimators=1, n_components=2, random_state=0, **roles).fit(
            study()
        ),
        "analysis": MixtureImputer(
            n_estimators=1, n_components=1, analysis="Surv(days, died) ~ lab * arm", random_state=0
        ).fit(trial()),
        "visits": MixtureImputer(
            n_estimators=1, n_components=1, series="patient", time="visit", random_state=0
        ).fit(trial()),
        "counts": UELMRegressor(**SMALL, loss="poisson", bounds=(0, 99)).fit(claims, counts),
        "log": UELMRegressor(**SMALL, **roles)
        .fit(log[:-24], earlier_heat[:-24])
        .update(log[-24:], earlier_heat[-24:]),
        "regressor": UELMRegressor(**SMALL).fit(X, np.column_stack([y, y**2])),
        "classifier": UELMClassifier(**SMALL, class_weight={"low": 2.0}).fit(X, grades),
        "forecaster": small_forecaster(),
        "survival": UELMSurvival(**SMALL).fit(
            X, np.column_stack([y < 2, np.exp(np.minimum(y, 2))])
        ),
        "trees": UELMRegressor(**SMALL, monotonic_cst={"heat": 1}).fit(X, y),
        "commas": UELMRegressor("paper", n_neurons=16, random_state=0).fit(with_commas(), y),
        "paper": UELMRegressor("paper", n_neurons=16, random_state=0).fit(X, y),
    }


def inputs_for(estimator):
    """For a log, the hours that follow it."""
    rows = plant_log()[0].head(N_KEPT)
    if "patient" in getattr(estimator, "feature_names_in_", ()):
        return trial().head(N_KEPT)
    if "dose" in getattr(estimator, "feature_names_in_", ()):
        return with_commas().head(N_KEPT)
    if isinstance(estimator, MixtureImputer):
        rows = study().head(N_KEPT).with_columns(height=1.0)
        for turn, name in enumerate(["heat", "spill", "total", "height"]):
            rows[list(range(turn, N_KEPT, turn + 3)), name] = None
    if isinstance(estimator, UELMSurvival):
        return rows
    later = [f"2020-01-06T{hour:02}:00" for hour in range(N_KEPT)]
    return rows.with_columns(day=pl.Series(later), site=pl.lit("north")) if estimator.time else rows


def answer(estimator, name, inputs, **options):
    """Call the method of this name. Two answers need more than that."""
    if name == "forecast":
        return estimator.predict(inputs)[:, -3:].rows()
    if name == "survival":
        return estimator.predict_survival(inputs, [2, 5])
    return getattr(estimator, name)(inputs, **options)


def answers_of(estimator, inputs):
    if isinstance(estimator, MixtureImputer):
        return {"transform": [column.to_list() for column in estimator.transform(inputs)]}
    if isinstance(estimator, UELMForecaster):
        return {"forecast": answer(estimator, "forecast", inputs)}
    if isinstance(estimator, UELMSurvival):
        return {name: answer(estimator, name, inputs).tolist() for name in ("predict", "survival")}
    methods = "predict", "predict_interval", "predict_quantiles", "predict_proba", "predict_set"
    answers = {m: getattr(estimator, m)(inputs).tolist() for m in methods if hasattr(estimator, m)}
    return answers | {"explain": [part.tolist() for part in estimator.explain(inputs)]}


def run(*arguments):
    """Run a command, and return what it prints."""
    with redirect_stdout(io.StringIO()) as printed:
        assert cli.main(list(map(str, arguments))) == 0
    return printed.getvalue()


def keep_command(model, scratch):
    """A model of the command, which must remember how its file was written.

    The later table shows neither its decimal mark nor the order of its days.
    """
    rows = ["day;heat;lead;output"]
    for k in range(60):
        lead = k % 5 or "ND"
        rows.append(f"{k % 28 + 1:02}/{k % 12 + 1:02}/2021;{k % 7},5;{lead};{2 * (k % 7) + k % 5}")
    training = scratch / "train.csv"
    training.write_text("\n".join(rows))
    reading = "--limit", "ND=<0.5", "--na-values=-999"
    run("fit", training, "--target", "output", "--preset", "paper", *reading, "-o", model)

    table = "day;heat;lead\n01/02/2021;1,250;ND\n03/04/2021;-999;3\n"
    flags = ["--interval", "0.8", "--suggest"]
    (scratch / "new.csv").write_text(table)
    written = pl.read_csv(io.StringIO(run("predict", model, scratch / "new.csv", *flags)))
    kept = {
        "table": table,
        "flags": flags,
        "added": written.drop("day", "heat", "lead").to_dict(as_series=False),
        "facts": json.loads(run("inspect", model, "--json")),
        "parameters": load(model).get_params(),
    }
    model.with_suffix(".json").write_text(json.dumps(kept) + "\n")


def main():
    kept = sorted(FOLDER.glob(f"format_{FORMAT_VERSION}_*"))
    if kept:
        raise SystemExit(f"{kept[0]} exists, and kept files are never replaced.")
    for name, estimator in fitted_estimators().items():
        inputs, path = inputs_for(estimator), FOLDER / f"format_{FORMAT_VERSION}_{name}.uelm"
        estimator.save(path)
        kept = {"inputs": inputs.to_dict(as_series=False), "answers": answers_of(estimator, inputs)}
        path.with_suffix(".json").write_text(json.dumps(kept) + "\n")
    with TemporaryDirectory() as scratch:
        keep_command(FOLDER / f"format_{FORMAT_VERSION}_command.uelm", Path(scratch))


if __name__ == "__main__":
    main()
