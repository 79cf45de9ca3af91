"""From findings and corrections to what a pathologist counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import shapely

from macn.analysis.bridges import Bridge, find_bridges
from macn.analysis.corrections import Reading
from macn.analysis.findings import COLLAGEN, Findings
from macn.analysis.items import Item, current_items
from macn.analysis.measurements import Measurements, Section, measure
from macn.analysis.pieces import Piece, SectionChoice, regrouped, sections_at
from macn.analysis.tracts import Tract, TractJudge
from macn.annotations import TRACT, VEIN


@dataclass(frozen=True)
class Assessment:
    """A slide with its corrections.

    Attributes:
        items: by their names.
        tract_of, section_of: go from an item's name to the name of its tract, and to the number of its section.
        figures: one for each of `sections`.
        headline: the section that stands for the slide.
    """

    items: dict[str, Item]
    tract_of: dict[str, str]
    section_of: dict[str, int]
    sections: list[Section]
    figures: list[Measurements]
    headline: Section
    statement: str

    @property
    def measurements(self) -> Measurements:
        return self.figures[self.headline.number - 1]

    @property
    def tracts(self) -> list[Tract]:
        """Of all sections, without candidates."""
        return [tract for section in self.sections for tract in section.standing]

    @property
    def bridges(self) -> list[Bridge]:
        return [bridge for section in self.sections for bridge in section.bridges]


def assess(findings: Findings, reading: Reading | None = None, with_bridges: bool = True) -> Assessment:
    """Bridges take most of the time on a trichrome, so a caller that shows none can do without."""
    reading = reading or Reading()
    judge = TractJudge(findings, reading, current_items(findings, reading))
    items, tracts = judge.items, judge.judged()
    sites = [item.shape for item in items if item.label in (TRACT, VEIN)]
    fibres = findings.of(COLLAGEN) if with_bridges else []
    bridges = [bridge for collagen in fibres for bridge in find_bridges(collagen.geometry, sites, findings.mpp)]

    pieces = regrouped(findings.pieces, reading.sections.groups)
    places = sections_at(pieces, [item.shape.geometry for item in items])
    section_of = {item.name: number for item, number in zip(items, places, strict=True)}
    sections = [
        Section(
            number,
            [piece for piece in pieces if piece.section == number],
            [item for item in items if section_of[item.name] == number],
            [tract for tract in tracts if section_of[tract.item.name] == number],
            [bridge for bridge in bridges if section_of[str(bridge.ends[0].name)] == number],
        )
        for number in sorted({1, *(piece.section for piece in pieces)})
    ]
    begun = set(sections_at(pieces, [area for each in reading.corrections for area in each.looked.values() if area]))
    figures = [measure(section, findings, len(sections), section.number in begun) for section in sections]
    headline = sections[_headline_number(findings, pieces, reading.sections) - 1]
    by_name = {item.name: item for item in items}
    return Assessment(by_name, judge.tract_of, section_of, sections, figures, headline, headline.statement(findings))


def _headline_number(findings: Findings, pieces: Sequence[Piece], choice: SectionChoice) -> int:
    """The user's choice, or the first section with most complete tracts.

    They are counted as they were found, so that a review is not taken to another section halfway through.
    """
    if choice.headline:
        return sections_at(pieces, [shapely.Point(choice.headline)])[0]
    complete = Counter(sections_at(pieces, [t.geometry for t in findings.of(TRACT) if not t.measurements["cut"]]))
    return max(sorted(complete), key=complete.__getitem__, default=1)
