"""The report and the review in a real browser."""

import csv
import os
import shutil

import numpy as np
import pytest
import requests
import shapely
import tifffile
from playwright.sync_api import expect, sync_playwright
from shapely import Point, box

import macn
from macn.annotations import DUCT, read_annotations
from macn.classes import class_rules
from macn.data import UNLABELLED, load_cases
from macn.errors import SlideError
from macn.geometry import grid
from macn.results import ResultFolder
from macn.workflows.review import Review
from macn.workflows.segmentation import Cohort, list_slides
from macn.workflows.slide_result import SlideAnalyser
from tests.servers import running
from tests.tiny import DARK, PINK, TINY, dark_model, disc, labelled, on_torch, painted

NAME = "<b>=1+1"
SIZE = (500, 900)


@pytest.fixture(scope="module")
def browser():
    if not (path := os.environ.get("MACN_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no chromium on PATH, and MACN_TEST_BROWSER is not set")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(viewport={"width": 1300, "height": 900}), []
    page.on("pageerror", lambda error: problems.append(error))
    expect.set_options(timeout=30_000)
    yield page
    page.close()
    assert not problems


def segment(tmp_path, **change):
    """Three tracts: with a sure duct, with a doubtful one, and with none."""
    slide = tmp_path / f"{NAME}.tiff"
    if not slide.exists():
        rgb = np.where(disc(SIZE, 150, 250, 15)[..., None], DARK, PINK).astype(np.uint8)
        rgb[disc(SIZE, 450, 250, 15)] = (130, 20, 90)
        tifffile.imwrite(slide, rgb, tile=(256, 256), compression="zstd", resolution=(1e4, 1e4), resolutionunit=3)
        labelled(macn.slides.open_slide(slide), tract=[box(x, 180, x + 140, 320) for x in (80, 380, 680)])
    jobs = list_slides(slide, labels=slide.with_suffix(".geojson"))
    return Cohort(jobs, SlideAnalyser(on_torch(dark_model(**change))), tmp_path / "out").run()[0]


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_report_works_offline(page, tmp_path):
    report, asked = segment(tmp_path) / "report.html", []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(report.as_uri())
    assert len([url for url in asked if not url.startswith("data:")]) == 1
    expect(page.locator("h1")).to_have_text(f"{NAME}.tiff")
    expect(page.locator("#review")).to_have_text("Unreviewed")
    expect(page.locator("#statement")).to_contain_text("can't be assessed")
    expect(page.locator("#T1 .scale")).to_have_text("50 µm")
    bar, picture = (page.locator(f"#T1 {part}").bounding_box()["width"] for part in (".scale", "svg"))
    assert bar / picture == pytest.approx(50 / 200, abs=0.01)
    before = page.locator("#overview path.duct").first.bounding_box()["width"]
    page.click("#zoom-in")
    assert page.locator("#overview path.duct").first.bounding_box()["width"] > before
    page.locator("input.outlines").first.uncheck()
    expect(page.locator("#T1 path.duct")).to_be_hidden()
    assert page.pdf().startswith(b"%PDF")


def test_a_review_from_keys_to_training(page, tmp_path):
    folder = segment(tmp_path)
    with running("review", folder, "--no-browser") as (address, process):
        page.goto(address)
        body = page.locator("body")
        expect(page.locator("h1")).to_have_text(f"{NAME}.tiff")
        expect(body).to_have_attribute("data-item", "2")
        page.keyboard.press("r")
        expect(page.locator("#ducts")).to_have_text("1")
        page.keyboard.press("u")
        expect(page.locator("#ducts")).to_have_text("2")
        for key in "da":
            page.keyboard.press(key)
        expect(body).to_have_attribute("data-item", "T2")
        page.keyboard.press("a")
        expect(body).to_have_attribute("data-item", "T3")
        page.locator("svg").first.click()
        expect(page.locator("#with-duct")).to_have_text("2 of 3")
        page.reload()
        expect(page.locator("#left")).to_have_text("0")
        foreign = [{"Origin": "http://example.invalid"}, {"Host": "example.invalid"}, {"Sec-Fetch-Site": "cross-site"}]
        assert [requests.post(f"{address}undo", headers=headers).status_code for headers in foreign] == [403] * 3
        assert requests.get(address.rsplit("/", 2)[0] + "/state").status_code == 404
        process.kill()
        process.wait()
        page.keyboard.press("r")
        expect(page.locator("#error")).to_contain_text("Not saved")

    # After the crash, and also with a model that finds nothing.
    for change in ({}, {"rules": class_rules([DUCT], 1e4)}):
        m = ResultFolder(segment(tmp_path, **change)).summary["measurements"]
        assert (m["review"], m["ducts"], m["ductules"], m["duct_loss"]) == ("reviewed", 2, 1, None)
    assert read_annotations(folder / "ducts.geojson").of(DUCT)[-1].centroid.distance(Point(750, 250)) < 2
    assert "fewer than 6 complete portal tracts" in (folder / "report.html").read_text()
    assert [(row["slide"], row["review"]) for row in rows(folder.parent / "cohort.csv")] == [
        (f"{NAME}.tiff", "reviewed")
    ]
    (case,) = load_cases(folder.parent / "reviewed.csv", [DUCT], ["train"])
    label = case.labels(grid(0, 0, 1), 900)[DUCT]
    assert [label[250, x] for x in (150, 450, 750, 500, 300)] == [1, 1, 1, 0, UNLABELLED]


def test_a_model_learns_from_a_review_of_a_slide_that_has_moved(manifest, trained, tmp_path):
    slide = tmp_path / "b3.tiff"
    shutil.copy(manifest.with_name("b3.tiff"), slide)
    folder = ResultFolder(macn.segment(slide, trained, tmp_path / "out")[0])
    slide = slide.rename(tmp_path / "moved.tiff")
    with pytest.raises(SlideError, match="--slide"):
        Review(folder)
    review = Review(folder, slide)
    for duct in read_annotations(manifest.with_name("b3.geojson")).of(DUCT):
        review.add(*duct.centroid.coords[0], 8)
    review.publish()
    assert macn.train(
        tmp_path / "out" / "reviewed.csv", tmp_path / "tuned", TINY, trained, epochs=1, steps_per_epoch=2
    ).exists()


def test_three_thousand_ducts(page, tmp_path):
    slide = painted(tmp_path / "a.tiff", np.zeros((2100, 2500), bool))
    ducts = shapely.buffer(shapely.points(np.mgrid[50:2450:40, 50:2050:40].reshape(2, -1).T), 8)
    row = labelled(
        slide,
        duct=ducts,
        tract=[box(x, y, x + 110, y + 110) for x in range(30, 2400, 160) for y in range(30, 2000, 160)],
    )
    (folder,) = macn.report_labels(slide.path, tmp_path / "out", row["label"])
    page.goto((folder / "report.html").as_uri())
    expect(page.locator("#overview path.duct")).to_have_count(3000)
    with running("review", folder, "--no-browser") as (address, _):
        page.goto(address)
        expect(page.locator("body")).to_have_attribute("data-item", "1")
        for _ in range(5):
            page.keyboard.press("r")
        expect(page.locator("#ducts")).to_have_text("2995")
    assert len(rows(folder / "ducts.csv")) == 2995
