"""A case as the page sees it. Coordinates are level-0 pixels."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import shapely
from shapely import Geometry

from macn.analysis.findings import COLLAGEN
from macn.analysis.measurements import adequacy
from macn.analysis.order import ReadingOrder
from macn.annotations import IGNORE
from macn.geometry import polygons_of
from macn.workflows.review import Review

_OUTLINE_PRECISION_UM, _MAP_PRECISION_UM = 0.4, 6.0

Described = dict[str, tuple[dict[str, Any], Geometry]]


class OpenCase:
    def __init__(self, review: Review) -> None:
        self.review = review
        self._orders: dict[tuple[str, ...], ReadingOrder] = {}

    def whole(self) -> dict[str, Any]:
        """All that the page needs to show the case."""
        review = self.review
        with review.lock:
            review.refresh()
            slide, doubts = (
                review.slide,
                [s for s in (*review.findings.shapes, *review.reading.objects) if s.label == IGNORE],
            )
            return {
                **self._standing({}),
                "slide": {"name": slide.path.name, "width": slide.width, "height": slide.height, "mpp": slide.mpp},
                "notices": review.provenance["notices"],
                "hasCollagen": bool(review.findings.of(COLLAGEN)),
                "pieces": [
                    {
                        "name": piece.name,
                        "section": section.number,
                        "rings": self._rings(piece.outline, _MAP_PRECISION_UM),
                    }
                    for section in review.assessment.sections
                    for piece in section.pieces
                ],
                "doubtful": [self._rings(shape.geometry, _OUTLINE_PRECISION_UM) for shape in doubts],
            }

    def after(self, change: Callable[[], None], seen: str) -> dict[str, Any]:
        """Make a change, and return what a page that shows the revision `seen` has to know of it."""
        with self.review.lock:
            self.review.refresh()
            before = self._described() if seen == self.review.revision else None
            change()
            return self.whole() if before is None else self._standing(before)

    def collagen(self) -> list[list[float]]:
        return [
            ring
            for shape in self.review.findings.of(COLLAGEN)
            for ring in self._rings(shape.geometry, _MAP_PRECISION_UM)
        ]

    def _standing(self, before: Described) -> dict[str, Any]:
        """The figures, and the objects that are not as they were."""
        assessment, signed, now = self.review.assessment, self.review.reading.sign_off, self._described()
        measured = assessment.measurements
        changed = [
            {**facts, "rings": self._rings(outline, _OUTLINE_PRECISION_UM)}
            for name, (facts, outline) in now.items()
            if name not in before or before[name][0] != facts or before[name][1] is not outline
        ]
        return {
            "revision": self.review.revision,
            "changed": changed,
            "removed": list(before.keys() - now.keys()),
            "stops": self._stops(),
            "measurements": asdict(measured),
            "statement": assessment.statement,
            "adequacy": adequacy(measured.length_mm, measured.complete_tracts),
            "signOff": signed and {"who": signed.who, "when": signed.when},
        }

    def _described(self) -> Described:
        assessment, described = self.review.assessment, {}
        for name, item in assessment.items.items():
            facts = {"name": name, "label": item.label, "tract": assessment.tract_of.get(name), "done": item.by_person}
            described[name] = (
                {**facts, "widthUm": item.shape.measurements.get("short_diameter_um")},
                item.shape.geometry,
            )
        for tract in (tract for section in assessment.sections for tract in section.tracts):
            own = {"done": tract.is_settled, "cut": not tract.is_complete, "answer": tract.answer.value}
            is_models = not tract.item.by_person and "confidence" in tract.item.shape.measurements
            is_empty = all(member.is_candidate for member in tract.members)
            described[tract.item.name][0].update(own, doubtful=tract.item.is_candidate or (is_models and is_empty))
        return described

    def _stops(self) -> list[str]:
        """The names of what a reader goes through, in order along the core."""
        section = self.review.assessment.headline
        key = (self.review.provenance["key"], *(piece.name for piece in section.pieces))
        if key not in self._orders:
            self._orders = {key: ReadingOrder(section.pieces, self.review.slide.mpp)}
        items = [*(tract.item for tract in section.tracts), *section.lone_ducts]
        return [items[index].name for index in self._orders[key].sorted([item.shape.geometry for item in items])]

    def _rings(self, outline: Geometry, precision_um: float) -> list[list[float]]:
        """Each as x, y, x, y and so on."""
        parts = polygons_of(outline.simplify(precision_um / self.review.slide.mpp))
        rings = shapely.get_rings(parts) if parts else []
        return [shapely.get_coordinates(ring)[:-1].round(1).ravel().tolist() for ring in rings]
