"""A cohort that is edited, renamed and run twice loses no case, and mixes up none."""

import csv
import logging
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller

import numpy as np
import pytest
from shapely import box

import macn
from macn.data import load_cases
from macn.errors import CohortError, ManifestError, OutputError
from macn.files import exclusive, home, in_private_home
from macn.inference.runtimes import choose_runtime
from macn.manifests import read_manifest
from macn.networks import load_model
from macn.results import ResultFolder
from macn.workflows.review import Review
from macn.workflows.segmentation import Cohort, list_slides
from macn.workflows.slide_result import SlideAnalyser
from tests.tiny import dark_model, disc, labelled, on_torch, painted
from tests.workflows.test_segmentation import rows, run, slide_with


def listed(out, *columns, table="cohort.csv"):
    return [tuple(row[name] for name in columns) for row in rows(out / table)]


def reject_first_duct(folder):
    review = Review(ResultFolder(folder))
    review.correct(lambda editor: editor.delete(["1"]))
    review.publish()


def save_in_excel(path, change):
    """As a German Excel does: with a byte order mark and semicolons, and without the zeros that lead a number."""
    table = [{k: v.lstrip("0") if v.isdigit() else v for k, v in {**row, **change(row)}.items()} for row in rows(path)]
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(table[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(table)


def test_two_runs_at_once_list_every_slide_as_done(tmp_path):
    slides = [slide_with(tmp_path / "in" / f"{number}.tiff", 1 + number % 2) for number in range(8)]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda order: run(order, tmp_path / "out"), [slides, slides])
    assert first == second and listed(tmp_path / "out", "folder", "status") == [(str(n), "done") for n in range(8)]


def test_a_busy_slide_is_waited_for(tmp_path, caplog):
    slides, out = (
        [slide_with(tmp_path / f"{name}.tiff", count) for name, count in (("a", 1), ("b", 2))],
        tmp_path / "out",
    )
    with ThreadPoolExecutor() as pool:
        with exclusive(out / "a"):
            running = pool.submit(run, slides, out)
            while not (out / "b" / "summary.json").exists():
                assert not running.done()
        running.result()
    assert listed(out, "status", "ducts") == [("done", "1"), ("done", "2")]


def test_a_run_beside_an_open_review_loses_neither(tmp_path):
    slide = slide_with(tmp_path / "a.tiff", 3)
    (folder,) = run(slide, tmp_path / "out")
    review, second_review = Review(ResultFolder(folder)), Review(ResultFolder(folder))
    review.correct(lambda editor: editor.delete(["1"]))
    run(slide, folder.parent, dark_model(threshold=0.6))
    second_review.correct(lambda editor: editor.delete(["2"]))
    review.publish()
    assert listed(folder.parent, "status", "ducts") == [("done", "1")]
    assert ResultFolder(folder).summary["model"]["threshold"] == 0.6


def test_what_cannot_be_read_is_named_until_it_is_mended(tmp_path):
    folder, out = tmp_path / "Jane Roe", tmp_path / "out"
    shutil.copy(slide_with(folder / "a.tiff", 1), folder / "b.vsi")
    (folder / "c.isyntax").write_text("a scanner's file")
    (folder / "d.tiff").symlink_to(tmp_path / "unmounted.tiff")
    with pytest.raises(CohortError, match="3 of 4 slides"):
        run(folder, out)
    run(slide_with(tmp_path / "next batch" / "e.tiff", 2), out)
    assert listed(out, "status") == [("done",), ("failed",), ("failed",), ("failed",), ("done",)]
    for (error,), remedy in zip(
        listed(out, "error")[1:], ["QuPath", "scanner's software", "mend the link"], strict=False
    ):
        assert remedy in error and "Roe" not in error and os.sep not in error
    slide_with(tmp_path / "unmounted.tiff", 3)
    run(folder / "d.tiff", out)
    assert listed(out, "slide", "ducts", "error")[3:] == [("d.tiff", "3", ""), ("e.tiff", "2", "")]


def test_columns_of_the_manifest_and_the_user_reach_both_tables(tmp_path):
    slides, out = (
        [slide_with(tmp_path / f"{name}.tiff", count) for name, count in (("007", 1), ("b", 2))],
        tmp_path / "out",
    )
    manifest = tmp_path / "slides.csv"
    manifest.write_text("Slide,Patient ID,Split,=Day,ducts\n007.tiff,001,test,-3,9\nb.tiff,002,,30,8\n")
    for folder in run(manifest, out):
        reject_first_duct(folder)
    assert [(row.patient, row.split) for row in read_manifest(out / "reviewed.csv")] == [
        ("001", "test"),
        ("002", "train"),
    ]
    save_in_excel(out / "cohort.csv", lambda row: {"Remark": f"größer; {row['slide']}"})
    save_in_excel(out / "reviewed.csv", lambda row: {"split": row["split"] or "val"})
    for again in (slides, manifest):
        run(again, out)
        for table in ("cohort.csv", "reviewed.csv"):
            assert listed(out, "patient", "split", "'=Day", "ducts_in_manifest", "Remark", table=table) == [
                ("001", "test", "'-3", "9", "größer; 007.tiff"),
                ("002", "val", "30", "8", "größer; b.tiff"),
            ]


def test_a_users_row_that_belongs_to_no_slide_is_kept_in_a_copy(tmp_path):
    (folder,) = run(slide := slide_with(tmp_path / "a.tiff", 1), tmp_path / "out")
    save_in_excel(folder.parent / "cohort.csv", lambda row: {"slide": "x", "folder": "x", "Remark": "ask for a recut"})
    run(slide, folder.parent)
    assert "ask for a recut" in next(folder.parent.glob("kept-*-cohort.csv")).read_text()


def test_a_rescan_is_never_paired_with_the_old_review(tmp_path):
    slide, out = slide_with(tmp_path / "a.tiff", 2), tmp_path / "out"
    reject_first_duct(*run(slide, out))
    slide_with(slide, 3)
    with pytest.raises(ManifestError, match="a review of another scan"):
        load_cases(out / "reviewed.csv", ["Bile duct"], ["train"])
    run(slide, out)
    assert listed(out, "status", "ducts", "review") == [("replaced", "", ""), ("done", "3", "unreviewed")]
    assert rows(out / "reviewed.csv") == [] and (out / "a" / "review.json").exists()


def test_a_renamed_slide_or_folder_keeps_its_one_row_and_its_review(tmp_path):
    slide, out, model = slide_with(tmp_path / "a.tiff", 2), tmp_path / "out", dark_model()
    reject_first_duct(*run(slide, out))
    run(slide := slide.rename(tmp_path / "b.tiff"), out, model)
    assert listed(out, "slide", "folder", "ducts") == [("b.tiff", "a", "1")]
    (out / "a").rename(out / "case 1")
    run(slide, out, model)
    assert listed(out, "slide", "folder", "ducts") == [("b.tiff", "case 1", "1")] and not model.network.calls


@pytest.mark.parametrize("lost", [".*", "[.s]*"])
def test_a_folder_that_lost_its_hidden_files_keeps_its_review_for_its_own_slide(tmp_path, lost):
    own, out = slide_with(tmp_path / "1" / "a.tiff", 2), tmp_path / "out"
    reject_first_duct(*run(own, out))
    for file in (out / "a").glob(lost):
        file.unlink()
    run([slide_with(tmp_path / "2" / "a.tiff", 3), own], out)
    assert listed(out, "ducts", "review") == [("1", "partly reviewed"), ("3", "unreviewed")]


def test_a_slide_whose_copy_ends_while_it_waits_is_filed_as_it_is_then(tmp_path):
    first, late = slide_with(tmp_path / "a.tiff", 1), slide_with(tmp_path / "b.tiff", 2)
    whole = late.read_bytes()
    late.write_bytes(whole[: len(whole) // 2])
    model = dark_model()
    segment = model.network.segment
    model.network.segment = lambda *views: (
        late.stat().st_size < len(whole) and late.write_bytes(whole),
        segment(*views),
    )[1]
    run([first, late], tmp_path / "out", model)
    run(late, tmp_path / "out", again := dark_model())
    assert listed(tmp_path / "out", "slide", "ducts") == [("a.tiff", "1"), ("b.tiff", "2")] and not again.network.calls


def test_a_review_outlasts_a_corrected_scale(tmp_path):
    middles = [300, 800, 1300, 1800]
    slide = painted(tmp_path / "a.tiff", np.any([disc((400, 2100), x, 200, 24) for x in middles], axis=0), 0.5)
    labels = labelled(slide, tract=[box(x - 50, 150, x + 50, 250) for x in middles])["label"]

    def segment(mpp):
        return Cohort(
            list_slides(slide.path, mpp, labels), SlideAnalyser(on_torch(dark_model())), tmp_path / "out"
        ).run()

    review = Review(ResultFolder(*segment(0.5)))
    for number in range(1, 5):
        review.correct(methodcaller("confirm", f"T{number}"))
    (folder,) = segment(0.46)
    assert listed(folder.parent, "ducts", "tracts_with_duct", "review") == [("4", "4", "reviewed")]
    assert [float(row["x_um"]) for row in rows(folder / "ducts.csv")] == pytest.approx(np.array(middles) * 0.46, abs=1)


def test_another_format_or_stain_does_not_run_the_network_again(tmp_path):
    slide, model = slide_with(tmp_path / "a.tiff", 1), dark_model()
    run(slide, tmp_path / "out")
    (folder,) = Cohort(
        list_slides(slide), SlideAnalyser(on_torch(model), ["asap"], "trichrome"), tmp_path / "out"
    ).run()
    assert (folder / "ducts.xml").exists() and not model.network.calls
    assert ResultFolder(folder).summary["measurements"]["collagen_percent"] is not None


def test_an_out_that_cannot_be_written_is_one_error(tmp_path):
    slides = [slide_with(tmp_path / f"{name}.tiff", 1) for name in "ab"]
    with pytest.raises(OutputError, match="can't be written"):
        run(slides, slides[0] / "out")


def damage(path, start=20):
    content = path.read_bytes()
    path.write_bytes(
        content[:start] + bytes(byte ^ 0x55 for byte in content[start : start + 200]) + content[start + 200 :]
    )


def test_damaged_findings_are_named_and_computed_again(tmp_path):
    (folder,) = run(slide := slide_with(tmp_path / "a.tiff", 2), tmp_path / "out")
    damage(folder / ".findings.json.gz")
    with pytest.raises(OutputError, match="is damaged"):
        Review(ResultFolder(folder))
    run(slide, folder.parent, formats=["asap"])
    assert Review(ResultFolder(folder)).assessment.measurements.ducts == 2


@pytest.mark.parametrize("start", [0, 4096, -200])
def test_a_damaged_journal_is_rebuilt(tmp_path, start):
    slide, inferer = painted(tmp_path / "a.tiff", disc((100, 100), 50, 50, 20)), on_torch(dark_model())
    inferer(slide, box(0, 0, 100, 100), journal=(journal := tmp_path / "tiles")).close()
    damage(journal, start % journal.stat().st_size - (4096 if start < 0 else 0))
    (duct,) = inferer(slide, box(0, 0, 100, 100), journal=journal).outlines("Bile duct", 0.5)
    assert duct.geometry.area == pytest.approx(np.pi * 20**2, rel=0.03)


def test_a_damaged_compiled_model_is_rebuilt(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("MACN_HOME", str(tmp_path))
    model, views = load_model(trained), np.full((2, 1, 64, 64, 3), 128, np.uint8)
    device = on_torch(model).device

    def output():
        runtime = choose_runtime(model, device, False, "onnx")
        assert "ONNX" in runtime.description
        return runtime(*views)

    before = output()
    (cached,) = home().glob("cache/*.onnx")
    damage(cached, cached.stat().st_size // 2)
    assert np.array_equal(output(), before)


def test_the_home_folder_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("MACN_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".macn").mkdir(mode=0o755)
    assert stat.S_IMODE(in_private_home("cache").parent.stat().st_mode) == 0o700


def test_a_log_file_tells_the_start_the_runtime_the_progress_and_the_report(manifest, trained, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "macn"):
        macn.segment(manifest.with_name("b3.tiff"), trained, tmp_path, runtime="torch", mixed_precision=False)
    for said in ("b3.tiff: slide 1 of 1", "torch on cpu in float32", "0%", str(tmp_path / "b3" / "report.html")):
        assert said in caplog.text
