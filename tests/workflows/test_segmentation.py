import csv
import json
import shutil

import numpy as np
import openslide
import pytest
import tifffile
from shapely import Point, STRtree

import macn
from macn.annotations import read_annotations
from macn.data import load_cases
from macn.errors import CohortError, OutputError
from macn.geometry import grid, rasterize
from macn.metrics import Truth, compare
from macn.workflows.segmentation import Cohort, list_slides
from macn.workflows.slide_result import UNFAMILIAR, SlideAnalyser
from tests.tiny import dark_model, disc, on_torch, painted

SIZE = (600, 900)


def run(slides, out, model=None, formats=()):
    return Cohort(list_slides(slides), SlideAnalyser(on_torch(model or dark_model()), formats), out).run()


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def slide_with(path, ducts, mpp=0.5):
    path.parent.mkdir(exist_ok=True)
    return painted(path, np.any([disc(SIZE, 800 - 150 * i, 100, 40) for i in range(ducts)], axis=0), mpp).path


def test_the_files_agree_with_each_other_and_the_slide(tmp_path):
    (folder,) = run(slide_with(tmp_path / "a.tiff", 1), tmp_path / "out", formats=["asap", "nifti"])
    (row,), (duct,) = rows(folder / "ducts.csv"), read_annotations(folder / "ducts.geojson").of("Bile duct")
    assert duct.centroid.distance(Point(800, 100)) < 0.5
    measured = [float(row[name]) for name in ("x_um", "y_um", "area_um2", "short_diameter_um")]
    assert measured == pytest.approx([400, 50, np.pi * 20**2, 40], rel=0.02)
    assert np.array_equal(tifffile.imread(folder / "mask.tiff"), rasterize([duct], grid(0, 0, 2), 450, 300))
    assert float(openslide.OpenSlide(folder / "mask.tiff").properties["openslide.mpp-x"]) == pytest.approx(1)
    assert read_annotations(folder / "ducts.xml").of("Bile duct")[0].equals(duct)
    assert read_annotations(folder / "mask.nii.gz").of("Bile duct")[0].area * 4 == duct.area
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["format_version"], summary["measurements"]["ducts"], summary["slide"]["mpp"]) == (2, 1, 0.5)
    assert str(tmp_path) not in json.dumps(summary)


def test_evaluation_takes_stored_outlines_only_if_they_are_the_models_own(manifest, trained, tmp_path, caplog):
    macn.segment(manifest.with_name("b3.tiff"), trained, tmp_path)
    computed, stricter = (macn.evaluate(manifest, trained, threshold=threshold) for threshold in (None, 0.9))
    with caplog.at_level("INFO", "macn"):
        assert macn.evaluate(manifest, trained, results=tmp_path, threshold=0.9) == stricter
        assert "stored outlines" not in caplog.text
        stored = macn.evaluate(manifest, trained, results=tmp_path)
    assert "stored outlines" in caplog.text and computed["object"]["found"] > 0
    for scores in ("object", "pixel"):
        assert stored[scores] == pytest.approx(computed[scores], abs=1e-3)


def test_evaluation_scores_what_segment_writes(manifest, trained, tmp_path):
    (case,) = load_cases(manifest, ["Bile duct"], ["test"])
    (folder,) = macn.segment(case.slide.path, trained, tmp_path)
    written = STRtree(read_annotations(folder / "ducts.geojson").of("Bile duct"))
    truth = Truth(case.objects["Bile duct"], case.doubtful, case.landmarks, case.tissue, case.slide.mpp)
    assert macn.evaluate(manifest, trained)["pixel"] == pytest.approx(
        compare(written, truth, case.region).scores()["pixel"]
    )


def test_a_result_says_when_the_slide_is_unfamiliar(manifest, trained, tmp_path):
    folders = macn.segment(
        [manifest.parent / "b0.tiff", slide_with(tmp_path / "flat.tiff", 1)], trained, tmp_path / "out"
    )
    assert [json.loads((folder / "summary.json").read_text())["notices"] for folder in folders] == [[], [UNFAMILIAR]]


def test_finished_slides_are_skipped_unless_model_settings_or_slide_differ(tmp_path):
    slide, out = slide_with(tmp_path / "a.tiff", 1), tmp_path / "out"

    def worked(**change):
        model = dark_model(**change)
        run(slide, out, model)
        return model.network.calls > 0

    assert [worked(), worked(), worked(threshold=0.7), worked(threshold=0.7, sha256="1" * 64)] == [
        True,
        False,
        True,
        True,
    ]
    assert worked()
    (out / "a" / "mask.tiff").unlink()
    assert not worked() and (out / "a" / "mask.tiff").exists()
    slide_with(slide, 2)
    assert worked() and [row["ducts"] for row in rows(out / "cohort.csv")] == ["", "2"]


def test_two_slides_with_one_stem_never_share_a_folder(tmp_path):
    slides = [slide_with(tmp_path / str(i) / name, i) for i, name in enumerate(["a.tiff", "a.tiff", "A.tif"], 1)]
    slides.append(shutil.copy(slides[0], tmp_path))
    folders = run(slides, tmp_path / "out")
    assert [len(rows(folder / "ducts.csv")) for folder in folders] == [1, 2, 3, 1]
    assert len({folder.name.lower() for folder in folders}) == 4
    assert run(slides[1], tmp_path / "out") == folders[1:2]


def test_nothing_of_the_users_is_deleted(tmp_path):
    slide, folder = slide_with(tmp_path / "a.tiff", 1), tmp_path / "out" / "a"
    folder.mkdir(parents=True)
    for name in ("notes.txt", "summary.json"):
        (folder / name).write_text(f"my {name}")
    run(slide, folder.parent, formats=["asap"])
    (folder / "ducts.geojson").write_text("my corrections")
    run(slide, folder.parent, dark_model(threshold=0.6))
    kept = {path.read_text() for path in [folder / "notes.txt", *folder.glob("kept-*")]}
    assert kept == {"my notes.txt", "my summary.json", "my corrections"} and not (folder / "ducts.xml").exists()
    (tmp_path / "cohort.csv").write_text("slide\na.tiff\n")
    with pytest.raises(OutputError, match="didn't write this file"):
        run(tmp_path / "cohort.csv", tmp_path)


def test_one_bad_slide_does_not_end_the_cohort(tmp_path):
    slides = [slide_with(tmp_path / f"{name}.tiff", 1 + i) for i, name in enumerate(["=1+1", "b", "c"])]
    with tifffile.TiffFile(slides[1]) as tiff:
        offset, length = tiff.pages[0].dataoffsets[5], tiff.pages[0].databytecounts[5]
    with slides[1].open("r+b") as file:
        file.seek(offset)
        file.write(bytes(length))
    with pytest.raises(CohortError, match=r"(?s)2 of 4 slides.*b.tiff: the pixels between \(\d+, \d+\).*gone.tiff"):
        run([*slides, tmp_path / "gone.tiff"], tmp_path / "out")
    table = [(row["slide"], row["status"], row["ducts"]) for row in rows(tmp_path / "out" / "cohort.csv")]
    assert table == [
        ("'=1+1.tiff", "done", "1"),
        ("b.tiff", "failed", ""),
        ("c.tiff", "done", "3"),
        ("gone.tiff", "failed", ""),
    ]
    assert not (tmp_path / "out" / "b" / "summary.json").exists()


def test_files_folders_and_manifests_name_each_slide_once(manifest):
    jobs = list_slides([manifest.parent / "b2.tiff", manifest.parent, manifest])
    assert [job.path.name for job in jobs] == ["b2.tiff", "b0.tiff", "b1.tiff", "b3.tiff"]


def test_a_blank_slide_has_a_result_that_says_so(tmp_path):
    tifffile.imwrite(tmp_path / "a.tiff", np.full((*SIZE, 3), 245, np.uint8), resolution=(2e4, 2e4), resolutionunit=3)
    run(tmp_path / "a.tiff", tmp_path / "out")
    (row,) = rows(tmp_path / "out" / "cohort.csv")
    assert row["ducts"] == "0" and "No tissue" in row["notices"]
