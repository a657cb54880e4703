"""From bytes to text."""

import pytest

from tests.files.conftest import read, refused

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = ["é", "Süd", "°C", "µg/m³", "±½¼", "€", "São Paulo"]
OTHER = {
    "cp1251": "Температура воздуха",
    "koi8-r": "Москва",
    "cp1250": "Łódź, Źródło",
    "shift_jis": "東京、大阪",
    "euc_jp": "センサー",
}


def table(label, rows=3):
    return "n;x;place\n" + "".join(f"{n};{n}.25;{label}\n" for n in range(rows))


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("label", [*WESTERN, *OTHER.values(), "😀→", "plain", "a few plain words"])
def test_unicode_is_read_unaided(parse, encoding, label):
    found = parse(table(label).encode(encoding))
    assert (found.frame.row(2), found.warnings) == ((2, 2.25, label), [])


@pytest.mark.parametrize("label", [*WESTERN, "ÀÉÎÕÜ"])
@pytest.mark.parametrize("rows", [1, 2, 500])
def test_cp1252_is_read_with_a_warning(parse, label, rows):
    found = parse(table(label, rows).encode("cp1252"))
    assert found.frame["place"].to_list() == [label] * rows
    assert ["encoding" in str(warning) for warning in found.warnings] == [True]


@pytest.mark.parametrize("encoding", OTHER)
@pytest.mark.parametrize("end", ["", "\n"])
def test_other_code_pages_draw_a_warning_whose_advice_works(parse, encoding, end):
    data = (table(OTHER[encoding]) + end).encode(encoding)
    found = parse(data)
    assert found.frame["x"].to_list() == [0.25, 1.25, 2.25]
    assert "encoding" in str(found.warnings[0])
    given = parse(data, encoding=encoding)
    assert (given.frame[0, "place"], given.warnings) == (OTHER[encoding], [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [-1, 0, 1])
def test_first_accent_at_the_edge_of_a_block(parse, encoding, offset):
    start = "n,x\n" + "1,a\n" * (2**17 - 3) + "2,"
    label = "a" * (2**19 - len(start) + offset) + "é"
    found = parse(f"{start}{label}\n".encode(encoding))
    assert (found.frame[-1, "x"], len(found.warnings)) == (label, encoding == "cp1252")


@pytest.mark.parametrize(
    "text", ['{"x": "Süd"}\n', "@relation r\n@attribute x string\n@data\nSüd\n"]
)
def test_every_text_format_warns(parse, text):
    found = parse(text.encode("cp1252"))
    assert (found.frame.rows(), len(found.warnings)) == ([("Süd",)], 1)


def test_a_late_change_of_encoding_is_named():
    with refused(r"line 302: the text is not utf-8.*encoding"):
        read(table("Süd", 300).encode() + "1;2;Süd\n".encode("cp1252"))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("label", ["plain", "ÀÉÎÕÜ"])
def test_a_long_file_of_wide_characters(parse, encoding, label):
    found = parse(table(label, 10_000).encode(encoding))
    assert (found.frame[-1, "place"], found.warnings) == (label, [])
