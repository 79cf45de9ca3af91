import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image
from shapely import Point, box

import macn
from macn.annotations import DUCT, TRACT, Annotations, Shape, asap_xml, read_annotations, write_asap
from macn.data import UNLABELLED, load_cases
from macn.errors import AnnotationError, ManifestError
from macn.files import sha256
from macn.geometry import grid
from macn.manifests import outside
from macn.serving.label.datastore import SlideStore
from macn.workflows.labelling import ServedModel
from macn.workflows.regions import least_sure, segment_region
from tests.tiny import PINK, dark_model, disc, on_torch, painted, written
from tests.workflows.test_segmentation import run


@pytest.fixture
def store(tmp_path):
    for name in ("slides", "uploads"):
        (tmp_path / name).mkdir()
    painted(tmp_path / "slides" / "a.tiff", np.zeros((600, 600), bool))
    return SlideStore(tmp_path / "slides", tmp_path / "work", tmp_path / "uploads", 2.0)


def submit(store, name, *centres, label=DUCT):
    write_asap(store.uploads / "l.xml", [Shape(label, Point(centre).buffer(10)) for centre in centres])
    store.save_label(name, str(store.uploads / "l.xml"), "final", {})


def learned(store, *places):
    (case,) = load_cases(store.write_manifest(), [DUCT], ["train"])
    return [case.labels(grid(0, 0, 1), 600)[DUCT][y, x] for x, y in places]


def test_a_submission_counts_and_replaces_only_where_it_was_made(store):
    submit(store, "a-patch-0_0_200_200", (50, 50), (150, 150))
    submit(store, "a-patch-300_300_200_200", (50, 50))
    submit(store, "a-patch-100_100_150_150", (100, 100))
    submit(store, "a", (550, 50))
    assert learned(store, (50, 50), (350, 350), (200, 200), (550, 50)) == [1] * 4
    assert learned(store, (150, 150), (450, 450), (570, 50)) == [0] * 3
    assert learned(store, (400, 100), (499, 400)) == [UNLABELLED] * 2
    assert len(store.reading("a").history) == 4


def test_a_misnamed_class_is_refused_and_a_rescan_gets_no_old_labels(store):
    with pytest.raises(AnnotationError, match="found Duct"):
        submit(store, "a-patch-0_0_200_200", (50, 50), label="Duct")
    submit(store, "a", (50, 50))
    painted(store.folder / "a.tiff", disc((600, 600), 9, 9, 9))
    with pytest.raises(ManifestError, match="No labels"):
        store.write_manifest()


def test_a_subclass_that_qupath_has_cut_short_is_not_taught_as_background(store):
    write_asap(store.uploads / "l.xml", [Shape(DUCT, Point(50, 50).buffer(9)), Shape("Damaged", box(90, 90, 99, 99))])
    with pytest.raises(AnnotationError, match=r"found Damaged.*only the last part"):
        store.save_label("a-patch-0_0_200_200", str(store.uploads / "l.xml"), "final", {})
    assert not store.reading("a").history


def test_the_place_in_the_file_goes_before_the_one_in_the_name(store):
    xml = asap_xml([Shape(DUCT, Point(50, 50).buffer(10))])
    (store.uploads / "l.xml").write_text(xml.replace("<Annotations", '<Annotations X="300" Y="200" W="99" H="99"'))
    store.save_label("a-patch-0_0_200_200 again", str(store.uploads / "l.xml"), "final", {})
    assert learned(store, (350, 250), (320, 220), (50, 50)) == [1, 0, UNLABELLED]


def test_stray_files_and_twin_names_leave_the_other_slides_served(store):
    for name in ("a.geojson", "a.xml", "twin.ndpi", "twin.svs"):
        (store.folder / name).write_text(name)
    assert list(store.slides()) == ["a"]


def test_labels_that_are_off_by_the_corner_of_the_scanned_area_are_refused(tmp_path):
    rgb = np.full((900, 900, 3), 245, np.uint8)
    rgb[300:600, 300:600] = PINK
    slide = written(tmp_path / "a.tiff", rgb, mpp=2.0)
    slide = replace(slide, header=replace(slide.header, origin=(280, 280)))
    labels = Annotations([Shape(DUCT, Point(x, 450).buffer(9)) for x in (400, 500)])
    assert outside("file", labels, slide) is None
    assert "miss the tissue of a.tiff by 280, 280 px" in outside("file", labels.shifted(280, 280), slide)


def test_a_trainer_ends_when_its_server_is_killed():
    trainer = "from macn.serving.orphans import *; end_with_parent(); "
    trainer += "print('started', flush=True); time.sleep(60); print('lived on')"
    starter = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {trainer!r}])"
    with subprocess.Popen([sys.executable, "-c", starter], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout.readline() == "started\n"
        server.kill()
        assert server.stdout.read() == ""


def test_a_submission_reaches_the_report(store):
    slide = painted(store.folder / "a.tiff", disc((600, 600), 100, 100, 15) | disc((600, 600), 400, 400, 15))
    (folder,) = run(slide.path, store.work)
    submit(store, "a-patch-0_0_300_300", (50, 50), (200, 200))
    ducts = read_annotations(folder / "ducts.geojson").of(DUCT)
    assert sorted(round(duct.centroid.x) for duct in ducts) == [50, 200, 400]


def test_a_tract_that_qupath_left_out_of_a_rectangle_is_not_taught_as_background(store):
    write_asap(store.uploads / "l.xml", [Shape(TRACT, box(20, 20, 80, 80)), Shape(DUCT, Point(50, 50).buffer(9))])
    store.save_label("a-patch-0_0_300_300", str(store.uploads / "l.xml"), "final", {})
    (case,) = load_cases(store.write_manifest(), [DUCT, TRACT], ["train"])
    assert [case.labels(grid(0, 0, 1), 600)[TRACT][50, x] for x in (50, 90, 250)] == [1, 0, UNLABELLED]


def test_a_crop_of_an_unknown_slide_is_kept_at_the_servers_scale(store):
    Image.new("RGB", (200, 200), PINK).save(store.uploads / "x.png")
    name = store.add_image("../../b-patch-900_900_200_200", str(store.uploads / "x.png"), {})
    submit(store, name, (50, 50))
    assert store.open(name).mpp == 2 and store.open(name).path.parent == store.work / "crops"
    assert learned(store, (50, 50), (100, 100)) == [1, 0]


def test_qupaths_brush_and_ellipse_are_read(tmp_path):
    def item(kind, points):
        listed = "".join(f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in enumerate(points))
        return f'<Annotation Type="{kind}" PartOfGroup="{DUCT}"><Coordinates>{listed}</Coordinates></Annotation>'

    brushed = shapely.MultiPolygon([box(0, 0, 30, 30) - box(10, 10, 20, 20), box(50, 50, 60, 60)])
    items = item("Geometry", shapely.get_coordinates(brushed)) + item("Ellipse", [(20, 0), (40, 10), (20, 20), (0, 10)])
    (tmp_path / "a.xml").write_text(f"<ASAP_Annotations><Annotations>{items}</Annotations></ASAP_Annotations>")
    first, second = read_annotations(tmp_path / "a.xml").of(DUCT)
    assert first.equals(brushed) and second.area == pytest.approx(np.pi * 200, rel=0.01)


def test_a_long_duct_is_followed_out_of_the_region(tmp_path):
    dark = np.zeros((300, 1200), bool)
    dark[140:160, 100:1100] = True
    (duct,) = segment_region(on_torch(dark_model()), painted(tmp_path / "a.tiff", dark), box(550, 100, 650, 200))
    assert duct.geometry.equals(box(100, 140, 1100, 160))


def test_the_least_sure_place_is_offered_until_it_is_labelled(tmp_path):
    rgb = np.full((512, 768, 3), PINK, np.uint8)
    rgb[disc((512, 768), 100, 100, 50)] = (40, 20, 90)
    rgb[disc((512, 768), 640, 380, 20)] = rgb[disc((512, 768), 380, 380, 10)] = (135, 20, 90)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    slide, inferer = macn.slides.open_slide(tmp_path / "a.png", 1.0), on_torch(dark_model())
    first = least_sure(inferer, slide, shapely.Polygon(), 256, 64)[1]
    assert (first.bounds[:2], least_sure(inferer, slide, first, 256, 64)[1].bounds[:2]) == ((512, 256), (256, 256))


def test_a_worse_model_is_kept_but_not_served(manifest, trained, tmp_path):
    served = ServedModel(str(trained), tmp_path)
    rows = [f"{manifest.parent}/b{i}.tiff,{manifest.parent}/b{i}.geojson" for i in range(2)]
    (tmp_path / "m.csv").write_text("\n".join(["slide,annotations", *rows]))
    outcome = served.fine_tune(tmp_path / "m.csv", epochs=1, steps_per_epoch=3, learning_rate=0.5)
    assert not outcome["served"] and (tmp_path / "0001" / "model.pt").exists()
    assert served.inferer().model.sha256 == sha256(trained)
