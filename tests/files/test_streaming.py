"""Large files in parts."""

import gzip
import pickle

import polars as pl
import pytest

from uelm import read_table
from uelm.files.reading import scan
from uelm.messages import InputError

pytestmark = pytest.mark.usefixtures("small_parts")


@pytest.fixture
def csv(tmp_path):
    def csv(cell=lambda n: f"{n}.5", *, separator=",", end="\n", late=None, encoding="utf-8"):
        lines = [f"n{separator}x", *(f"{n}{separator}{cell(n)}" for n in range(400))]
        if late is not None:
            lines[200] = late
        path = tmp_path / "large.csv"
        path.write_bytes((end.join(lines) + end).encode(encoding))
        return path

    return csv


def load_alone(found):
    frames = [pickle.loads(pickle.dumps(part)).load() for part in reversed(found.parts)]
    assert all(frame.schema == found.sample.schema for frame in frames)
    return pl.concat(frames[::-1])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("written", "text"),
    [('"a\n1,b\n""c"""', 'a\n1,b\n"c"'), ('5" pipe', '5" pipe'), (' "a\nb,"', "a\nb,")],
)
def test_parts_are_cut_at_record_ends(csv, end, written, text):
    path = csv(lambda n: written.replace("\n", end), end=end)
    found = scan(path)
    assert len(found.parts) > 3
    assert load_alone(found).rows() == [(n, text) for n in range(400)]
    assert scan(path).frame.equals(load_alone(found))


@pytest.mark.parametrize(
    ("late", "value"),
    [
        ("199,NA", None),
        ("199,nan", None),
        ("199, 7 ", 7),
        ('199,"1,234.5"', 1234.5),
        ("NA,NA", None),
    ],
)
def test_late_spellings_are_read(csv, late, value):
    frame = load_alone(scan(csv(lambda n: f"{n}.5" if n % 5 else "NA", late=late)))
    assert (frame.height, frame[199, "x"], frame["x"].null_count()) == (
        400,
        value,
        80 + (not value),
    )


def test_late_fraction_in_whole_numbers(csv):
    assert load_alone(scan(csv(str, late="199,0.25")))[199, "x"] == 0.25


def test_late_thousands_among_decimal_commas(csv):
    frame = load_alone(scan(csv(lambda n: f"{n},5", separator=";", late="199;1.234")))
    assert frame["x"][198:201].to_list() == [198.5, 1234, 200.5]


def test_late_empty_row_is_skipped(csv):
    assert load_alone(scan(csv(late=","))).height == 399


def test_late_accent(tmp_path):
    path = tmp_path / "late.csv"
    path.write_bytes(b"n,x\n" + b"1,%s\n" % (b"a" * 900) * 1200 + "2,café\n".encode("cp1252"))
    assert scan(path).parts[-1].load()[-1, "x"] == "café"


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ("199,~0.5", r"large\.csv, row 201, column 'x': '~0\.5'"),
        ("199,inf", r"large\.csv, row 201, column 'x': 'inf'"),
        ("199", r"large\.csv, line 201: 1 cell where"),
        ("199,1,2", r"large\.csv, line 201: 3 cells where"),
    ],
)
def test_late_faults_are_named(csv, late, message):
    found = scan(csv(late=late))
    with pytest.raises(InputError, match=message) as caught:
        load_alone(found)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_late_value_in_a_column_that_seemed_empty(tmp_path):
    path = tmp_path / "large.csv"
    path.write_text("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n" + "1,2,\n" * 300)
    with pytest.raises(InputError, match="row 302, column 3: a value in a column with no name"):
        load_alone(scan(path))


def test_carried_columns_stream_as_text(csv):
    path = csv(lambda n: f"{n},5", separator=";", late="199;007")
    frame = load_alone(scan(path, kinds={"n": "number"}))
    assert frame["x"][198:200].to_list() == ["198,5", "007"]


def test_a_file_that_changes_is_refused(csv):
    found = scan(path := csv())
    path.write_text("n,x\n")
    with pytest.raises(InputError, match="changed while"):
        found.parts[1].load()


def test_a_packed_file_is_one_part_and_the_same_table(csv):
    plain = csv()
    packed = plain.with_suffix(".gz")
    packed.write_bytes(gzip.compress(plain.read_bytes()))
    assert len(scan(packed).parts) == 1
    assert scan(packed).frame.equals(scan(plain).frame)


@pytest.fixture
def folder(tmp_path):
    for number in (1, 2, 10):
        frame = pl.DataFrame({"n": range(number * 100, number * 100 + 80), "x": "a"})
        frame.write_parquet(tmp_path / f"part-{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    return tmp_path


def test_parquet_folder_in_natural_order(folder):
    pl.DataFrame({"x": [None], "n": [300.5]}).write_parquet(folder / "part-3.parquet")
    found = scan(folder)
    frame = load_alone(found)
    assert len(found.parts) == 7
    assert (frame.height, frame["n"].is_sorted(), frame.row(160)) == (241, True, (300.5, None))


def test_partition_folders_become_columns(tmp_path):
    frame = pl.DataFrame({"x": [1.5, 2.5], "site": ["a b", "c"]})
    for site in frame["site"]:
        (tmp_path / f"site={site}").mkdir()
        frame.filter(site=site).drop("site").write_parquet(tmp_path / f"site={site}" / "0.parquet")
    assert read_table(tmp_path).rows() == frame.rows()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"n": [1]}, r"part-3\.parquet: lacks the column 'x'"),
        ({"n": ["one"], "x": ["a"]}, r"part-3\.parquet, column 'n': holds String"),
        ({"n": [1.0, float("inf")], "x": "a"}, r"part-3\.parquet, row 2, column 'n'"),
        (None, r"part-3\.parquet: cannot be read as Parquet"),
    ],
)
def test_bad_part_file_is_named(folder, columns, message):
    (folder / "part-3.parquet").write_bytes(b"PAR1")
    if columns:
        pl.DataFrame(columns).write_parquet(folder / "part-3.parquet")
    with pytest.raises(InputError, match=message):
        load_alone(scan(folder))
