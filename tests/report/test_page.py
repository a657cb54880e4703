import re
from base64 import b64decode
from html import unescape
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import uelm
from uelm import ampute
from uelm.cli import main
from uelm.report import plots

NAMES = ["<b>bold</b>", "$x^{$", '" onload="x', "温度\x07"]
FULL = np.random.default_rng(0).normal(size=(150, len(NAMES)))
HOLED = ampute(FULL, 0.15, random_state=0)
QUANTITIES = {"<i>first</i>": 5 * FULL[:, 0], "second": 2 * FULL[:, 1]}
FILE_NAME = "&lt;plant.parquet"  # markup that every system allows in a file's name


class Page(HTMLParser):
    """What a browser would find in the page, and in its pictures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())
        sources = [value for name, value in self.attributes if name == "src"]
        self.pictures = [ElementTree.fromstring(b64decode(s.partition(",")[2])) for s in sources]
        self.drawn = {text for picture in self.pictures for text in picture.itertext()}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def report(folder, X, targets, *flags):
    """The HTML that `uelm report` writes for these inputs and named targets."""
    frame = pl.DataFrame(X, NAMES, orient="row", nan_to_null=True)
    frame.hstack(pl.DataFrame(targets)).write_parquet(folder / FILE_NAME)
    arguments = ["report", str(folder / FILE_NAME), "-o", str(folder / "page.html"), *flags]
    for name in targets:
        arguments += ["--target", name]
    assert main([*arguments, "--preset", "fast", "--folds", "2"]) == 0
    return (folder / "page.html").read_text(encoding="utf-8")


def confusion_in(html):
    """The names of the classes, and the counts, in the page's confusion matrix."""
    table = re.search(r'<table class="confusion.*?</table>', html, re.DOTALL)[0]
    names = re.findall(r'<th scope="row"[^>]*>(.*?)</th>', table)
    counts = np.array(re.findall(r"<td[^>]*>(\d+)</td>", table), int)
    return list(map(unescape, names)), counts.reshape(len(names), len(names))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="module")
def regression(folder):
    return report(folder, HOLED, QUANTITIES)


@pytest.fixture(scope="module")
def page(regression):
    return Page(regression)


def test_each_target_has_its_sections(page):
    for heading in (
        "How the methods compare",
        "Predicted against actual",
        "What the missing values cost",
    ):
        assert f"{heading}: <i>first</i>" in page.text
        assert f"{heading}: second" in page.text
    assert re.findall(r"what its absence tells\. column effect (\S+)", page.text) == NAMES[:2]
    assert re.findall(r"column cost missing (\S+)", page.text) == NAMES[:2]
    shares = re.findall(r"held the actual value in ([\d.]+)%", page.text)
    assert [float(share) > 75 for share in shares] == [True, True]
    assert re.findall(r"no proof of a cause\. (\S+)", page.text) == NAMES[:2]
    effects = [value for name, value in page.attributes if name == "alt" and "effect of" in value]
    assert len(page.pictures) == 3 + len(effects)


def test_a_users_text_stays_text(page):
    assert not page.tags & {"b", "i", "script"}
    assert FILE_NAME in page.text
    assert "onload" not in dict(page.attributes)
    assert all(name in page.text for name in NAMES[:3])
    assert "\x07" not in page.text
    assert page.drawn >= set(NAMES[:3])


def test_the_page_refers_to_nothing_outside(page):
    drawn = [item for p in page.pictures for node in p.iter() for item in node.attrib.items()]
    links = [value for name, value in page.attributes + drawn if name.endswith(("src", "href"))]
    assert {link[0] if link[0] == "#" else link[:5] for link in links} == {"#", "data:"}
    assert not re.search(r"url\(|@import", page.text)


def test_the_page_repeats_itself_whatever_matplotlibs_settings(regression, folder):
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert report(folder, HOLED, QUANTITIES) == regression
        assert matplotlib.rcParams["font.size"] == 30


def test_classes_get_confusion_and_calibration(folder):
    y = np.array(["$a$", "<b>", "_low"])[np.digitize(FULL[:, 0], [-0.5, 0.5])]
    html = report(folder, HOLED, {"y": y})
    _, counts = confusion_in(html)
    assert counts.sum(axis=1).tolist() == np.unique(y, return_counts=True)[1].tolist()
    assert np.trace(counts) > 100
    page = Page(html)
    assert f"<b> {' '.join(map(str, counts[1]))} _low" in page.text
    assert page.drawn >= {"$a$", "<b>", "_low", "Probability given"}


@pytest.mark.usefixtures("few_methods")
def test_effects_are_drawn_for_labels_dates_and_the_class_that_is_looked_for(tmp_path):
    rng = np.random.default_rng(0)
    sites = rng.integers(0, 15, 600)
    days = rng.integers(0, 1500, 600)
    X = pl.DataFrame({"site": [f"$<{k}$" for k in sites], "day": days.astype("datetime64[D]")})
    y = np.where(sites % 2 + days / 1000 > 1.8, "fault", "sound")
    uelm.study(X, y, presets=["fast"], folds=2).save(tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "Rarer labels not shown: 3" in page.text
    assert page.drawn >= {"probability of fault", f"$<{np.bincount(sites).argmax()}$", "1972"}


@pytest.mark.usefixtures("few_methods")
def test_the_rarest_of_many_classes_are_pooled(folder):
    y = np.r_[np.arange(120) % 15, [14] * 30]
    names, counts = confusion_in(report(folder, FULL, {"y": y}, "--task", "classification"))
    assert (names[0], names[-1]) == ("14", "4 others")
    assert counts.sum(axis=1).tolist() == [38, *[8] * 10, 32]


def test_a_tiny_complete_table_with_a_constant_target_says_what_is_lacking(tmp_path):
    report = uelm.study(FULL[:12], np.ones(12), task="regression", presets=["fast"], folds=2)
    report.save(tmp_path / "page.html")
    text = Page((tmp_path / "page.html").read_text(encoding="utf-8")).text
    assert "have no missing values" in text
    assert "too few rows for 90% intervals" in text
    assert "nan" not in text.split()


def test_the_map_shows_an_outage_where_it_was():
    holes = np.zeros((3000, 200), bool)
    holes[1500:, 7] = True
    (axes,) = plots.hole_map(holes, [f"{'long ' * 20}{j}" for j in range(200)]).axes
    shares = axes.images[0].get_array()
    assert_allclose(shares[7], np.repeat([0, 1], 300))
    assert shares.sum() == 300
    names = [label.get_text() for label in axes.get_yticklabels()]
    assert len(set(names)) == len(names) <= 80
    assert max(map(len, names)) <= 32


def test_reliability_uses_the_weights():
    given, came_true = np.array([0.1, 0.1, 0.9, 1.0]), np.array([True, False, True, True])
    means, shares, _ = plots.reliability(given, came_true, np.array([1.0, 3, 1, 1]))
    assert_allclose([means, shares], [[0.1, 0.95], [0.25, 1]])
