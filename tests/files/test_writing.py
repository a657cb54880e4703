import os
import sys
from datetime import date, datetime, time

import openpyxl
import polars as pl
import pytest

from uelm import read_table
from uelm._output import atomic_path
from uelm.files.writing import write_table
from uelm.messages import InputError, terminal_safe

SUFFIXES = [".csv", ".parquet", ".xlsx"]
FRAME = pl.DataFrame(
    {
        "x": [1e-12, None, 2.5],
        "n": [1, 2, None],
        "=label": pl.Series(["=1+1", "<b>é", 'a,"b"\nc'], dtype=pl.Categorical),
        "ok": [True, None, False],
        "day": [date(2024, 1, 31), None, date(1850, 2, 1)],
        "when": [datetime(2024, 1, 31, 15, 4, 5), None, datetime(2024, 2, 1)],
        "*": [time(15, 4), None, time(0, 30)],
    }
)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("step", [1, 3])
def test_round_trip(tmp_path, suffix, step):
    path = tmp_path / f"out{suffix.upper()}"
    write_table(FRAME.iter_slices(step), path)
    back = read_table(path)
    assert (back.columns, back.rows()) == (FRAME.columns, FRAME.rows())
    assert list(tmp_path.iterdir()) == [path]


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "{=1+1}", "<b>", "<r>x</r>", "http://example.org", "007"]
    write_table(pl.DataFrame({"=a": texts, "id": 2**60 + 1}), tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    cells = [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]]
    assert cells == [(text, "s", None) for text in ["=a", *texts]]
    assert sheet["B2"].value == str(2**60 + 1)


def test_text_stays_text_in_csv(capsys):
    safe = ["+", "-", "-1.5e-3", "a=b"]
    write_table(pl.DataFrame({"=a": ["=1+1", "@SUM(A1)", "-2+3", "+A1", *safe]}), None)
    guarded = ["'=a", "'=1+1", "'@SUM(A1)", "'-2+3", "'+A1"]
    assert capsys.readouterr().out.splitlines() == guarded + safe


def test_counts_are_written_without_a_fraction(capsys):
    write_table(pl.DataFrame({"n": [3.0, None], "x": [0.5, float("nan")]}), "-")
    assert capsys.readouterr().out == "n,x\n3,0.5\n,\n"


def test_control_characters_do_not_reach_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    write_table(pl.DataFrame({"a": ["\x1b[2Jé"]}), None)
    assert capsys.readouterr().out == "a\n\\x1b[2Jé\n"
    assert terminal_safe("a\r\x9b\u202e") == r"a\r\x9b\u202e"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_run_leaves_the_old_file(tmp_path, suffix):
    def frames():
        yield from (FRAME, FRAME, FRAME)
        raise KeyboardInterrupt

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    ("name", "frame", "message"),
    [
        ("out.doc", FRAME, r"end the name in \.csv"),
        ("lost/out.csv", FRAME, "folder does not exist"),
        ("", FRAME, "is a folder"),
        ("out.xlsx", pl.DataFrame({"n": pl.zeros(2**20, eager=True)}), "too large for a sheet"),
        ("out.xlsx", pl.DataFrame({"text": ["x" * 40_000]}), "too long for a sheet's cell"),
    ],
)
def test_refusals(tmp_path, name, frame, message):
    with pytest.raises(InputError, match=message):
        write_table(frame, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and links")
def test_replacement_keeps_modes_and_links(tmp_path):
    usual, real, link = tmp_path / "usual", tmp_path / "real", tmp_path / "link"
    usual.touch()
    link.symlink_to(real)
    for mode in (usual.stat().st_mode, 0o100600):
        with atomic_path(link) as temporary:
            temporary.write_text(str(mode))
        assert (real.read_text(), real.stat().st_mode, link.is_symlink()) == (str(mode), mode, True)
        real.chmod(0o600)
