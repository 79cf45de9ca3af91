"""What the page can ask to be done to a case."""

from collections.abc import Callable
from typing import Annotated, Literal

import shapely
from pydantic import BaseModel, Field, FiniteFloat
from shapely import Geometry, LineString, Point

from macn.analysis.corrections import Correction, rivals_of
from macn.analysis.edits import Editor
from macn.annotations import DUCT, KNOWN_CLASSES
from macn.annotations.outlines import enclosed
from macn.classes import LOW_POWER_CLASSES
from macn.errors import ConfigError
from macn.geometry import polygons_of
from macn.slides import Slide
from macn.workflows.review import Review

# Of the circle that marks an object which the model can't outline: a tube, or a tract or vein.
_TUBE_RADIUS_UM, _SITE_RADIUS_UM = 9, 45

Outline = Callable[[Slide, str, Point], Geometry | None]


class Action(BaseModel):
    """`id` is the page's own, and makes it safe to send an action again. `seen` is the revision that it shows."""

    kind: Literal[
        "confirm", "cannot_tell", "toggle_cut", "delete", "set_class", "click", "draw", "split", "merge",
        "undo", "redo", "sign_off", "reopen", "use_section",
    ]  # fmt: skip
    id: Annotated[str, Field(min_length=1, max_length=64)]
    seen: str
    who: Annotated[str, Field(max_length=200)] = ""
    names: list[str] = []
    label: str = DUCT
    points: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(max_length=20_000)] = []
    section: int = 1


def carry_out(action: Action, review: Review, outline: Outline | None) -> None:
    """For `undo` and `redo`, the action's id is that of the correction."""
    who = action.who.strip() or None
    match action.kind:
        case "undo":
            review.withdraw(action.id, who)
        case "redo":
            review.restore(action.id)
        case "reopen":
            review.reopen(who)
        case "use_section":
            review.use_section(action.section)
        case _:
            review.correct(
                lambda editor: _correction(action, editor, review.slide, outline), who, action.id, action.seen
            )


def _correction(action: Action, editor: Editor, slide: Slide, outline: Outline | None) -> Correction:
    if action.label not in KNOWN_CLASSES:
        raise ConfigError(f"There is no class '{action.label}'.")
    match action.kind, action.names, action.points:
        case "confirm", [name], _:
            return editor.confirm(name)
        case "cannot_tell", [name], _:
            return editor.cannot_tell(name)
        case "toggle_cut", [name], _:
            return editor.toggle_cut(name)
        case "delete", names, _:
            return editor.delete(names)
        case "set_class", names, _:
            return editor.set_class(names, action.label)
        case "merge", names, _:
            return editor.merge(names)
        case "click", _, [point]:
            return _added(editor, slide, action.label, Point(point), outline)
        case "draw", [name], points:
            return editor.redraw(name, _drawn(points, slide))
        case "draw", [], points:
            return editor.add(action.label, _drawn(points, slide))
        case "split", [name], [_, _, *_] as points:
            return editor.split(name, LineString(points))
        case "sign_off", _, _ if action.who.strip():
            return editor.sign_off()
    raise ConfigError(f"'{action.kind}' lacks a name, an object or a point.")


def _drawn(points: list[tuple[float, float]], slide: Slide) -> Geometry:
    """The largest loop of a stroke."""
    area = enclosed(points) & shapely.box(0, 0, slide.width, slide.height)
    return max(polygons_of(area), key=lambda part: part.area, default=shapely.Polygon())


def _added(editor: Editor, slide: Slide, label: str, point: Point, outline: Outline | None) -> Correction:
    if not shapely.box(0, 0, slide.width, slide.height).contains(point):
        raise ConfigError("That point is outside the slide.")
    rivals = [item for item in editor.assessment.items.values() if item.of_class in rivals_of(label)]
    if under := [item.name for item in rivals if item.shape.geometry.contains(point)]:
        return editor.set_class(under[:1], label)
    is_site = label in LOW_POWER_CLASSES
    found = outline and outline(slide, label, point)
    circle = point.buffer((_SITE_RADIUS_UM if is_site else _TUBE_RADIUS_UM) / slide.mpp, quad_segs=6)
    # What stands beside it stays as it is, also where the model would join the two.
    standing = [item.shape.geometry for item in rivals if not item.is_candidate]
    for wanted in filter(None, (found, circle)):
        free = wanted.difference(shapely.union_all([each for each in standing if each.intersects(wanted)]))
        parts = [part for part in polygons_of(free) if part.area > 0.3 * circle.area or wanted is circle]
        if parts:
            return editor.add(label, min(parts, key=point.distance), is_rough=wanted is circle)
    raise ConfigError("There is no room for an object there.")
