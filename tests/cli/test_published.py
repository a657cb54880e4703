"""Files as their owners published them go through the command with no cleaning."""

import json

import pytest

from tests.files.test_published import FILES

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.parametrize("name", FILES)
def test_published_file_inspects_fits_and_predicts(succeed, fit_fast, data_dir, name):
    expected = json.loads((data_dir / "raw" / "EXPECTED.json").read_text())[name]
    path = data_dir / "raw" / name
    flags = ["--na-values=-200"] if name == "AirQualityUCI.csv" else []
    found = json.loads(succeed("inspect", path, "--json", *flags).out)
    target = found["columns"][expected["target_index"]]
    assert (found["rows"], len(found["columns"])) == (expected["rows"], expected["columns"])
    assert sum(column["missing"] for column in found["columns"]) == expected["missing_cells"]

    fit_fast(path, "--target", expected["target"] or target["name"], *flags)
    facts = json.loads(succeed("inspect", "m.uelm", "--json").out)
    assert facts["rows"] == expected["rows"] - expected["missing_in_target"]
    assert facts["errors"][0]["model"] < facts["errors"][0]["constant"]
    assert succeed("predict", "m.uelm", path).table["prediction"].count() == expected["rows"]


def test_air_quality_with_its_own_holes(succeed, fit_fast, data_dir):
    path = data_dir / "native" / "air_quality_uci.csv"
    fit_fast(path, "--target", "target")
    table = succeed("predict", "m.uelm", path).table
    assert (table["prediction"] - table["target"]).std() < table["target"].std() / 2
