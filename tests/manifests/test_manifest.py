import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from shapely import box

from macn.annotations import DUCT, REGION, TRACT, Shape, write_geojson
from macn.errors import ManifestError
from macn.manifests import Row, load_manifest, read_manifest, read_slide_annotations
from macn.slides import read_header, write_slide

PLAIN = "slide,annotations,patient,split,mpp\nsub/a.svs,a.geojson,007,train,0.25\nb.svs,,7,val,\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Tests name their files from here."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def manifest(*lines, encoding="utf-8"):
    Path("manifest.csv").write_bytes("\n".join(lines).encode(encoding))
    return "manifest.csv"


def slides(*names):
    for name in names:
        write_slide(name, np.random.default_rng(list(name.encode())).integers(0, 256, (64, 96, 3), np.uint8), 0.5)


def labels(name, *classes, at=10):
    write_geojson(Path(name), [Shape(label, box(at, 10, at + 10, 20)) for label in classes])


def problems(source, classes=(DUCT,), **options):
    with pytest.raises(ManifestError) as caught:
        load_manifest(source, classes, **options)
    return [line.strip() for line in str(caught.value).splitlines()[1:]]


def assert_problems(found, *expected):
    assert len(found) == len(expected), found
    for line, (start, *fragments) in zip(found, expected, strict=True):
        assert line.startswith(start) and all(fragment in line for fragment in fragments), line


SAVED_AS = {
    "plain": (PLAIN, (2, 3)),
    "BOM and CRLF": ("\ufeff" + PLAIN.replace("\n", "\r\n"), (2, 3)),
    "CR": (PLAIN.replace("\n", "\r"), (2, 3)),
    "semicolons": (PLAIN.replace(",", ";").replace("0.25", "0,25"), (2, 3)),
    "quoted decimal comma": (PLAIN.replace("0.25", '"0,25"'), (2, 3)),
    "sep line": ("sep=;\n" + PLAIN.replace(",", ";"), (2, 3)),
    "tabs": (PLAIN.replace(",", "\t"), (2, 3)),
    "spaces": (PLAIN.replace(",", " , "), (2, 3)),
    "title": ("Slide\nLiver study; 2nd round,,,,\n\n" + PLAIN, (5, 6)),
    "blank rows": (PLAIN.replace("\n", "\n,,,,\n"), (3, 5)),
    "extra column": (PLAIN.replace("\n", ',"a note,\nwrapped"\n'), (2, 3)),
    "headings": (PLAIN.replace("slide", "SLIDE ").replace("patient", "Patient ID").replace("mpp", "MPP (µm)"), (2, 3)),
    "split names": (PLAIN.replace("train", "Training").replace("val", "VALID"), (2, 3)),
    "Windows paths": (PLAIN.replace("/", "\\"), (2, 3)),
    "units and NA": (PLAIN.replace("0.25", "0.25 µm/px").replace("val,", "val,NA"), (2, 3)),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_csv_forms(folder, form):
    text, numbers = SAVED_AS[form]
    assert read_manifest(manifest(text)) == [
        Row(numbers[0], folder / "sub/a.svs", folder / "a.geojson", "007", "train", 0.25),
        Row(numbers[1], folder / "b.svs", None, "7", "val", None),
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["é", "Müller", "Peña", "ÉÈ", "caçdÉ", "àéüñçøå", "Zoë’s – 5 µm"])
@pytest.mark.parametrize("title", ["", "Étude\r\n"])
def test_accents(name, encoding, title):
    [row] = read_manifest(manifest(f"{title}slide,patient\r\n{name}.svs,1\r\n", encoding=encoding))
    assert row.slide.name == f"{name}.svs"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("slide,annotations", "lists no slides"),
        ("file,outlines\na,b", "no 'slide' column; its first row is 'file,outlines'"),
        ("slide,Slide\na,b", "more than one 'slide' column"),
        ("slide,mpp\na,1,5", "row 2: it has 3 cells under 2 headings.*decimal comma"),
        ('slide,patient\na,"x\nb,y', "row 2: .*quote"),
        ("slide,split\n,train", "row 2: it names no slide"),
        ("slide,split\na,holdout", "row 2: 'holdout' is not a split"),
        ("slide,mpp\na,40x\nb,0\nc,inf", "3 problems\n  row 2: mpp is '40x'"),
        ("PK\3\4\0\0", "is not text"),
    ],
)
def test_unusable_csv(text, message):
    with pytest.raises(ManifestError, match=message):
        read_manifest(manifest(text))


@pytest.mark.parametrize(
    ("source", "message"),
    [("gone.csv", "can't be read"), ("list.xlsx", "workbook"), (".", "holds no slides"), ({"a": []}, "keys .'a'.")],
)
def test_unusable_source(source, message):
    with pytest.raises(ManifestError, match=message):
        read_manifest(source)


def test_each_slide_is_its_own_patient_by_default():
    rows = read_manifest(manifest("slide", "x/a.svs", "y/a.svs", "b.svs", "x/../b.svs"))
    assert rows[0].patient != rows[1].patient
    assert [(row.patient, row.split) for row in rows[2:]] == [("b", "train")] * 2


def test_monai_lists(folder):
    assert read_manifest([{"image": Path("a.svs"), "label": "a.xml"}]) == [
        Row(1, folder / "a.svs", folder / "a.xml", "a", "train", None)
    ]
    decathlon = {
        "labels": {"1": DUCT},
        "training": [{"image": "./a.svs", "label": "a.xml", "mpp": 0.5}],
        "validation": [{"image": "b.svs", "label": None}],
        "test": ["c.svs"],
    }
    Path("sub").mkdir()
    Path("sub/dataset.json").write_text(json.dumps(decathlon))
    assert read_manifest("sub/dataset.json") == [
        Row(1, folder / "sub/a.svs", folder / "sub/a.xml", "a", "train", 0.5),
        Row(2, folder / "sub/b.svs", None, "b", "val", None),
        Row(3, folder / "sub/c.svs", None, "c", "test", None),
    ]


def test_a_folder_pairs_files_by_stem(folder):
    pairs = {
        "a.1.svs": "a.1.geojson",
        "a.2.SVS": None,
        "b.ndpi": "b.ndpi.ndpa",
        "c.ome.tiff": "c.png",
        "d.png": "d.nii.gz",
        "e.svs": "e.tiff",
    }
    for name in [*pairs, *filter(None, pairs.values()), "a.1.png", "._a.1.svs", "notes.txt", "summary.json"]:
        Path(name).touch()
    assert {row.slide.name: row.annotations and row.annotations.name for row in read_manifest(folder)} == pairs

    Path("a.1.xml").touch()
    with pytest.raises(ManifestError, match=r"which of a\.1\.svs, a\.1\.geojson, a\.1\.xml"):
        read_manifest(folder)


def test_loading_renames_and_opens_only_the_wanted_splits():
    slides("a.tiff")
    labels("a.geojson", "BD")
    source = manifest("slide,annotations,split,mpp", "a.tiff,a.geojson,val,0.25", "gone.tiff,,test")
    [item] = load_manifest(source, [DUCT], {"bd": DUCT}, splits=["Validation"])
    assert (item.row.number, item.slide.width, item.slide.mpp) == (2, 96, 0.25)
    assert item.annotations.of(DUCT)[0].equals(box(10, 10, 20, 20))


def test_one_error_lists_every_problem():
    slides(*(f"{name}.tiff" for name in "abcdefg"))
    labels("ok.geojson", DUCT)
    labels("edge.geojson", DUCT, at=90)
    labels("far.geojson", DUCT, at=96)
    labels("tumour.geojson", "Tumor")
    Image.new("L", (48, 32)).save("half.png")
    Image.new("RGB", (96, 64)).save("unscaled.png")
    Path("broken.tiff").write_text("text")
    source = manifest(
        "slide,annotations,patient,split,mpp",
        "a.tiff,edge.geojson,P1",
        "gone.tiff,gone.geojson",
        "",
        "broken.tiff,ok.geojson",
        "unscaled.png,ok.geojson",
        "b.tiff",
        "c.tiff,far.geojson",
        "d.tiff,half.png",
        "e.tiff,ok.geojson,p1,test",
        "f.tiff,ok.geojson,P1,holdout,fine",
        "./a.tiff,edge.geojson,P1",
        "g.tiff,tumour.geojson",
    )
    assert_problems(
        problems(source),
        ("row 3:", "gone.tiff"),
        ("row 3:", "gone.geojson"),
        ("row 5:", "broken.tiff"),
        ("row 6:", "unscaled.png", "mpp"),
        ("row 7:", "no annotations"),
        ("row 8:", "outside c.tiff"),
        ("row 9:", "48x32", "96x64"),
        ("row 10:", "patient p1", "row 2"),
        ("row 11:", "'holdout'"),
        ("row 11:", "'fine'"),
        ("row 12:", "duplicate of row 2"),
        ("row 13:", "'Tumor' (1)", "label_map"),
    )


@pytest.mark.parametrize("second", ["a.tiff", "link.tiff", "copy.tiff"])
def test_a_slide_on_two_sides_is_found_even_in_a_split_that_is_not_loaded(second):
    slides("a.tiff")
    labels("a.geojson", DUCT)
    Path("link.tiff").symlink_to("a.tiff")
    shutil.copy("a.tiff", "copy.tiff")
    source = manifest("slide,annotations,patient,split", "a.tiff,a.geojson,1,train", f"{second},a.geojson,2,test")
    assert_problems(problems(source, splits=["train"]), ("row 3:", "row 2 has the same slide in train"))


def test_two_files_for_one_slide_need_regions():
    slides("a.tiff")
    labels("left.geojson", DUCT, REGION)
    labels("right.geojson", DUCT, REGION, at=50)
    source = manifest("slide,annotations", "a.tiff,left.geojson", "a.tiff,right.geojson")
    assert len(load_manifest(source, [DUCT])) == 2

    labels("right.geojson", DUCT, at=50)
    assert_problems(problems(source), ("row 3:", "other labels in row 2"))


def test_duct_free_slides_are_valid_negatives(folder, caplog):
    slides("duct.tiff", "region.tiff", "empty.tiff", "zero.tiff")
    labels("duct.geojson", DUCT, TRACT)
    labels("region.geojson", REGION, TRACT)
    labels("empty.geojson")
    Image.new("L", (96, 64)).save("zero.png")
    assert [len(item.annotations.of(DUCT)) for item in load_manifest(folder, [DUCT])] == [1, 0, 0, 0]
    assert not caplog.text

    labels("region.geojson", REGION, "BD")
    load_manifest(folder, [DUCT])
    assert "'BD' (1)" in caplog.text


def test_points_alone_are_no_negative(folder):
    slides("a.tiff")
    Path("a.geojson").write_text('{"type": "Point", "coordinates": [1, 1]}')
    assert_problems(problems(folder), ("row 1:", "point (skipped)", "Draw areas"))


def test_a_class_must_occur_somewhere(folder):
    slides("a.tiff")
    labels("a.geojson", REGION, DUCT)
    assert_problems(problems(folder, [DUCT, TRACT]), ("no label file has the class 'Portal tract'", "label_map"))
    labels("a.geojson", REGION)
    assert_problems(problems(folder), ("no label file has the class 'Bile duct'", "'Region*' (1)"))
    assert len(load_manifest(folder, classes=())) == 1


def test_ndpa_is_placed_by_the_offset_in_its_slide():
    # The least that OpenSlide takes for a Hamamatsu slide: its marker, lens, offsets in nm and focal plane.
    tags = [(65420, "I", 1, 1), (65421, "f", 1, 20), (65422, "i", 1, 4000), (65423, "i", 1, -2000), (65424, "i", 1, 0)]
    tifffile.imwrite(
        "a.ndpi",
        np.zeros((64, 96, 3), np.uint8),
        compression="jpeg",
        resolution=(20_000, 20_000),
        resolutionunit="centimeter",
        metadata=None,
        extratags=tags,
        bigtiff=False,
    )
    Path("a.ndpi.ndpa").write_text(
        '<annotations><ndpviewstate><annotation type="circle"><x>9000</x><y>-2000</y><radius>1000</radius>'
        "</annotation></ndpviewstate></annotations>"
    )
    [shape] = read_slide_annotations("a.ndpi.ndpa", read_header("a.ndpi")).shapes
    assert shape.geometry.bounds == pytest.approx((56, 30, 60, 34))


def test_real_manifests(real_data):
    liver = load_manifest(real_data / "liver" / "manifest.csv", [DUCT])
    assert sum(len(item.annotations.of(DUCT)) for item in liver if item.row.split == "train") == 96
    assert len(load_manifest(real_data / "glas" / "manifest.csv", [DUCT], splits=["test"])) == 60
