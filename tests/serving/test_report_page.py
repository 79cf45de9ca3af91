"""report.html and index.html in a real browser."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from shapely import Point, box

import macn
from macn.annotations import ARTERY, DUCT, IGNORE, TRACT, VEIN, Shape, write_geojson
from tests.tiny import written

NAME = "<b>=1+1 #"


def test_the_report_works_offline(new_page, segment):
    page, report, asked = new_page(), segment(NAME) / "report.html", []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report.as_uri())
    assert len([url for url in asked if not url.startswith("data:")]) == 1
    expect(page.locator("h1")).to_have_text(f"{NAME}.tiff")
    expect(page.locator("#review")).to_have_text("Unreviewed")
    expect(page.locator("#adequacy")).to_contain_text("too short (0.9 mm, where 20 are wanted) and too few")
    expect(page.locator("#trust")).to_contain_text("carries no figures")
    assert "1 complete with a duct + 1 complete without + 1 complete but not judged" in page.inner_text(".figures")
    assert page.locator("figure b").all_text_contents() == ["T2", "T3", "T1"]
    card = page.locator('figure[data-name="T1"]')
    expect(card.locator(".scale")).to_have_text("50 µm")
    bar, picture = (card.locator(part).bounding_box()["width"] for part in (".scale", "svg"))
    assert bar / picture == pytest.approx(50 / 200, abs=0.01)


def test_the_list_of_reports_links_them(new_page, segment):
    page = new_page()
    page.goto((segment(NAME).parent / "index.html").as_uri())
    page.wait_for_function("() => document.querySelector('img').naturalWidth > 0")
    page.get_by_role("link", name=NAME).click()
    expect(page.locator("#ducts")).to_have_text("1")


@pytest.fixture
def trichrome_report(tmp_path, new_page):
    rgb = np.full((1400, 2400, 3), (160, 50, 90), np.uint8)
    rgb[200:1200, 200:1200] = rgb[600:800, 1900:2100] = rgb[680:720, 1200:1900] = 100, 140, 200
    slide = written(tmp_path / "a.tiff", rgb)
    shapes = [Shape(TRACT, box(200, 200, 1200, 1200), name="Upper-left"), Shape(TRACT, box(1900, 600, 2100, 800))]
    shapes += [Shape(DUCT, Point(700, 700).buffer(5)), Shape(ARTERY, Point(600, 700).buffer(15))]
    shapes += [Shape(VEIN, Point(1600, 200).buffer(40)), Shape(IGNORE, box(1950, 650, 1980, 680))]
    write_geojson(tmp_path / "a.geojson", shapes)
    page = new_page()
    page.goto((macn.report_labels(slide.path, tmp_path / "out", tmp_path / "a.geojson")[0] / "report.html").as_uri())
    return page


def test_a_small_duct_in_a_large_tract_can_be_enlarged(trichrome_report):
    page = trichrome_report
    page.locator("#overview path.duct").click(force=True)
    expect(page.locator("#enlarged h2")).to_have_text("Duct 1 in Upper-left")
    assert page.locator("#enlarged path.duct").bounding_box()["width"] > 50
    source = page.locator("#enlarged image").get_attribute("href")
    assert Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).width == 1250  # As fine as the slide.
    assert page.locator("#enlarged text").all_text_contents() == ["A1"]
    page.locator("#outlines").uncheck()
    expect(page.locator("#enlarged path.duct")).to_be_hidden()
    page.keyboard.press("Escape")
    page.locator("#fibres").check()
    expect(page.locator("#overview path.collagen")).to_be_visible()
    expect(page.locator("#switch")).to_be_in_viewport()


def test_names_are_the_users_and_words_are_plain(trichrome_report):
    assert trichrome_report.locator("#overview text").all_text_contents() == ["T1", "V1", "Upper-left"]
    text = trichrome_report.inner_text("main")
    assert "Upper-left" in text and "Fibrous bridge" in text and "Ignore" not in text


def test_printing_after_a_zoom_gives_the_whole_overview(trichrome_report):
    page, overview = trichrome_report, trichrome_report.locator("#overview svg")
    whole = overview.get_attribute("viewBox")
    page.click("#zoom-in")
    assert overview.get_attribute("viewBox") != whole
    assert page.pdf().startswith(b"%PDF")
    assert list(map(float, overview.get_attribute("viewBox").split())) == pytest.approx(list(map(float, whole.split())))
    page.emulate_media(media="print")
    expect(page.locator("#running-head")).to_have_css("display", "table-header-group")
