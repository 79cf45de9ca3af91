"""Labels that arrive piece by piece. Each submission is a file of its own, and none is ever changed."""

from dataclasses import dataclass, replace
from pathlib import Path

import shapely
from shapely import Geometry

from macn.annotations import (
    ARTERY,
    DUCT,
    IGNORE,
    REGION,
    TRACT,
    VEIN,
    Annotations,
    Frame,
    Shape,
    label_key,
    read_annotations,
    write_geojson,
)
from macn.errors import AnnotationError
from macn.geometry import common_area, merge
from macn.slides import Slide, fingerprint

# QuPath leaves out objects whose middle is outside the submitted rectangle, so its rim may hold unlabelled duct.
_RIM_UM = 8
_AROUND_DUCT_UM = 20
_NOT_A_DUCT = {label_key(name) for name in (REGION, IGNORE, TRACT, VEIN, ARTERY)}


@dataclass(frozen=True)
class Submissions:
    """A later submission replaces earlier ones inside its own region, and nowhere else."""

    folder: Path
    slide: Slide

    def files(self) -> list[Path]:
        files = sorted(self.folder.glob("[0-9]*.geojson"))
        if any(file.stem.partition("-")[2] != fingerprint(self.slide.path)[:8] for file in files[-1:]):
            raise AnnotationError(
                f"{self.folder}: was drawn on another slide of the name {self.slide.path.name}. Rename the slide."
            )
        return files

    def add(self, labels: Annotations, window: Geometry | None) -> None:
        """They count inside their `Region*`; else inside `window`; else only close to their ducts."""
        if not labels.of(DUCT) and {label_key(name) for name in labels.summary()} - _NOT_A_DUCT:
            raise AnnotationError(
                f"The labels have no '{DUCT}'; found {', '.join(labels.summary())}. Rename the class."
            )
        shapes = [shape for shape in labels.shapes if label_key(shape.label) != label_key(REGION)]
        around = shapely.buffer(labels.of(DUCT), _AROUND_DUCT_UM / self.slide.mpp, quad_segs=3)
        region = shapely.MultiPolygon(merge(labels.of(REGION) or ([window] if window else around)))
        region = common_area(region, shapely.box(0, 0, self.slide.width, self.slide.height))
        if window:
            region = common_area(region, window)
            if not labels.of(REGION):
                shapes.append(Shape(IGNORE, window.difference(window.buffer(-_RIM_UM / self.slide.mpp))))
        if region.is_empty:
            raise AnnotationError(f"The labels have neither a '{DUCT}' nor a '{REGION}' on {self.slide.path.name}.")
        number = 1 + max((int(file.stem.partition("-")[0]) for file in self.files()), default=0)
        path = self.folder / f"{number:05}-{fingerprint(self.slide.path)[:8]}.geojson"
        write_geojson(path, [Shape(REGION, region), *shapes], self.slide.origin)

    def merged(self) -> Annotations:
        frame = Frame(self.slide.width, self.slide.height, self.slide.mpp, self.slide.origin)
        shapes: list[Shape] = []
        for file in self.files():
            new = read_annotations(file, frame)
            region, earlier = shapely.union_all(new.of(REGION)), Annotations(shapes).of(REGION)
            shapes = [kept for shape in shapes if (kept := _outside(shape, region))]
            # An object across the region's edge is left to the submission that holds its middle.
            others = shapely.union_all(earlier).difference(region)
            shapes += [
                shape
                for shape in new.shapes
                if shape.geometry.intersects(region)
                and (_is_markup(shape) or not others.contains(shape.geometry.centroid))
            ]
        return Annotations(shapes)

    def region(self) -> Geometry:
        return shapely.union_all(self.merged().of(REGION))

    def write(self) -> Path:
        """All submissions as one label file."""
        write_geojson(self.folder / "merged.geojson", self.merged().shapes, self.slide.origin)
        return self.folder / "merged.geojson"


def _is_markup(shape: Shape) -> bool:
    return label_key(shape.label) in (label_key(REGION), label_key(IGNORE))


def _outside(shape: Shape, region: Geometry) -> Shape | None:
    """What a new submission over `region` leaves of an earlier shape. Objects go or stay whole, by their middle."""
    if _is_markup(shape):
        rest = shape.geometry.difference(region)
        return replace(shape, geometry=rest) if rest.area > 1 else None
    return None if region.contains(shape.geometry.centroid) else shape
