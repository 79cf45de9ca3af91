import math
from xml.etree import ElementTree

import pytest
from shapely import MultiPolygon, Point, box

from macn.annotations import DUCT, TRACT, Frame, Shape, asap_xml, ndpa_transform, read_annotations, write_asap
from macn.errors import AnnotationError


def corners(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def asap(points, kind="Polygon", group="None", name="Annotation 0"):
    vertices = [f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in enumerate(points)]
    shuffled = "".join(vertices[::2] + vertices[1::2])
    return f'<Annotation Name="{name}" Type="{kind}" PartOfGroup="{group}"><Coordinates>{shuffled}</Coordinates></Annotation>'  # noqa: E501


def region(points, kind=0, negative=0, text=""):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f'<Region Type="{kind}" NegativeROA="{negative}" Text="{text}"><Vertices>{vertices}</Vertices></Region>'


def layer(number, *regions, name=""):
    return f'<Annotation Id="{number}" Name="{name}"><Regions>{"".join(regions)}</Regions></Annotation>'


def view(title, kind, body):
    return f'<ndpviewstate><title>{title}</title><x>9</x><annotation type="{kind}">{body}</annotation></ndpviewstate>'


@pytest.fixture
def read(tmp_path):
    def read(root, *children, frame=None):
        (tmp_path / "labels.xml").write_text(f"<{root}>{''.join(children)}</{root}>", encoding="utf-8")
        return read_annotations(tmp_path / "labels.xml", frame)

    return read


def test_asap_groups_names_and_decimal_commas(read):
    annotations = read(
        "ASAP_Annotations",
        asap(corners("2500,5", "200,25", 2510, 210), group=DUCT),
        asap(corners(0, 0, 4, 4), "Spline", name=TRACT),
        asap([(0, 0), (2, 3)], "Rectangle"),
        asap([(1, 1)], "Dot"),
        asap([(1, 1), (5, 5)], "Measurement"),
    )
    assert annotations.of(DUCT)[0].equals(box(2500.5, 200.25, 2510, 210))
    assert [(shape.label, shape.geometry.area) for shape in annotations.shapes[1:]] == [
        (TRACT, 16),
        ("Unclassified", 6),
    ]
    assert annotations.skipped == {"point": 1, "ruler": 1}


def test_only_geojson_counts_from_the_scanned_bounds(read):
    annotations = read("ASAP_Annotations", asap(corners(0, 0, 4, 4)), frame=Frame(99, 99, origin=(10, 20)))
    assert annotations.shapes[0].geometry.bounds == (0, 0, 4, 4)


def test_holes_and_awkward_names_survive_asap(tmp_path):
    ring = Point(50, 50).buffer(40) - Point(40, 50).buffer(10) - Point(70, 50).buffer(5)
    write_asap(tmp_path / "out.xml", [Shape('Gallengänge <"&>', ring)])
    [shape] = read_annotations(tmp_path / "out.xml").shapes
    assert shape.label == 'Gallengänge <"&>'
    assert len(shape.geometry.interiors) == 2
    assert (shape.geometry ^ ring).area < 2


def test_asap_gets_a_polygon_for_each_part_and_a_group_for_each_class():
    root = ElementTree.fromstring(asap_xml([Shape(DUCT, MultiPolygon([box(0, 0, 1, 1), box(2, 2, 3, 3)]))]))
    assert [(item.get("Name"), item.get("PartOfGroup")) for item in root.iter("Annotation")] == [(DUCT, DUCT)] * 2
    assert [group.get("Name") for group in root.iter("Group")] == [DUCT]


def test_aperio_shapes_and_layer_names(read):
    annotations = read(
        "Annotations",
        layer(1, region([(0, 0), (200, 100)], kind=2, text="large"), region([(0, 0), (9, 9)], kind=4), name=DUCT),
        layer(2, region([(0, 0), (4, 5)], kind=1), region(corners(0, 0, 2, 2), text=TRACT)),
    )
    assert [(shape.label, shape.geometry.area) for shape in annotations.shapes] == [
        (DUCT, pytest.approx(math.pi * 100 * 50, rel=1e-3)),
        ("Layer 2", 20),
        (TRACT, 4),
    ]
    assert annotations.skipped == {"ruler": 1}


def test_negative_regions_cut_their_own_layer_and_spare_islands(read):
    outer, island = region(corners(0, 0, 10, 10)), region(corners(4, 4, 5, 5))
    hole, stray = region(corners(2, 2, 8, 8), negative=1), region(corners(20, 20, 30, 30), negative=1)
    annotations = read("Annotations", layer(1, hole, outer, island, stray), layer(2, outer))
    assert [shape.geometry.area for shape in annotations.shapes] == [64, 1, 100]
    assert annotations.skipped == {"negative region outside any other": 1}


def test_ndpa_counts_nanometres_from_the_centre_of_the_glass(read):
    properties = {
        "hamamatsu.XOffsetFromSlideCentre": "4000000",
        "hamamatsu.YOffsetFromSlideCentre": "-1000000",
        "openslide.mpp-x": "0.5",
        "openslide.mpp-y": "0.25",
    }
    points = "".join(
        f"<point><x>{x}</x><y>{y}</y></point>" for x, y in corners(4_500_000, -1_075_000, 4_505_000, -1_070_000)
    )
    annotations = read(
        "annotations",
        view(DUCT, "freehand", f"<closed>1</closed><pointlist>{points}</pointlist>"),
        view("", "circle", "<x>4000000</x><y>-1000000</y><radius>5000</radius>"),
        view(DUCT, "freehand", f"<closed>0</closed><pointlist>{points}</pointlist>"),
        view(DUCT, "pin", "<x>0</x><y>0</y>"),
        frame=Frame(3000, 1000, from_nanometres=ndpa_transform(properties, 3000, 1000)),
    )
    assert annotations.of(DUCT)[0].bounds == pytest.approx((2500, 200, 2510, 220))
    assert annotations.of("Unclassified")[0].bounds == pytest.approx((1490, 480, 1510, 520))
    assert annotations.skipped == {"line": 1, "point": 1}


@pytest.mark.parametrize(
    ("root", "child", "message"),
    [
        ("svg", "", "root <svg>"),
        ("annotations", view(DUCT, "pin", ""), r"original \.ndpi"),
        ("annotations", "<image/>", "not NDPA: found <image>"),
        ("Annotations", asap(corners(0, 0, 1, 1)), "not ImageScope's"),
        ("Annotations", layer(1, region([], kind="Polygon")), "type 'Polygon'"),
        ("ASAP_Annotations", asap([], "Star"), "unknown type 'star'"),
        ("ASAP_Annotations", asap([("1,234.5", 0)]), "'1,234.5', not a number"),
        ("ASAP_Annotations", "<Annotation>", "not valid XML.*line 1"),
    ],
)
def test_refusals(read, root, child, message):
    with pytest.raises(AnnotationError, match=f"labels.xml: .*{message}"):
        read(root, child)
