"""Files that are cut, altered, oversized, foreign or newer."""

import io
import json
import pickle
import struct
import tracemalloc
import zipfile
from functools import cache, reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uelm
from tests.model_files.make import fitted_estimators, inputs_for
from uelm.cells import Cells
from uelm.columns.table import as_table
from uelm.imputation.ensemble import DrawKey
from uelm.imputation.imputer import Imputer
from uelm.logs.clock import Stamps
from uelm.logs.model import LogModel
from uelm.messages import InputError
from uelm.storage import archive
from uelm.storage.archive import Archive, pack


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    """The path of a whole file for each kind of model."""
    folder = tmp_path_factory.mktemp("good")
    for name, estimator in fitted_estimators().items():
        estimator.save(folder / name)
    return {path.name: path for path in folder.iterdir()}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("bad") / "bad.uelm"


def assert_refused(path, content, reason=""):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.uelm .*{reason}"):
        uelm.load(path)


@cache
def _contents(path):
    whole = Archive(path)
    return json.dumps(whole.header()), whole.arrays()


def opened(path):
    """A whole file's header and list of arrays, of which a test may replace any part."""
    header, arrays = _contents(path)
    return json.loads(header), list(arrays)


@given(st.data())
def test_a_cut_file_is_refused(good, path, data):
    content = good["paper"].read_bytes()
    assert_refused(path, content[: data.draw(st.integers(0, len(content) - 1))])


@settings(max_examples=600)
@given(st.data(), st.integers(1, 255))
def test_any_changed_byte_is_refused(good, path, data, flip):
    content = bytearray(good["paper"].read_bytes())
    structure = st.integers(-3000, 60)  # the zip's own records are at both ends
    content[data.draw(structure | st.integers(0, len(content) - 1))] ^= flip
    assert_refused(path, content)


def test_appended_bytes_are_refused(good, path):
    assert_refused(path, good["paper"].read_bytes() + b"\n", "damaged")


def npz_bytes():
    buffer = io.BytesIO()
    np.savez(buffer, np.eye(2))
    return buffer.getvalue()


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", pickle.dumps({}), npz_bytes()])
def test_a_foreign_file_is_refused(path, content):
    assert_refused(path, content, "not a uelm model file")


def test_a_newer_file_says_so_whatever_else_has_changed(path):
    assert_refused(path, pack({"format": 4}, []) + b"more", "newer format 4.*Upgrade")


@pytest.mark.parametrize("header", [[], {}, {"format": "1"}, {"format": 0}, {"format": 1}])
def test_a_header_without_a_model_is_refused(path, header):
    assert_refused(path, pack(header, []), "damaged")


def sealed(header, *entries):
    """A file with these very entries, and a valid checksum."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("uelm.json", header)
        for number, entry in enumerate(entries):
            file.writestr(f"{number}.npy", entry)
        file.comment = bytes(64)
    return resealed(buffer.getvalue())


def resealed(content):
    return content[:-64] + archive._digest(content[:-64])


def npy_header(descr, shape):
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


def declaring(size, content):
    """The file with another unpacked size for its last entry."""
    place = content.rindex(b"PK\1\2") + 24
    return resealed(content[:place] + struct.pack("<I", size) + content[place + 4 :])


V1 = json.dumps({"format": 1})


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: sealed(V1, npy_header("<f8", (10**9,))), "declared shape"),
        (lambda: sealed(V1, npy_header("|O", (1,)) + pickle.dumps([1])), "type object"),
        (lambda: sealed(V1, b"\x93NUMPY\1\0\4\0{'''"), "no readable header"),
        (lambda: declaring(2**32 - 2, sealed(V1, b"")), "too large"),
        (lambda: declaring(2**28, sealed(V1)), "too large"),
        (lambda: declaring(10, sealed(V1, bytes(2**25))), "damaged"),
        (lambda: sealed("[" * 100_000), "damaged"),
    ],
)
def test_false_sizes_and_types_are_refused_before_allocating(path, make, reason):
    content = make()
    tracemalloc.start()
    try:
        assert_refused(path, content, reason)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_an_oversized_file_is_refused(good, path, monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 1000)
    assert_refused(path, good["paper"].read_bytes(), "at most 1,000 bytes")


# The remaining files have valid checksums, as if another program had written them wrongly.


def places(node, trail=()):
    """The keys that lead to each value of a JSON document."""
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield (*trail, key)
        yield from places(node[key], (*trail, key))


@cache
def any_place(path):
    return st.sampled_from(list(places(opened(path)[0])))


def array_at(header, *end):
    trail = next(trail for trail in places(header) if trail[-len(end) :] == end)
    return reduce(getitem, trail, header)["array"]


@pytest.mark.parametrize(
    ("field", "change", "reason"),
    [
        (("boxes", "parents"), lambda a: a + 1, "a box's parent"),
        (("boxes", "columns"), lambda a: a - 1000, "Boxes.columns"),
        (("boxes", "columns"), lambda a: a.astype(float), "wrong type"),
        (("hole_flags", "groups"), lambda a: a[1:], "HoleFlags.groups"),
        (("projections", "weights"), lambda a: a[1:], "Projections.weights"),
        (("projections", "weights"), lambda a: a.astype(np.float16), "wrong type"),
        (("warp", "knots"), lambda a: a[:, :16], "Warp.knots"),
        (("mixture", "means"), lambda a: a * np.nan, "Mixture.means"),
        (("mixture", "covariances"), np.negative, "a covariance matrix"),
        (("readouts", "pairs", 1, 1), lambda a: a[1:], "a readout"),
    ],
)
def test_parts_that_do_not_fit_each_other_are_refused(good, path, field, change, reason):
    header, arrays = opened(good["regressor"])
    number = array_at(header, *field)
    arrays[number] = change(arrays[number])
    assert_refused(path, pack(header, arrays), reason)


@pytest.mark.parametrize(
    ("field", "change", "reason"),
    [
        (("page", "moments"), lambda a: a[::-1], "the order of the remembered rows"),
        (("page", "moments"), lambda a: a[:, 1:], "Page.moments"),
        (("filter_state", "holes"), lambda a: a + 1000, "a remembered hole"),
        (("tracked", "covariances"), lambda a: a[:, 1:], "Tracked.covariances"),
        (("history", "delays"), lambda a: a - 1000, "a delay"),
        (("recall", "anchors"), lambda a: a + 1000, "Recall.anchors"),
        (("autoregression", "noise"), np.negative, "the noise"),
    ],
)
def test_a_memory_that_does_not_fit_is_refused(good, path, field, change, reason):
    header, arrays = opened(good["log"])
    number = array_at(header, *field)
    arrays[number] = change(arrays[number])
    assert_refused(path, pack(header, arrays), reason)


@cache
def rows_to_fill(whole_file):
    """The undamaged imputer, and a table with holes that it takes, with that table's cells."""
    estimator = uelm.load(whole_file)
    table = as_table(inputs_for(estimator))
    return estimator._model, table, estimator._model.schema.read(table)


def assert_fills(imputer, whole_file):
    """Both the best guess and a draw put a number in every hole."""
    whole, table, cells = rows_to_fill(whole_file)
    reads_alike = imputer.schema == whole.schema and np.array_equal(imputer.bounds, whole.bounds)
    for keys in (), [DrawKey(0, 0)]:
        try:
            filled = next(imputer.filled(table, cells, keys))
        except InputError:
            assert not reads_alike, "only a changed column or bound may refuse these cells"
        else:
            assert filled.shape == cells.shape
            assert np.isfinite(filled).all()


def test_an_undamaged_imputer_passes_the_check_of_damaged_ones(good):
    imputer, _, cells = rows_to_fill(good["imputer"])
    assert np.isnan(cells.values).any(axis=1).sum() > 6
    assert_fills(imputer, good["imputer"])


def assert_refused_or_usable(path, content, whole_file):
    path.write_bytes(content)
    try:
        model = uelm.load(path)._model
    except ValueError as error:
        assert "bad.uelm " in str(error)  # noqa: PT017
    else:
        if isinstance(model, Imputer):
            return assert_fills(model, whole_file)
        cells = Cells(CELLS)
        if isinstance(model, LogModel):
            cells = model.memory.with_past(Cells(np.nan_to_num(CELLS)), STAMPS, slice(None))
        assert len(model.ensemble.variance_parts(cells).outputs) == len(CELLS)


CELLS = np.where(np.eye(6, 5), np.nan, 1.0)
STAMPS = Stamps(["north"], np.zeros(6, int), 1578268800 + 3600.0 * np.arange(6))  # after the log
NAMES = st.sampled_from(["regressor", "classifier", "paper", "log", "counts", "imputer"])
STRAY = st.sampled_from([None, True, -1, 0, 3, 10**30, 0.5, "", "category", [], {}, {"array": 0}])


@settings(max_examples=300)
@given(NAMES, st.data(), STRAY)
def test_a_wrong_value_in_the_header_is_refused_or_harmless(good, path, name, data, value):
    header, arrays = opened(good[name])
    *trail, last = data.draw(any_place(good[name]))
    reduce(getitem, trail, header)[last] = value
    assert_refused_or_usable(path, pack(header, arrays), good[name])


@settings(max_examples=300)
@given(NAMES, st.data())
def test_a_wrong_shape_is_refused_or_harmless(good, path, name, data):
    header, arrays = opened(good[name])
    changes = [
        lambda a: a[1:],
        lambda a: a[..., 1:],
        lambda a: a[None],
        np.transpose,
        np.zeros_like,
    ]
    number = data.draw(st.sampled_from([n for n, array in enumerate(arrays) if array.ndim]))
    arrays[number] = data.draw(st.sampled_from([*changes, np.size]))(arrays[number])
    assert_refused_or_usable(path, pack(header, arrays), good[name])
