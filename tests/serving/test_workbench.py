"""The workbench: a real server in a real browser."""

import shutil
import signal

import numpy as np
import pytest
import requests
import shapely
from playwright.sync_api import expect
from shapely import Point, box

import macn
from macn.annotations import ARTERY, DUCT, DUCTULE, TRACT, VEIN, Shape, read_annotations, write_geojson
from macn.classes import class_rules
from macn.errors import CohortError
from macn.networks import load_model, save_model
from macn.results import ResultFolder
from macn.workflows.review import Review
from macn.workflows.segmentation import Cohort, list_slides
from macn.workflows.slide_result import SlideAnalyser
from tests.servers import running
from tests.serving.bench import Bench
from tests.tiny import DARK, PINK, colour_model, disc, labelled, on_torch, painted, written
from tests.workflows.test_segmentation import rows


def stored(folder, label):
    """The outlines of a class, as they are on disk."""
    items = Review(ResultFolder(folder)).assessment.items.values()
    return [item.shape.geometry for item in items if item.label == label]


def ring(x, y, radius):
    return [tuple(point) for point in Point(x, y).buffer(radius, quad_segs=3).exterior.coords]


def test_each_kind_of_correction(new_page, segment):
    folder = segment()
    with running("review", folder, "--no-browser") as (address, _):
        bench = Bench(new_page()).open(address)
        bench.press("Space")
        assert (bench.current, bench.counts) == ("T1", ["1", "3", "1/2"])

        for key, label in (("2", DUCTULE), ("3", ARTERY), ("1", DUCT)):
            bench.press(key, at=(150, 250))
            assert [outline.contains(Point(150, 250)) for outline in stored(folder, label)] == [True]
        bench.press("s")
        bench.drag((150, 225), (150, 275))
        assert [round(half.area, -2) for half in stored(folder, DUCT)] == [400, 400]
        bench.click((142, 250))
        bench.click((158, 250), shift=True)
        bench.press("m")
        assert [whole.area for whole in stored(folder, DUCT)] == [pytest.approx(np.pi * 15**2, rel=0.1)]
        bench.click((150, 250))
        bench.press("d")
        bench.drag(*ring(150, 250, 25))
        assert [outline.area for outline in stored(folder, DUCT)] == [pytest.approx(np.pi * 25**2, rel=0.1)]
        bench.click('[data-class="2"]')
        bench.click((110, 200))
        bench.press("d", "2")
        bench.drag(*ring(195, 295, 10))
        assert (len(stored(folder, ARTERY)), len(stored(folder, DUCTULE))) == (1, 1)
        bench.press("x", at=(195, 295))
        assert not stored(folder, DUCTULE)
        bench.press("Control+z")
        assert stored(folder, DUCTULE)
        bench.press("Control+y")
        assert not stored(folder, DUCTULE)

        bench.press("Space")
        bench.press("1", at=(450, 250))
        assert (bench.current, bench.counts) == ("T2", ["2", "3", "2/3"])
        bench.press("s")
        bench.drag((490, 175), (490, 325))
        assert len(stored(folder, TRACT)) == 4
        bench.click((505, 200))
        bench.press("5")
        assert (len(stored(folder, TRACT)), len(stored(folder, VEIN))) == (3, 1)
        bench.press("e")
        assert bench.counts == ["2", "3", "1/2"]
        bench.press("Space", "n")
        assert (bench.current, bench.counts) == ("", ["2", "2", "1/1"])
        bench.press("4", at=(750, 250))
        bench.press("u")
        assert bench.counts == ["2", "3", "1/1"]
        expect(bench.page.locator("#case-state")).to_have_text("Reviewed")

        before, view = (folder / "review.json").read_bytes(), bench.view
        bench.drag((300, 100), (600, 400))
        assert bench.view != view and (folder / "review.json").read_bytes() == before
    assert [(row["ducts"], row["review"]) for row in rows(folder.parent / "cohort.csv")] == [("2", "reviewed")]


def test_possible_tracts_are_judged_side_by_side(new_page, tmp_path):
    rgb = np.full((400, 1500, 3), PINK, np.uint8)
    for index in range(4):
        rgb[150:250, 100 + 350 * index : 200 + 350 * index] = DARK if index == 0 else (150, 100, 200)
    rules = class_rules([DUCT, TRACT], changes={TRACT: {"min_confidence": 0.8, "tube_bonus": 0.2}})
    model = colour_model({DUCT: {}, TRACT: {DARK: 0.95, (150, 100, 200): 0.7}}, rules=rules)
    jobs = list_slides(written(tmp_path / "a.tiff", rgb).path)
    (folder,) = Cohort(jobs, SlideAnalyser(on_torch(model)), tmp_path / "out").run()
    with running("review", folder, "--no-browser") as (address, _):
        bench = Bench(new_page()).open(address)
        bench.press("Space")
        assert bench.gallery == ["T1", "T2", "T3", "T4"]
        for name in ("T1", "T3"):
            bench.click(f'#gallery [data-name="{name}"]')
            bench.press("Space")
        assert bench.gallery == ["T2", "T4"]
        bench.press("n")
        expect(bench.page.locator("#progress-text")).to_have_text("2 of 2 reviewed")
        assert bench.counts == ["0", "2", "0/2"]


def test_a_kill_loses_nothing_and_the_tab_goes_on(new_page, segment):
    folder = segment()
    with running("review", folder, "--no-browser") as (address, process):
        bench = Bench(new_page()).open(address)
        bench.press("Space", "Space")
        process.kill()
        process.wait()
        bench.page.keyboard.press("n")
        expect(bench.page.locator("#saved")).to_contain_text("1 change waiting")
    with running("review", folder, "--no-browser") as (again, process):
        assert again == address
        bench.settle()
        bench.press("Space")
        process.send_signal(signal.SIGHUP)
        process.wait()
    assert [(row["tracts"], row["review"]) for row in rows(folder.parent / "cohort.csv")] == [("2", "reviewed")]
    assert ">Reviewed<" in (folder / "report.html").read_text()


def test_an_action_whose_answer_is_lost_is_done_once(new_page, segment):
    folder = segment()
    with running("review", folder, "--no-browser") as (address, _):
        bench = Bench(new_page()).open(address)
        bench.press("Space")
        bench.page.route("**/action?*", lambda route: (route.fetch(), route.abort()), times=1)
        bench.press("e")
        assert bench.counts == ["1", "3", "0/1"] and bench.page.locator("#message").is_hidden()


def test_two_tabs_neither_overwrite_nor_undo_each_other(new_page, segment):
    folder = segment()
    with running("review", folder, "--no-browser") as (address, _):
        first, second = (Bench(new_page()).open(address) for _ in range(2))
        second.page.route("**/revision?*", lambda route: route.abort(), times=1000)
        first.press("Space")
        second.press("Space")
        first.press("x", at=(150, 250))
        second.page.unroute("**/revision?*")
        second.page.keyboard.press("Space")
        expect(second.page.locator("#message")).to_contain_text("changed elsewhere")
        second.settle()
        assert (second.current, second.counts[0]) == ("T1", "0")
        second.press("n")
        first.press("Control+z")
        assert (len(stored(folder, TRACT)), first.counts[1]) == (2, "2")
        assert len(stored(folder, DUCT) + stored(folder, "Biliary profile outside tracts")) == 1


def test_signing_off_freezes_a_case_and_a_second_reader_is_blind(new_page, segment):
    folder, other = segment(), segment("b", seed=1)
    with running("review", folder.parent, "--no-browser") as (address, _):
        bench = Bench(new_page()).open(address, "a")
        page = bench.page
        bench.click("#sign")
        expect(page.locator("#message")).to_contain_text("3 to go")
        bench.press("Space")
        bench.press("1", at=(450, 250))
        bench.press("Space", "Space")
        bench.sign("<i>A. Reader")
        expect(page.locator("#case-state")).to_contain_text("Signed off by <i>A. Reader")
        bench.press("ArrowRight", "n")
        expect(page.locator("#message")).to_contain_text("Reopen it")

        for name in "ab":
            segment(name, rules=class_rules([DUCT], 1e4))
        assert [ResultFolder(each).summary["measurements"]["ducts"] for each in (folder, other)] == [2, 0]

        page.click("#back")
        page.check("#second")
        expect(page.locator("tr.openable")).to_have_text(["a.tiffUnreviewed", "b.tiffUnreviewed"])
        page.click("text=a.tiff")
        expect(page.locator("#case-state")).to_have_text("Second reading: Unreviewed")
        assert bench.counts == ["1", "3", "1/2"] and page.locator("#report").is_hidden()
        bench.press(*["Space"] * 4)
        bench.sign("B. Reader")
        page.goto(f"{address}#tab=study")
        expect(page.locator("#agreement-sum")).to_contain_text("a duct in 2 of 3 tracts (kappa 0.40)")
        expect(page.locator("#patients tr")).to_have_count(3)
        assert "2 of 3" in requests.get(f"{address}shares.svg").text
        assert "a.tiff,1,1,2,3,3,2,1,0.667" in requests.get(f"{address}patients.csv").text

        bench.open(address, "a").sign("A. Reader")
        expect(page.locator("#case-state")).to_have_text("Reviewed")


def test_the_worklist_puts_suspected_loss_first_and_shows_failures(new_page, segment, tmp_path):
    out = segment("z suspect").parent
    slide = painted(tmp_path / "healthy.tiff", disc((400, 400), 200, 200, 15))
    macn.report_labels(slide.path, out, labelled(slide, duct=[box(190, 190, 210, 210)])["label"])
    with pytest.raises(CohortError):
        macn.report_labels(shutil.copy(slide.path, tmp_path / "b.vsi"), out, slide.path.with_suffix(".geojson"))
    with running("review", out, "--no-browser") as (address, _):
        page = new_page()
        page.goto(address)
        names = page.locator("#worklist tbody :is(a, b)")
        expect(names).to_have_text(["z suspect.tiff", "b.vsi", "healthy.tiff"])
        expect(page.locator("#worklist tbody tr").nth(1)).to_contain_text("only a preview")
        page.click('[data-sort="slide"]')
        expect(names).to_have_text(["b.vsi", "healthy.tiff", "z suspect.tiff"])
        page.fill("#search", "HEAL")
        expect(names).to_have_text(["healthy.tiff"])
        page.click("tr.openable td:last-child")
        bench = Bench(page)
        expect(page.locator("#count-ducts")).to_have_text("1")

        write_geojson(tmp_path / "mended.geojson", [Shape(DUCT, Point(x, 100).buffer(9)) for x in (100, 300)])
        page.set_input_files("#file", tmp_path / "mended.geojson")
        expect(page.locator("#count-ducts")).to_have_text("2")
        bench.press("Control+z")
        assert bench.counts[0] == "1"

        foreign = [{"Origin": "http://example.invalid"}, {"Host": "example.invalid"}, {"Sec-Fetch-Site": "cross-site"}]
        assert [requests.get(f"{address}cases", headers=headers).status_code for headers in foreign] == [403] * 3
        assert requests.get(address.rsplit("/", 2)[0] + "/cases").status_code == 404
        assert {requests.get(f"{address}report", {"case": name}).status_code for name in ("..", "../out/healthy")} == {
            400
        }


def test_three_thousand_ducts(new_page, tmp_path):
    slide = painted(tmp_path / "a.tiff", np.zeros((2100, 2500), bool))
    ducts = shapely.buffer(shapely.points(np.mgrid[50:2450:40, 50:2050:40].reshape(2, -1).T), 8)
    tracts = [box(x, y, x + 120, y + 120) for x in range(30, 2400, 120) for y in range(30, 2000, 120)]
    (folder,) = macn.report_labels(slide.path, tmp_path / "out", labelled(slide, duct=ducts, tract=tracts)["label"])
    with running("review", folder, "--no-browser") as (address, _):
        bench = Bench(new_page()).open(address)
        for _ in range(6):
            bench.page.keyboard.press("Space")
        expect(bench.page.locator("#progress-text")).to_have_text("5 of 340 reviewed")
        bench.settle()
    assert sum(row["reviewed"] == "True" for row in rows(folder / "tracts.csv")) == 5


def test_a_click_outlines_and_the_model_learns(new_page, manifest, trained, tmp_path):
    """The model draws far too wide, until it has learned from a case that is signed off."""
    weak = load_model(trained).with_threshold(0.05)
    weak.network.classify.bias.data[1] += 2
    save_model(weak, tmp_path / "weak.pt")
    signed, other = macn.segment(
        [manifest.with_name(f"b{n}.tiff") for n in (3, 2)], tmp_path / "weak.pt", tmp_path / "out"
    )
    truth = read_annotations(manifest.with_name("b3.geojson"))
    with running("review", signed.parent, "--no-browser", "--set", "steps_per_epoch=5") as (address, _):
        bench = Bench(new_page()).open(address, "b3")
        place = max(truth.of(DUCT), key=lambda duct: duct.area).point_on_surface()
        bench.press("x", "1", at=place.coords[0])
        (added,) = [item for item in Review(ResultFolder(signed)).assessment.items.values() if item.by_person]
        assert added.shape.geometry.contains(place) and "rough" not in added.shape.measurements

        bench.page.set_input_files("#file", manifest.with_name("b3.geojson"))
        expect(bench.page.locator("#case-state")).to_have_text("Reviewed")
        bench.sign("A. Reader")
        bench.page.goto(f"{address}#tab=learn")
        bench.page.click("#start-learning")
        expect(bench.page.locator("#learn-progress")).to_be_visible()
        expect(bench.page.locator("#learn-progress")).to_be_hidden(timeout=200_000)
        assert "The new model is better" in bench.page.inner_text("#learn-line")
        expect(bench.page.locator("#learn-scores")).to_contain_text(DUCT)
    models = [ResultFolder(folder).summary["model"]["sha256"] for folder in (signed, other)]
    assert models == [
        load_model(path).sha256 for path in (tmp_path / "weak.pt", signed.parent / "models/0001/model.pt")
    ]
