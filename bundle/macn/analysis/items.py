"""A slide's objects as they stand: people's, and those of the findings that nobody has overruled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from macn.analysis.corrections import BILIARY, Reading, class_of
from macn.analysis.ducts import measure_duct
from macn.analysis.findings import CANDIDATE, TRACT_CANDIDATE, Findings, FreeNames
from macn.annotations import DUCT, DUCTULE, KNOWN_CLASSES, OUTSIDE, Shape


@dataclass(frozen=True)
class Item:
    """An object of a known class, or a candidate for one. `by_person` says that somebody drew or confirmed it."""

    shape: Shape
    by_person: bool = False

    @property
    def name(self) -> str:
        return str(self.shape.name)

    @property
    def label(self) -> str:
        return self.shape.label

    @property
    def of_class(self) -> str:
        return class_of(self.shape.label)

    @property
    def is_biliary(self) -> bool:
        return self.of_class in BILIARY

    @property
    def is_candidate(self) -> bool:
        """Whether it fell short of the model's rule. It is shown to a reviewer, and not counted."""
        return self.label in (CANDIDATE, TRACT_CANDIDATE)

    @property
    def is_epithelium(self) -> bool:
        return self.label in (DUCT, DUCTULE, OUTSIDE)

    def relabelled(self, label: str) -> Item:
        return replace(self, shape=replace(self.shape, label=label))


def current_items(findings: Findings, reading: Reading) -> list[Item]:
    """Each has a name of its own. A person's object keeps the name that it had when it was corrected."""
    found = [shape for shape in findings.shapes if class_of(shape.label) in KNOWN_CLASSES]
    standing = [Item(shape) for shape, overruled in zip(found, reading.overrules(found), strict=True) if not overruled]
    # Figures in µm are derived anew, as the slide's scale may have been corrected since.
    own = [replace(shape, label=class_of(shape.label)) for shape in reading.objects]
    people = [Item(measure_duct(shape, findings.mpp), by_person=True) for shape in own if shape.label in KNOWN_CLASSES]
    items = _with_own_names([*people, *standing], (shape.name for shape in found))
    return sorted(items, key=lambda item: (len(item.name), item.name))


def _with_own_names(items: Sequence[Item], reserved: Iterable[str | None]) -> list[Item]:
    names = FreeNames([*reserved, *(item.shape.name for item in items)])
    named: dict[str, Item] = {}
    for item in items:
        if item.shape.name is None or item.name in named:
            item = replace(item, shape=replace(item.shape, name=names.next_for(item.of_class)))
        named[item.name] = item
    return list(named.values())
