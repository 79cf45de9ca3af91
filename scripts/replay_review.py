"""A scripted reader in a real browser: python -m scripts.replay_review RESULT_FOLDER LABELS

The reader knows the labels, corrects the result until it has their ducts and tracts, and signs it off.
The number of its keys and clicks is printed.
"""

import sys
from pathlib import Path

import shapely
from shapely import Geometry

from macn.analysis.assessment import Assessment
from macn.analysis.tracts import nearest_tracts
from macn.annotations import DUCT, IGNORE, TRACT, read_annotations
from macn.results import ResultFolder
from macn.workflows.review import Review
from tests.servers import running
from tests.serving.bench import Bench, chromium


class Reader:
    def __init__(self, bench: Bench, review: Review, labels: Path) -> None:
        self.bench, self.review = bench, review
        truth = read_annotations(labels)
        self.tracts_left, self.ducts = truth.of(TRACT), truth.of(DUCT)
        self.doubts = truth.of(IGNORE)

    @property
    def assessment(self) -> Assessment:
        self.review.refresh()
        return self.review.assessment

    def read(self) -> None:
        self.bench.press("Space")
        self.go_through()
        for tract in list(self.tracts_left):
            self.bench.press("4", at=_inside(tract))
            self.go_through()
        self.bench.sign("Scripted reader")

    def go_through(self) -> None:
        while self.bench.current or self.bench.gallery:
            if name := self.bench.current:
                self.judge(name)
            elif real := [name for name in self.bench.gallery if self.labelled_as(name)]:
                self.bench.click(f'#gallery [data-name="{real[0]}"]')
            else:
                self.bench.press("n")

    def labelled_as(self, name: str) -> Geometry | None:
        own = self.assessment.items[name].shape.geometry
        return next(
            (tract for tract in self.tracts_left if (own & tract).area >= 0.2 * min(own.area, tract.area)), None
        )

    def judge(self, name: str) -> None:
        if (tract := self.labelled_as(name)) is None:
            return self.bench.press("n")
        self.tracts_left.remove(tract)
        if (self.assessment.items[name].shape.geometry & tract).area < tract.area / 2:
            self.redraw(name, tract)
        ducts = self.lying_in(tract, self.ducts)
        if not ducts and self.lying_in(tract, self.doubts):
            self.mend_field(name, ducts)
            return self.bench.press("u")
        while self.bench.current == name:
            self.mend_field(name, ducts)
            self.bench.press("Space")

    def lying_in(self, tract: Geometry, outlines: list[Geometry]) -> list[Geometry]:
        return [outlines[index] for index in nearest_tracts(shapely.centroid(outlines), [tract], self.review.slide.mpp)]

    def redraw(self, name: str, tract: Geometry) -> None:
        """Zoom out, draw round a tract of which only a piece was found, and go back to it."""
        self.bench.press("f")
        self.bench.click(_inside(self.assessment.items[name].shape.geometry), shift=True)
        self.bench.press("d")
        self.bench.drag(*tract.buffer(20).simplify(15).exterior.coords)
        self.bench.click(f'#stops [data-name="{name}"]')

    def mend_field(self, tract: str, labelled: list[Geometry]) -> None:
        """Add the ducts that are in view and lacking, and delete the false ones and second pieces."""
        x, y, width, height = self.bench.view
        in_view, kept = shapely.box(x, y, x + width, y + height).contains, set()
        for duct in labelled:
            if not self.found_in(duct) and in_view(duct.point_on_surface()):
                self.bench.press("1", at=_inside(duct))
            kept.update(self.found_in(duct)[:1])
        for name, item in self.assessment.items.items():
            is_own = item.label == DUCT and self.assessment.tract_of.get(name) == tract
            if is_own and name not in kept and in_view(item.shape.geometry.point_on_surface()):
                self.bench.press("x", at=_inside(item.shape.geometry))

    def found_in(self, duct: Geometry) -> list[str]:
        """The names of the counted ducts that lie mostly in a labelled one, or hold its middle; the largest first."""
        found = [
            (-(own & duct).area, name)
            for name, item in self.assessment.items.items()
            if item.label == DUCT
            and ((own := item.shape.geometry).contains(duct.point_on_surface()) or (own & duct).area > own.area / 2)
        ]
        return [name for _, name in sorted(found)]


def _inside(outline: Geometry) -> tuple[float, float]:
    return outline.point_on_surface().coords[0]


def main(folder: Path, labels: Path) -> None:
    with running("review", folder, "--no-browser") as (address, _), chromium() as browser:
        bench = Bench(browser.new_page(viewport={"width": 1920, "height": 1000})).open(address)
        print("Before: ducts, tracts and tracts with a duct are", *bench.counts)
        Reader(bench, Review(ResultFolder(folder.absolute())), labels).read()
        print(f"After {bench.actions} actions:", *bench.counts)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
