"""Files that were written once. If one fails here, write an upgrade; do not write it again."""

import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import uelm
from tests.model_files import make
from uelm._shapes import check_record, field_names
from uelm.cli import main
from uelm.storage.archive import Archive
from uelm.storage.records import build, decode, record_classes, transform
from uelm.storage.upgrades import FORMAT_VERSION, upgrade

BY_COMMAND = sorted(make.FOLDER.glob("format_*_command.json"))
BY_PYTHON = sorted(set(make.FOLDER.glob("format_*.json")) - set(BY_COMMAND))
# In these, a hole in "flow" tells something: by a flag, and by the column's past.
TELLING_HOLES = {"format_2_counts", "format_2_log"}


def model_of(answers):
    return answers.with_name(answers.name.partition(".")[0] + ".uelm")


def assert_same(found, kept):
    found = np.asarray(found)
    if found.dtype.kind == "f":  # hidden layers are single precision, and processors differ
        assert_allclose(found, kept, rtol=1e-3, atol=1e-4)
    else:
        assert found.tolist() == kept


def assert_moved_out_of_the_base(found, kept, inputs, time):
    """Kept base values hold what a hole told, and the correction that a log's time now earns."""
    values, bases = found
    kept_values, kept_bases = map(np.array, kept)
    assert np.ptp(bases) == 0 < np.ptp(kept_bases)
    assert_same(bases + values.sum(axis=1), kept_bases + kept_values.sum(axis=1))

    tells = np.array([cell is None for cell in inputs["flow"]])
    assert np.abs(values[tells, list(inputs).index("flow")]).min() > 1e-3
    if time:
        values[:, list(inputs).index(time)] -= kept_bases - bases
    else:
        assert_same(bases[~tells], kept_bases[~tells])
    assert_same(values[~tells], kept_values[~tells])


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("answers", BY_PYTHON, ids=lambda path: path.stem)
def test_a_kept_file_gives_its_kept_answers(answers, saved_again, tmp_path):
    estimator, kept = uelm.load(model_of(answers)), json.loads(answers.read_text())
    if saved_again:
        estimator.save(tmp_path / "again.uelm")
        estimator = uelm.load(tmp_path / "again.uelm")
    for method, answer in kept["answers"].items():
        # Until format 3, sets were not by class unless that was asked for.
        is_pooled = method == "predict_set" and answers.name < "format_3"
        options = {"per_class": False} if is_pooled else {}
        found = make.answer(estimator, method, pl.DataFrame(kept["inputs"]), **options)
        if method == "explain" and answers.stem in TELLING_HOLES:
            assert_moved_out_of_the_base(found, answer, kept["inputs"], estimator.time)
            continue
        has_parts = method in ("explain", "transform")
        for pair in zip(found, answer, strict=True) if has_parts else [(found, answer)]:
            assert_same(*pair)


@pytest.mark.parametrize("answers", BY_COMMAND, ids=lambda path: path.stem)
def test_a_kept_file_of_the_command_still_knows_how_to_read_a_table(answers, tmp_path, capsys):
    model, kept = str(model_of(answers)), json.loads(answers.read_text())
    table = tmp_path / "new.csv"
    table.write_text(kept["table"])
    assert main(["predict", model, str(table), *kept["flags"]]) == 0
    written = pl.read_csv(io.StringIO(capsys.readouterr().out))
    for name, column in kept["added"].items():
        assert_same(written[name].to_list(), column)

    assert main(["inspect", model, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts.pop("held_out").items() >= kept["facts"].pop("held_out").items()
    assert facts.items() >= kept["facts"].items()
    assert uelm.load(model).get_params().items() >= kept["parameters"].items()


def record_types(value):
    if isinstance(value, dict):
        return record_types(tuple(value.values()))
    names = field_names(value)
    if names:
        return {type(value)} | record_types(tuple(getattr(value, name) for name in names))
    return set().union(*map(record_types, value)) if isinstance(value, tuple) else set()


def test_the_kept_files_hold_every_record():
    models = tuple(uelm.load(path)._model for path in make.FOLDER.glob("*.uelm"))
    assert record_types(models) == set(record_classes().values())


def test_the_files_to_be_kept_hold_every_record():
    models = tuple(estimator._model for estimator in make.fitted_estimators().values())
    assert record_types(models) == set(record_classes().values())


def test_the_kept_files_are_small():
    assert np.max([path.stat().st_size for path in make.FOLDER.glob("format_*")]) < 60_000


def test_the_script_refuses_to_overwrite(tmp_path, monkeypatch):
    old = tmp_path / f"format_{FORMAT_VERSION}_paper.uelm"
    old.write_text("kept")
    monkeypatch.setattr(make, "FOLDER", tmp_path)
    with pytest.raises(SystemExit, match="never replaced"):
        make.main()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("path", sorted(make.FOLDER.glob("*.uelm")), ids=lambda path: path.stem)
def test_an_upgrade_leaves_no_field_to_a_default(path):
    """A default may change with the code, and an old file's answers must not."""

    def assert_whole(record):
        assert set(record.fields) == set(field_names(record_classes()[record.tag]))
        return record

    archive = Archive(path)
    header = archive.header()
    transform(upgrade(decode(header["model"], archive.arrays()), header["format"]), assert_whole)


def test_the_skew_of_a_format_1_model_changes_no_error():
    model = uelm.load(make.FOLDER / "format_1_regressor.uelm")._model
    outputs, errors = np.random.default_rng(0).standard_cauchy((2, 100))
    assert len(model.calibration.skews) == model.n_targets
    for skew in model.calibration.skews:
        assert skew.to_scores(outputs, errors).tolist() == errors.tolist()
        assert skew.to_errors(outputs, errors).tolist() == errors.tolist()
        assert not np.any(skew.chances_on_bounds(outputs))


def test_a_log_of_format_2_keeps_the_limits_that_it_remembers():
    """They were NaNs with the bits 0x7FFA, a sign's position, and the top 46 bits of the limit."""
    archive = Archive(make.FOLDER / "format_2_log.uelm")
    plain = decode(archive.header()["model"], [array.copy() for array in archive.arrays()])
    moments = plain.fields["memory"].fields["series"]["north"][-1].fields["moments"]
    limits = np.array([0.5, -2.0, 3.25, 1000.0]).view(np.uint64) >> 18
    moments[:4, 2] = (0x7FFA << 48 | np.arange(4, dtype=np.uint64) << 46 | limits).view(float)

    model = build(upgrade(plain, 2))
    check_record(model, {})
    page = model.memory.series["north"][-1]
    assert page.rows[:, 2].limit_texts() == ["<0.5", "<=-2", ">3.25", ">=1000"]
    assert page.moments[:4, 2].tobytes() == np.full(4, np.nan).tobytes()
